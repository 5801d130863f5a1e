"""The plan of a graded path."""

import math

from seqbench.agent import Stage
from seqbench.data.keyed import KeyedRandom
from seqbench.data.splits import DataFacts
from seqbench.engine.plan import Column, Plan, Trials, apportion
from seqbench.errors import InputError
from seqbench.families.paths.options import PathOptions
from seqbench.families.paths.severity import CLEAN, Severity


def severities(transformation: str, options: PathOptions) -> list[Severity]:
    """Return the severity of each stage."""
    first, second = "own" if options.transform else transformation, options.second
    fade = [1 - k / (options.steps - 1) for k in range(options.steps)]
    if not second:
        path = [{first: s} for s in fade]
    elif options.diagonal:
        path = [{first: s, second: s} for s in fade]
    else:
        path = [{first: s, second: 1.0} for s in fade] + [{second: s} for s in fade[1:]]
    if options.control:
        return [CLEAN] * (1 if options.control == "scratch" else len(path))
    return [Severity(**point, transform=options.transform) for point in path]


class GradedPath(Plan):
    """The plan of a path. An epoch is one pass over the data; a stage's last may be shorter."""

    def __init__(
        self, transformation: str, options: PathOptions, seed: int, data: DataFacts
    ) -> None:
        self.seed, self._severities = seed, severities(transformation, options)
        self._data, self._data_seed = data, options.data_seed
        self._train_size = data.sizes["train"]
        degraded = (options.degraded_epochs or options.epochs) * self._train_size
        earlier = len(self._severities) - 1
        shared = earlier and not options.full_budget
        budgets = apportion(degraded, [1] * earlier) if shared else [degraded] * earlier
        budgets.append(options.epochs * self._train_size)
        if 0 in budgets:
            raise InputError(
                f"{degraded} trials cannot be shared among {earlier} degraded stages. "
                "Raise epochs, or lower steps."
            )
        self.stages = [Stage(k, (0,), n, k == len(budgets)) for k, n in enumerate(budgets, 1)]
        self._budgets = budgets

    def epoch(self, stage: int, epoch: int) -> Trials:
        """Return a shuffle of the training split, cut where the stage's budget ends."""
        # Stages are counted from the end, so that a path and its controls have the same clean
        # stage.
        key = (len(self.stages) - stage, epoch)
        left = self._budgets[stage - 1] - (epoch - 1) * self._train_size
        ids = KeyedRandom(self.seed, "deal", *key).permutations(self._train_size)[:left]
        shifts = KeyedRandom(self.seed, "shift", *key)
        return Trials(
            ids, draws=self.transform(stage).draws(shifts, len(ids), *self._data.image_shape[1:])
        )

    def most_epochs(self, stage: int) -> int:
        """Return the number of epochs that the stage's budget of trials fills."""
        return math.ceil(self._budgets[stage - 1] / self._train_size)

    def transform(self, stage: int) -> Severity:
        """Return the stage's severity, which degrades images when it is called."""
        return self._severities[stage - 1]

    def column(self, split: str, stage: int, task: int) -> Column:
        """Score all of a split's images at the stage's severity, shifted alike in every run."""
        severity, random = (
            self.transform(stage),
            KeyedRandom("frozen shift", self._data_seed, split),
        )
        draws = severity.draws(random, self._data.sizes[split], *self._data.image_shape[1:])
        return Column(task, transform=severity, draws=draws)

    def tests_at_checks(self, stage: int) -> bool:
        """Test after every epoch of the clean stage, and not within the other stages."""
        return stage == len(self.stages)
