"""What has been registered. `seqbench.registry` fills it, and all else only reads it."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cache
from typing import TYPE_CHECKING, Any, Literal

from seqbench.agent import Reference
from seqbench.family import Family
from seqbench.options import Options

if TYPE_CHECKING:
    from seqbench.data.source import Source


@dataclass(frozen=True, eq=False)
class Registration:
    id: str
    version: int
    family: Family
    source: Source
    defaults: Mapping[str, Any]  # those that differ from the option classes'
    reference: Reference
    size: Literal["small", "paper"]
    package: str | None  # the module or file that has the family, unless seqbench does
    about: str = ""
    superseded: str = ""

    @property
    def options(self) -> type[Options]:
        return _joined(self.family.options, self.source.options)


@cache
def _joined(protocol: type[Options], data: type[Options]) -> type[Options]:
    if issubclass(protocol, data):
        return protocol
    if issubclass(data, protocol):
        return data
    return type(protocol.__name__, (protocol, data), {"__module__": protocol.__module__})


IDS: dict[str, Registration] = {}
PENDING: list[Callable[[], None]] = []  # plugins that could not register when seqbench was imported


def registrations() -> dict[str, Registration]:
    while PENDING:
        PENDING.pop()()
    return IDS


def find_family(name: str, package: str | None) -> Family | None:
    known = registrations().values()
    return next((r.family for r in known if (r.family.name, r.package) == (name, package)), None)
