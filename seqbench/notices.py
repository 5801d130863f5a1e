"""The library's notices. Only a process of our own decides where they go."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache

from seqbench.text import printable

log = logging.getLogger("seqbench")


def _made_printable(record: logging.LogRecord) -> bool:
    """A user's file name may hold control characters, or bytes that no handler could write."""
    record.msg, record.args = "\n".join(map(printable, record.getMessage().split("\n"))), None
    return True


log.addFilter(_made_printable)


@contextmanager
def on_standard_error() -> Iterator[None]:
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
    """For a notice that every run of a study would repeat."""
    log.warning("%s", text)
