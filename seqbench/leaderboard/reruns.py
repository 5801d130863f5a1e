"""The list of entries that the maintainers have rerun. An entry cannot add itself to it."""

from pathlib import Path
from typing import Literal

from pydantic import ValidationError

from seqbench.errors import InputError, first_fault
from seqbench.files import write_text
from seqbench.records.observations import Model
from seqbench.records.reading import read_json
from seqbench.records.record import require_format

FILE_NAME = "reruns.json"

Kind = Literal["exact", "statistical", "fresh"]


class Rerun(Model):
    """A successful rerun of one entry on one scenario."""

    entry: str  # the digest of its content, so that any change to it voids the rerun
    name: str
    scenario: str
    kind: Kind


class _Reruns(Model):
    format: Literal[1] = 1
    reruns: list[Rerun]


def read_reruns(path: Path) -> list[Rerun]:
    """Return the reruns in the file, or an empty list if the file does not exist."""
    if not path.exists():
        return []
    content = read_json(path)
    require_format(path, content.get("format") if isinstance(content, dict) else None, 1)
    try:
        return _Reruns.model_validate(content).reruns
    except ValidationError as error:
        raise InputError(f"{path} is not a list of reruns ({first_fault(error)}).") from None


def add_reruns(path: Path, new: list[Rerun]) -> None:
    """Add reruns to the file, except those that it already lists."""
    known = read_reruns(path)
    content = _Reruns(reruns=known + [rerun for rerun in new if rerun not in known])
    write_text(path, content.model_dump_json(indent=1) + "\n")
