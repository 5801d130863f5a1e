"""The table of what a tuning tried, which an entry carries."""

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
    """One setting of one agent on one scenario."""

    scenario: str = Field(max_length=100)
    options: dict[str, JsonValue] = Field(default_factory=dict)
    agent: str = Field(max_length=300)
    agent_options: dict[str, JsonValue] = Field(default_factory=dict)
    seeds: list[Count] = Field(min_length=1, max_length=1000)
    measure: str = Field(max_length=100)
    values: list[float | None] = Field(max_length=1000)  # None where a run failed or was censored
    chosen: bool


class Tuning(Model):
    format: Literal[1] = 1
    tried: list[Tried]


def read_tuning(path: Path) -> list[Tried]:
    """From the file, or from the folder of a tuning."""
    file = path / FILE_NAME if path.is_dir() else path
    content = read_json(file)
    require_format(file, content.get("format") if isinstance(content, dict) else None, 1)
    try:
        return Tuning.model_validate(content).tried
    except ValidationError as error:
        raise InputError(
            f"{file} is not what `seqbench tune` writes ({first_fault(error)})."
        ) from None
