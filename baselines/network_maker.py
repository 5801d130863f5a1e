"""Building a learner's network, and further ones like it, from the run's seed."""

import copy
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn.utils import parametrize

from seqbench import InputError, Spec
from seqbench_baselines.mechanism import Mechanism
from seqbench_baselines.networks import build, is_ours
from seqbench_baselines.networks.architecture import Architecture
from seqbench_baselines.networks.base import Network, layer_class

_RESETS = ("reset_parameters", "_reset_parameters")


class NetworkMaker:
    """Makes networks whose weights depend only on the seed and a key of whole numbers.

    On CUDA, the built-in networks after the first are drawn by the GPU's own generator.

    Args:
        kind: a built-in network's name, or the user's module or function.
    """

    def __init__(self, spec: Spec, seed: int, kind: Any) -> None:
        self._spec, self._seed, self._kind = spec, seed, kind
        self._initial: Network | Exception | None = None

    def random(self, *key: int) -> np.random.Generator:
        """Return a generator that depends only on the seed and the key."""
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

    def note_initial_network(self) -> None:
        """Keep a copy of the network. Call this after the mechanisms' `setup` has changed it."""
        try:
            self._initial = copy.deepcopy(self._network)
        except (TypeError, RuntimeError) as error:  # which matters only if the copy is asked for
            self._initial = error

    def initial(self) -> Network:
        """Return a new copy of the network as the run began."""
        if isinstance(self._initial, Exception):
            raise InputError(f"initial_network() cannot copy the network: {self._initial}")
        return copy.deepcopy(self._network if self._initial is None else self._initial)

    @torch.no_grad()
    def fresh(self, *key: int) -> Network:
        """Return a network like the learner's, with new weights that follow from the key."""
        if is_ours(self._kind):
            return self._built(*key)
        # The user's function may load pretrained weights, so its layers are drawn anew instead.
        made = copy.deepcopy(self._network)
        if isinstance(self._initial, Network):  # for parameters that no layer knows how to draw
            for weight, initial in made.paired_weights(self._initial):
                weight.copy_(initial)
        with self._seeded(*key):
            for module in made.cpu().modules():
                _draw_anew(module)
        return made.to(self._spec.device)

    def _built(self, *key: int) -> Network:
        # The first network has no key, and is drawn on the CPU so that it is the same everywhere.
        # Some methods want another every few steps, for which a GPU should not wait on the CPU.
        draws_on_gpu = bool(key) and self._spec.device.type == "cuda"
        with self._seeded(*key), self._on_gpu(*key) if draws_on_gpu else nullcontext():
            made = build(self._kind, self._spec, self._form).to(self._spec.device)
        # `weight.view(-1)`, which torch's own pruning calls, fails on a channels-last weight. The
        # images' layout still makes the convolutions run channels-last.
        for weight in made.parameters() if is_ours(self._kind) else ():
            weight.data = weight.data.contiguous()
        return made

    @contextmanager
    def _seeded(self, *key: int) -> Iterator[None]:
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(self._torch_seed(*key))
            yield

    @contextmanager
    def _on_gpu(self, *key: int) -> Iterator[None]:
        """Make new tensors on the run's GPU, with its generator seeded and afterwards restored."""
        device = self._spec.device
        before = torch.cuda.get_rng_state(device)
        try:
            with torch.cuda.device(device), device:
                torch.cuda.manual_seed(self._torch_seed(*key))
                yield
        finally:
            torch.cuda.set_rng_state(before, device)

    def _torch_seed(self, *key: int) -> int:
        return int(self.random(*key).integers(2**62))


def _draw_anew(layer: Any) -> None:
    """Reset a layer. Where its weight is computed, reset the parameters that it comes from."""
    resets = [getattr(layer_class(layer), name, None) for name in _RESETS]
    if not any(resets):
        return
    with parametrize.cached():  # so that the reset writes to tensors that can be read afterwards
        names = [*getattr(layer, "parametrizations", ())]
        drawn: dict[str, Tensor] = {name: getattr(layer, name) for name in names}
        for reset in filter(None, resets):
            reset(layer)
    for name, values in drawn.items():
        original = getattr(layer.parametrizations[name], "original", None)
        if original is not None and original.shape == values.shape:
            original.copy_(values)
        else:
            setattr(layer, name, values)
    for name, values in vars(layer).items():
        if not isinstance(values, Tensor):
            continue
        if hasattr(layer, f"{name}_orig"):  # pruning, and torch.nn.utils.spectral_norm
            getattr(layer, f"{name}_orig").copy_(values)
        elif (lengths := getattr(layer, f"{name}_g", None)) is not None:  # its weight_norm
            getattr(layer, f"{name}_v").copy_(values)
            lengths.copy_(values.square().sum_to_size(lengths.shape).sqrt())
