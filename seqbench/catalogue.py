"""The table of registered scenarios. `seqbench.registry` fills it, and other modules read it."""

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
    """Everything that `seqbench.register` was told about one scenario id."""

    id: str
    version: int
    family: Family
    source: Source
    defaults: Mapping[str, Any]  # only the values that differ from the option classes' defaults
    reference: Reference
    size: Literal["small", "paper"]
    package: str | None  # the module or file that defines the family; None for a built-in family
    about: str = ""
    superseded: str = ""
    title: str = ""

    @property
    def options(self) -> type[Options]:
        """The class that has both the family's options and the source's."""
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
    """Return every registration by id, after loading any plugins that are still pending."""
    while PENDING:
        PENDING.pop()()
    return IDS


def find_family(name: str, package: str | None) -> Family | None:
    """Return the family that this package registered under this name, or None."""
    known = registrations().values()
    return next((r.family for r in known if (r.family.name, r.package) == (name, package)), None)
