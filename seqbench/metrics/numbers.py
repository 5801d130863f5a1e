"""Naming any single number within a score, such as `diagnostics.dead_share`."""

import re
from dataclasses import dataclass
from typing import Any

from seqbench.errors import InputError, unknown
from seqbench.family import Family, Measure, Scores

_LOWER_IS_BETTER = {
    *("revisits", "online_loss", "validation_loss", "source_loss", "loss_matrix", "forgetting"),
    *("last_test_loss", "scaled_test_loss", "trials_to_criterion", "total_trials", "late_trials"),
    *("forgetting_rate", "dead_share", "dormant_share"),
}
_HIGHER_IS_BETTER = {
    *("accuracy_matrix", "online_accuracy_by_task", "test_accuracy_by_stage", "stages_completed"),
    *("average_accuracy", "learning_accuracy", "average_incremental_accuracy", "half_life"),
    *("backward_transfer", "forward_transfer", "fixed_budget_accuracy", "last_test_accuracy"),
    *("accuracy_by_earlier_visits", "savings_by_earlier_visits", "effective_rank"),
}
_TRIALS = {"trials_to_criterion", "total_trials", "late_trials"}  # which are compared by ratio
_ABSENT = object()


@dataclass(frozen=True)
class Undirected(Measure):
    """A number of which it is not known whether higher or lower is better."""

    @property
    def sign(self) -> int:
        """Return 0, since no change is known to be for the worse."""
        return 0


def measure_of(family: Family, scores: list[Scores], name: object) -> Measure:
    """Return the measure that a user names.

    Args:
        family: The family of the runs.
        scores: The scores of the runs, at least one of which must have the number.
        name: A key of the score, a diagnostic, or a path such as `accuracy_matrix[-1][0]`. It may
            begin with `lower:` or `higher:` to say which is better.
    """
    direction, key = re.fullmatch(r"(?:(lower|higher):)?(.*)", str(name).strip(), re.S).groups()  # type: ignore[union-attr]
    known = next((measure for measure in family.measures if measure.key == key), None)
    if known and direction is None:
        return known
    found = [value for each in scores if (value := _at(each, key)) is not _ABSENT]
    if not found:
        diagnostics = next(iter(scores[0]["diagnostics"][-1:]), None) or {}
        names = [*(m.key for m in family.measures), *scores[0], *diagnostics]
        raise unknown(f"metric of {family.name} runs:", key, [*dict.fromkeys(names)])
    for value in found:
        if not (value is None or type(value) in (int, float)):
            raise InputError(
                f"The metric {key} is not a single number. Name one number of the score, such as "
                "online_loss, accuracy_matrix[-1][0] or diagnostics[-1].dead_share."
            )
    steps = _steps(key)
    word = steps[-1] if steps[0] == "diagnostics" else steps[0]
    if direction is None and word not in _LOWER_IS_BETTER | _HIGHER_IS_BETTER:
        return Undirected(key, False, ".4g")
    is_lower = direction == "lower" if direction else word in _LOWER_IS_BETTER
    return Measure(key, is_lower, ".4g", known.geometric if known else word in _TRIALS)


def number_in(scores: Scores, key: str) -> float | None:
    """Return the number that a measure's key names, or None if this run lacks it."""
    value = scores[key] if key in scores else _at(scores, key)
    return None if value is _ABSENT else value


def _steps(key: str) -> list[str]:
    return re.sub(r"\[(-?\d+)\]", r".\1", key).split(".")


def _at(scores: Scores, key: str) -> Any:
    """Follow a path. A diagnostic without the number of a stage is that of the last stage."""
    steps = _steps(key)
    last_stage = ["diagnostics", "-1", *(steps[1:] if steps[0] == "diagnostics" else steps)]
    value = _follow(scores, steps)
    return _follow(scores, last_stage) if value is _ABSENT else value


def _follow(value: Any, steps: list[str]) -> Any:
    if not steps:
        return value
    if isinstance(value, dict):
        whole = ".".join(steps)  # an agent's own diagnostic may have dots in its name
        return value[whole] if whole in value else _follow(value.get(steps[0], _ABSENT), steps[1:])
    is_index = isinstance(value, list) and re.fullmatch(r"-?\d{1,9}", steps[0])
    if is_index and -len(value) <= int(steps[0]) < len(value):
        return _follow(value[int(steps[0])], steps[1:])
    return _ABSENT
