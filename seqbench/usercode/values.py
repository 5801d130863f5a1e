"""Describing an option's value as JSON, with none of this machine's paths or addresses in it."""

import hashlib
import inspect
import json
import math
from collections.abc import Mapping, Set
from enum import Enum
from pathlib import PurePath, PurePosixPath, PureWindowsPath
from typing import Any

from pydantic import JsonValue

_MAX_DEPTH = 6
_MAX_LENGTH = 2000  # characters; a longer value is replaced by its digest


def digest(text: str) -> str:
    """Return the first eight hexadecimal digits of the text's SHA-256."""
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()[:8]


def stated(value: Any, depth: int = 0) -> JsonValue:
    """Return the JSON value that stands for an option's value in records and identities."""
    plain = _plain(value, depth + 1) if depth < _MAX_DEPTH else f"<{type(value).__name__}>"
    text = json.dumps(plain)
    return plain if len(text) <= _MAX_LENGTH else f"<{type(value).__name__} {digest(text)}>"


def _plain(value: Any, depth: int) -> JsonValue:
    if isinstance(value, Enum):
        return stated(value.value, depth)
    if isinstance(value, str | PurePath):
        for path in (PurePosixPath(value), PureWindowsPath(value)):
            if path.is_absolute():
                return f"…{digest(str(value))}/{path.name}"
        return str(value)
    if isinstance(value, float):
        return float(value) if math.isfinite(value) else str(value)
    if value is None or isinstance(value, int):
        return value
    if isinstance(value, Mapping):
        return {str(key): stated(each, depth) for key, each in value.items()}
    if isinstance(value, list | tuple | Set):
        items = [stated(each, depth) for each in value]
        return sorted(items, key=str) if isinstance(value, Set) else items
    if inspect.isroutine(value) or inspect.isclass(value):
        return f"<{value.__qualname__}>"
    if hasattr(value, "tolist"):  # arrays, tensors and their scalars
        numbers = value.tolist()
        if isinstance(numbers, list):
            return f"<{type(value).__name__} {digest(repr(numbers))}>"
        return stated(numbers, depth)
    if getattr(value, "__dict__", None):  # a configuration object, or a module
        # Its fields may hold secrets, so only their digest is stored.
        return f"<{type(value).__name__} {digest(json.dumps(stated(vars(value), depth)))}>"
    text = repr(value)
    return f"<{type(value).__name__}>" if " at 0x" in text or "/" in text else text
