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
    """A scenario id with its options, as `make` returns it.

    It holds no state of a run, so it can serve any number of runs.

    `id`, `options` and `settings` are public, and for a family's plan `rules` and `data`.
    """

    registration: Registration = field(repr=False)
    rules: Any  # an instance of the id's `Options`

    @property
    def id(self) -> str:
        """The scenario's id, without its options."""
        return self.registration.id

    @property
    def family(self) -> Family:
        """The family that makes the scenario's plans and scores."""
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
        """Return the scenario cut down to a few batches, as far as its family knows how."""
        fields = self.registration.options.model_fields
        smaller = {key: value for key, value in self.family.shrunk.items() if key in fields}
        return configured(self.registration, self._given() | smaller) if smaller else self

    @cached_property
    def data(self) -> Data:
        """The images and labels, which are loaded or rendered on first use."""
        data = self.registration.source.load(self.rules)
        if not isinstance(data, Data):
            raise InputError(
                f"The source of {self.id} gave a {type(data).__name__}. Return a seqbench.Data."
            )
        return data

    @cached_property
    def source_facts(self) -> DataFacts:
        """The facts of the source's data. The pixels are loaded only if the source needs them."""
        describe = self.registration.source.describe
        return describe(self.rules) if describe else self.data.facts

    @cached_property
    def facts(self) -> DataFacts:
        """The facts of the data, with the tasks and classes that the agent and the record see."""
        return self.family.relabelled(self.source_facts, self.rules)

    @cached_property
    def loaded_facts(self) -> DataFacts:
        """The same as `facts`, but read from the loaded data."""
        return self.family.relabelled(self.data.facts, self.rules)

    def labels(self, split: str) -> NDArray[np.integer]:
        """Return the labels of a split, as [images, tasks]."""
        return self.data.splits[split].labels

    def plan(self, seed: int) -> Plan:
        """Return the plan of this seed's run."""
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
    """Return the seed as an `int`, or raise `InputError` if it is not a valid seed."""
    if not isinstance(seed, Integral) or not 0 <= int(seed) < 2**32:
        raise InputError(f"The seed must be a whole number from 0 to 2**32 - 1, not {seed!r}.")
    return int(seed)


def configured(registration: Registration, options: Mapping[str, Any]) -> Scenario:
    """Return the registered scenario with these options, or raise `InputError` for a bad one."""
    fields = registration.options.model_fields
    given = {**registration.defaults, **options}
    for name in given:
        if name not in fields:
            raise unknown(f"option of {registration.id}:", name, fields)
    try:
        return Scenario(registration, registration.options(**given))
    except ValidationError as error:
        raise invalid(registration.id, error) from None
