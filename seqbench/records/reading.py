"""Reading files that may have been through an editor, or come from a stranger."""

import json
from collections import Counter
from pathlib import Path
from typing import Any

from seqbench.errors import InputError

MOST_BYTES = 64 * 2**20


def read_bytes(path: Path, most: int = MOST_BYTES) -> bytes:
    try:
        with path.open("rb") as file:
            content = file.read(most + 1)
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}. Check the path.") from None
    if len(content) > most:
        raise InputError(
            f"{path} is larger than the limit of {most // 2**20} MB. Is it the right file?"
        )
    return content


def read_json(path: Path) -> Any:
    return parse_json(read_bytes(path), path)


def parse_json(content: bytes, path: Path) -> Any:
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
