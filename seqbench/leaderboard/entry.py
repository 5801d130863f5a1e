"""The file that a method enters the leaderboard with."""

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
from seqbench.records.groups import Group, grouped
from seqbench.records.groups import Stored as StoredRun
from seqbench.records.observations import Model
from seqbench.records.packs import packed_at
from seqbench.records.reading import read_json
from seqbench.records.record import FILE_NAME, Record, require_format
from seqbench.studies.tried import Tried
from seqbench.text import printable

FORMAT = 3
SEEDS = range(10)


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
    name: Annotated[str, Field(max_length=300)]
    options: dict[str, JsonValue] = Field(default_factory=dict)


class Standard(Model):
    """The reference network, within caps on state and passes."""

    name: Literal["standard"]
    keeps_rules: Literal[True] = Field(
        description="The reference network from a random start, with no outside or self-rendered "
        "data, hand-coded features, augmentation, ensembles or learning from what predict is shown."
    )
    passes_per_trial: float = Field(
        gt=0, description="Passes through the network, as a multiple of the reference agent's."
    )


class Open(Model):
    """Anything else."""

    name: Literal["open"]
    uses: Sentence = Field(description="What it uses that the standard track does not permit.")


class Link(Model):
    """A record that is stored beside the entry, and not in it."""

    folder: str = Field(max_length=1000, description="Relative to the entry's own folder.")
    sha256: str = Field(pattern="^[0-9a-f]{64}$", description="Of the record's content.")


def _kind(value: Any) -> str:
    linked = isinstance(value, Link) or (isinstance(value, dict) and "folder" in value)
    return "link" if linked else "record"


Stored = Annotated[
    Annotated[Record, Tag("record")] | Annotated[Link, Tag("link")], Discriminator(_kind)
]


class Entry(Model):
    """One method's runs, on seeds 0 to 9 of one or more frozen scenarios. It holds no score."""

    format: Literal[1, 2, 3]
    name: Name
    authors: list[Name] = Field(max_length=100)
    code: Annotated[str, Field(max_length=500), AfterValidator(_one_line)] | None = Field(
        None, description="Where the code is."
    )
    code_version: Name | None = Field(None, description="Its commit or release.")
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
        description="Makes it a line to compare with, such as starting afresh, and not ranked.",
    )
    records: list[Stored] = Field(min_length=1, max_length=2000)


def schema() -> str:
    dialect = {"$schema": "https://json-schema.org/draft/2020-12/schema"}
    return json.dumps(dialect | Entry.model_json_schema(), indent=1) + "\n"


def content_digest(model: Entry | Record) -> str:
    """The same however the file is laid out, and after a later format adds a field."""
    content = model.model_dump(mode="json", exclude_defaults=True)
    if isinstance(model, Record):
        content = as_format_1(content)
    else:
        stored = content["records"]
        content["records"] = [each if "folder" in each else as_format_1(each) for each in stored]
    return hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()


@dataclass(frozen=True, eq=False)
class Opened:
    """An entry with its linked records read."""

    path: Path
    entry: Entry
    records: list[Record]

    @cached_property
    def digest(self) -> str:
        return content_digest(self.entry)

    @cached_property
    def groups(self) -> list[Group]:
        return grouped(self.records)

    @property
    def ranked(self) -> list[Group]:
        """One for each board: all but the controls, unless it is a reference line."""
        if self.entry.reference:
            return self.groups
        return [group for group in self.groups if not is_control(group.first)]


def open_entry(path: Path) -> Opened:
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


def _stored_as(file: Path) -> list[StoredRun]:
    """A run that was repeated after it was packed must not void the entry."""
    loose = [StoredRun(file)] if file.is_file() else []
    return loose + [StoredRun(file, packed) for inner, packed in packed_at(file) if not inner.parts]
