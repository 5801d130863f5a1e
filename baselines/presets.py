"""The agent names that add nothing to the training step: they choose the learner or its network."""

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
    """`sequential`: the id's reference learner, trained on whatever comes."""


class Finetune(Mechanism):
    """`finetune`: the same, by the name that it has on paths."""


class Simultaneous(Mechanism):
    """`simultaneous`: no weight decay. The paper's variants are `dropout=0.5` and
    `weight_decay=1e-4`."""

    dropout: Share = 0.0

    learner_defaults: ClassVar[dict[str, Any]] = {"weight_decay": 0.0}

    def architecture(self) -> dict[str, Any]:
        return {"dropout": self.dropout}


class PerTask(Mechanism):
    """`per-task`: a private learner for each task. It cannot forget, and cannot transfer."""

    def setup(self, network: Network, optimiser: Optimizer) -> None:
        _require_several_tasks(self.spec, "per-task keeps a learner")


class Modulated(Mechanism):
    """`modulated`: the task also shifts the units of one layer, before their ReLU."""

    layer: Annotated[int, Field(ge=1)] | None = None
    """By default the mastery network's last convolution, or another network's last layer of units.
    The layers after it run once per task at a check."""

    def architecture(self) -> dict[str, Any]:
        return {"modulate": self.layer or True}

    def setup(self, network: Network, optimiser: Optimizer) -> None:
        _require_several_tasks(self.spec, "modulated learns a shift")


class MultiHead(Mechanism):
    """`multi-head`: gives each task its own hidden layer and outputs, on shared convolutions.

    They replace the mastery network's task code and its shared hidden layers.
    """

    hidden: Annotated[int, Field(ge=1, le=4096)] = 96
    """The number of units in each task's hidden layer."""

    def architecture(self) -> dict[str, Any]:
        return {"task_heads": self.hidden}


class Crelu(Mechanism):
    """`crelu`: ReLU(x) and ReLU(−x) side by side, in narrower layers (Abbas and others, 2023)."""

    def architecture(self) -> dict[str, Any]:
        return {"crelu": True}


class LayerNorm(Mechanism):
    """`layer-norm`: layer norm before each ReLU (Lyle and others, 2023), usually with `l2`."""

    def architecture(self) -> dict[str, Any]:
        return {"layer_norm": True}
