"""The one training loop: a network, an optimiser with its schedule, and mechanisms."""

import copy
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import replace
from typing import Any, Literal

import torch
from torch import Tensor, nn

from seqbench import (
    Batch,
    CannotResume,
    InputError,
    Reference,
    Shown,
    Spec,
    Stage,
    diagnose,
    evaluating,
)
from seqbench.migrations.learner_states import restore_earlier_learner
from seqbench_baselines.answers import AdaptedNetworks, answer, as_network, held_networks
from seqbench_baselines.batch_norm import RecentImages, adapting_layers
from seqbench_baselines.gradients import Gradient
from seqbench_baselines.hook_checks import require_usable_hooks
from seqbench_baselines.mechanism import HOOKS, Context, Mechanism, overrides
from seqbench_baselines.network_maker import NetworkMaker
from seqbench_baselines.networks import TOO_SMALL_FOR_BF16, is_ours
from seqbench_baselines.networks.base import Network, is_hooked
from seqbench_baselines.networks.fast import backend
from seqbench_baselines.networks.observing import observer
from seqbench_baselines.optimisers import make_optimiser, match_layouts
from seqbench_baselines.ranges import NonNegative, Positive, Precision, Share
from seqbench_baselines.schedule import Schedule
from seqbench_baselines.state.restoring import Restoration
from seqbench_baselines.state.saving import Description
from seqbench_baselines.state.start import Start

RULE = "0.3"
"""The last version of seqbench that changed a baseline's results. Records state it."""

# With one of these hooks, a step's forward pass is not the one that answered the batch.
_OWN_FORWARD_PASS = (
    *("choose_batches", "change_batch", "compute_gradient"),
    *("see_units", "evaluated_network"),
)


class Learner:
    """An agent made of a network, an optimiser and mechanisms.

    An option that is None has the value of the scenario's reference learner.

    Args:
        mechanisms: instances or classes of `Mechanism`, in a list or by name. The learner works
            on copies.
        network: "reference", a built-in network's name, a function of the spec that returns an
            `nn.Module`, or "file.py:function".
        lr: the learning rate. `degraded_lr` replaces it in every stage but the last, and
            `clean_lr` in the last.
        momentum: SGD's momentum, or Adam's β1. The default is 0.9.
        restart: whether each stage gets a new optimiser.
        precision: "auto" is bf16 at Paper size where the processor has it natively, and otherwise
            fp32. In small networks bf16 gains too little to be worth results that depend on the
            processor. Weights and the optimiser stay in fp32.
    """

    def __init__(
        self,
        spec: Spec,
        seed: int,
        *,
        mechanisms: Sequence[Any] | Mapping[str, Any] = (),
        network: Any = None,
        optimiser: Literal["adam", "adamw", "sgd"] | None = None,
        lr: Positive | None = None,
        degraded_lr: Positive | None = None,
        clean_lr: Positive | None = None,
        weight_decay: NonNegative | None = None,
        momentum: Share | None = None,
        schedule: Literal["constant", "cosine"] | None = None,
        restart: bool | None = None,
        precision: Precision = "auto",
    ) -> None:
        self.spec, self.seed = spec, seed
        self._names, self.mechanisms = _named_copies(mechanisms)
        self._acting = {h: [m for m in self.mechanisms if overrides(m, h)] for h in HOOKS}
        given: dict[str, Any] = {"optimiser": optimiser, "lr": lr, "weight_decay": weight_decay}
        given |= {"schedule": schedule, "restart": restart, "momentum": momentum}
        chosen = self._defaults(given) | {k: v for k, v in given.items() if v is not None}
        momentum = chosen.pop("momentum", None)
        settings = replace(spec.reference or Reference(), **chosen)

        kind = settings.network if network in (None, "reference") else network
        is_large = spec.size == "paper" and kind not in TOO_SMALL_FOR_BF16
        gains = is_large and backend.has_native_bf16(spec.device)
        self.precision = ("bf16" if gains else "fp32") if precision == "auto" else precision
        maker = NetworkMaker(spec, seed, kind)
        self._context = Context(spec, maker.random, maker.fresh, maker.initial)
        for name, each in zip(self._names, self.mechanisms, strict=True):
            each._attach(self._context)
            if each.needs_boundaries and not spec.announced:
                raise InputError(
                    f"{name} acts when a task begins or ends, and this scenario never says when. "
                    "Choose a method that acts at every step, or an announced scenario."
                )
        self.network = maker.begin(self._acting["architecture"])
        self.optimiser = self._make_optimiser(settings, momentum, is_chosen=optimiser is not None)
        self._frozen_at_first = [w for w in self.network.parameters() if not w.requires_grad]
        self._modules_at_first = [*self.network.modules()]

        for each in self._acting["setup"]:
            each.setup(self.network, self.optimiser)
        if self._acting["see_units"]:
            self.network.find_units()  # so that a network without any is refused before training
        maker.note_initial_weights()
        rates = settings.lr, degraded_lr or settings.lr, clean_lr or settings.lr
        self.schedule = Schedule(self.optimiser, *rates, cosine=settings.schedule == "cosine")
        self._restarts = settings.restart
        self._recent = RecentImages()
        self._keeps_recent = is_ours(kind) and bool(adapting_layers(self.network))
        self._examples: int | None = 0  # None if the run began before they were counted
        self._answered: Tensor | None = None  # logits, with their graph, for the next step
        self._start = self._note_start()

    def _defaults(self, options: Mapping[str, Any]) -> dict[str, Any]:
        chosen = {k: v for each in self.mechanisms for k, v in each.learner_defaults.items()}
        if others := chosen.keys() - options.keys():
            raise InputError(
                f"learner_defaults cannot set {min(others)}. Choose from {', '.join(options)}."
            )
        return chosen

    def _make_optimiser(
        self, settings: Reference, momentum: float | None, is_chosen: bool
    ) -> torch.optim.Optimizer:
        weights, rates = self.network.weights(), (settings.lr, settings.weight_decay)
        if not weights:
            raise InputError("The network has no parameter to train. Unfreeze its head at least.")
        offers = {
            type(each).__name__: made
            for each in self._acting["make_optimiser"]
            if (made := each.make_optimiser(list(weights), *rates)) is not None
        }
        if len(offers) > 1:
            raise InputError(f"{' and '.join(offers)} both bring an optimiser. Keep one.")
        for name, made in offers.items():
            if is_chosen or momentum is not None:
                raise InputError(f"{name} is an optimiser itself. Drop optimiser and momentum.")
            return made
        own_counts = any(each.resets_step_counts for each in self.mechanisms)
        momentum = 0.9 if momentum is None else momentum
        return make_optimiser(settings.optimiser, weights, *rates, momentum, own_counts)

    @property
    def steps(self) -> int:
        """The number of steps that the optimiser has taken."""
        return self._context.steps

    def autocast(self) -> AbstractContextManager[Any]:
        if self.precision == "bf16":
            return torch.autocast(self.spec.device.type, torch.bfloat16)
        return nullcontext()

    # Training.

    @torch.no_grad()
    def begin_stage(self, stage: Stage) -> None:
        self._answered = None
        if self._restarts:
            self.optimiser.state.clear()
        self.schedule.begin_stage(stage)
        self._enter(stage)
        for each in self._acting["begin_stage"]:
            with self.observing():
                each.begin_stage(self.network, self.optimiser, stage)
            self._enter(stage)  # it may have loaded weights that were set to another task

    def _enter(self, stage: Stage) -> None:
        for weight in self.network.begin_stage(stage):
            self.optimiser.state.pop(weight, None)
        for each in self._acting["evaluated_network"]:
            for other in held_networks(each):
                if other is not self.network:
                    other.begin_stage(stage)

    def learn(self, batch: Batch) -> None:
        self.schedule.advance(len(batch))
        self._train_on([batch], self._acting["choose_batches"])

    def before_check(self) -> None:
        self._answered = None
        for number, each in enumerate(self.mechanisms):
            later = [m for m in self.mechanisms[number + 1 :] if overrides(m, "choose_batches")]
            self._train_on(each.remaining_batches(), later)
        if self._recent.passes:
            with backend.steady(self.spec.device, self.precision), self.autocast():
                self._recent.recompute_statistics(self.network, self._evaluated())

    def _train_on(self, batches: Sequence[Batch], choosers: Sequence[Mechanism]) -> None:
        for batch in batches:
            if choosers:
                self._train_on(choosers[0].choose_batches(batch), choosers[1:])
            else:
                with backend.steady(self.spec.device, self.precision), self.observing():
                    self._step(batch)

    def _step(self, batch: Batch) -> None:
        network, optimiser, acting = self.network, self.optimiser, self._acting
        for each in acting["change_batch"]:
            if not isinstance(batch := each.change_batch(batch), Batch):
                raise InputError(
                    f"{type(each).__name__}.change_batch must return a seqbench.Batch, and "
                    f"returned {type(batch).__name__}."
                )
        self._clear_gradients()
        self.backward(batch)
        with torch.no_grad():
            for each in acting["before_step"]:
                each.before_step(network)
            self._adopt_unfrozen_weights()
            match_layouts(optimiser)
            optimiser.step()
            self._context.steps += 1
            for each in acting["after_step"]:
                each.after_step(network, optimiser)
        if not (acting["change_batch"] or acting["end_stage"] or acting["choose_batches"]):
            self._clear_gradients()  # no hook can read them, so no checkpoint needs them

    def backward(self, batch: Batch) -> None:
        """Add the gradient of the batch, with every loss and penalty, to each weight's `.grad`."""
        logits, self._answered = self._answered, None
        if logits is not None and self._examples is not None:
            self._examples += len(logits)
        Gradient(self.network, batch, self._acting, self._context, self.autocast, logits).compute()

    def _clear_gradients(self) -> None:
        for group in self.optimiser.param_groups:
            for weight in group["params"]:
                weight.grad = None
        for weight in self._frozen_at_first:
            weight.grad = None

    def _adopt_unfrozen_weights(self) -> None:
        """Train what a mechanism has unfrozen, unless it has put that in a group itself."""
        if any(weight.requires_grad for weight in self._frozen_at_first):
            groups = self.optimiser.param_groups
            held = {weight for group in groups for weight in group["params"]}
            thawed = [weight for weight in self._frozen_at_first if weight.requires_grad]
            groups[0]["params"] += [weight for weight in thawed if weight not in held]
            self._frozen_at_first[:] = [w for w in self._frozen_at_first if not w.requires_grad]

    def end_stage(self, stage: Stage, shown: Shown) -> None:
        self._answered = None
        with self.observing(for_statistics=False):
            for each in self._acting["end_stage"]:
                modes = [(module, module.training) for module in self.network.modules()]
                each.end_stage(self.network, stage, shown)
                if not self.network.training:  # it called `network.eval()` to read `shown`
                    for module, training in modes:
                        module.training = training
        self._clear_gradients()

    @contextmanager
    def observing(self, for_statistics: bool = True) -> Iterator[None]:
        """Count the passes through the network, and keep their images for batch norm."""

        def see(network: nn.Module, images: Tensor, tasks: Tensor | None) -> None:
            if self._examples is not None:
                self._examples += len(images if tasks is None else tasks)
            is_training = network is self.network and network.training and tasks is not None
            if for_statistics and self._keeps_recent and is_training:
                self._recent.add(images, tasks)

        token = observer.set(see)
        try:
            yield
        finally:
            observer.reset(token)

    # Answering.

    def predict(self, images: Tensor, tasks: Tensor) -> Tensor:
        self._answered = None
        return self.answer(self._evaluated(), images, tasks)

    def predict_before_learning(self, images: Tensor, tasks: Tensor) -> Tensor:
        """Answer the batch that `learn` gets next, and keep the forward pass if it serves both."""
        if not self._answers_as_it_trains():
            return self.predict(images, tasks)
        with backend.steady(self.spec.device, self.precision), torch.enable_grad(), self.autocast():
            logits = self.network.every_task(images, tasks)
            self._answered = logits[:, 0]
        return logits.detach().clone()

    def _answers_as_it_trains(self) -> bool:
        if type(self) is not Learner or any(self._acting[hook] for hook in _OWN_FORWARD_PASS):
            return False
        if self.network.has_modes:
            return False
        modules = [*self.network.modules()]  # a mechanism may have added dropout, or a hook
        return modules == self._modules_at_first and not any(map(is_hooked, modules))

    @torch.no_grad()
    def _evaluated(self) -> Network:
        network = self.network
        for each in self._acting["evaluated_network"]:
            network = as_network(each.evaluated_network(network), each)
        return network

    def answer(self, network: Network, images: Tensor, tasks: Tensor) -> Tensor:
        """Return any network's logits [N, T, classes], in evaluation mode and this precision."""
        with backend.steady(self.spec.device, self.precision), self.autocast():
            return answer(network, images, tasks)

    def __getattr__(self, name: str) -> Any:
        """A learner has `adapted`, for meta-testing, only if a mechanism knows how to adapt."""
        if name == "adapted" and vars(self).get("_acting", {}).get("adapted_networks"):
            return self._adapted
        raise AttributeError(f"{type(self).__name__!r} object has no attribute {name!r}")

    def _adapted(self, support: Batch) -> AdaptedNetworks:
        network, mechanism = self._evaluated(), self._acting["adapted_networks"][-1]
        with backend.steady(self.spec.device, self.precision), self.autocast(), evaluating(network):
            return AdaptedNetworks(
                mechanism.adapted_networks(network, support), network, self.answer
            )

    def diagnostics(self, images: Tensor) -> dict[str, float]:
        with backend.steady(self.spec.device, self.precision):
            return diagnose(self.network, images)

    def info(self) -> dict[str, Any]:
        """Return what the run's record says about this learner."""
        activity = {
            name: {what: float(f"{float(amount):.7g}") for what, amount in each._counted.items()}
            for name, each in zip(self._names, self.mechanisms, strict=True)
            if each._counted
        }
        facts = {"network": self.network.network_name, "rule": RULE, "activity": activity}
        return facts | {"examples_passed": self._examples}

    # Checkpoints.

    def _note_start(self) -> Start:
        roots = {"network": self.network, "optimiser": self.optimiser, "spec": self.spec}
        roots |= {"recent images": self._recent, "frozen weights": self._frozen_at_first}
        return Start(roots, self.mechanisms)

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_answered": None}  # a graph cannot be copied

    def state_dict(self) -> dict[str, Any]:
        weights = self.network.state_dict()
        described = Description(self._start, weights, self.spec.device)
        return {
            "network": weights,
            "objects": described.entries,
            "obstacle": described.obstacle,
            "schedule": self.schedule.state_dict(),
            "steps": self.steps,
            "loss": self._context.loss,
            "examples_passed": self._examples,
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        """Raises `seqbench.CannotResume` if the run would not go on exactly as it would have."""
        self._answered = None
        if "objects" not in state:
            state = restore_earlier_learner(self, state)
        elif state["obstacle"]:
            raise CannotResume(state["obstacle"])
        else:
            Restoration(self._start, state["objects"], state["network"], self.spec.device).apply()
        self.network.load_state_dict(state["network"])
        self.schedule.load_state_dict(state["schedule"])
        self._context.steps, self._examples = state["steps"], state["examples_passed"]
        self._context.loss = None if state["loss"] is None else state["loss"].to(self.spec.device)


def _named_copies(mechanisms: Sequence[Any] | Mapping[str, Any]) -> tuple[list[str], list[Any]]:
    given = mechanisms.values() if isinstance(mechanisms, Mapping) else mechanisms
    made = [each() if isinstance(each, type) else copy.deepcopy(each) for each in given]
    for each in made:
        if not isinstance(each, Mechanism):
            raise InputError(f"{type(each).__name__} is not a seqbench_baselines.Mechanism.")
        require_usable_hooks(each)
    names = mechanisms if isinstance(mechanisms, Mapping) else (type(m).__name__ for m in made)
    return [*names], made
