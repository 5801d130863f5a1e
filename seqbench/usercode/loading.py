"""Importing what the user names as path/to/file.py:name or package.module:name."""

import importlib
import importlib.util
import sys
from collections.abc import Iterable
from contextlib import suppress
from importlib.machinery import ModuleSpec, PathFinder
from pathlib import Path
from types import ModuleType
from typing import Any, NamedTuple

import psutil

from seqbench.errors import InputError, unknown
from seqbench.files import user_path
from seqbench.usercode.files import file_digest, imported_by, is_users
from seqbench.usercode.values import digest


class _SiblingFinder:
    """Prefers the modules in the current file's folder to the user's others of the same name."""

    folder: str | None = None

    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        own = PathFinder.find_spec(name, [self.folder]) if self.folder and path is None else None
        usual = PathFinder.find_spec(name) if own else None
        if own and usual and usual.origin and not (own.origin and is_users(name, usual.origin)):
            return None  # never shadow a library, or a module by a folder without __init__.py
        return own


class _Imported(NamedTuple):
    module: ModuleType
    digests: dict[Path, str]  # of the file and its helpers
    helpers: dict[str, ModuleType]


_SIBLINGS = _SiblingFinder()
_folders: list[str] = []  # those that this module added to sys.path, the latest first
_imported: dict[Path, _Imported] = {}


def file_of(reference: object) -> Path | None:
    """Return the file in a reference such as "path/to/file.py:name", or None if it has none."""
    source = reference.rpartition(":")[0] if isinstance(reference, str) else ""
    return user_path(source) if source.endswith(".py") else None


def short_name(reference: str) -> str:
    """Return the reference without its folder, so that moving the file changes no name."""
    file = file_of(reference)
    return f"{file.name}:{reference.rpartition(':')[2]}" if file else reference


def beside(folder: Path, reference: str) -> str:
    """Return the reference with an absolute path, taking a relative one to start at `folder`."""
    file = file_of(reference)
    return f"{(folder / file).absolute()}:{reference.rpartition(':')[2]}" if file else reference


def load_object(reference: str) -> Any:
    """Import and return the object that "file.py:name" or "package.module:name" refers to."""
    source, _, attribute = reference.rpartition(":")
    file = file_of(reference)
    module = import_file(file) if file else _import(source)
    if not hasattr(module, attribute):
        own = [n for n, v in vars(module).items() if getattr(v, "__module__", 0) == module.__name__]
        raise unknown(f"name in {source}:", attribute, own)
    return getattr(module, attribute)


def _import(name: str) -> ModuleType:
    missing = InputError(
        f"There is no module {name!r}. Install its package, or give path/to/file.py:Name."
    )
    if not all(part.isidentifier() for part in name.split(".")):
        raise missing
    if "" not in sys.path:
        sys.path.append("")  # the working folder, as `python -m` would have it
    _SIBLINGS.folder = None
    try:
        return importlib.import_module(name)
    except ModuleNotFoundError as error:
        if f"{name}.".startswith(f"{error.name}."):
            raise missing from None
        raise


def import_file(given: Path) -> ModuleType:
    """Import a file. It is run again only if it or one of its helper modules has changed."""
    path = given.resolve()
    if not (path.is_file() and path.suffix == ".py"):
        raise InputError(f"There is no file {given}. Give the path of a Python file.")
    use_folder_of(path)
    if known := _imported.get(path):
        is_current = all(sys.modules.get(name) is each for name, each in known.helpers.items())
        if is_current and all(map(_is_unchanged, known.digests.items())):
            return known.module

    helpers = helpers_of(path)
    if any(_is_stale(name, file) for name, file in helpers.items()):
        _forget(name.partition(".")[0] for name in helpers)  # a package holds on to its modules
    for file in (path, *helpers.values()):
        with suppress(OSError):  # Python's cache misses an edit of equal size within one second
            Path(importlib.util.cache_from_source(str(file))).unlink()
    found = importlib.util.spec_from_file_location(_module_name(path), path)
    assert found and found.loader
    module = sys.modules[found.name] = importlib.util.module_from_spec(found)
    found.loader.exec_module(module)
    helpers = helpers_of(path)  # the file may have added to the search path
    _imported[path] = _Imported(
        module,
        {file: file_digest(file) for file in (path, *helpers.values())},
        {name: sys.modules[name] for name in (found.name, *helpers) if name in sys.modules},
    )
    return module


def helpers_of(path: Path) -> dict[str, Path]:
    """Return the files of the user's modules that a file imports, by module name."""
    use_folder_of(path)
    return {name: file for name, file in imported_by(path).items() if file != path.resolve()}


def use_folder_of(path: Path) -> None:
    """Make imports prefer the modules in this file's folder to others of the same name."""
    folder = str(path.resolve().parent)
    importlib.invalidate_caches()
    if _SIBLINGS not in sys.meta_path:
        sys.meta_path.insert(sys.meta_path.index(PathFinder), _SIBLINGS)
    if folder in _folders or folder not in sys.path:  # for the processes that an agent starts
        _folders[:] = [folder, *(each for each in _folders if each != folder)]
        sys.path[:] = [*(entry for entry in sys.path if entry not in _folders), *_folders]
    _SIBLINGS.folder = folder
    names = {entry.name.removesuffix(".py") for entry in Path(folder).iterdir()} - {"__main__"}
    for name in names & sys.modules.keys():
        own = _SIBLINGS.find_spec(name)
        if own and is_users(name) and _is_from_elsewhere(name, own):
            _forget([name])


def _is_from_elsewhere(name: str, own: ModuleSpec) -> bool:
    loaded = getattr(sys.modules[name], "__spec__", None)
    if loaded is None or own.origin or loaded.origin:
        return loaded is not None and _place(own) != _place(loaded)
    # A folder without __init__.py follows the search path, so only its modules show their origin.
    parts = [module for key, module in sys.modules.items() if key.startswith(f"{name}.")]
    files = [Path(file).resolve() for part in parts if (file := getattr(part, "__file__", None))]
    return not all(file.is_relative_to(_place(own)) for file in files)


def _place(spec: ModuleSpec) -> Path:
    return Path(spec.origin or next(iter(spec.submodule_search_locations or ()), "")).resolve()


def _module_name(path: Path) -> str:
    """Return the file's own name if it is free, so that a DataLoader's workers can import it."""
    taken = sys.modules.get(path.stem)
    is_free = taken is None or any(taken is each.module for each in _imported.values())
    own = _SIBLINGS.find_spec(path.stem) if "." not in path.stem else None
    fits = is_free and own and _place(own) == path and path.stem not in sys.stdlib_module_names
    return path.stem if fits else f"_{digest(str(path))}"


def _is_unchanged(version: tuple[Path, str]) -> bool:
    return version[0].is_file() and file_digest(version[0]) == version[1]


def _is_stale(name: str, file: Path) -> bool:
    """Return whether the file may have been edited since the module was imported."""
    module = sys.modules.get(name)
    if module is None:
        return False
    for each in _imported.values():
        if each.helpers.get(name) is module and file in each.digests:
            return not _is_unchanged((file, each.digests[file]))
    return file.stat().st_mtime > psutil.Process().create_time() - 1


def _forget(names: Iterable[str]) -> None:
    prefixes = tuple(f"{name}." for name in names)
    for name in [name for name in sys.modules if f"{name}.".startswith(prefixes)]:
        del sys.modules[name]


_registering: dict[Path, None] = {}


def import_registering(files: Iterable[str | Path]) -> None:
    """Import files that register scenarios, and remember them for a study's workers."""
    for file in files:
        import_file(user_path(file))
        _registering[user_path(file).resolve()] = None


def registering_files() -> tuple[Path, ...]:
    """Return the files that `import_registering` has imported in this process."""
    return tuple(_registering)
