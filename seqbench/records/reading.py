"""Reading files safely, even if they were edited by hand or come from someone else."""

import json
from collections import Counter
from pathlib import Path
from typing import Any

from seqbench.errors import InputError

MOST_BYTES = 64 * 2**20


def read_bytes(path: Path, max_bytes: int = MOST_BYTES) -> bytes:
    """Return a file's content. Raise `InputError` if it is unreadable or above `max_bytes`."""
    try:
        with path.open("rb") as file:
            content = file.read(max_bytes + 1)
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}. Check the path.") from None
    if len(content) > max_bytes:
        raise InputError(
            f"{path} is larger than the limit of {max_bytes // 2**20} MB. Is it the right file?"
        )
    return content


def read_json(path: Path) -> Any:
    """Read a JSON file, as `parse_json` does."""
    return parse_json(read_bytes(path), path)


def parse_json(content: bytes, path: Path) -> Any:
    """Parse JSON, refusing repeated keys, NaN and infinity. `path` is for error messages."""
    try:
        # Given bytes, the parser detects UTF-16 and byte-order marks.
        return json.loads(content, object_pairs_hook=_unique, parse_constant=_refuse)
    except RecursionError:
        reason = "nested too deeply"
    except ValueError as error:
        reason = str(error)[:200]
    raise InputError(
        f"{path} is cut short or is not valid JSON ({reason}). Restore it, or make it again."
    )


def _unique(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    content = dict(pairs)
    if len(content) < len(pairs):
        [(key, _)] = Counter(key for key, _ in pairs).most_common(1)
        raise ValueError(f"the key {key!r} is repeated")
    return content


def _refuse(constant: str) -> None:
    raise ValueError(f"{constant} is not a number")
