"""Checking the user's paths, and writing a file either completely or not at all."""

import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from seqbench.errors import InputError

_ADVICE = "Choose a folder that is writable and has room."


def user_path(given: object) -> Path:
    """Return the path with ~ expanded. Raise `InputError` if it could never name a file."""
    if not isinstance(given, str | os.PathLike):
        raise InputError(f"Give the path of a file or folder, not a {type(given).__name__}.")
    try:
        path = Path(given).expanduser()
        with suppress(FileNotFoundError, NotADirectoryError):
            path.stat()
        return path
    except (OSError, RuntimeError, ValueError) as error:
        reason = str(getattr(error, "strerror", error)).rstrip(".")
        raise InputError(f"Cannot use the path {str(given)!r:.200} ({reason}). Check it.") from None


def cannot_write(path: Path, error: OSError, advice: str = _ADVICE) -> InputError:
    """Return the `InputError` that explains why writing `path` failed."""
    return InputError(f"Cannot write {path}: {error.strerror or error}. {advice}")


@contextmanager
def atomic_write(path: Path, advice: str = _ADVICE) -> Iterator[BinaryIO]:
    """Open a file that replaces `path` only once it is complete and on disk."""
    partial = path.with_name(f".{path.name}.{uuid.uuid4().hex[:8]}.partial")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with partial.open("wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    except OSError as error:
        raise cannot_write(path, error, advice) from error
    finally:
        with suppress(OSError):
            partial.unlink()


def write_text(path: Path, text: str) -> None:
    """Write the text as UTF-8. An existing file is replaced only once the new one is complete."""
    with atomic_write(path) as file:
        file.write(text.encode())


def remove_partials(path: Path) -> None:
    """Delete the partial files of interrupted writes to `path`. No other writer may be active."""
    for partial in path.parent.glob(f".{path.name}.*.partial"):
        partial.unlink(missing_ok=True)
