"""Making an entry from the folders of runs."""

import json
import os
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from seqbench.errors import InputError, first_fault
from seqbench.files import write_text
from seqbench.leaderboard.entry import FORMAT, Entry, Link, Opened, content_digest
from seqbench.leaderboard.rules import validate
from seqbench.records.groups import find_runs
from seqbench.records.packs import is_pack
from seqbench.records.reading import MOST_BYTES, read_json
from seqbench.records.record import Record
from seqbench.studies.tried import most_tried
from seqbench.text import labelled


def submit(
    folders: list[Path], about: dict[str, Any], out: Path, link: bool, data_dir: Path | None
) -> Opened:
    """Validate an entry and write it. `about` has the fields that the runs do not supply."""
    runs = [(path.resolve(), record) for path, record in find_runs(folders) if path]
    records, here = [record for _, record in runs], out.resolve().parent
    agent = _agent_of(records)
    links = [
        Link(
            folder=Path(os.path.relpath(path.parent if _is_file(path) else path, here)).as_posix(),
            sha256=content_digest(record),
        )
        for path, record in runs
        if link
    ]
    if about.get("tuning"):
        own = [each for each in about["tuning"] if each.agent == agent["name"]]
        if not own:
            raise InputError(f"The tuning has no setting of {agent['name']}. Give its own tuning.")
        # Keep the settings tried on the entry's own scenarios if there are any, and otherwise all.
        ids = {(record.scenario, json.dumps(record.options)) for record in records}
        own = [each for each in own if (each.scenario, json.dumps(each.options)) in ids] or own
        about = about | {
            "tuning": own,
            "configurations_tried": about.get("configurations_tried") or most_tried(own),
        }
    try:
        entry = Entry.model_validate(
            about | {"format": FORMAT, "agent": agent, "records": links or records}
        )
    except ValidationError as error:
        raise InputError(f"Cannot make the entry ({first_fault(error)}). Correct it.") from None
    opened = Opened(out, entry, records)
    validate(opened, data_dir)

    # What describes the method is laid out for a reviewer, and each record takes one line.
    unused = set() if entry.agent.options_by_scenario else {"options_by_scenario"}
    left_out: Any = {"records": True, "agent": unused}
    head = entry.model_dump_json(indent=1, exclude=left_out, exclude_none=True)
    lines = ",\n".join(f"  {each.model_dump_json(exclude_none=True)}" for each in entry.records)
    text = head.removesuffix("\n}") + f',\n "records": [\n{lines}\n ]\n}}\n'
    if len(text.encode()) > MOST_BYTES:
        raise InputError("The entry would be larger than 64 MB. Enter fewer scenarios at once.")
    _require_replaceable(out, entry.name)
    write_text(out, text)
    return opened


def _agent_of(records: list[Record]) -> dict[str, Any]:
    """Return the entry's agent. Its options may differ between scenarios, but not within one."""
    options = {record.scenario: record.agent.options for record in records}
    name = records[0].agent.name
    if any((r.agent.name, r.agent.options) != (name, options[r.scenario]) for r in records):
        agents = sorted({labelled(r.agent.name, r.agent.options) for r in records})
        raise InputError(
            "An entry is one agent, with one set of options on each scenario, and these are runs "
            f"of {len(agents)}: {'; '.join(agents):.500}. Give the folders of one."
        )
    if len({(r.scenario, r.agent.code, r.agent.sources) for r in records}) > len(options):
        raise InputError(
            f"These are runs of several versions of the code of {name}. Delete the folders of the "
            "older ones, or run the newest again with another --out."
        )
    first, *others = options.values()
    if all(each == first for each in others):
        return {"name": name, "options": first}
    return {"name": name, "options_by_scenario": options}


def _is_file(path: Path) -> bool:
    """Return whether the path is a record's file, rather than a folder or a pack."""
    return path.is_file() and not is_pack(path)


def _require_replaceable(out: Path, name: str) -> None:
    if not out.exists():
        return
    try:
        content = read_json(out)
    except InputError:
        content = None
    if not isinstance(content, dict) or content.get("name") != name:
        raise InputError(f"{out} exists, and is not an entry of this name. Choose another --out.")
