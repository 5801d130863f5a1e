"""The classes and functions that a checkpoint may refer to by name.

A checkpoint holds no code, and cannot make the learner import any. It can name only common
containers, torch's layers and optimisers, and what the agent's own code names.
"""

import inspect
import sys
from collections import Counter, OrderedDict, defaultdict, deque
from collections.abc import Iterable, Iterator
from functools import cache
from types import BuiltinFunctionType, CodeType, FunctionType, ModuleType, SimpleNamespace
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.utils import parametrizations, parametrize, prune

from seqbench import Batch, Stage
from seqbench_baselines.memory import Memory
from seqbench_baselines.networks.units import Units
from seqbench_baselines.state.contents import is_library_code, read

CODE = (type, FunctionType, BuiltinFunctionType)

_COMMON_CLASSES = (
    *(bool, int, float, str, list, tuple, set, frozenset, dict, deque, Counter, OrderedDict),
    *(defaultdict, SimpleNamespace, Tensor, Batch, Stage, Memory, Units),
)
_TORCH_MODULES = (
    *(nn, prune, parametrize, parametrizations, torch.distributions, torch.return_types),
    *(sys.modules[each.__module__] for each in (nn.utils.weight_norm, nn.utils.spectral_norm)),
    *(torch.optim, torch.optim.lr_scheduler, torch.optim.swa_utils),
)
_PACKAGES = {"torch", "numpy", "seqbench", "seqbench_baselines", *sys.stdlib_module_names}


def name_of(code: Any) -> str:
    """Return the name under which a checkpoint refers to a class or a function.

    The name of a user's module is left out, since it depends on how the file was loaded.
    """
    package = str(code.__module__).partition(".")[0]
    is_installed = package in _PACKAGES and package != "__main__"
    return f"{code.__module__}.{code.__qualname__}" if is_installed else code.__qualname__


@cache
def common_code() -> dict[str, Any]:
    """Return by name the classes that any checkpoint may refer to."""
    of_torch = (each for module in _TORCH_MODULES for each in _classes_in(module))
    return {name_of(each): each for each in (*_COMMON_CLASSES, *of_torch)}


def code_named_by(objects: Iterable[Any]) -> dict[str, Any]:
    """Return by name the objects' classes, and the code that those name, directly or not."""
    waiting = deque(each if isinstance(each, CODE) else type(each) for each in objects)
    found: dict[int, Any] = {}
    while waiting:
        if isinstance(each := waiting.popleft(), CODE) and id(each) not in found:
            found[id(each)] = each
            if isinstance(each, type):
                waiting += (*each.__bases__, *_members(each))
            elif isinstance(each, FunctionType):
                waiting += _named_by(each)
    return {name_of(each): each for each in reversed(found.values())}


def methods(kind: type) -> Iterator[FunctionType]:
    """Yield a class's own and inherited methods, without their decorators."""
    members = (member for each in kind.__mro__ for member in _members(each))
    functions = (inspect.unwrap(each) for each in members if isinstance(each, FunctionType))
    return (each for each in functions if isinstance(each, FunctionType))


def mentioned(code: CodeType) -> Iterator[str]:
    """Yield the global names and the attribute names in the code."""
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from mentioned(constant)


def parametrised_class(base: type[nn.Module], tensors: list[str]) -> type:
    """Return a class like the one that torch gives a layer when these tensors are parametrised."""
    stand_in = base.__new__(base)
    nn.Module.__init__(stand_in)
    for name in tensors:
        stand_in.register_buffer(name, torch.zeros(1))
        parametrize.register_parametrization(stand_in, name, nn.Identity())
    return type(stand_in)


def _classes_in(module: ModuleType) -> list[type]:
    return [each for each in vars(module).values() if isinstance(each, type)]


def _members(kind: type) -> list[Any]:
    if str(kind.__module__).partition(".")[0] in ("torch", "numpy", "builtins"):
        return []
    members = vars(kind).values()
    return [m.__func__ if isinstance(m, staticmethod | classmethod) else m for m in members]


def _named_by(function: FunctionType) -> list[Any]:
    """Return what a function has captured, and what it reads as `name` or `module.name`."""
    found = [value for _, value in read(function) or ()]
    if is_library_code(function):
        return found
    names = [*dict.fromkeys(mentioned(function.__code__))]
    found += [function.__globals__[name] for name in names if name in function.__globals__]
    opened: set[ModuleType] = set()
    for each in found:  # the list grows during the loop
        if isinstance(each, ModuleType) and each not in opened:
            opened.add(each)
            found += [vars(each)[name] for name in names if name in vars(each)]
    return found
