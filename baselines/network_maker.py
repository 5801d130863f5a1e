"""Building a learner's network, and further ones like it, from the run's seed."""

import copy
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch

from seqbench import InputError, Spec
from seqbench_baselines.mechanism import Mechanism
from seqbench_baselines.networks import build, is_ours
from seqbench_baselines.networks.architecture import Architecture
from seqbench_baselines.networks.base import Network


class NetworkMaker:
    """Makes networks whose weights depend only on the seed and a key of whole numbers.

    Args:
        kind: a built-in network's name, or the user's module or function.
    """

    def __init__(self, spec: Spec, seed: int, kind: Any) -> None:
        self._spec, self._seed, self._kind = spec, seed, kind
        self._initial_state: dict[str, Any] | None = None

    def random(self, *key: int) -> np.random.Generator:
        return np.random.default_rng([self._seed, len(key), *key])

    def begin(self, mechanisms: Sequence[Mechanism]) -> Network:
        """Return the network to train, with the architecture that the mechanisms ask for."""
        options: dict[str, Any] = {}
        for each in mechanisms:
            for key, value in (each.architecture() or {}).items():
                if options.setdefault(key, value) != value:
                    raise InputError(f"Two methods each set the network's {key}. Keep one.")
        self._form = Architecture.of(options)
        self._network = self._built()
        return self._network

    def note_initial_weights(self) -> None:
        """Call this once the mechanisms have been set up, since they may change the weights."""
        self._initial_state = copy.deepcopy(self._network.state_dict())

    def initial(self) -> Network:
        state = self._initial_state or self._network.state_dict()
        if _shapes(self._network.state_dict()) == _shapes(state):
            made = copy.deepcopy(self._network)
        else:  # a mechanism has changed its layers during the run
            made = self._built()
        made.load_state_dict(state, strict=False)
        return made

    def fresh(self, *key: int) -> Network:
        if is_ours(self._kind):
            return self._built(*key)
        # The user's function may load pretrained weights, so its layers are drawn anew instead.
        made = copy.deepcopy(self._network).cpu()
        with self._seeded(*key):
            for module in made.modules():
                for name in ("reset_parameters", "_reset_parameters"):
                    getattr(module, name, lambda: None)()
        return made.to(self._spec.device)

    def _built(self, *key: int) -> Network:
        with self._seeded(*key):
            return build(self._kind, self._spec, self._form).to(self._spec.device)

    @contextmanager
    def _seeded(self, *key: int) -> Iterator[None]:
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(int(self.random(*key).integers(2**62)))
            yield


def _shapes(state: dict[str, Any]) -> dict[str, Any]:
    return {name: getattr(values, "shape", None) for name, values in state.items()}
