"""What the readers of the user's own data share."""

import re
import unicodedata
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from seqbench.data.sources import pictures
from seqbench.errors import InputError
from seqbench.memory import require_memory

Label = str | NDArray[np.uint8]  # a class, or 0 or 1 for each attribute
Labelled = list[tuple[pictures.Pixels, Label]]

_YES = {"1", "yes", "y", "true", "t", "present"}
_NO = {"0", "-1", "no", "n", "false", "f", "absent"}


@dataclass(frozen=True)
class Found:
    """The labelled images that a reader found, by split."""

    splits: dict[str, Labelled]
    names: tuple[str, ...] | None = None  # of the attributes, or of the classes 0, 1, …
    tables: tuple[Path, ...] = ()  # the files that gave the labels or the splits


def require_room(n: int, side: int) -> None:
    """Raise `InputError` unless n images of this side fit in memory."""
    require_memory(n * side**2 * 9, f"{n:,} images", "Lower image_size, or give fewer.")


def one_spelling(name: str) -> str:
    """Return the name in Unicode's composed form, since macOS stores accents separately."""
    return unicodedata.normalize("NFC", name.encode(errors="replace").decode())


def plain_heading(heading: str) -> str:
    """Return a heading in a form in which `Class Name`, `class_name` and `ClassName` are equal."""
    return re.sub(r"[\W_]", "", unicodedata.normalize("NFKC", heading).casefold())


@lru_cache(4096)
def whole_number(text: str) -> str | None:
    """Return the whole number in the text in its simplest form, or None if there is none.

    Spreadsheets, pandas and NumPy also write 1 as "1.0", "1,0" or "1.00e+00".
    """
    text = unicodedata.normalize("NFKC", text).replace("−", "-").replace(",", ".")
    if re.fullmatch(r"[-+]?\d{1,15}(\.\d+)?([eE][-+]\d\d?)?", text) and float(text).is_integer():
        return str(int(float(text)))
    return None


@lru_cache(4096)
def spelled(answer: str) -> str:
    """Return a cell in lower case, and a whole number in its simplest form."""
    text = answer.strip().lower()
    return whole_number(text) or text


def is_yes(answer: str) -> bool:
    """Return whether an answer, as `spelled` gives it, means yes."""
    return answer in _YES


def is_yes_or_no(answer: str) -> bool:
    """Return whether an answer, as `spelled` gives it, means yes or no."""
    return answer in _YES or answer in _NO


def presence(answers: list[str], what: str) -> NDArray[np.uint8]:
    """Turn one attribute's answers, as `spelled` gives them, into 0 and 1."""
    used = set(answers)
    if odd := sorted(answer for answer in used if not is_yes_or_no(answer)):
        raise InputError(f"{what} has the value {odd[0]!r:.40}. Use 1 and 0, or yes and no.")
    if {"0", "-1"} <= used:
        raise InputError(
            f"{what} has both 0 and -1, so one of them may mean unknown. Use one value for no, "
            "and leave out the images whose answer is unknown."
        )
    return np.array([answer in _YES for answer in answers], np.uint8)
