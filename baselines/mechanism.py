"""The base class of learning methods. See docs/mechanisms.md for a guide to writing one."""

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
# the attribute that stores an instance's constructor arguments
GIVEN_ARGUMENTS = "_given_arguments"


class Unsuited(InputError):
    """Raised if a method could run on this scenario or network, but its score would mean nothing.

    Raise it at the end of `setup`. The learner's option `allow_unsuited` runs the method anyway.
    """


@dataclasses.dataclass
class Context:
    """The parts of a learner that its mechanisms can use."""

    spec: Spec
    random: Callable[..., np.random.Generator]
    fresh_network: Callable[..., Network]
    initial_network: Callable[[], Network]
    steps: int = 0
    loss: Tensor | None = None

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        """Return the same context, so that copying a hooked network does not copy the learner."""
        return self


@dataclass_transform(eq_default=False)
class Mechanism:
    """A learning method, written as hooks that the built-in learner calls while it trains.

    A subclass declares its options as annotated fields, and overrides the hooks that it needs. Any
    other attribute is part of its state, which the learner saves, copies and measures.

    Combined mechanisms act in the order in which they are named. `begin_stage`, `before_step`,
    `after_step` and `evaluated_network` run under `torch.no_grad()`.
    """

    counts: ClassVar[tuple[str, ...]] = ()
    """The names of the counters for `count`. If all stay 0, tables say the method never acted."""
    learner_defaults: ClassVar[Mapping[str, Any]] = {}
    """Defaults for the learner's options, which replace those of the reference learner."""
    resets_step_counts: ClassVar[bool] = False
    """Whether Adam counts each weight's steps, so that a replaced unit starts like a new one."""
    agent_builder: ClassVar[str] = "seqbench_baselines.recipe:Recipe"
    """The class that seqbench asks to build an agent from mechanisms."""

    @property
    def needs_boundaries(self) -> bool:
        """Whether the method must be told when the task changes.

        A stream that does not announce its changes refuses such a method. By default this is true
        if the method acts only at the beginning or the end of a stage.
        """
        at_steps = any(overrides(self, hook) for hook in STEP_HOOKS)
        return not at_steps and (overrides(self, "begin_stage") or overrides(self, "end_stage"))

    def __new__(cls, *arguments: Any, **options: Any) -> Self:
        """Make an instance, and remember its arguments so that each run can make an equal one."""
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
        """Create the method's state. Raise `seqbench.InputError` if it cannot work here."""

    def begin_stage(self, network: Network, optimiser: Optimizer, stage: Stage) -> None:
        """Called before each stage. It may change the network and the optimiser."""

    def choose_batches(self, batch: Batch) -> Sequence[Batch]:
        """Return the batches to train on now that `batch` has arrived. Each gets one step."""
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
        """Return any batches that `choose_batches` held back, to train on before validation."""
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
        """The facts about the run, such as its image shape and its device."""
        return self._context.spec

    @property
    def steps(self) -> int:
        """The number of steps that the optimiser has taken since the run began."""
        return self._context.steps

    @property
    def loss(self) -> Tensor | None:
        """The cross-entropy of this step's batch. It is available in `change_loss` and later."""
        return self._context.loss

    def random(self, *key: int) -> np.random.Generator:
        """Return a generator that depends only on the seed, this mechanism's class and the key."""
        return self._context.random(self._class_number(), *key)

    def fresh_network(self, *key: int) -> Network:
        """Return a newly initialised network like the learner's, seeded as `random` is."""
        return self._context.fresh_network(self._class_number(), *key)

    def initial_network(self) -> Network:
        """Return a new copy of the network as the run began, after every mechanism's `setup`."""
        return self._context.initial_network()

    def count(self, what: str, amount: float | Tensor = 1) -> None:
        """Add to a counter that the run's record stores, to show how much the method acted.

        Args:
            what: The counter's name, usually one of `counts`.
            amount: The number to add.
        """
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
