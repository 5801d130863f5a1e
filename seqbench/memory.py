"""The process's memory: refusing a size before it is allocated, and reusing what was freed."""

import ctypes
import platform
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path, PurePosixPath

import psutil

from seqbench.errors import InputError

_OWN_GROUPS, _GROUPS = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")
_LIMIT_FILES = {"": "memory.max", "memory": "memory.limit_in_bytes"}  # version 2, version 1


def require_memory(n_bytes: float, what: str, advice: str) -> None:
    """Raise `InputError` if `n_bytes` exceeds the memory of this machine, container or job."""
    machine = psutil.virtual_memory().total
    total = min([machine, *_limits()])
    if n_bytes > total:
        owner = "this machine" if total == machine else "this container or job"
        raise InputError(
            f"{what} would take {n_bytes / 1e9:,.1f} GB of memory, and {owner} has "
            f"{total / 1e9:,.1f} GB. {advice}"
        )


def keep_freed_memory() -> None:
    """Have glibc keep up to 1 GB of freed memory for reuse. Call it only in our own processes.

    Otherwise it returns each step's activations to the system, and the next step faults them in.
    """
    if platform.libc_ver()[0] == "glibc":
        trim_threshold, mmap_threshold = -1, -3
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(trim_threshold, 2**30)
        mallopt(mmap_threshold, 32 * 2**20)  # the most that glibc accepts before version 2.35
        mallopt(mmap_threshold, 128 * 2**20)  # enough for recomputing batch norm in Small mastery


def _limits() -> Iterator[int]:
    """Yield the limits of `ulimit -v`, and of the control groups that containers and Slurm set."""
    if hasattr(psutil, "RLIMIT_AS") and (limit := psutil.Process().rlimit(psutil.RLIMIT_AS)[0]) > 0:
        yield limit
    with suppress(OSError, ValueError):
        for line in _OWN_GROUPS.read_text("utf-8").splitlines():
            _, controller, name = line.split(":", 2)
            own = PurePosixPath(name.lstrip("/"))
            for group in (own, *own.parents) if controller in _LIMIT_FILES else ():
                with suppress(OSError, ValueError):  # no such file, or "max"
                    yield int((_GROUPS / controller / group / _LIMIT_FILES[controller]).read_text())
