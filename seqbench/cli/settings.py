"""Arguments that are parsed from text: KEY=VALUE pairs, and seeds."""

import ast
from typing import Any

from seqbench.errors import InputError

_WORDS = {"true": True, "false": False, "none": None, "null": None}


def parse_pairs(pairs: list[str] | None, flag: str) -> dict[str, str]:
    values: dict[str, str] = {}
    for pair in pairs or []:
        key, _, value = (part.strip() for part in pair.partition("="))
        key = key.replace("-", "_")
        if not (key and value):
            raise InputError(f"{flag} takes KEY=VALUE, not {pair!r}.")
        if values.setdefault(key, value) != value:
            raise InputError(f"{flag} gives {key} twice, as {values[key]} and {value}. Keep one.")
    return values


def agent_options(pairs: list[str] | None) -> dict[str, Any]:
    return {key: literal(value) for key, value in parse_pairs(pairs, "--agent-set").items()}


def one_seed(text: str) -> int | None:
    """None if the text is not a single number."""
    try:
        return int(text)
    except ValueError:
        return None


def literal(text: str) -> Any:
    """The number, truth value or list that the text spells, or else the text."""
    try:
        return _WORDS[text.lower()] if text.lower() in _WORDS else ast.literal_eval(text)
    except (ValueError, SyntaxError, TypeError, MemoryError, RecursionError):
        return text
