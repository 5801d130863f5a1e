"""Copying a torch module so that the copy shares nothing with the original."""

import copy
from functools import partial, update_wrapper
from types import CellType, FunctionType, MethodType
from typing import Any, TypeVar

from torch import Tensor, nn

Module = TypeVar("Module", bound=nn.Module)

_DEEPEST = 6  # functions inside functions


def copy_module(module: Module, memo: dict[int, Any] | None = None) -> Module:
    """Return a deep copy of a module, also where `copy.deepcopy` fails or gives a wrong one.

    `copy.deepcopy` refuses a pruned layer. And after `module.forward = torch.compile(...)`, or any
    other wrapping of a method, its copy would still run the original's weights.

    Args:
        memo: as for `copy.deepcopy`, to copy further objects that refer to the module.
    """
    memo = {} if memo is None else memo
    originals = [*module.modules()]
    for each in originals:
        for value in vars(each).values():
            if isinstance(value, Tensor) and not value.is_leaf:
                memo.setdefault(id(value), value.detach().clone())
    if getattr(type(module), "__deepcopy__", None) is copy_module:
        made = memo[id(module)] = object.__new__(type(module))
        made.__setstate__(copy.deepcopy(module.__getstate__(), memo))
    else:
        made = copy.deepcopy(module, memo)
    for copied in (memo[id(each)] for each in originals if id(each) in memo):
        for name, value in vars(copied).items():
            if isinstance(value, FunctionType):
                vars(copied)[name] = _pointed_at_copies(value, memo)
            elif "hook" in name and isinstance(value, dict):
                value.update({key: _pointed_at_copies(hook, memo) for key, hook in value.items()})
    return made


def _pointed_at_copies(value: Any, memo: dict[int, Any], depth: int = 0) -> Any:
    """Return the value itself, unless it is or has captured something that was copied."""
    if isinstance(value, nn.Module | Tensor):
        return memo.get(id(value), value)
    inner = partial(_pointed_at_copies, memo=memo, depth=depth + 1)
    if isinstance(value, MethodType) and (owner := inner(value.__self__)) is not value.__self__:
        return MethodType(value.__func__, owner)
    if not isinstance(value, FunctionType) or depth > _DEEPEST:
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
