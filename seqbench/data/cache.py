"""The cache of rendered images: raw bytes and a checksum, mapped into memory."""

import math
import os
import shutil
import zlib
from collections.abc import Callable, Iterable
from pathlib import Path

import numpy as np
import platformdirs
from filelock import FileLock
from numpy.typing import NDArray

from seqbench.errors import InputError
from seqbench.files import atomic_write, cannot_write, remove_partials, user_path
from seqbench.notices import log

_ADVICE = "Set SEQBENCH_CACHE to a folder that is writable and has room."


def cache_dir() -> Path:
    """Return the cache's folder, which the variable SEQBENCH_CACHE can set."""
    chosen = os.environ.get("SEQBENCH_CACHE")
    return user_path(chosen) if chosen else platformdirs.user_cache_path("seqbench")


def cached_pixels(
    name: str, shape: tuple[int, ...], make: Callable[[], Iterable[NDArray[np.uint8]]]
) -> NDArray[np.uint8]:
    """Return the array that is cached as `name`.

    If it is missing or damaged, one process writes the blocks that `make()` yields while others
    wait.
    """
    path, size = cache_dir() / f"{name}.u8", math.prod(shape)
    try:
        if not _is_whole(path, size):
            path.parent.mkdir(parents=True, exist_ok=True)
            with FileLock(path.with_suffix(".lock")):
                if not _is_whole(path, size):
                    _store(path, size, make)
        # Copy-on-write: torch wants writable memory, and the file must never change.
        return np.asarray(np.memmap(path, np.uint8, "c", shape=shape))
    except OSError as error:
        raise cannot_write(path, error, _ADVICE) from error


def _store(path: Path, size: int, make: Callable[[], Iterable[NDArray[np.uint8]]]) -> None:
    remove_partials(path)
    if path.exists():
        log.warning("The cached file %s is damaged, and is being made again.", path)
        path.unlink()
    free = shutil.disk_usage(path.parent).free
    if size > free:
        raise InputError(
            f"These images need {size / 1e6:,.2f} MB in {path.parent}, which has "
            f"{free / 1e6:,.2f} MB free. Ask for fewer or smaller ones, or make room. {_ADVICE}"
        )
    checksum = 0
    with atomic_write(path, _ADVICE) as file:
        for block in map(np.ascontiguousarray, make()):
            file.write(block.data)
            checksum = zlib.crc32(block.data, checksum)
        file.write(checksum.to_bytes(4, "little"))


def _is_whole(path: Path, size: int) -> bool:
    if not path.is_file() or path.stat().st_size != size + 4:
        return False
    checksum = 0
    with path.open("rb") as file:
        for start in range(0, size, 2**22):
            checksum = zlib.crc32(file.read(min(2**22, size - start)), checksum)
        return file.read() == checksum.to_bytes(4, "little")
