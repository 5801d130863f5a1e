"""Answering questions with the learner's network, or with a copy that a mechanism offers."""

from collections import deque
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn

from seqbench import InputError, evaluating
from seqbench_baselines.mechanism import Mechanism
from seqbench_baselines.networks.base import Network

_PIXELS_AT_ONCE = 2**18  # more would not stay in the processor's cache


@torch.no_grad()
def answer(network: Network, images: Tensor, tasks: Tensor) -> Tensor:
    """Return the logits [N, T, classes] that the network gives in evaluation mode."""
    at_once = max(1, _PIXELS_AT_ONCE // images[0, 0].numel()) if images.is_cpu else len(images)
    with evaluating(network):
        return torch.cat([network.every_task(part, tasks) for part in images.split(at_once)])


def as_network(returned: Any, mechanism: Mechanism) -> Network:
    """Return the network that `evaluated_network` gave, also from inside an `AveragedModel`."""
    found = [*_networks_in(returned)] if isinstance(returned, nn.Module) else []
    if len(found) != 1:
        raise InputError(
            f"{type(mechanism).__name__}.evaluated_network must return the network or a copy of "
            f"it, such as copy.deepcopy(network), and returned {type(returned).__name__}."
        )
    return found[0]


def held_networks(mechanism: Mechanism) -> list[Network]:
    """Return the networks in a mechanism's attributes, also those inside lists and dicts."""
    return [*_networks_in(vars(mechanism))]


def _networks_in(value: Any) -> Iterator[Network]:
    if isinstance(value, Network):
        yield value
    elif isinstance(value, nn.Module):
        yield from _networks_in([*value.children()])
    elif isinstance(value, dict | list | tuple | deque):
        for each in value.values() if isinstance(value, dict) else value:
            yield from _networks_in(each)


@dataclass(frozen=True)
class AdaptedNetworks:
    """Answers each task with its own adapted network, and any other task with `unadapted`."""

    by_task: Mapping[int, Network]
    unadapted: Network
    answer: Callable[[Network, Tensor, Tensor], Tensor]

    def predict(self, images: Tensor, tasks: Tensor) -> Tensor:
        networks = (self.by_task.get(task, self.unadapted) for task in tasks.tolist())
        pairs = zip(networks, tasks[:, None], strict=True)
        return torch.cat([self.answer(each, images, task) for each, task in pairs], 1)
