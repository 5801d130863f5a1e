"""A scenario: an id with its options, from which any seed's run follows."""

from dataclasses import dataclass, field
from functools import cached_property
from numbers import Integral
from typing import Any

from pydantic import JsonValue, ValidationError

from seqbench.data.splits import Data
from seqbench.errors import InputError, invalid, unknown
from seqbench.memory import require_memory
from seqbench.records.record import DataInfo
from seqbench.scenarios import options as kinds
from seqbench.scenarios.mastery import Mastery, Retention, Simultaneous
from seqbench.scenarios.paths import GradedPath, severities
from seqbench.scenarios.plan import Plan
from seqbench.scenarios.registry import REGISTRY, Entry

_LEAST_CHUNK = 50


@dataclass(frozen=True, eq=False)
class Scenario:
    """Made by `make`. It holds no state of a run, so it serves any number of them.

    `id`, `options` and `settings` are public.
    """

    entry: Entry = field(repr=False)
    rules: kinds.Options

    @property
    def id(self) -> str:
        return self.entry.id

    @property
    def settings(self) -> dict[str, JsonValue]:
        """The value of every option."""
        return self.rules.model_dump(mode="json")

    @property
    def options(self) -> dict[str, JsonValue]:
        """The settings that differ from the id's defaults."""
        defaults = self.entry.options(**self.entry.defaults).model_dump(mode="json")
        return {key: value for key, value in self.settings.items() if value != defaults[key]}

    @property
    def chunk_size(self) -> int:
        """The most images that an agent is asked about at once."""
        return max(self.rules.batch_size, _LEAST_CHUNK)

    def __getstate__(self) -> dict[str, Any]:
        # Another process maps the cache for itself, and is not sent the pixels.
        return {"entry": self.entry, "rules": self.rules}

    @cached_property
    def data(self) -> Data:
        from seqbench.scenarios.sources import load_data  # slow to import, and `list` needs none

        return load_data(self.entry, self.rules)

    def data_info(self) -> DataInfo:
        data = self.data
        sizes = {name: len(split) for name, split in data.splits.items()}
        return DataInfo(fingerprint=data.fingerprint, sizes=sizes, classes=list(data.classes))

    def plan(self, seed: int) -> Plan:
        seed, subject, rules = checked_seed(seed), self.entry.subject, self.rules
        if isinstance(rules, kinds.MasteryOptions):
            return Mastery(subject, rules, seed)
        if isinstance(rules, kinds.CriterionOptions):
            return Simultaneous(subject, rules, seed)
        if isinstance(rules, kinds.RetentionOptions):
            return Retention(subject, rules, seed)
        assert isinstance(rules, kinds.PathOptions)
        return GradedPath(subject, rules, seed, self.data.splits["train"].pixels.shape)


def checked_seed(seed: object) -> int:
    if not isinstance(seed, Integral) or not 0 <= int(seed) < 2**32:
        raise InputError(f"The seed must be a whole number from 0 to 2**32 - 1, not {seed!r}.")
    return int(seed)


def make(scenario_id: str, /, **options: Any) -> Scenario:
    """The scenario with this id. Options are checked now; data is loaded on first use."""
    entry = REGISTRY.get(str(scenario_id).removeprefix("seqbench/"))
    if entry is None:
        raise unknown("scenario", scenario_id, REGISTRY, "`seqbench list` shows them all.")
    for name in options:
        if name not in entry.options.model_fields:
            raise unknown(f"option of {entry.id}:", name, entry.options.model_fields)
    try:
        rules = entry.options(**(entry.defaults | options))
    except ValidationError as error:
        raise invalid(entry.id, error) from None
    scenario = Scenario(entry, rules)
    if isinstance(rules, kinds.PathOptions):
        severities(entry.subject, rules)
    if isinstance(rules, kinds.SceneOptions):
        at_once = max(
            min(scenario.chunk_size, max(rules.sizes.values())), rules.sizes.get("support", 0)
        )
        mend = "Lower batch_size, width or height."
        require_memory(at_once * 3 * rules.width * rules.height * 8, "One batch", mend)
    return scenario


def as_scenario(scenario: Scenario | str) -> Scenario:
    return scenario if isinstance(scenario, Scenario) else make(scenario)
