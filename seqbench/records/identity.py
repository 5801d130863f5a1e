"""When two agents count as the same, for folders, studies, averages, controls and entries."""

import hashlib
import json
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from pydantic import JsonValue

from seqbench.migrations.folders import has_other_code, notice_if_unchecked
from seqbench.records.record import AgentInfo


@dataclass(frozen=True, eq=False)
class AgentIdentity:
    """Two agents are the same if their names, their settings and the user's code in them agree.

    A setting whose value is None counts as absent. A baseline can therefore gain an option with the
    default None and remain the same agent.
    """

    name: str
    settings: Mapping[str, JsonValue] = field(default_factory=dict)
    code: str | None = None
    sources: str | None = None
    earlier_rule: str | None = None  # of a stored run whose baseline has been corrected since

    @staticmethod
    def of(agent: AgentInfo) -> "AgentIdentity":
        """Return the identity of a record's agent."""
        return AgentIdentity(
            agent.name, agent.settings, agent.code, agent.sources, agent.earlier_rule
        )

    @cached_property
    def parts(self) -> dict[str, Any]:
        """The settings and the digests, which are everything but the name."""
        whole = {k: int(v) for k, v in self.settings.items() if isinstance(v, float) and v % 1 == 0}
        digests = {"code": self.code, "sources": self.sources, "rule": self.earlier_rule}
        return {**self.settings, **whole} | {key: each for key, each in digests.items() if each}

    @cached_property
    def key(self) -> tuple[str, str]:
        """The value by which identities are compared and hashed."""
        given = {key: value for key, value in self.parts.items() if value is not None}
        return self.name, json.dumps(given, sort_keys=True)

    @property
    def version(self) -> str:
        """A short label that changes whenever the settings or the code do."""
        return "v" + hashlib.sha256(self.key[1].encode()).hexdigest()[:8]

    def __eq__(self, other: object) -> bool:
        return isinstance(other, AgentIdentity) and self.key == other.key

    def __hash__(self) -> int:
        return hash(self.key)

    def with_settings(self, settings: Mapping[str, JsonValue]) -> "AgentIdentity":
        """Return a copy with other settings."""
        return replace(self, settings=settings)

    def difference(self, stored: "AgentIdentity") -> str | None:
        """Return how a stored run's agent differs from this one, or None if it is the same."""
        if stored.name != self.name:
            return f"agent: {stored.name}, not {self.name}"
        if stored.earlier_rule != self.earlier_rule:
            return f"the baselines' rule: {stored.earlier_rule}, not today's"
        if AgentIdentity("", stored.settings) != AgentIdentity("", self.settings):
            return f"agent options: {dict(stored.settings)}, not {dict(self.settings)}"
        if has_other_code((stored.code, stored.sources), (self.code, self.sources)):
            return "the agent's code, or a value that it reads, has changed"
        return None

    def notice_if_unchecked(self, stored: "AgentIdentity", folder: Path) -> None:
        """Warn if the stored run lacks a digest, so that its code could not be compared."""
        notice_if_unchecked((stored.code, stored.sources), (self.code, self.sources), folder)
