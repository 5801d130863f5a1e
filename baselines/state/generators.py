"""The states of the four kinds of random generator."""

import random
import zlib
from typing import Any

import numpy as np
import torch


def generator_state(generator: Any) -> tuple[str, Any]:
    """Return the generator's kind and its state."""
    if isinstance(generator, np.random.Generator):
        # `spawn` counts its children in the seed sequence, and not in the state.
        seeds = getattr(generator.bit_generator.seed_seq, "state", None)
        return "numpy", {**generator.bit_generator.state, "seeds": seeds}
    if isinstance(generator, np.random.RandomState):
        return "numpy's RandomState", generator.get_state(legacy=False)
    if isinstance(generator, torch.Generator):
        return "torch", [generator.device.type, generator.get_state().numpy()]
    return "random", generator.getstate()


def restored_generator(kind: str, state: Any, own: Any, device: torch.device) -> Any:
    """Return `own` in this state, or a new generator if `own` is None."""
    if kind == "torch":
        was_on, values = state
        own = own or torch.Generator("cpu" if was_on == "cpu" else device)
        if own.device.type != was_on:  # each kind of device has another algorithm
            return own.manual_seed(zlib.crc32(values))
        return own.set_state(torch.from_numpy(values))
    if kind == "random":
        own = own or random.Random()
        own.setstate(state)
        return own
    bits = next(
        each
        for each in np.random.BitGenerator.__subclasses__()
        if each.__name__ == state["bit_generator"]
    )
    if kind == "numpy":
        seeds = state["seeds"] and np.random.SeedSequence(**state["seeds"])
        own = own or np.random.Generator(bits(seeds))
        if seeds:
            own_seeds = own.bit_generator.seed_seq
            own_seeds.spawn(max(0, seeds.n_children_spawned - own_seeds.n_children_spawned))
        own.bit_generator.state = state
    else:
        own = own or np.random.RandomState(bits())
        own.set_state(state)
    return own
