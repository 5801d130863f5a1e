"""A user's module and optimiser as an agent."""

import copy
from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from torch.optim import Optimizer

from seqbench.adapters.copies import copy_module
from seqbench.adapters.diagnostics import diagnose
from seqbench.adapters.modes import evaluating
from seqbench.adapters.networks import TaskNetwork, built, layers_digest
from seqbench.agent import Batch, Spec
from seqbench.errors import InputError
from seqbench.usercode.values import stated


def wrap(
    module: Callable[..., nn.Module] | nn.Module,
    optimiser: Callable[[Iterator[nn.Parameter]], Optimizer] | Optimizer = torch.optim.Adam,
) -> Callable[[Spec, int], Any]:
    """An agent that takes one step of cross-entropy on each batch.

    Args:
        module: a class or function that builds it, given the spec if it takes one, so that each
            seed has its own weights; or a built one, of which every run trains a copy.
            `forward(images, tasks)` gives logits [N, classes]; `forward(images)` gives them for
            all tasks, [N, tasks * classes].
        optimiser: a function of the parameters, or one already made for the built module.
    """
    if not (callable(module) and (callable(optimiser) or isinstance(optimiser, Optimizer))):
        raise InputError("wrap takes a module and an optimiser, or a function that makes each.")
    if isinstance(optimiser, Optimizer):
        own = set(map(id, module.parameters())) if isinstance(module, nn.Module) else set()
        if not any(id(p) in own for group in optimiser.param_groups for p in group["params"]):
            raise InputError(
                "The optimiser holds none of the module's parameters. Pass the module that it "
                "was made for, or a function that makes the optimiser from parameters."
            )

    def make(spec: Spec, seed: int) -> ModuleAgent:
        memo: dict[int, Any] = {}  # so that the copied optimiser has the copied weights
        if isinstance(module, nn.Module):
            copy_module(module, memo)
        made, stepper = copy.deepcopy((module, optimiser), memo)
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(seed)
            network = built(made, spec).to(spec.device)
        if isinstance(stepper, Optimizer):
            stepper.load_state_dict(stepper.state_dict())  # moves its moments to the device
        else:
            stepper = stepper(network.parameters())
        return ModuleAgent(spec, network, stepper)

    make.__module__ = "seqbench"
    make.__qualname__ = f"wrap({getattr(module, '__name__', type(module).__name__)})"
    return make


class ModuleAgent:
    def __init__(self, spec: Spec, network: nn.Module, optimiser: Optimizer) -> None:
        self.network, self.optimiser = network, optimiser
        self._by_task = TaskNetwork(network, spec)
        self._by_task.start_training()
        first = optimiser.param_groups[0]
        self._settings = {  # for a reader; the agent's `sources` cover the rest
            "network": layers_digest(network),
            "optimiser": type(optimiser).__name__,
            **{key: stated(value) for key, value in first.items() if "param" not in key},
        }

    def info(self) -> dict[str, Any]:
        return {"settings": self._settings, "network": self._by_task.network_name}

    def learn(self, batch: Batch) -> None:
        logits = self._by_task(batch.distinct_images, batch.tasks)
        self.optimiser.zero_grad()
        F.cross_entropy(logits, batch.labels).backward()
        self.optimiser.step()

    @torch.no_grad()
    def predict(self, images: Tensor, tasks: Tensor) -> Tensor:
        with evaluating(self._by_task):
            return self._by_task.every_task(images, tasks)

    def diagnostics(self, images: Tensor) -> dict[str, float]:
        return diagnose(self.network, images)

    def state_dict(self) -> dict[str, Any]:
        return {"network": self.network.state_dict(), "optimiser": self.optimiser.state_dict()}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.network.load_state_dict(state["network"])
        self.optimiser.load_state_dict(state["optimiser"])
