"""The user's source files, and those of theirs that each one imports."""

import ast
import site
import sys
import sysconfig
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cache
from importlib.machinery import PathFinder
from importlib.util import find_spec
from pathlib import Path

from seqbench.usercode.values import digest

_OURS = ("seqbench", "seqbench_baselines")


@cache
def _library_folders() -> tuple[Path, ...]:
    paths = sysconfig.get_paths()
    folders = [paths[name] for name in ("stdlib", "platstdlib", "purelib", "platlib")]
    return tuple(Path(each).resolve() for each in (*folders, site.getusersitepackages()))


@cache
def _is_library_file(file: str) -> bool:
    path = Path(file).resolve()
    is_installed = not {"site-packages", "dist-packages"}.isdisjoint(path.parts)
    return is_installed or any(path.is_relative_to(folder) for folder in _library_folders())


def is_ours(module_name: str) -> bool:
    return module_name.partition(".")[0] in _OURS


def is_users(module_name: str, file: str | None = None, packages: Iterable[str] = ()) -> bool:
    """Whether a module is neither ours nor an installed library, or is in one of `packages`."""
    top = module_name.partition(".")[0]
    file = file or getattr(sys.modules.get(module_name), "__file__", None)
    if top in _OURS or (not file and top in sys.stdlib_module_names):
        return False
    return top in packages or top == "__main__" or not (file and _is_library_file(file))


def file_digest(path: Path) -> str:
    """The same with either kind of line end."""
    return digest(path.read_text("latin-1"))


def imported_by(path: Path, package: str = "", packages: Iterable[str] = ()) -> dict[str, Path]:
    """The user's modules that a file imports, at any depth and also within its functions."""
    return with_imports(_imports(path, package), packages)


def with_imports(names: Iterable[str], packages: Iterable[str] = ()) -> dict[str, Path]:
    """The files of those of these modules that are the user's, and of what they import."""
    found: dict[str, Path] = {}
    waiting, seen = list(names), set()
    while waiting:
        if (name := waiting.pop()) not in seen:
            seen.add(name)
            for module, file in _locate(name):
                if module not in found and is_users(module, str(file), packages):
                    found[module] = file
                    own = module if file.name == "__init__.py" else module.rpartition(".")[0]
                    waiting += _imports(file, own)
    return found


def _locate(name: str) -> Iterator[tuple[str, Path]]:
    """The module and the packages above it, as an import would find them, but running none."""
    parts = name.split(".")
    with suppress(ImportError, ValueError, KeyError):
        spec = None if is_ours(name) else find_spec(parts[0])
        for depth in range(1, len(parts) + 1):
            if spec is None:
                return
            if spec.origin and spec.origin.endswith(".py"):
                yield ".".join(parts[:depth]), Path(spec.origin).resolve()
            below = list(spec.submodule_search_locations or ())
            spec = PathFinder.find_spec(parts[depth], below) if parts[depth:] and below else None


def _imports(path: Path, package: str) -> list[str]:
    try:
        tree = ast.parse(path.read_bytes())
    except (OSError, SyntaxError, ValueError):  # importing it will say so
        return []
    names = []
    for node in ast.walk(tree):
        match node:
            case ast.Import(aliases):
                names += [alias.name for alias in aliases]
            case ast.ImportFrom(module, aliases, level):
                base = absolute(module or "", level, package)
                names += [base, *(f"{base}.{alias.name}" for alias in aliases)]
            case ast.Call(function, [ast.Constant(str(module)), *_]):
                if ast.unparse(function).endswith(("import_module", "__import__")):
                    names.append(module)
    return [name for name in names if name and not name.startswith(".")]


def absolute(module: str, level: int, package: str) -> str:
    """The name that `from ..module import x` refers to in a package."""
    parts = package.split(".")
    above = parts[: len(parts) - level + 1] if level else []
    return ".".join(filter(None, (*above, module)))
