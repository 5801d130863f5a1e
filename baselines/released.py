"""The agents of seqbench 0.1 as they were, which their names still mean on that version's ids.

Each has its own network and optimiser, whatever the id. Some differ from their authors' rule.
"""

from dataclasses import dataclass, field
from typing import Annotated, Any

from pydantic import Field
from torch import Tensor
from torch.optim import Optimizer

from seqbench import Batch, Reference, Stage
from seqbench_baselines import mechanisms, presets
from seqbench_baselines.learner import Learner
from seqbench_baselines.networks.base import Network


class L2Init(mechanisms.L2Init):
    def penalty(self, network: Network, batch: Batch) -> Tensor:
        """Without the half."""
        return 2 * super().penalty(network, batch)

    def held(self, network: Network) -> list[Tensor]:
        return network.weights(with_norms=True)


class ShrinkPerturb(mechanisms.ShrinkPerturb):
    def renew_statistics(self, network: Network) -> None:
        """Batch norm keeps its own."""


class Redo(mechanisms.Redo):
    def are_dormant(self, relative: Tensor) -> Tensor:
        return relative < self.threshold


class ContinualBackprop(mechanisms.ContinualBackprop):
    resets_step_counts = False


class Reinit(mechanisms.Reinit):
    def begin_stage(self, network: Network, optimiser: Optimizer, stage: Stage) -> None:
        if stage.is_last:
            super().begin_stage(network, optimiser, stage)


class Maml(mechanisms.Maml):
    def gather(self, batch: Batch | None) -> Batch | None:
        """What it has gathered waits over checks and stages."""
        return None if batch is None else super().gather(batch)


class Modulated(presets.Modulated):
    layer: Annotated[int, Field(ge=1, le=4)] = 4


@dataclass(frozen=True)
class Released:
    references: dict[str, Reference]  # by size
    defaults: dict[str, float] = field(default_factory=dict)  # as records state them
    mechanism: type | None = None


_ON_MASTERY = {
    "small": Reference("mastery-small-v0", lr=1e-3, weight_decay=1e-4),
    "paper": Reference("mastery-paper", lr=5e-4, weight_decay=1e-4),
}
_ON_RESNET = {
    size: Reference(network, schedule="cosine", restart=True)
    for size, network in (("small", "resnet-small"), ("paper", "resnet-18"))
}


def _mastery(mechanism: type | None = None, decay: float = 1e-4) -> Released:
    return Released(_ON_MASTERY, {"weight_decay": decay}, mechanism)


def _resnet(mechanism: type | None = None) -> Released:
    defaults = {"degraded_lr": 1e-3, "clean_lr": 1e-3, "weight_decay": 0.0}
    return Released(_ON_RESNET, defaults, mechanism)


RELEASED: dict[type, Released] = {
    presets.Sequential: _mastery(),
    presets.Simultaneous: _mastery(decay=0.0),
    presets.PerTask: _mastery(),
    presets.Modulated: _mastery(Modulated),
    mechanisms.Maml: _mastery(Maml),
    mechanisms.Replay: _mastery(),
    mechanisms.Ewc: _mastery(),
    presets.Finetune: _resnet(),
    mechanisms.BiasReset: _resnet(),
    mechanisms.HeadReset: _resnet(),
    mechanisms.Reinit: _resnet(Reinit),
    mechanisms.ShrinkPerturb: _resnet(ShrinkPerturb),
    mechanisms.L2Init: _resnet(L2Init),
    mechanisms.Redo: _resnet(Redo),
    mechanisms.ContinualBackprop: _resnet(ContinualBackprop),
}


class ReleasedLearner(Learner):
    """It also resumes that version's checkpoints, which held a method's state beside the rest."""

    rule = "released"

    def load_state_dict(self, state: dict[str, Any]) -> None:
        if "mechanisms" in state:
            super().load_state_dict(state)
            return
        own, [mechanism] = dict(state), self.mechanisms
        schedule = {key: own.pop(key, each) for key, each in self.schedule.state_dict().items()}
        shared = {key: own.pop(key) for key in ("network", "optimiser")}
        super().load_state_dict(
            shared | {"schedule": schedule, "steps": own.pop("steps", 0), "mechanisms": [{}]}
        )
        if "utility" in own:  # which summed the outgoing weights
            sizes = (units.outgoing.weight[:, 0].numel() for units in self.network.units)
            own["utility"] = [each / n for each, n in zip(own["utility"], sizes, strict=True)]
        vars(mechanism).update(self._on_device(own))
        mechanism._counted.clear()  # what it did until then is not known
        mechanism.count = lambda *_: None

    def _on_device(self, value: Any) -> Any:
        if isinstance(value, dict):
            return {key: self._on_device(each) for key, each in value.items()}
        if isinstance(value, list):
            return [*map(self._on_device, value)]
        return value.to(self.spec.device) if isinstance(value, Tensor) else value
