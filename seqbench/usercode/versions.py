"""Digests that identify a version of the user's code.

A file's digest covers its text and the text of the user's modules that it imports. An object's
digest covers what it can reach in memory: its byte code, and the classes, functions and values that
the code names. The rest of a script or notebook can therefore change without making a new version.
The code of libraries and of seqbench, folder names and line numbers are left out.
"""

import dataclasses
import dis
import inspect
import sys
from collections.abc import Iterable, Iterator, Mapping, Set
from contextlib import contextmanager, suppress
from enum import Enum
from functools import cached_property, partial, partialmethod
from pathlib import Path, PurePath
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any

from seqbench.usercode.files import absolute, file_digest, is_ours, is_users, with_imports
from seqbench.usercode.loading import helpers_of
from seqbench.usercode.values import digest

_PLAIN = (type(None), bool, int, float, complex, str, bytes, range, type(Ellipsis))
_MAX_ITEMS = 1000  # a larger collection counts as data, and only its size is used
_MAX_DEPTH = 40

# The variables that runs have changed, such as a counter or a log, with their original text. They
# are a run's output, so they must not make a new version.
_written: dict[tuple[int, str], tuple[object, str]] = {}


def files_digest(files: Iterable[Path]) -> str | None:
    """Return a digest of these files and of the user's modules that they import."""
    return _joined([part for file in files for part in (file_digest(file), helpers_digest(file))])


def helpers_digest(file: Path) -> str | None:
    """Return a digest of the user's modules that a file imports, or None if it imports none."""
    return _joined(_by_text(helpers_of(file)))


def _by_text(modules: Mapping[str, Path]) -> list[str | None]:
    return [f"{name} {file_digest(file)}" for name, file in sorted(modules.items())]


def _joined(parts: list[str | None]) -> str | None:
    return digest(" ".join(filter(None, parts))) if any(parts) else None


class Version:
    """The version of the user's code that the given classes, functions or other objects reach.

    The package that defines each object counts as the user's, even if it is installed.

    Attributes:
        identifier: A digest of the objects.
        digest: The same digest, or None if the objects reach no code of the user's.
    """

    def __init__(self, *roots: Any) -> None:
        modules = (getattr(root, "__module__", None) for root in roots)
        self._packages = {name.partition(".")[0] for name in modules if isinstance(name, str)}
        self._packages -= {"torch", "torchvision", "timm", "avalanche", *sys.stdlib_module_names}
        self._places: dict[tuple[int, str], tuple[object, Any, frozenset[str], str]] = {}
        self._seen: dict[int, tuple[int, object]] = {}
        self._has_code = False
        text = " ".join(self._text(root, frozenset(), 0) for root in roots)
        self.identifier = digest(text)
        self.digest = self.identifier if self._has_code else None

    @contextmanager
    def running(self) -> Iterator[None]:
        """Note which variables change in this context, so that later versions ignore them."""
        before = {key: self._text_of_variable(*place[1:3]) for key, place in self._places.items()}
        try:
            yield
        finally:
            for key, (owner, read, names, text) in self._places.items():
                if self._text_of_variable(read, names) != before[key]:
                    _written.setdefault(key, (owner, text))

    def _text_of_variable(self, read: Any, names: frozenset[str]) -> str:
        walk = Version()
        walk._packages = self._packages
        return walk._text(read(), names, 0)

    def _variable(
        self, owner: object, name: str, read: Any, names: frozenset[str], depth: int
    ) -> str:
        """Return the text of a global variable, a captured variable or a class attribute."""
        key, value = (id(owner), name), read()
        if key in _written:
            return _written[key][1]
        if callable(value) or isinstance(value, ModuleType | property | classmethod):
            return self._text(value, names, depth)
        # Number its objects separately, so that ignoring it later changes no other object's number.
        seen, self._seen = self._seen, dict(self._seen)
        text, self._seen = self._text(value, names, depth), seen
        self._places.setdefault(key, (owner, read, names, text))
        return text

    def _is_users(self, thing: Any) -> bool:
        module = getattr(thing, "__module__", None) or "__main__"
        file = thing.__code__.co_filename if isinstance(thing, FunctionType) else None
        if isinstance(thing, FunctionType):  # a decorator's wrapper borrows the name of its module
            module = thing.__globals__.get("__name__") or "__main__"
        return is_users(module, file if file and Path(file).is_absolute() else None, self._packages)

    def _text(self, value: Any, names: frozenset[str], depth: int) -> str:
        """Describe a value as text. `names` are the names used by the code that holds it."""
        if isinstance(value, Enum):
            return f"{type(value).__name__}.{value.name}"
        if isinstance(value, PurePath) or (isinstance(value, str) and _is_absolute(value)):
            return PurePath(value).name
        if isinstance(value, _PLAIN):
            return repr(value)
        if depth > _MAX_DEPTH:
            return type(value).__name__
        if isinstance(value, FunctionType | type) or hasattr(type(value), "named_modules"):
            if id(value) in self._seen:
                return f"#{self._seen[id(value)][0]}"
            self._seen[id(value)] = len(self._seen), value
        return f"({' '.join(self._parts(value, names, depth + 1))})"

    def _parts(self, value: Any, names: frozenset[str], depth: int) -> Iterator[str]:
        inner = partial(self._text, names=frozenset(), depth=depth)
        if isinstance(value, FunctionType):
            yield from self._function(value, depth)
        elif isinstance(value, type):
            yield from self._class(value, depth)
        elif isinstance(value, CodeType):
            yield value.co_code.hex()
            yield from (*value.co_names, *map(inner, value.co_consts))
        elif isinstance(value, ModuleType):
            yield from self._module(value, names, depth)
        elif isinstance(value, partial | partialmethod):
            yield from map(inner, (value.func, value.args, value.keywords))
        elif isinstance(value, MethodType):
            yield from map(inner, (value.__func__, value.__self__))
        elif isinstance(value, staticmethod | classmethod):
            yield inner(value.__func__)
        elif isinstance(value, property | cached_property):
            yield inner(value.func if isinstance(value, cached_property) else value.fget)
        elif isinstance(value, Mapping | list | tuple | Set):
            yield from self._collection(value, names, depth)
        else:
            yield from self._object(value, names, depth)

    def _function(self, function: FunctionType, depth: int) -> Iterator[str]:
        code, scope = function.__code__, function.__globals__
        steps = [step for each in _nested(code) for step in dis.get_instructions(each)]
        mentions = (s for s in steps if s.opcode in dis.hasname or s.opcode in dis.hasconst)
        names = frozenset(step.argval for step in mentions if isinstance(step.argval, str))
        if is_users := self._is_users(function):
            self._has_code = True
            parts = (code, function.__defaults__, function.__kwdefaults__)
            yield from (self._text(part, frozenset(), depth) for part in parts)
            used = {step.argval for step in steps if step.opname in ("LOAD_GLOBAL", "LOAD_NAME")}
            for name in sorted(used & scope.keys() - {"__name__"}):
                yield self._variable(scope, name, partial(scope.get, name), names, depth)
            imports = with_imports(_imported(steps, scope.get("__package__") or ""), self._packages)
            yield from map(str, _by_text(imports))
        elif not is_ours(scope.get("__name__", "")):
            yield function.__name__
        if wrapped := getattr(function, "__wrapped__", None):
            yield self._text(wrapped, names, depth)
        # What `seqbench.wrap` has captured is the user's too.
        if is_users or is_ours(scope.get("__name__", "")):
            for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
                with suppress(ValueError):  # not yet assigned
                    read = partial(getattr, cell, "cell_contents")
                    yield self._variable(
                        cell, name, read, names if is_users else frozenset(), depth
                    )

    def _class(self, kind: type, depth: int) -> Iterator[str]:
        yield kind.__name__
        if not self._is_users(kind):
            return
        self._has_code = True
        yield from (self._text(base, frozenset(), depth) for base in kind.__bases__)
        for name, value in sorted(vars(kind).items()):
            file = getattr(getattr(value, "__code__", None), "co_filename", "")
            is_generated = dataclasses.is_dataclass(kind) and file == "<string>"
            if (
                inspect.isfunction(value) or not name.startswith(("__", "_abc"))
            ) and not is_generated:
                yield name
                yield self._variable(kind, name, partial(vars(kind).get, name), frozenset(), depth)
        for field in dataclasses.fields(kind) if dataclasses.is_dataclass(kind) else ():
            yield self._text(field.default_factory, frozenset(), depth)

    def _module(self, module: ModuleType, names: frozenset[str], depth: int) -> Iterator[str]:
        scope = vars(module)
        if not is_users(module.__name__, scope.get("__file__"), self._packages):
            yield module.__name__
            return
        for name in sorted(names & scope.keys()):
            others = names - {name}  # modules may refer to each other
            yield self._variable(scope, name, partial(scope.get, name), others, depth)

    def _collection(self, value: Any, names: frozenset[str], depth: int) -> Iterator[str]:
        inner = partial(self._text, names=frozenset(), depth=depth)
        if len(value) > _MAX_ITEMS:
            yield f"{len(value)} items"
        elif isinstance(value, Mapping):
            # Use only the keys that the code reads, since another key may be the seed.
            keys = [key for key in value if isinstance(key, str) and key in names] or [*value]
            yield from sorted(f"{inner(key)}: {inner(value[key])}" for key in keys)
        else:
            yield from sorted(map(inner, value)) if isinstance(value, Set) else map(inner, value)

    def _object(self, value: Any, names: frozenset[str], depth: int) -> Iterator[str]:
        inner, kind = partial(self._text, names=frozenset(), depth=depth), type(value)
        yield inner(kind)
        own = getattr(value, "__dict__", {})
        if hasattr(kind, "shape") and hasattr(kind, "tolist"):  # an array or a tensor
            learned = getattr(value, "requires_grad", None)
            is_small = kind.__name__ != "Parameter" and len(value.reshape(-1)) <= _MAX_ITEMS
            yield f"{list(value.shape)} {learned} {value.tolist() if is_small else ''}"
        elif hasattr(kind, "named_modules"):  # a torch module, whose weights may be drawn anew
            self._has_code = True
            public = {k: v for k, v in own.items() if k[0] != "_" and k != "training"}
            yield from map(inner, (public, own.get("_parameters"), own.get("_modules")))
        elif "param_groups" in own:
            yield inner(own["param_groups"])
        elif "__wrapped__" in own:
            yield inner(own["__wrapped__"])
        elif (
            self._is_users(kind)
            or kind.__name__.endswith("Namespace")
            or dataclasses.is_dataclass(kind)
        ):
            has_methods = any(callable(getattr(kind, name, None)) for name in names - own.keys())
            slots = {
                k: getattr(value, k, None) for k in getattr(kind, "__slots__", ()) if k[:2] != "__"
            }
            yield self._text(own | slots, frozenset() if has_methods else names, depth)
        elif kind.__module__ in ("torch", "fractions", "decimal"):  # such as a dtype
            yield repr(value) if " at 0x" not in repr(value) else ""


def _is_absolute(text: str) -> bool:
    return len(text) < 4096 and PurePath(text).is_absolute()


def _nested(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _nested(constant)


def _imported(steps: list[dis.Instruction], package: str) -> Iterator[str]:
    for level, members, step in zip(steps, steps[1:], steps[2:], strict=False):
        if step.opname == "IMPORT_NAME":
            base = absolute(step.argval, level.argval or 0, package)
            yield from (base, *(f"{base}.{name}" for name in members.argval or ()))
