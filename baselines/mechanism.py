"""A learning method as a part of the built-in learner. docs/mechanisms.md shows how to write it."""

from __future__ import annotations

import dataclasses
import zlib
from collections.abc import Callable, Mapping, Sequence
from typing import Any, ClassVar, Self, dataclass_transform

import numpy as np
from torch import Tensor, nn
from torch.optim import Optimizer

from seqbench import Batch, InputError, Shown, Spec, Stage
from seqbench_baselines.networks.base import Network

STEP_HOOKS = (
    "choose_batches",
    "change_batch",
    "compute_gradient",
    "see_units",
    "change_loss",
    "penalty",
    "before_step",
    "after_step",
)
HOOKS = (
    *("architecture", "make_optimiser", "setup", "begin_stage"),
    *STEP_HOOKS,
    *("remaining_batches", "end_stage", "evaluated_network", "adapted_networks"),
)
GIVEN_ARGUMENTS = "_given_arguments"  # the attribute that says how an instance was made


class Unsuited(InputError):
    """A method can run on this scenario or network, but its score would say nothing about it.

    Raise this at the end of `setup`. The learner's option `allow_unsuited` overrides it.
    """


@dataclasses.dataclass
class Context:
    """What the mechanisms of one learner know about it."""

    spec: Spec
    random: Callable[..., np.random.Generator]
    fresh_network: Callable[..., Network]
    initial_network: Callable[[], Network]
    steps: int = 0
    loss: Tensor | None = None

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        """Copying a network copies a mechanism whose method is a hook on it, but not this."""
        return self


@dataclass_transform(eq_default=False)
class Mechanism:
    """A learning method. Its annotated fields are its options, and it overrides the hooks it needs.

    Whatever it keeps in other attributes is its state, which the learner saves, copies and
    measures. Mechanisms act in the order in which they are named. `begin_stage`, `before_step`,
    `after_step` and `evaluated_network` run under `torch.no_grad()`.
    """

    counts: ClassVar[tuple[str, ...]] = ()
    """The names of what it reports through `count`. If all stay 0, tables say it did nothing."""
    learner_defaults: ClassVar[Mapping[str, Any]] = {}
    """The learner's options that belong to the method, in place of the reference learner's."""
    resets_step_counts: ClassVar[bool] = False
    """If true, Adam counts the steps of each weight, so that a replaced unit starts as new."""
    agent_builder: ClassVar[str] = "seqbench_baselines.recipe:Recipe"
    """The class that seqbench asks to build an agent from mechanisms."""

    @property
    def needs_boundaries(self) -> bool:
        """Whether an unannounced stream refuses it. By default, if it acts only between stages."""
        at_steps = any(overrides(self, hook) for hook in STEP_HOOKS)
        return not at_steps and (overrides(self, "begin_stage") or overrides(self, "end_stage"))

    def __new__(cls, *arguments: Any, **options: Any) -> Self:
        made = super().__new__(as_dataclass(cls))
        vars(made)[GIVEN_ARGUMENTS] = arguments, options
        return made

    # The hooks, in the order in which the learner calls them.

    def architecture(self) -> dict[str, Any]:
        """Return options of the network, such as `activation`, `layer_norm` or `dropout`."""
        return {}

    def make_optimiser(self, weights: list[Tensor], lr: float, decay: float) -> Optimizer | None:
        """Return an optimiser to use in place of the reference learner's."""
        return None

    def setup(self, network: Network, optimiser: Optimizer) -> None:
        """Make the method's state. Raise `seqbench.InputError` if it cannot work here."""

    def begin_stage(self, network: Network, optimiser: Optimizer, stage: Stage) -> None:
        """Called before each stage. It may change the network and the optimiser."""

    def choose_batches(self, batch: Batch) -> Sequence[Batch]:
        """Return the batches to take one step each on, now that the scenario has shown `batch`."""
        return [batch]

    def change_batch(self, batch: Batch) -> Batch:
        """Return the batch to train on in this step."""
        return batch

    def compute_gradient(
        self, network: Network, batch: Batch, backward: Callable[[Batch], Tensor]
    ) -> None:
        """Turn the batch into the gradient that the optimiser will use.

        `backward(batch)` runs a forward and a backward pass with every loss and penalty, adds the
        gradient to each weight's `.grad`, and returns the loss. If several mechanisms override
        this hook, the first one's `backward` calls the second one's hook, and so on.
        """
        backward(batch)

    def see_units(self, layer: int, outputs: Tensor) -> None:
        """Receive the activations [values, units] of `network.units[layer]` in a training pass."""

    def change_loss(self, logits: Tensor, batch: Batch, loss: Tensor) -> Tensor:
        """Return the loss to use, given the batch's logits [N, classes] and the loss so far."""
        return loss

    def penalty(self, network: Network, batch: Batch) -> Tensor | None:
        """Return a term to add to the loss, or None."""
        return None

    def before_step(self, network: Network) -> None:
        """Called before the optimiser's step. It may change the gradients."""

    def after_step(self, network: Network, optimiser: Optimizer) -> None:
        """Called after the optimiser's step. It may change the weights."""

    def remaining_batches(self) -> Sequence[Batch]:
        """Return what `choose_batches` has held back, to be trained on before a validation."""
        return []

    def end_stage(self, network: Network, stage: Stage, shown: Shown) -> None:
        """Called after each stage. `shown` gives its training examples again."""

    def evaluated_network(self, network: Network) -> nn.Module:
        """Return the network that answers `predict`, such as a slow average of `network`.

        It may also be any module with `forward(images, tasks)`, such as an ensemble.
        """
        return network

    def adapted_networks(self, network: Network, support: Batch) -> Mapping[int, Network]:
        """For meta-testing, return a copy of the network for each task, adapted to `support`."""
        return {}

    # What a mechanism can use.

    @property
    def spec(self) -> Spec:
        """The facts of the run, such as its image shape and device."""
        return self._context.spec

    @property
    def steps(self) -> int:
        """The number of steps that the optimiser has taken since the run began."""
        return self._context.steps

    @property
    def loss(self) -> Tensor | None:
        """The cross-entropy of this step's batch, from `change_loss` on."""
        return self._context.loss

    def random(self, *key: int) -> np.random.Generator:
        """Return a generator that depends only on the seed, this mechanism's class and the key."""
        return self._context.random(self._class_number(), *key)

    def fresh_network(self, *key: int) -> Network:
        """Return a network like the learner's, with new weights that are keyed like `random`."""
        return self._context.fresh_network(self._class_number(), *key)

    def initial_network(self) -> Network:
        """Return a new copy of the network as the run began, after every mechanism's `setup`."""
        return self._context.initial_network()

    def count(self, what: str, amount: float | Tensor = 1) -> None:
        """Add to the record's account of how much the method acted."""
        amount = amount.detach().float() if isinstance(amount, Tensor) else amount
        self._counted[what] = self._counted.get(what, 0) + amount

    def _class_number(self) -> int:
        return zlib.crc32(type(self).__name__.encode())

    def _attach(self, context: Context) -> None:
        vars(self).pop(GIVEN_ARGUMENTS, None)
        self._context = context
        self._counted: dict[str, Any] = dict.fromkeys(self.counts, 0)


def as_dataclass(kind: Any) -> Any:
    """Make a mechanism's class a dataclass, unless it is one or has an `__init__` of its own.

    This waits for the first instance, because a `@dataclass` decorator runs after the class body.
    """
    for each in reversed(kind.__mro__):
        is_made = {"__dataclass_fields__", "__init__"} & vars(each).keys()
        if issubclass(each, Mechanism) and not is_made and vars(each).get("__annotations__"):
            dataclasses.dataclass(each, eq=False, init=each is not Mechanism)
    return kind


def overrides(mechanism: Mechanism | type[Mechanism], hook: str) -> bool:
    """Return whether the mechanism has its own version of a hook."""
    own = getattr(mechanism, hook)
    return getattr(own, "__func__", own) is not getattr(Mechanism, hook)
