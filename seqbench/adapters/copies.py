"""Copying a torch module so that the copy shares nothing with the original."""

import copy
from functools import partial, update_wrapper
from types import CellType, FunctionType, MethodType
from typing import Any, TypeVar

import numpy as np
from torch import Tensor, nn

Module = TypeVar("Module")

_MAX_DEPTH = 6  # functions inside functions


def copy_module(module: Module, memo: dict[int, Any] | None = None) -> Module:
    """Return a deep copy of a module, even where `copy.deepcopy` fails or gives a wrong one.

    `copy.deepcopy` refuses a pruned layer. And after `module.forward = torch.compile(...)`, or any
    other wrapping of a method, its copy would still use the original's weights.

    Args:
        module: The module, or another object whose functions have captured it or its parts.
        memo: A memo as for `copy.deepcopy`. Use it afterwards to copy other objects that refer to
            the module, such as its optimiser.
    """
    memo = {} if memo is None else memo
    n_earlier = len(memo.get(id(memo), ()))  # deepcopy lists there what it has copied
    for each in module.modules() if isinstance(module, nn.Module) else ():
        for value in vars(each).values():
            if isinstance(value, Tensor) and not value.is_leaf:
                memo.setdefault(id(value), value.detach().clone())
    if getattr(type(module), "__deepcopy__", None) is copy_module:
        made = memo[id(module)] = object.__new__(type(module))
        made.__setstate__(copy.deepcopy(module.__getstate__(), memo))  # type: ignore[attr-defined]
    else:
        made = copy.deepcopy(module, memo)
    originals = (module, *memo.get(id(memo), ())[n_earlier:])
    for original in originals:
        if isinstance(original, np.random.Generator) and id(original) in memo:
            _copy_seeds(original, memo[id(original)])
    for copied in (memo[id(each)] for each in originals if id(each) in memo):
        holder = copied if isinstance(copied, dict | list) else getattr(copied, "__dict__", {})
        for key, value in [*(enumerate(holder) if isinstance(holder, list) else holder.items())]:
            if isinstance(value, FunctionType):
                holder[key] = _pointed_at_copies(value, memo)
    return made


def _copy_seeds(original: np.random.Generator, copied: Any) -> None:
    """Before NumPy 2, a copied generator has random seeds for `spawn`, which no run repeats."""
    bits = original.bit_generator
    if np.__version__.startswith("1.") and isinstance(bits.seed_seq, np.random.SeedSequence):
        copied.__init__(type(bits)(copy.deepcopy(bits.seed_seq)))
        copied.bit_generator.state = bits.state


def _pointed_at_copies(value: Any, memo: dict[int, Any], depth: int = 0) -> Any:
    """Return the value itself, unless it is or has captured something that was copied."""
    if id(value) in memo:
        return memo[id(value)]
    inner = partial(_pointed_at_copies, memo=memo, depth=depth + 1)
    if isinstance(value, MethodType) and (owner := inner(value.__self__)) is not value.__self__:
        return MethodType(value.__func__, owner)
    if not isinstance(value, FunctionType) or depth > _MAX_DEPTH:
        return value
    cells = [*(value.__closure__ or ())]
    for number, cell in enumerate(cells):
        if cell != CellType() and (new := inner(cell.cell_contents)) is not cell.cell_contents:
            cells[number] = CellType(new)
    defaults = [*map(inner, value.__defaults__ or ())]
    before = (*(value.__closure__ or ()), *(value.__defaults__ or ()))
    if all(new is old for new, old in zip((*cells, *defaults), before, strict=True)):
        return value
    made = FunctionType(value.__code__, value.__globals__, None, tuple(defaults), tuple(cells))
    made.__kwdefaults__ = value.__kwdefaults__
    update_wrapper(made, value)
    vars(made).update({name: inner(each) for name, each in vars(value).items()})
    return made
