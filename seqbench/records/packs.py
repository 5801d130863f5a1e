"""Packs, which hold the records of many runs in one xz-compressed tar archive.

A pack is never extracted. Its files are treated as if it had been extracted in its own folder, so a
run's path still works after the run is packed. A path may also lead through the pack, as if the
pack were a folder.
"""

import io
import lzma
import tarfile
from collections.abc import Mapping
from functools import lru_cache
from pathlib import Path, PureWindowsPath
from typing import NamedTuple

from seqbench.errors import InputError
from seqbench.files import atomic_write
from seqbench.notices import say_once
from seqbench.records.reading import MOST_BYTES

SUFFIX = ".runs.tar.xz"  # a search of a folder must not open other people's archives
MOST_UNPACKED = 512 * 2**20
MOST_FILES = 100_000


class Packed(NamedTuple):
    """One file in a pack."""

    pack: Path
    name: str  # relative to the pack's folder, with forward slashes
    content: bytes


def is_pack(path: Path) -> bool:
    """Return whether the path is a pack. Any .tar.xz file counts, as it may have been renamed."""
    return path.name.endswith(".tar.xz") and path.is_file()


def packed_at(path: Path) -> list[tuple[Path, Packed]]:
    """Return the packed files at or below a path, each with its path relative to that one.

    If the path leads through a pack, they come from that pack. Otherwise they come from the packs
    in the folders above it.
    """
    path = path.resolve()
    if through := next(filter(is_pack, (path, *path.parents)), None):
        return packed_in(through, path.relative_to(through))
    found = []
    for folder in path.parents:
        for pack in sorted(folder.glob(f"*{SUFFIX}")):
            try:
                found += packed_in(pack, path.relative_to(folder))
            except InputError as error:  # it may have nothing to do with this path
                say_once(f"Left out a pack. {error}")
    return found


def packed_in(pack: Path, inner: Path = Path()) -> list[tuple[Path, Packed]]:
    """Return the pack's files at or below `inner`, each with its path relative to `inner`."""
    start = "".join(f"{part}/" for part in inner.parts)
    return [
        (Path(name).relative_to(inner), Packed(pack, name, content))
        for name, content in read_pack(pack).items()
        if f"{name}/".startswith(start)
    ]


def read_pack(path: Path) -> Mapping[str, bytes]:
    """Return the content of each file in the pack, by its name."""
    try:
        stat = path.stat()
        return _read(path.resolve(), (stat.st_ino, stat.st_mtime_ns, stat.st_size))
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}. Check the path.") from None
    except (EOFError, lzma.LZMAError, tarfile.TarError, ValueError, RecursionError) as error:
        raise InputError(
            f"{path} is damaged or is not a pack of runs ({error!s:.200}). Restore it, or make it "
            "again with `seqbench pack`."
        ) from None


@lru_cache(64)  # each link of an entry, and each run of a study, looks into the same packs
def _read(path: Path, _version: object) -> dict[str, bytes]:
    if not path.is_file():
        raise ValueError("it is not a plain file")
    with lzma.open(path) as stream:
        content = stream.read(MOST_UNPACKED + 1)
    _require_small(path, len(content), 0)
    files: dict[str, bytes] = {}
    with tarfile.open(fileobj=io.BytesIO(content), mode="r:") as archive:
        for count, member in enumerate(archive, 1):
            _require_small(path, 0, count)
            if not member.isdir():
                name, file = _checked_name(member), archive.extractfile(member)
                if name in files or not file:
                    raise ValueError(f"{name!r} is there twice")
                files[name] = file.read()
    return files


def _checked_name(member: tarfile.TarInfo) -> str:
    as_strictest = PureWindowsPath(member.name)
    if as_strictest.anchor or ".." in as_strictest.parts or "\0" in member.name:
        raise ValueError(f"{member.name!r} lies outside it")
    if not member.isfile() or member.issparse() or member.size > MOST_BYTES:
        raise ValueError(f"{member.name!r} is not a plain file of at most {MOST_BYTES >> 20} MB")
    return Path(member.name).as_posix()


def _require_small(path: Path, size: int, count: int) -> None:
    if size > MOST_UNPACKED or count > MOST_FILES:
        raise InputError(
            f"{path} is above the limit of a pack, {MOST_UNPACKED >> 20} MB unpacked and "
            f"{MOST_FILES:,} files. Divide its runs among several."
        )


def write_pack(path: Path, files: Mapping[str, bytes]) -> None:
    """Write a pack. The same files always give the same bytes, with no times or owners."""
    _require_small(path, sum(map(len, files.values())), len(files))
    plain = io.BytesIO()
    with tarfile.open(fileobj=plain, mode="w", format=tarfile.PAX_FORMAT) as archive:
        for name, content in sorted(files.items()):
            member = tarfile.TarInfo(name)
            member.size = len(content)
            try:
                _checked_name(member)
            except ValueError as error:
                raise InputError(f"Cannot write {path}: {error}. Rename its folder.") from None
            archive.addfile(member, io.BytesIO(content))
    _require_small(path, plain.tell(), 0)
    compressed = lzma.compress(plain.getbuffer())  # first, so that a kill now leaves no file behind
    with atomic_write(path) as file:
        file.write(compressed)
