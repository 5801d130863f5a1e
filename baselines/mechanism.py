"""A learning method as a part of the one learner. docs/mechanisms.md shows how to write one."""

from __future__ import annotations

import dataclasses
import zlib
from collections.abc import Callable, Mapping
from typing import Any, ClassVar, Self, dataclass_transform

import numpy as np
from torch import Tensor
from torch.optim import Optimizer

from seqbench import Batch, Reference, Shown, Spec, Stage
from seqbench_baselines.networks.base import Network

STEP_HOOKS = ("change_batch", "see_units", "penalty", "before_step", "after_step")


@dataclasses.dataclass
class Context:
    """What a mechanism knows of its learner."""

    spec: Spec
    reference: Reference
    random: Callable[..., np.random.Generator]
    fresh: Callable[..., Network]
    initial: Callable[[], Network]
    salt: tuple[int, ...]
    steps: int = 0
    loss: Tensor | None = None


@dataclass_transform(eq_default=False)
class Mechanism:
    """A dataclass whose fields are its options. Override the hooks that the method needs.

    Whatever it keeps in its other attributes is its state, which is saved, copied and measured
    for it. Mechanisms act in the order in which they are named. The hooks that change weights or
    gradients run under `torch.no_grad()`.
    """

    counts: ClassVar[tuple[str, ...]] = ()
    """What it reports through `count`. If all stay 0, tables say that it did nothing."""
    learner_defaults: ClassVar[Mapping[str, Any]] = {}
    """The learner's options that belong to the method, in place of the reference learner's."""
    resets_step_counts: ClassVar[bool] = False
    """Have Adam count the steps of each weight, so that a replaced unit's begin again."""

    @property
    def needs_boundaries(self) -> bool:
        """Whether an unannounced stream refuses it. By default, if it acts only between stages."""
        at_steps = any(overrides(self, hook) for hook in STEP_HOOKS)
        return not at_steps and (overrides(self, "begin_stage") or overrides(self, "end_stage"))

    def __new__(cls, *arguments: Any, **options: Any) -> Self:
        return super().__new__(as_dataclass(cls))

    def setup(self, network: Network, optimiser: Optimizer) -> None:
        """Make the state. Raise `seqbench.InputError` if the method cannot work here."""

    def begin_stage(self, network: Network, optimiser: Optimizer, stage: Stage) -> None:
        """Change the weights before a stage."""

    def change_batch(self, batch: Batch) -> Batch:
        """The batch to train on."""
        return batch

    def see_units(self, layer: int, outputs: Tensor) -> None:
        """The activations [values, units] of `network.units[layer]` on the training batch."""

    def penalty(self, network: Network, batch: Batch) -> Tensor | None:
        """What to add to the loss."""
        return None

    def before_step(self, network: Network) -> None:
        """Change the gradients."""

    def after_step(self, network: Network, optimiser: Optimizer) -> None:
        """Change the weights."""

    def end_stage(self, network: Network, stage: Stage, shown: Shown) -> None:
        """Take stock, with the stage's trials at hand."""

    def architecture(self) -> dict[str, Any]:
        """Options of the network: crelu, layer_norm, dropout, modulate or fused."""
        return {}

    def make_optimiser(self, weights: list[Tensor], lr: float, decay: float) -> Optimizer | None:
        """An optimiser in place of the reference learner's."""
        return None

    # What a mechanism may use.

    @property
    def spec(self) -> Spec:
        return self._context.spec

    @property
    def steps(self) -> int:
        """Of the optimiser, since the run began."""
        return self._context.steps

    @property
    def loss(self) -> Tensor | None:
        """The cross-entropy of this step's batch, from `penalty` on. None where a `Step` acts."""
        return self._context.loss

    def random(self, *key: int) -> np.random.Generator:
        """A generator that depends on the seed, this mechanism and the key, such as `steps`."""
        return self._context.random(*self._context.salt, *key)

    def fresh_network(self, *key: int) -> Network:
        """A network like the learner's with new random weights, which depend on the same three."""
        return self._context.fresh(*self._context.salt, *key)

    def count(self, what: str, amount: float | Tensor = 1) -> None:
        """Add to the record's account of how much the method acted."""
        amount = amount.detach().float() if isinstance(amount, Tensor) else amount
        self._counted[what] = self._counted.get(what, 0) + amount

    # What the learner and seqbench use.

    def _attach(self, context: Context, is_salted: bool) -> None:
        salt = (zlib.crc32(type(self).__name__.encode()),) if is_salted else ()
        self._context = dataclasses.replace(context, salt=salt)
        self._counted: dict[str, Any] = dict.fromkeys(self.counts, 0)

    def _more_steps(self, batch: Batch) -> int:
        """To take on this batch, after the first."""
        return 0

    @staticmethod
    def __seqbench_combine__(
        parts: dict[str, Any], reference: Reference | None, options: dict[str, Any]
    ) -> Any:
        from seqbench_baselines.recipe import Recipe  # it imports the mechanisms

        return Recipe(parts, reference, options)


def as_dataclass(kind: Any) -> Any:
    """Late, so that a class may carry the decorator or an __init__ of its own, or neither."""
    for each in reversed(kind.__mro__):
        is_made = {"__dataclass_fields__", "__init__"} & vars(each).keys()
        if issubclass(each, Mechanism) and not is_made and vars(each).get("__annotations__"):
            dataclasses.dataclass(each, eq=False, init=each is not Mechanism)
    return kind


def overrides(mechanism: Mechanism, hook: str) -> bool:
    return getattr(type(mechanism), hook) is not getattr(Mechanism, hook)


class Step(Mechanism):
    """A mechanism that replaces how a batch becomes a gradient. A learner has at most one."""

    def gather(self, batch: Batch | None) -> Batch | None:
        """The batch to step on now, if any. It is given None before each check."""
        return batch

    def backward(self, network: Network, batch: Batch, autocast: Callable[[], Any]) -> None:
        raise NotImplementedError
