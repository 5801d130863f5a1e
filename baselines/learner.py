"""The one training loop: a network, an optimiser with its schedule, and mechanisms."""

import copy
from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import replace
from typing import Any, Literal

import numpy as np
import torch
from torch import Tensor

from seqbench import Batch, InputError, Reference, Shown, Spec, Stage, diagnose
from seqbench_baselines import networks, optimisers
from seqbench_baselines.mechanism import STEP_HOOKS, Context, Mechanism, Step, overrides
from seqbench_baselines.mechanism_state import States
from seqbench_baselines.networks.base import Architecture, Network
from seqbench_baselines.networks.fast import backend
from seqbench_baselines.passes import Passes
from seqbench_baselines.ranges import NonNegative, Positive, Precision, Share

_PIXELS_AT_ONCE = 2**18  # at a check; more would not stay in the processor's cache


class Learner:
    """An agent. An option that is None is that of the id's reference learner.

    Args:
        mechanisms: instances or classes of `Mechanism`. The learner works on copies.
        network: "reference", one of ours by name, a function of the spec that gives an
            `nn.Module`, or "file.py:function".
        lr: the rate. `degraded_lr` replaces it in every stage but the last, and `clean_lr` there.
        momentum: SGD's, or Adam's β1. By default 0.9.
        restart: give each stage a new optimiser.
        precision: auto is bf16 at Paper size where the processor has it natively, else fp32. At
            Small size, and in the plain networks, bf16 gains too little to be worth results that
            depend on the processor's kind. Weights and the optimiser stay in fp32.
    """

    rule = "authors"

    def __init__(
        self,
        spec: Spec,
        seed: int,
        *,
        mechanisms: Sequence[Any] = (),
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
        self.spec, self.seed, self.steps = spec, seed, 0
        self.mechanisms = _copies(mechanisms)
        given: dict[str, Any] = {"optimiser": optimiser, "lr": lr, "weight_decay": weight_decay}
        given |= {"schedule": schedule, "restart": restart}
        chosen = {k: v for each in self.mechanisms for k, v in each.learner_defaults.items()}
        own_momentum = chosen.pop("momentum", None)
        momentum = own_momentum if momentum is None else momentum
        if others := chosen.keys() - given.keys():
            raise InputError(
                f"learner_defaults cannot set {min(others)}. Choose from momentum, "
                f"{', '.join(given)}."
            )
        reference = spec.reference or Reference()
        settings = replace(reference, **chosen | {k: v for k, v in given.items() if v is not None})

        self._kind = reference.network if network in (None, "reference") else network
        is_large = spec.size == "paper" and self._kind not in networks.TOO_SMALL_FOR_BF16
        gains = is_large and backend.has_native_bf16(spec.device)
        self.precision = ("bf16" if gains else "fp32") if precision == "auto" else precision
        backend.keep_freed_memory()
        context = Context(spec, reference, self._random, self._fresh, self._built, ())
        self._options = [dict(vars(each)) for each in self.mechanisms]
        for each in self.mechanisms:
            each._attach(context, is_salted=self.rule == "authors")
            if each.needs_boundaries and not spec.announced:
                raise InputError(
                    f"{getattr(each, '_label', type(each).__name__)} acts when a task begins or "
                    "ends, and this scenario never says when. Choose a method that acts at every "
                    "step, or an announced scenario."
                )
        self.network = self._built()
        self.optimiser = self._make_optimiser(settings, momentum, is_chosen=optimiser is not None)

        self._step = _only([m for m in self.mechanisms if isinstance(m, Step)], "replace the step")
        self._acting = {h: [m for m in self.mechanisms if overrides(m, h)] for h in STEP_HOOKS}
        self._passes = Passes(self)
        n_modules = len([*self.network.modules()])
        for each in self.mechanisms:
            each.setup(self.network, self.optimiser)
        if len([*self.network.modules()]) != n_modules:  # a mechanism may have added dropout
            self.network.has_modes = True
        rates = degraded_lr or settings.lr, clean_lr or settings.lr
        cosine = settings.schedule == "cosine"
        self.schedule = optimisers.Schedule(self.optimiser, *rates, cosine, settings.restart)

    def _random(self, *key: int) -> np.random.Generator:
        return np.random.default_rng([self.seed, len(key), *key])

    def _built(self, *key: int) -> Network:
        """A network whose weights depend on the seed and the key alone."""
        options = {k: v for each in self.mechanisms for k, v in each.architecture().items()}
        modulate = options.pop("modulate", False)
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(int(self._random(*key).integers(2**62)))
            made = networks.build(self._kind, self.spec, Architecture(**options), modulate)
        return made.to(self.spec.device)

    def _fresh(self, *key: int) -> Network:
        """The user's function may load pretrained weights, so its layers are drawn anew instead."""
        if networks.is_ours(self._kind):
            return self._built(*key)
        made = copy.deepcopy(self.network).cpu()
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(int(self._random(*key).integers(2**62)))
            for module in made.modules():
                for name in ("reset_parameters", "_reset_parameters"):
                    getattr(module, name, lambda: None)()
        return made.to(self.spec.device)

    def _make_optimiser(
        self, settings: Reference, momentum: float | None, is_chosen: bool
    ) -> torch.optim.Optimizer:
        weights, rates = self.network.weights(), (settings.lr, settings.weight_decay)
        if not weights:
            raise InputError("The network has no parameter to train. Unfreeze its head at least.")
        own = [each for each in self.mechanisms if overrides(each, "make_optimiser")]
        if maker := _only(own, "bring an optimiser"):
            if is_chosen or momentum is not None:
                name = type(maker).__name__
                raise InputError(f"{name} is an optimiser itself. Drop optimiser and momentum.")
            return maker.make_optimiser(weights, *rates)
        own_counts = any(each.resets_step_counts for each in self.mechanisms)
        momentum = 0.9 if momentum is None else momentum
        return optimisers.make(settings.optimiser, weights, *rates, momentum, own_counts)

    def autocast(self) -> Any:
        if self.precision == "bf16":
            return torch.autocast(self.spec.device.type, torch.bfloat16)
        return nullcontext()

    @torch.no_grad()
    def begin_stage(self, stage: Stage) -> None:
        self.schedule.begin_stage(stage)
        self._passes.forget()
        self._enter(stage)
        for each in self.mechanisms:
            each.begin_stage(self.network, self.optimiser, stage)
            self._enter(stage)  # it may have loaded a network that is set to another task

    def _enter(self, stage: Stage) -> None:
        for weight in self.network.begin_stage(stage):
            self.optimiser.state.pop(weight, None)

    def learn(self, batch: Batch) -> None:
        self.schedule.advance(len(batch))
        if (due := self._step.gather(batch) if self._step else batch) is not None:
            self._take_steps(due)

    def before_check(self) -> None:
        if self._step and (due := self._step.gather(None)) is not None:
            self._take_steps(due)

    def _take_steps(self, batch: Batch) -> None:
        for _ in range(1 + sum(each._more_steps(batch) for each in self.mechanisms)):
            self._train_on(batch)

    def _train_on(self, batch: Batch) -> None:
        network, acting = self.network, self._acting
        if network.has_modes and not network.training:
            network.train()
        for each in acting["change_batch"]:
            batch = each.change_batch(batch)
        with backend.steady(self.spec.device, self.precision):
            for group in self.optimiser.param_groups:
                for weight in group["params"]:
                    weight.grad = None
            self.backward(batch)
            with torch.no_grad():
                for each in acting["before_step"]:
                    each.before_step(network)
                optimisers.step(self.optimiser)
                self._set_steps(self.steps + 1)
                for each in acting["after_step"]:
                    each.after_step(network, self.optimiser)

    def backward(self, batch: Batch) -> None:
        """Of the cross-entropy and every penalty."""
        self._passes.backward(batch)

    def _set_steps(self, steps: int) -> None:
        self.steps = steps
        for each in self.mechanisms:
            each._context.steps = steps

    def end_stage(self, stage: Stage, shown: Shown) -> None:
        self._passes.forget()
        for each in self.mechanisms:
            each.end_stage(self.network, stage, shown)

    def predict(self, images: Tensor, tasks: Tensor) -> Tensor:
        logits = self._passes.answer(images, tasks)
        return self.answer(self.network, images, tasks) if logits is None else logits

    @torch.no_grad()
    def answer(self, network: Network, images: Tensor, tasks: Tensor) -> Tensor:
        if network.has_modes and network.training:
            network.eval()
        at_once = max(1, _PIXELS_AT_ONCE // images[0, 0].numel()) if images.is_cpu else len(images)
        with backend.steady(self.spec.device, self.precision), self.autocast():
            return torch.cat([network.every_task(x, tasks) for x in images.split(at_once)])

    def __getattr__(self, name: str) -> Any:
        """A learner can be meta-tested only if its step knows how to adapt."""
        step: Any = vars(self).get("_step")
        if name == "adapted" and hasattr(step, "adapted"):
            return lambda support: step.adapted(self, support)
        raise AttributeError(f"{type(self).__name__!r} object has no attribute {name!r}")

    def diagnostics(self, images: Tensor) -> dict[str, float]:
        with backend.steady(self.spec.device, self.precision):
            return diagnose(self.network, images)

    def _states(self) -> States:
        return States(self.network, self.optimiser, self.spec.device)

    def state_dict(self) -> dict[str, Any]:
        states = self._states()
        return {
            "network": self.network.state_dict(),
            "optimiser": self.optimiser.state_dict(),
            "schedule": self.schedule.state_dict(),
            "steps": self.steps,
            "mechanisms": [*map(states.save, self.mechanisms, self._options)],
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._passes.forget()
        self.network.load_state_dict(state["network"])
        self.optimiser.load_state_dict(state["optimiser"])
        self.schedule.load_state_dict(state["schedule"])
        self._set_steps(state["steps"])
        for each, own in zip(self.mechanisms, state["mechanisms"], strict=True):
            self._states().load(each, own)

    def __seqbench_facts__(self) -> dict[str, Any]:
        activity = {
            getattr(each, "_label", type(each).__name__): {
                what: float(f"{float(amount):.7g}") for what, amount in each._counted.items()
            }
            for each in self.mechanisms
            if each._counted
        }
        return {"network": self.network.network_name, "rule": self.rule, "activity": activity}


def _copies(mechanisms: Sequence[Any]) -> list[Any]:
    made = [each() if isinstance(each, type) else copy.deepcopy(each) for each in mechanisms]
    for each in made:
        if not isinstance(each, Mechanism):
            raise InputError(f"{type(each).__name__} is not a seqbench_baselines.Mechanism.")
    return made


def _only(mechanisms: list[Any], what: str) -> Any:
    if mechanisms[1:]:
        names = " and ".join(type(each).__name__ for each in mechanisms)
        raise InputError(f"{names} both {what}, so they cannot be combined. Keep one.")
    return mechanisms[0] if mechanisms else None
