"""The objects that a learner holds when its run begins, each under a name such as `network.head`.

A resumed run builds its learner anew, and so has the same objects under the same names. A
checkpoint says how they have changed since. Restoring them in place keeps every reference between
them, such as a hook that closes over a mask. A checkpoint therefore never holds code.
"""

import copy
from collections import deque
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np
from torch import Tensor
from torch.nn.parameter import is_lazy

from seqbench_baselines.mechanism import Context, Mechanism
from seqbench_baselines.state.code import code_named_by, common_code, mentioned, methods
from seqbench_baselines.state.contents import (
    GENERATORS,
    PLAIN,
    Pairs,
    container_attributes,
    is_constant,
    read,
)
from seqbench_baselines.state.graphs import graph_of
from seqbench_baselines.state.hooks import hook_tables

_CHANGEABLE = (list, dict, set, deque, Tensor, np.ndarray, *GENERATORS)


class Start:
    """Names every object that can be reached from the roots, and notes what each one holds.

    Attributes:
        objects: The objects, by name.
        contents: What each object held when the run began, by name.
        data: A view of each tensor's original memory, by name.
        types: Each object's original class, by name.
        with_graphs: The names of the tensors that were computed with gradients.
        hook_keys: The keys that the hooks have in torch's tables.
    """

    def __init__(self, roots: Mapping[str, Any], mechanisms: Sequence[Mechanism]) -> None:
        self.objects: dict[str, Any] = {}
        self.contents: dict[str, Pairs] = {}
        self.data: dict[str, Tensor] = {}
        self.types: dict[str, type] = {}
        self.with_graphs: set[str] = set()
        self.hook_keys: list[int] = []
        # The network's parts come first, so that they have the names of its state dict.
        network = roots["network"]
        parts = (*network.named_modules(), *network.named_parameters(), *network.named_buffers())
        found = {f"network.{name}".rstrip("."): part for name, part in parts} | dict(roots)
        for number, each in enumerate(mechanisms):
            name = f"{number}:{type(each).__name__}"
            found |= {name: each} | {f"{name} {key}": value for key, value in _shared_state(each)}
        self.roots = found
        self._names: dict[int, str] = {}
        waiting = deque(found.items())
        while waiting:
            waiting += self._add(*waiting.popleft())

    def __deepcopy__(self, memo: dict[int, Any]) -> "Start":
        """Return the same names for a copied learner, in which code and resources are shared."""
        for name, value in self.objects.items():
            if name not in self.contents and is_constant(value) and not isinstance(value, Context):
                memo.setdefault(id(value), value)
            elif isinstance(value, Tensor) and graph_of(value):
                memo.setdefault(id(value), value.detach().clone())
        made = memo[id(self)] = copy.copy(self)
        vars(made).update(copy.deepcopy(vars(self), memo))
        made._names = {id(each): name for name, each in made.objects.items()}
        return made

    def name_of(self, address: int) -> str | None:
        """Return the name of the object whose `id` this is, if the run began with it."""
        return self._names.get(address)

    def _add(self, name: str, value: Any) -> list[tuple[str, Any]]:
        """Name an object, and return those that it holds."""
        if type(value) in PLAIN or isinstance(value, np.generic) or id(value) in self._names:
            return []
        if isinstance(value, tuple | frozenset):
            return [(f"{name}.{n}", each) for n, each in enumerate((*value, type(value)))]
        while name in self.objects:  # as where a key contains a dot
            name += "'"
        self.objects[name], self._names[id(value)] = value, name
        if is_constant(value) or (pairs := read(value)) is None:
            return []
        self.contents[name], self.types[name] = pairs, type(value)
        pairs = [*pairs, *container_attributes(value).items()]
        held = [(f"{name}.key {n}", k) for n, (k, _) in enumerate(pairs) if type(k) not in PLAIN]
        held += [(f"{name}.{k if type(k) is str else n}", v) for n, (k, v) in enumerate(pairs)]
        tables = hook_tables(value)
        self.hook_keys += [key for table in tables for key in table]
        if isinstance(value, Tensor) and not is_lazy(value):
            self.data[name] = value.detach()
            self.with_graphs |= {name} if graph_of(value) else set()
            held += [(f"{name}.hooks {n}", each) for n, each in enumerate(tables)]
        return held

    def code(self, name: str) -> Any:
        """Return the class or function of this name if a checkpoint may refer to it, or None."""
        return common_code().get(name) or self._own_code.get(name)

    @cached_property
    def _own_code(self) -> dict[str, Any]:
        return code_named_by([*self.objects.values(), *self.types.values()])


def _shared_state(mechanism: Mechanism) -> Iterator[tuple[str, Any]]:
    """Yield the class attributes that can change, and the global generators that it draws from."""
    for kind in type(mechanism).__mro__:
        for name, value in vars(kind).items():
            if isinstance(value, _CHANGEABLE) and name[:2] != "__" and not hasattr(Mechanism, name):
                yield f"class attribute {name}", value
    for function in methods(type(mechanism)):
        for name in mentioned(function.__code__):
            if isinstance(value := function.__globals__.get(name), GENERATORS):
                yield f"global {name}", value
