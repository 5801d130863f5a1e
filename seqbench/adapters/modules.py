"""Turning a user's torch module and optimiser into an agent."""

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
    """Turn a torch module into an agent that takes one cross-entropy step on each batch.

    Args:
        module: A class or function that builds the module, so that each seed gets its own weights.
            It receives the `Spec` if it takes an argument. A built module also works, and every run
            then trains a copy of it. `forward(images, tasks)` must return logits [N, classes].
            `forward(images)` must return them for all tasks, as [N, tasks * classes].
        optimiser: A function that makes the optimiser from the parameters, or an optimiser that was
            already made for the built module.

    Returns:
        An agent to pass to `seqbench.run`.

    Raises:
        InputError: If an argument is of the wrong kind, or if the optimiser holds none of the
            module's parameters.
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
            stepper.load_state_dict(stepper.state_dict())  # moves its state to the device
        else:
            stepper = stepper(network.parameters())
        return ModuleAgent(spec, network, stepper)

    make.__module__ = "seqbench"
    make.__qualname__ = f"wrap({getattr(module, '__name__', type(module).__name__)})"
    return make


class ModuleAgent:
    """The agent that `wrap` makes."""

    def __init__(self, spec: Spec, network: nn.Module, optimiser: Optimizer) -> None:
        self.network, self.optimiser = network, optimiser
        self._by_task = TaskNetwork(network, spec)
        self._by_task.start_training()
        first = optimiser.param_groups[0]
        self._settings = {  # only informative; the digest of the agent's code covers the rest
            "network": layers_digest(network),
            "optimiser": type(optimiser).__name__,
            **{key: stated(value) for key, value in first.items() if "param" not in key},
        }

    def info(self) -> dict[str, Any]:
        """Return the network's name and the optimiser's settings, for the record."""
        return {"settings": self._settings, "network": self._by_task.network_name}

    def learn(self, batch: Batch) -> None:
        """Take one optimiser step on the batch's cross-entropy."""
        logits = self._by_task(batch.distinct_images, batch.tasks)
        self.optimiser.zero_grad()
        F.cross_entropy(logits, batch.labels).backward()
        self.optimiser.step()

    @torch.no_grad()
    def predict(self, images: Tensor, tasks: Tensor) -> Tensor:
        """Return the logits [N, T, classes] of each image for each task."""
        with evaluating(self._by_task):
            return self._by_task.every_task(images, tasks)

    def diagnostics(self, images: Tensor) -> dict[str, float]:
        """Return the network's plasticity diagnostics on these images."""
        return diagnose(self.network, images)

    def state_dict(self) -> dict[str, Any]:
        """Return the state of the network and the optimiser."""
        return {"network": self.network.state_dict(), "optimiser": self.optimiser.state_dict()}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        """Restore the network and the optimiser."""
        self.network.load_state_dict(state["network"])
        self.optimiser.load_state_dict(state["optimiser"])
