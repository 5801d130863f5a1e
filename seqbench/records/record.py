"""The record of one finished run."""

import os
from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import Field, JsonValue, ValidationError, model_validator

from seqbench.errors import InputError, first_fault
from seqbench.files import atomic_write, user_path
from seqbench.records.observations import Count, Model, Observations
from seqbench.records.reading import read_json

FORMAT = 1
FILE_NAME = "record.json"
CHECKPOINT_NAME = "checkpoint.pt"

Family = Literal["mastery", "retention", "simultaneous", "path"]
Status = Literal["complete", "censored"]


class DataInfo(Model):
    fingerprint: str
    sizes: dict[str, Count]
    classes: list[str]


class AgentInfo(Model):
    name: str
    options: dict[str, JsonValue] = Field(default_factory=dict)  # those that are not its defaults
    settings: dict[str, JsonValue] = Field(default_factory=dict)  # all of them
    code: str | None = None  # the digest of its file, if it was given as one
    parameters: Count | None = None
    state_bytes: list[Count] | None = None  # at the end of each stage


class Platform(Model):
    door: str
    versions: dict[str, str]
    machine: str
    device: str
    threads: Count
    precision: str | None = None


class Seconds(Model):
    agent: Annotated[float, Field(ge=0, le=1e12)]
    total: Annotated[float, Field(ge=0, le=1e12)]


class Record(Model):
    """Everything that a run's score is computed from. docs/records.md describes the fields."""

    format: Literal[1] = 1
    scenario: str
    family: Family
    options: dict[str, JsonValue]  # those that differ from the id's defaults
    settings: dict[str, JsonValue]  # all of them, so that scoring needs nothing but the record
    seed: Annotated[int, Field(ge=0)]
    status: Status
    data: DataInfo
    agent: AgentInfo
    platform: Platform
    seconds: Seconds
    observations: Observations

    def number(self, setting: str) -> float:
        value = self.settings.get(setting)
        if not isinstance(value, int | float) or not 0 < value < 2**53:
            raise ValueError(f"the setting {setting!r} is not a positive number")
        return value

    @model_validator(mode="after")
    def _can_be_scored(self) -> Self:
        order, stages = self.observations.order, self.observations.stages
        columns = len(stages) if self.family == "path" else len(order)
        tests = [self.observations.before, *(stage.test for stage in stages)]
        if not stages or any(test is None or len(test.correct) != columns for test in tests):
            raise ValueError("a test is missing or has the wrong number of columns")
        for number, stage in enumerate(stages, 1):
            active = order[:number] if self.family in ("mastery", "retention") else order
            widths = {len(part) for c in stage.checks for part in (c.trials, c.validation.correct)}
            if stage.tasks != active or widths != {len(active)} or number > columns:
                raise ValueError(f"the checks of stage {number} do not match its tasks")
            if stage.probe is not None:
                self.number("probe_step")
                if {len(tally.correct) for tally in stage.probe} != {number - 1}:
                    raise ValueError(f"the probe of stage {number} does not match its tasks")
        if self.family == "path" and any(check.test is None for check in stages[-1].checks):
            raise ValueError("a check of the clean stage has no test")
        if self.family in ("mastery", "simultaneous"):
            self._ends_by_criterion()
        elif self.status == "censored":
            raise ValueError("a run of fixed length cannot be censored")
        return self

    def _ends_by_criterion(self) -> None:
        stages, criterion = self.observations.stages, self.number("criterion")
        ended = [all(stage.checks[-1].validation.exceeds(criterion)) for stage in stages]
        if ended != [True] * (len(stages) - 1) + [self.status == "complete"]:
            raise ValueError("the status does not follow from the checks")
        if any(0 in check.trials for stage in stages for check in stage.checks):
            raise ValueError("an active task had no trials")
        if self.family == "mastery":
            self.number("fixed_budget")
            if self.status == "complete" and len(stages) != self.number("stages"):
                raise ValueError("a complete run lacks stages")

    def save(self, folder: str | os.PathLike[str]) -> Path:
        """Write `record.json` into the folder, unless that would replace a different record."""
        path = user_path(folder) / FILE_NAME
        if path.exists() and load(path).model_dump(exclude={"seconds"}) != self.model_dump(
            exclude={"seconds"}
        ):
            raise InputError(f"{path} holds another run. Choose another folder, or delete it.")
        content = self.model_dump_json(exclude_none=True).encode()
        with atomic_write(path) as file:
            file.write(content + b"\n")
        return path


def load(path: str | os.PathLike[str]) -> Record:
    """Read the record in a run's folder, or in the file itself."""
    given = user_path(path)
    file = given / FILE_NAME if given.is_dir() else given
    if not file.exists():
        raise InputError(f"There is no record at {file}. Give the folder of a finished run.")
    content = read_json(file)
    if not isinstance(content, dict) or not {"format", "observations"} <= content.keys():
        raise InputError(f"{file} is not a seqbench record. Give the folder of a finished run.")
    require_format(file, content["format"], FORMAT)
    try:
        return Record.model_validate(content)
    except ValidationError as error:
        raise InputError(
            f"{file} is damaged ({first_fault(error)}). Restore it, or repeat the run."
        ) from None


def require_format(path: Path, found: object, known: int) -> None:
    if isinstance(found, int) and found > known:
        raise InputError(
            f"{path} has format {found}, and this version reads up to {known}. Upgrade seqbench."
        )
