"""The format of a leaderboard entry, and reading one with its linked records."""

import hashlib
import json
import unicodedata
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path, PureWindowsPath
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, Discriminator, Field, JsonValue, Tag, ValidationError

from seqbench.errors import InputError, first_fault
from seqbench.metrics.aggregate import is_control
from seqbench.migrations.records import as_format_1
from seqbench.records.groups import Group, Stored, grouped
from seqbench.records.observations import Model
from seqbench.records.packs import packed_at
from seqbench.records.reading import read_json
from seqbench.records.record import FILE_NAME, Record, require_format
from seqbench.studies.tried import Tried
from seqbench.text import printable

FORMAT = 3
SEEDS = range(10)
NOT_ENTRIES = ("schema.json", "boards.json", "reruns.json", "tuning.json", FILE_NAME)
"""The names of the other JSON files that a folder of entries may hold."""


class Refused(InputError):
    """An entry can be read, but breaks a rule."""


def _one_line(text: str) -> str:
    """Text pasted from a page or a paper brings other kinds of space."""
    line = "".join(" " if unicodedata.category(c) == "Zs" else c for c in text).strip()
    if not line or printable(line) != line:
        raise ValueError("must be one line of printable text")
    return line


Name = Annotated[str, Field(min_length=1, max_length=100), AfterValidator(_one_line)]
Sentence = Annotated[str, Field(min_length=1, max_length=1000), AfterValidator(_one_line)]


class Agent(Model):
    """The name and the options of the entry's agent."""

    name: Annotated[str, Field(max_length=300)]
    options: dict[str, JsonValue] = Field(default_factory=dict)
    options_by_scenario: dict[str, dict[str, JsonValue]] = Field(
        default_factory=dict, description="Further options, for the scenarios with these ids."
    )

    def options_on(self, scenario_id: str) -> dict[str, JsonValue]:
        """Return all the options that the agent has on a scenario."""
        return self.options | self.options_by_scenario.get(scenario_id, {})


class Standard(Model):
    """The standard track: the reference network, with limits on its state and its passes."""

    name: Literal["standard"]
    keeps_rules: Literal[True] = Field(
        description="The reference network from a random start, with no outside or self-rendered "
        "data, hand-coded features, augmentation, ensembles or learning from what predict is shown."
    )
    passes_per_trial: Annotated[float, Field(gt=0)] | None = Field(
        None,
        description="Examples passed through the network for each trial, if the records do not "
        "count them.",
    )


class Open(Model):
    """The open track, for any method that does not follow the standard track's rules."""

    name: Literal["open"]
    uses: Sentence = Field(description="What it uses that the standard track does not permit.")


class Link(Model):
    """A link to a record that is stored outside the entry's file."""

    folder: str = Field(max_length=1000, description="The path relative to the entry's folder.")
    sha256: str = Field(pattern="^[0-9a-f]{64}$", description="The digest of the record's content.")


def _kind(value: Any) -> str:
    linked = isinstance(value, Link) or (isinstance(value, dict) and "folder" in value)
    return "link" if linked else "record"


RecordOrLink = Annotated[
    Annotated[Record, Tag("record")] | Annotated[Link, Tag("link")], Discriminator(_kind)
]


class Entry(Model):
    """One method's runs on seeds 0 to 9 of one or more scenarios. Scores are computed from them."""

    format: Literal[1, 2, 3]
    name: Name
    authors: list[Name] = Field(max_length=100)
    code: Annotated[str, Field(max_length=500), AfterValidator(_one_line)] | None = Field(
        None, description="The URL of the method's code."
    )
    code_version: Name | None = Field(None, description="The code's commit or release.")
    agent: Agent
    track: Standard | Open = Field(discriminator="name")
    configurations_tried: Annotated[int, Field(ge=1, le=10**9)] | None = Field(
        None, description="How many settings were tried, on seeds from 1000 up."
    )
    tuning: list[Tried] | None = Field(
        None, max_length=10_000, description="The settings that `seqbench tune` tried."
    )
    reference: Name | None = Field(
        None,
        description="If set, the entry is an unranked reference baseline with this name.",
    )
    records: list[RecordOrLink] = Field(min_length=1, max_length=2000)


def schema() -> str:
    """Return the JSON Schema of an entry, as the text of `schema.json`."""
    dialect = {"$schema": "https://json-schema.org/draft/2020-12/schema"}
    return json.dumps(dialect | Entry.model_json_schema(), indent=1) + "\n"


def content_digest(model: Entry | Record) -> str:
    """Return a digest that does not depend on the file's layout, or on fields added later."""
    content = model.model_dump(mode="json", exclude_defaults=True)
    if isinstance(model, Record):
        content = as_format_1(content)
    else:
        stored = content["records"]
        content["records"] = [each if "folder" in each else as_format_1(each) for each in stored]
    return hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()


@dataclass(frozen=True, eq=False)
class Opened:
    """An entry together with its records, including the linked ones."""

    path: Path
    entry: Entry
    records: list[Record]

    @cached_property
    def digest(self) -> str:
        """The digest of the entry's content."""
        return content_digest(self.entry)

    @cached_property
    def groups(self) -> list[Group]:
        """The entry's runs, grouped by scenario and options."""
        return grouped(self.records)

    @property
    def ranked(self) -> list[Group]:
        """The groups that appear on boards. Controls do so only in a reference baseline's entry."""
        if self.entry.reference:
            return self.groups
        return [group for group in self.groups if not is_control(group.first)]


def open_entry(path: Path) -> Opened:
    """Read an entry and its linked records, without checking the leaderboard's rules."""
    content = read_json(path)
    if not isinstance(content, dict) or not {"format", "records"} <= content.keys():
        raise InputError(f"{path} is not a leaderboard entry. Make one with `seqbench submit`.")
    require_format(path, content["format"], FORMAT)
    try:
        entry = Entry.model_validate(content)
    except ValidationError as error:
        raise Refused(f"{first_fault(error)}. Make the entry with `seqbench submit`.") from None
    links = [each.sha256 for each in entry.records if isinstance(each, Link)]
    if len(set(links)) < len(links):
        raise Refused("A record is linked twice, so a seed is repeated. Keep one.")
    records = [_follow(r, path) if isinstance(r, Link) else r for r in entry.records]
    return Opened(path, entry, records)


def _follow(link: Link, path: Path) -> Record:
    try:
        file = path.parent / link.folder / FILE_NAME
        found = [] if PureWindowsPath(link.folder).anchor else _stored_as(file)
    except InputError:
        raise
    except (OSError, RuntimeError, ValueError):
        found = []
    if not found:
        raise Refused(
            f"There is no record in {link.folder!r}, relative to the entry. Submit it again from "
            "where it lies, or without --link."
        )
    for run in found:
        if content_digest(run.record) == link.sha256:
            return run.record
    raise Refused(f"The record in {link.folder!r} has changed. Submit the entry again.")


def _stored_as(file: Path) -> list[Stored]:
    """Return the loose and the packed records at a path, since a packed run may be repeated."""
    loose = [Stored(file)] if file.is_file() else []
    return loose + [Stored(file, packed) for inner, packed in packed_at(file) if not inner.parts]
