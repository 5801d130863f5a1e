"""The errors that seqbench raises on purpose."""

import difflib
from collections.abc import Iterable

from pydantic import ValidationError

from seqbench.text import printable


class InputError(ValueError):
    """An argument, option or file given to seqbench is wrong.

    The message names the cause and says how to fix it.
    """


class CannotResume(InputError):
    """Raised by an agent's `load_state_dict` if the run could not continue exactly as before.

    seqbench then starts the run again from the beginning, and logs the message as the reason.
    """


class MissingExtra(InputError, ImportError):
    """An optional dependency is not installed."""


def missing_extra(package: str, extra: str) -> MissingExtra:
    """Return the error that tells the user which extra installs a missing package."""
    return MissingExtra(
        f'{package} is not installed. In the seqbench checkout, run: pip install ".[{extra}]"'
    )


def unknown(kind: str, name: object, known: Iterable[str], advice: str = "") -> InputError:
    """Return the error for a name that is not among `known`, suggesting the nearest match."""
    names = {each.lower(): each for each in known}
    nearest = difflib.get_close_matches(str(name).lower(), names, n=1, cutoff=0.5)
    guess = f" Did you mean {names[nearest[0]]!r}?" if nearest else ""
    choices = f"Choose from: {', '.join(names.values())}." if names else "There are none to set."
    return InputError(f"Unknown {kind} {name!r}.{guess} {advice or choices}")


def require_known(kind: str, name: object, known: Iterable[str]) -> None:
    """Raise `InputError` unless `name` is among `known`. `kind` says what it is a name of."""
    if not isinstance(name, str) or name not in known:
        raise unknown(kind, name, known)


def first_fault(error: ValidationError) -> str:
    """Describe the first error that pydantic found, as "field: reason"."""
    first = error.errors()[0]
    place, reason = ".".join(map(str, first["loc"]))[:120], first["msg"]
    reason = reason.removeprefix("Value error, ").rstrip(".")
    return printable(f"{place}: {reason}" if place else reason)


def invalid(owner: str, error: ValidationError, name: str = "") -> InputError:
    """Return an `InputError` for the first of the owner's options that pydantic refused."""
    first = error.errors()[0]
    name = name or next(map(str, first["loc"]), "")
    reason = first["msg"].removeprefix("Value error, ").rstrip(".")
    what = f"option {name}={first['input']!r:.80}" if name else "options"
    return InputError(f"Bad {what} for {owner}: {reason}.")
