"""Recognising the run folders of 0.1, which did not record all of an agent's code."""

from pathlib import Path

from seqbench.notices import say_once

Digests = tuple[str | None, str | None]  # of an agent's file, and of the rest of the user's code


def has_other_code(stored: Digests, wanted: Digests) -> bool:
    """Return whether the digests differ, ignoring any that the stored run lacks."""
    return any(old and old != new for old, new in zip(stored, wanted, strict=True))


def notice_if_unchecked(stored: Digests, wanted: Digests, folder: Path) -> None:
    """Warn once if the stored run lacks a digest, so that its code could not be compared."""
    if any(new and not old for old, new in zip(stored, wanted, strict=True)):
        say_once(
            f"{folder} is from seqbench 0.1, which did not record all of an agent's code. If "
            "the code has changed since, delete the folder."
        )


def holds_run_of_0_1(folder: Path) -> bool:
    """Return whether a run lies in a folder whose name lacks the digest of the user's code."""
    return any((folder / name).exists() for name in ("record.json", "checkpoint.pt"))
