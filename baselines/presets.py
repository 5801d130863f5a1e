"""Agents that only choose the learner or its network, and add nothing to the training step."""

from typing import Annotated, Any, ClassVar

from pydantic import Field
from torch.optim import Optimizer

from seqbench import Spec
from seqbench_baselines import Mechanism, Network, Unsuited
from seqbench_baselines.ranges import Share


def _require_several_tasks(spec: Spec, what_it_does: str) -> None:
    if spec.n_tasks == 1:
        raise Unsuited(
            f"{what_it_does} for each task id, and this scenario has only one, so it would have "
            "nothing to tell apart. Use sequential, or control=scratch to learn from scratch."
        )


class Sequential(Mechanism):
    """`sequential`: the scenario's reference learner, trained on each batch as it arrives."""


class Finetune(Mechanism):
    """`finetune`: the same as `sequential`, under the name that the path scenarios use."""


class Simultaneous(Mechanism):
    """`simultaneous`: the reference learner without weight decay.

    The mastery paper's two variants of it are `dropout=0.5` and `weight_decay=1e-4`.
    """

    dropout: Share = 0.0
    """The probability with which dropout drops a unit."""

    learner_defaults: ClassVar[dict[str, Any]] = {"weight_decay": 0.0}

    def architecture(self) -> dict[str, Any]:
        """Set the network's dropout."""
        return {"dropout": self.dropout}


class PerTask(Mechanism):
    """`per-task`: a separate learner for each task. It can neither forget nor transfer."""

    def setup(self, network: Network, optimiser: Optimizer) -> None:
        """Refuse a scenario that has only one task id."""
        _require_several_tasks(self.spec, "per-task keeps a learner")


class Modulated(Mechanism):
    """`modulated`: each task adds a learned shift to the units of one layer, before their ReLU."""

    layer: Annotated[int, Field(ge=1)] | None = None
    """The layer that gets a bias for each task, counted from 1 at the input.

    By default it is the mastery network's last convolution, or another network's last hidden layer.
    In a ResNet, only each block's first convolution counts. To score several tasks, the mastery
    network runs the layers after this one once for each task, and any other network runs all of its
    layers once for each task.
    """

    def architecture(self) -> dict[str, Any]:
        """Ask for a network whose chosen layer is shifted by the task."""
        return {"modulate": self.layer or True}

    def setup(self, network: Network, optimiser: Optimizer) -> None:
        """Refuse a scenario that has only one task id."""
        _require_several_tasks(self.spec, "modulated learns a shift")


class MultiHead(Mechanism):
    """`multi-head`: gives each task its own hidden layer and outputs, on shared convolutions.

    They replace the mastery network's task code and its shared hidden layers.
    """

    hidden: Annotated[int, Field(ge=1, le=4096)] = 96
    """The number of units in each task's hidden layer."""

    def architecture(self) -> dict[str, Any]:
        """Ask for a network with a separate head for each task."""
        return {"task_heads": self.hidden}


class Crelu(Mechanism):
    """`crelu`: ReLU(x) and ReLU(−x) side by side, in narrower layers (Abbas and others, 2023)."""

    def architecture(self) -> dict[str, Any]:
        """Ask for concatenated ReLUs."""
        return {"crelu": True}


class LayerNorm(Mechanism):
    """`layer-norm`: layer norm before each ReLU (Lyle and others, 2023), usually with `l2`."""

    def architecture(self) -> dict[str, Any]:
        """Ask for layer norm."""
        return {"layer_norm": True}
