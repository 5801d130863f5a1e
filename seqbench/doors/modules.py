"""A user's module and optimiser as an agent."""

import copy
import inspect
import re
from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from torch.optim import Optimizer

from seqbench.agent import Batch, Spec
from seqbench.doors.stating import digest, stated
from seqbench.errors import InputError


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
        made, stepper = copy.deepcopy((module, optimiser))  # together, so that they stay linked
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(seed)
            network = _built(made, spec).to(spec.device)
        if isinstance(stepper, Optimizer):
            stepper.load_state_dict(stepper.state_dict())  # moves its moments to the device
        else:
            stepper = stepper(network.parameters())
        return ModuleAgent(spec, network, stepper)

    make.__module__ = "seqbench"
    make.__qualname__ = f"wrap({getattr(module, '__name__', type(module).__name__)})"
    return make


def _built(module: Callable[..., nn.Module], spec: Spec) -> nn.Module:
    if isinstance(module, nn.Module):
        return module
    parameters = inspect.signature(module).parameters.values()
    wants_spec = any(
        p.name == "spec" or (p.default is p.empty and p.kind <= p.POSITIONAL_OR_KEYWORD)
        for p in parameters
    )
    return module(spec) if wants_spec else module()


class ModuleAgent:
    def __init__(self, spec: Spec, network: nn.Module, optimiser: Optimizer) -> None:
        self.spec, self.network, self.optimiser = spec, network, optimiser
        first = optimiser.param_groups[0]
        self.options = {  # what tells one wrapped agent from another
            "network": digest(re.sub(" at 0x\\w+", "", repr(network))),
            "optimiser": type(optimiser).__name__,
            **{key: stated(value) for key, value in first.items() if "param" not in key},
        }
        _, *further = inspect.signature(network.forward).parameters.values()
        self._takes_tasks = any(
            (p.default is p.empty and p.kind is not p.VAR_KEYWORD) or "task" in p.name
            for p in further[:1]
        )

    def learn(self, batch: Batch) -> None:
        self.network.train()
        if self._takes_tasks:
            logits = self._logits(1, batch.images, batch.tasks)[:, 0]
        else:
            logits = self._logits(self.spec.n_tasks, batch.distinct_images)
            logits = logits[batch.image_index, batch.tasks]
        self.optimiser.zero_grad()
        F.cross_entropy(logits, batch.labels).backward()
        self.optimiser.step()

    @torch.no_grad()
    def predict(self, images: Tensor, tasks: Tensor) -> Tensor:
        self.network.eval()
        if self._takes_tasks:
            return torch.cat(
                [self._logits(1, images, task.repeat(len(images))) for task in tasks], 1
            )
        return self._logits(self.spec.n_tasks, images)[:, tasks]

    def _logits(self, n_tasks: int, images: Tensor, *tasks: Tensor) -> Tensor:
        output, n, n_classes = self.network(images, *tasks), len(images), self.spec.n_classes
        if output.shape not in ((n, n_tasks * n_classes), (n, n_tasks, n_classes)):
            other = ", or take the tasks as a second argument" if n_tasks > 1 else ""
            raise InputError(
                f"The module's output has shape {list(output.shape)}. Return "
                f"[{n}, {n_tasks * n_classes}]: {n_classes} classes for {n_tasks} task(s){other}."
            )
        return output.reshape(n, n_tasks, n_classes)

    def state_dict(self) -> dict[str, Any]:
        return {"network": self.network.state_dict(), "optimiser": self.optimiser.state_dict()}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.network.load_state_dict(state["network"])
        self.optimiser.load_state_dict(state["optimiser"])
