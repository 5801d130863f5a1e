"""Parsing the KEY=VALUE pairs and the seeds of the command line."""

import ast
from typing import Any

from seqbench.errors import InputError

_WORDS = {"true": True, "false": False, "none": None, "null": None}


def parse_pairs(pairs: list[str] | None, flag: str) -> dict[str, str]:
    """Return the KEY=VALUE pairs as a dict of strings. `flag` names them in error messages."""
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
    """Return the options of --agent-set, with their values read as Python literals."""
    return {key: literal(value) for key, value in parse_pairs(pairs, "--agent-set").items()}


def one_seed(text: str) -> int | None:
    """Return the seed, or None if the text is not a single number."""
    try:
        return int(text)
    except ValueError:
        return None


def literal(text: str) -> Any:
    """Return the Python literal that the text spells, or the text itself if it spells none."""
    try:
        return _WORDS[text.lower()] if text.lower() in _WORDS else ast.literal_eval(text)
    except (ValueError, SyntaxError, TypeError, MemoryError, RecursionError):
        return text
