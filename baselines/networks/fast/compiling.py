"""Compiling a kernel once, and keeping it on disk where that is possible."""

import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

from numba import njit

# numba notices a change to a kernel's own file, but not to the files whose functions it calls.
_SOURCES = zlib.crc32(b"".join(map(Path.read_bytes, sorted(Path(__file__).parent.glob("*.py")))))


def kernel(*constants: int, **options: Any) -> Callable[[Callable[..., Any]], Any]:
    """Return a decorator that compiles a function with numba and keeps the result on disk.

    Give the constants that a closure is compiled for, so that each variant has a file of its own.
    numba numbers a function's variants without a lock, so processes that compile at the same time
    could otherwise swap them.
    """

    def compiled(function: Callable[..., Any]) -> Any:
        function.__qualname__ += "".join(f"_{each}" for each in (*constants, _SOURCES))
        try:
            return njit(function, cache=True, nogil=True, **options)
        except RuntimeError:  # no folder is writable, as in many containers
            return njit(function, nogil=True, **options)

    return compiled
