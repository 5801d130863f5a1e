"""Refusing a size before it is allocated."""

import psutil

from seqbench.errors import InputError


def require_memory(n_bytes: float, what: str, mend: str) -> None:
    total = psutil.virtual_memory().total
    if n_bytes > total:
        raise InputError(
            f"{what} would take {n_bytes / 1e9:,.1f} GB of memory, and this machine has "
            f"{total / 1e9:,.1f} GB. {mend}"
        )
