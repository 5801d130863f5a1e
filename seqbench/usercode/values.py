"""Stating an option's value as JSON: different for different values, and free of this machine."""

import hashlib
import inspect
import json
import math
from collections.abc import Mapping, Set
from enum import Enum
from pathlib import PurePath, PurePosixPath, PureWindowsPath
from typing import Any

from pydantic import JsonValue

_DEEPEST = 6
_LONGEST = 2000  # characters; a longer value is known by its digest


def digest(text: str) -> str:
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()[:8]


def stated(value: Any, depth: int = 0) -> JsonValue:
    plain = _plain(value, depth + 1) if depth < _DEEPEST else f"<{type(value).__name__}>"
    text = json.dumps(plain)
    return plain if len(text) <= _LONGEST else f"<{type(value).__name__} {digest(text)}>"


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
        # Its fields may be private, so only their digest is told.
        return f"<{type(value).__name__} {digest(json.dumps(stated(vars(value), depth)))}>"
    text = repr(value)
    return f"<{type(value).__name__}>" if " at 0x" in text or "/" in text else text
