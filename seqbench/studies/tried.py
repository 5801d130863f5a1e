"""The list of settings that a tuning tried. A leaderboard entry includes it."""

from collections import Counter
from pathlib import Path
from typing import Literal

from pydantic import Field, JsonValue, ValidationError

from seqbench.errors import InputError, first_fault
from seqbench.records.observations import Count, Model
from seqbench.records.reading import read_json
from seqbench.records.record import require_format

FILE_NAME = "tuning.json"
FIRST_SEED = 1000


class Tried(Model):
    """One setting of one agent's options, with its results on one scenario."""

    scenario: str = Field(max_length=100)
    options: dict[str, JsonValue] = Field(default_factory=dict)
    agent: str = Field(max_length=300)
    agent_options: dict[str, JsonValue] = Field(default_factory=dict)
    seeds: list[Count] = Field(min_length=1, max_length=1000)
    measure: str = Field(max_length=100)
    values: list[float | None] = Field(max_length=1000)  # None if a run failed or did not finish
    chosen: bool


class Tuning(Model):
    """The contents of `tuning.json`."""

    format: Literal[1] = 1
    tried: list[Tried]


def most_tried(tried: list[Tried]) -> int:
    """Return the largest number of settings that were tried on any one scenario."""
    return max(Counter(each.scenario for each in tried).values(), default=0)


def read_tuning(path: Path) -> list[Tried]:
    """Read the settings from `tuning.json`, given the file or its folder."""
    file = path / FILE_NAME if path.is_dir() else path
    content = read_json(file)
    require_format(file, content.get("format") if isinstance(content, dict) else None, 1)
    try:
        return Tuning.model_validate(content).tried
    except ValidationError as error:
        raise InputError(
            f"{file} is not what `seqbench tune` writes ({first_fault(error)})."
        ) from None
