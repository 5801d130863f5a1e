"""Finding which source files are the user's, and which of them a file imports."""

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
    """Return whether a module belongs to seqbench or its baselines."""
    return module_name.partition(".")[0] in _OURS


def is_users(module_name: str, file: str | None = None, packages: Iterable[str] = ()) -> bool:
    """Return whether a module is the user's own code.

    seqbench's modules never are. An installed library's modules are only if it is in `packages`.
    """
    top = module_name.partition(".")[0]
    file = file or getattr(sys.modules.get(module_name), "__file__", None)
    if top in _OURS or (not file and top in sys.stdlib_module_names):
        return False
    return top in packages or top == "__main__" or not (file and _is_library_file(file))


def file_digest(path: Path) -> str:
    """Return a digest of the file's text that does not depend on its line endings."""
    return digest(path.read_text("latin-1"))


def imported_by(path: Path, package: str = "", packages: Iterable[str] = ()) -> dict[str, Path]:
    """Return the user's modules that a file imports, even indirectly or inside a function."""
    return with_imports(_imports(path, package), packages)


def with_imports(names: Iterable[str], packages: Iterable[str] = ()) -> dict[str, Path]:
    """Return the files of the user's modules among `names`, and of all that those import."""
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
    """Yield the files of a module and of its parent packages, without importing any of them."""
    parts = name.split(".")
    with suppress(ImportError, ValueError, KeyError):
        spec = None if is_ours(name) else find_spec(parts[0])
        for depth in range(1, len(parts) + 1):
            if spec is None:
                return
            if spec.origin and spec.origin.endswith(".py"):
                yield ".".join(parts[:depth]), Path(spec.origin).resolve()
            below = list(spec.submodule_search_locations or ())
            has_more = depth < len(parts) and below
            spec = PathFinder.find_spec(parts[depth], below) if has_more else None


def _imports(path: Path, package: str) -> list[str]:
    try:
        tree = ast.parse(path.read_bytes())
    except (OSError, SyntaxError, ValueError):  # the error is reported when the file is imported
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
    """Return the absolute name of the module in `from ..module import x` within a package."""
    parts = package.split(".")
    above = parts[: len(parts) - level + 1] if level else []
    return ".".join(filter(None, (*above, module)))
