"""Answering questions with the learner's network, or with a copy that a mechanism offers."""

import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn
from torch.optim.swa_utils import AveragedModel

from seqbench import InputError, evaluating
from seqbench_baselines.mechanism import Mechanism
from seqbench_baselines.networks.base import Network, is_hooked
from seqbench_baselines.state.contents import PLAIN, is_constant, read

_PIXELS_AT_ONCE = 2**18  # more would not stay in the processor's cache


@torch.no_grad()
def answer(network: nn.Module, images: Tensor, tasks: Tensor) -> Tensor:
    """Return the logits [N, T, classes] that the network gives in evaluation mode."""
    at_once = max(1, _PIXELS_AT_ONCE // images[0, 0].numel()) if images.is_cpu else len(images)
    with evaluating(network):
        return torch.cat([_every_task(network, part, tasks) for part in images.split(at_once)])


def _every_task(network: nn.Module, images: Tensor, tasks: Tensor) -> Tensor:
    if isinstance(network, Network) and not is_hooked(network):
        return network.every_task(images, tasks)
    # A wrapper, or a hook on the whole network, takes part only in an ordinary call.
    return torch.stack([network(images.clone(), task.repeat(len(images))) for task in tasks], 1)


def answering_module(returned: Any, mechanism: Mechanism) -> Any:
    """Return what `evaluated_network` gave, or the network inside it if it only holds one."""
    if isinstance(returned, Network):
        return returned
    if isinstance(returned, nn.Module):
        only_holds = type(returned).forward in (nn.Module.forward, AveragedModel.forward)
        if only_holds and not is_hooked(returned):
            if len(found := networks_in([*returned.children()])) == 1:
                return found[0]
        elif _takes_two_arguments(returned.forward):
            return returned
    raise InputError(
        f"{type(mechanism).__name__}.evaluated_network must return the network, a copy of it such "
        "as copy.deepcopy(network), or a module with forward(images, tasks). It returned "
        f"{type(returned).__name__}."
    )


def _takes_two_arguments(function: Callable[..., Any]) -> bool:
    try:
        inspect.signature(function).bind(None, None)
    except TypeError:
        return False
    return True


def networks_in(holder: Any) -> list[Network]:
    """Return the networks that an object is or holds, however deep inside it they are."""
    found, seen, waiting = [], {}, [holder]
    while waiting:
        value = waiting.pop()
        if type(value) in PLAIN or isinstance(value, Tensor) or id(value) in seen:
            continue
        seen[id(value)] = value
        if isinstance(value, Network):
            found.append(value)
        elif isinstance(value, tuple):
            waiting += value
        elif not is_constant(value):
            waiting += (each for _, each in read(value) or ())
    return found


class SharedForwardPass:
    """Decides whether the pass that answers a stream's batch can also be the one that trains."""

    _HOOKS_THAT_FORBID_IT = (
        *("choose_batches", "change_batch", "compute_gradient"),
        *("see_units", "evaluated_network"),
    )

    def __init__(self, network: Network, acting: Mapping[str, list[Mechanism]]) -> None:
        """Note the network's layers. Call this before the mechanisms' `setup`."""
        self._network, self._layers = network, self._layers_of(network)
        self._is_forbidden = any(acting[hook] for hook in self._HOOKS_THAT_FORBID_IT)

    def is_possible(self) -> bool:
        """Return whether training would now compute exactly what answering does.

        A mechanism may have added a layer, a hook or a method that acts only in training.
        """
        if self._is_forbidden or self._network.has_modes:
            return False
        return self._layers_of(self._network) == self._layers and not any(
            is_hooked(layer) or any(map(callable, vars(layer).values()))
            for layer, _ in self._layers
        )

    @staticmethod
    def _layers_of(network: Network) -> list[tuple[nn.Module, type]]:
        return [(layer, type(layer)) for layer in network.modules()]


@dataclass(frozen=True)
class AdaptedNetworks:
    """Answers each task with its own adapted network, and any other task with `unadapted`."""

    by_task: Mapping[int, Network]
    unadapted: Network
    answer: Callable[[Network, Tensor, Tensor], Tensor]

    def predict(self, images: Tensor, tasks: Tensor) -> Tensor:
        """Return the logits [N, T, classes] of each image for each of the tasks [T]."""
        networks = (self.by_task.get(task, self.unadapted) for task in tasks.tolist())
        pairs = zip(networks, tasks[:, None], strict=True)
        return torch.cat([self.answer(each, images, task) for each, task in pairs], 1)
