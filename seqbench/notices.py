"""The library's logger. Only the commands and their workers attach a handler to it."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache

from seqbench.text import printable

log = logging.getLogger("seqbench")


def _made_printable(record: logging.LogRecord) -> bool:
    """Escape control characters and undecodable bytes, which a user's file name may contain."""
    record.msg, record.args = "\n".join(map(printable, record.getMessage().split("\n"))), None
    return True


log.addFilter(_made_printable)


@contextmanager
def on_standard_error() -> Iterator[None]:
    """Print seqbench's log messages on standard error within this context."""
    handler, level = logging.StreamHandler(), log.level
    log.addHandler(handler)
    log.setLevel(logging.INFO)
    try:
        yield
    finally:
        log.removeHandler(handler)
        log.setLevel(level)


@cache
def say_once(text: str) -> None:
    """Log a warning once per process, where every run of a study would otherwise repeat it."""
    log.warning("%s", text)
