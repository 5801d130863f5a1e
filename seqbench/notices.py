"""The library's notices. Only a process of our own decides where they go."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache

from seqbench.text import printable

log = logging.getLogger("seqbench")


class _Printable(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        return "\n".join(map(printable, super().format(record).split("\n")))


@contextmanager
def on_standard_error() -> Iterator[None]:
    handler, level = logging.StreamHandler(), log.level
    handler.setFormatter(_Printable())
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
