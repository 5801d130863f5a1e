"""How an epoch's trials are divided among the active tasks."""

import re
from fractions import Fraction
from numbers import Integral

from seqbench.engine.plan import apportion
from seqbench.errors import InputError

_FORM = re.compile(r"baseline|(ratio|power)\s*:\s*(\d{1,2}(?:\.\d{0,9})?|\.\d{1,9})", re.ASCII)


def _parse(curriculum: str) -> tuple[str, Fraction]:
    match = _FORM.fullmatch(str(curriculum).strip().lower())
    if not match or (match[1] == "ratio" and not Fraction(match[2])):
        raise InputError(
            f"The curriculum {curriculum!r} is not understood. Write baseline, ratio:K with "
            "0 < K < 100 (such as ratio:1.25), or power:A with 0 <= A < 100 (such as power:1.14)."
        )
    return (match[1], Fraction(match[2])) if match[1] else ("ratio", Fraction(1))


def canonical(curriculum: str) -> str:
    """Return the curriculum's standard spelling, so that equal runs have equal options."""
    kind, value = _parse(curriculum)
    number = f"{float(value):.9f}".rstrip("0").rstrip(".")
    return "baseline" if (kind, value) == ("ratio", 1) else f"{kind}:{number}"


def allocate(curriculum: str, stage: int, epoch_size: int) -> list[int]:
    """Return how many trials each task gets in one epoch of a mastery stage.

    Args:
        curriculum: "baseline", "ratio:K" or "power:A". With a ratio, the newest task gets half of
            the epoch, and each of the others gets K times as many trials as the next older one.
            "baseline" is "ratio:1". With a power, the n-th newest task's share is proportional to n
            ** -A.
        stage: The stage's number, counted from 1. It is also the number of tasks.
        epoch_size: The number of trials in an epoch. With a ratio, stage 1 uses only half of them.

    Returns:
        The number of trials of each task, oldest task first.

    Raises:
        InputError: If the curriculum is not understood, or if a number is out of range.
    """
    kind, value = _parse(curriculum)
    for name, number, most in (("stage", stage, 1000), ("epoch_size", epoch_size, 10**12)):
        if not isinstance(number, Integral) or not 1 <= number <= most:
            raise InputError(f"{name} must be a whole number from 1 to {most:,}, not {number!r}.")
    stage, epoch_size = int(stage), int(epoch_size)
    if kind == "power":
        return apportion(epoch_size, [Fraction(n ** -float(value)) for n in range(stage, 0, -1)])
    if stage == 1:
        return [epoch_size // 2]
    older = [value**i for i in range(stage - 1)]
    return apportion(epoch_size, [*older, sum(older)])
