"""Graded paths: one task, on images that fade from degraded to clean."""

import numpy as np

from seqbench.agent import Stage
from seqbench.data.severity import CLEAN, Severity
from seqbench.data.streams import Stream
from seqbench.errors import InputError
from seqbench.scenarios.curricula import apportion
from seqbench.scenarios.options import PathOptions
from seqbench.scenarios.plan import Plan, Trials


def severities(transformation: str, options: PathOptions) -> list[Severity]:
    """Of each stage."""
    first, second = transformation.lower(), options.second
    if first == second:
        raise InputError(f"second must differ from the path's own transformation, {first}.")
    fade = [1 - k / (options.steps - 1) for k in range(options.steps)]
    if not second:
        path = [{first: s} for s in fade]
    elif options.diagonal:
        path = [{first: s, second: s} for s in fade]
    else:
        path = [{first: s, second: 1.0} for s in fade] + [{second: s} for s in fade[1:]]
    if options.control:
        return [CLEAN] * (1 if options.control == "scratch" else len(path))
    return [Severity(**point) for point in path]


class GradedPath(Plan):
    """An epoch is one pass over the training split; a stage's last one may be cut short."""

    order = (0,)

    def __init__(
        self, transformation: str, options: PathOptions, seed: int, shape: tuple[int, ...]
    ) -> None:
        self.seed, self._severities = seed, severities(transformation, options)
        self._train_size, _, self._height, self._width = shape
        clean, earlier = options.epochs * self._train_size, len(self._severities) - 1
        shared = earlier and not options.full_budget
        budgets = [*(apportion(clean, [1] * earlier) if shared else [clean] * earlier), clean]
        if 0 in budgets:
            raise InputError(
                f"{clean} trials cannot be shared among {earlier} degraded stages. "
                "Raise epochs, or lower steps."
            )
        self.stages = [Stage(k, self.order, n, k == len(budgets)) for k, n in enumerate(budgets, 1)]
        self._budgets = budgets

    def epoch(self, stage: int, epoch: int) -> Trials:
        # Keyed from the end, so that a path and its controls show the clean stage alike.
        key = (len(self.stages) - stage, epoch)
        left = self._budgets[stage - 1] - (epoch - 1) * self._train_size
        ids = Stream(self.seed, "deal", *key).permutations(self._train_size)[:left]
        shifts = Stream(self.seed, "shift", *key)
        offsets = self.severity(stage).offsets(shifts, len(ids), self._height, self._width)
        return Trials(ids, np.zeros((len(ids), 1), np.int64), offsets)

    def most_epochs(self, stage: int) -> int:
        return -(-self._budgets[stage - 1] // self._train_size)

    def severity(self, stage: int) -> Severity:
        return self._severities[stage - 1]

    def test_severities(self) -> list[Severity]:
        return self._severities

    def tests_at_checks(self, stage: int) -> bool:
        return stage == len(self.stages)
