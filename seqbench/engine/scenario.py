"""A scenario: an id with its options, from which any seed's run follows."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import NDArray
from pydantic import JsonValue, ValidationError

from seqbench.catalogue import Registration
from seqbench.data.splits import Data, DataFacts
from seqbench.engine.plan import Plan
from seqbench.errors import InputError, invalid, unknown
from seqbench.family import Family

_LEAST_CHUNK = 50


@dataclass(frozen=True, eq=False)
class Scenario:
    """Made by `make`. It holds no state of a run, so it serves any number of them.

    `id`, `options` and `settings` are public, and for a family's plan `rules` and `data`.
    """

    registration: Registration = field(repr=False)
    rules: Any  # an instance of the id's `Options`

    @property
    def id(self) -> str:
        return self.registration.id

    @property
    def family(self) -> Family:
        return self.registration.family

    @property
    def settings(self) -> dict[str, JsonValue]:
        """The value of every option."""
        return self.rules.model_dump(mode="json")

    @property
    def options(self) -> dict[str, JsonValue]:
        """The settings that differ from the id's defaults."""
        defaults = configured(self.registration, {}).settings
        return {key: value for key, value in self.settings.items() if value != defaults[key]}

    @property
    def chunk_size(self) -> int:
        """The most images that an agent is asked about at once."""
        return max(self.rules.batch_size, _LEAST_CHUNK)

    @property
    def probes(self) -> bool:
        """Whether runs train a copy of the agent."""
        return bool(getattr(self.rules, "probe", False))

    @property
    def asks_to_adapt(self) -> bool:
        """Whether runs are meta-tested."""
        return "support" in self.rules.sizes

    def __reduce__(self) -> tuple[Any, ...]:
        # Another process maps the cache for itself, and is not sent the pixels.
        return configured, (self.registration, self._given())

    def _given(self) -> dict[str, Any]:
        return {name: getattr(self.rules, name) for name in self.rules.model_fields_set}

    def shrunk(self) -> "Scenario":
        """Cut to a few batches, as far as the family knows how."""
        fields = self.registration.options.model_fields
        smaller = {key: value for key, value in self.family.shrunk.items() if key in fields}
        return configured(self.registration, self._given() | smaller) if smaller else self

    @cached_property
    def data(self) -> Data:
        data = self.registration.source.load(self.rules)
        if not isinstance(data, Data):
            raise InputError(
                f"The source of {self.id} gave a {type(data).__name__}. Return a seqbench.Data."
            )
        return data

    @cached_property
    def source_facts(self) -> DataFacts:
        """Without the pixels, where the source can tell so."""
        describe = self.registration.source.describe
        return describe(self.rules) if describe else self.data.facts

    @cached_property
    def facts(self) -> DataFacts:
        """As the agent and the record know the data."""
        return self.family.relabelled(self.source_facts, self.rules)

    @cached_property
    def loaded_facts(self) -> DataFacts:
        """The same, for a caller that needs the pixels anyway."""
        return self.family.relabelled(self.data.facts, self.rules)

    def labels(self, split: str) -> NDArray[np.integer]:
        """[N, tasks]"""
        return self.data.splits[split].labels

    def plan(self, seed: int) -> Plan:
        plan = self.family.plan(self, checked_seed(seed))
        stages = getattr(plan, "stages", None) if isinstance(plan, Plan) else None
        if not stages:
            raise InputError(f"The family of {self.id} must give a seqbench.Plan with stages.")
        for number, stage in enumerate(stages, 1):
            if (stage.number, stage.is_last) != (number, number == len(stages)):
                raise InputError(
                    f"Stage {number} of {self.id} is {stage}. Number the stages from 1, and set "
                    "is_last in the last alone."
                )
        return plan


def checked_seed(seed: object) -> int:
    if not isinstance(seed, Integral) or not 0 <= int(seed) < 2**32:
        raise InputError(f"The seed must be a whole number from 0 to 2**32 - 1, not {seed!r}.")
    return int(seed)


def configured(registration: Registration, options: Mapping[str, Any]) -> Scenario:
    fields = registration.options.model_fields
    given = {**registration.defaults, **options}
    for name in given:
        if name not in fields:
            raise unknown(f"option of {registration.id}:", name, fields)
    try:
        return Scenario(registration, registration.options(**given))
    except ValidationError as error:
        raise invalid(registration.id, error) from None
