"""Mastery on the user's own attributes, which are rarely present in exactly half of the images.

Each task's trials, validations and tests have as many images with the attribute as without it. A
constant answer therefore scores exactly one half.
"""

import math
from weakref import WeakKeyDictionary

import numpy as np

from seqbench.data.keyed import KeyedRandom
from seqbench.data.splits import SPLITS, Data
from seqbench.engine.plan import Column, Ints
from seqbench.errors import InputError
from seqbench.families.mastery.options import STAGES, MasteryOptions
from seqbench.families.mastery.orders import task_ids, williams_row
from seqbench.families.mastery.plans import MasteryPlan
from seqbench.notices import log

_MIN_PER_ANSWER = 20  # in a validation; with fewer images, one error costs over 2.5 points
_warned: WeakKeyDictionary[Data, set[str]] = WeakKeyDictionary()


class BalancedMasteryPlan(MasteryPlan):
    """A mastery plan that shows and scores each task's two answers equally often."""

    def __init__(self, options: MasteryOptions, data: Data, seed: int) -> None:
        self._data = data
        super().__init__(options, _order(options, data, seed), seed)
        for task in self.order:
            if (n := _rarer_counts(data, "validation")[task]) < _MIN_PER_ANSWER:
                _warn_once(
                    data,
                    f"Only {n} validation images have the rarer answer to {data.tasks[task]}, "
                    "so its accuracy is imprecise. Raise validation_size, or add images.",
                )

    def images_for(self, tasks: Ints, split: str, *key: int | str) -> Ints:
        """Draw an image for each trial. An image repeats only once its answer's pool runs out."""
        ids, labels = np.empty(len(tasks), np.int64), self._data.splits[split].labels
        for task in np.unique(tasks).tolist():
            random, places = KeyedRandom(self.seed, *key, task), np.flatnonzero(tasks == task)
            # Shuffled, since an agent could tell the answers from a pattern in their places.
            answers = (random.permutations(len(places)) + random.integers(0, 2, 1)) % 2
            for answer in (0, 1):
                pool, own = np.flatnonzero(labels[:, task] == answer), places[answers == answer]
                rounds = random.permutations(math.ceil(len(own) / len(pool)), len(pool))
                ids[own] = pool[rounds.ravel()[: len(own)]]
        return ids

    def column(self, split: str, stage: int, task: int) -> Column:
        """Score all images with the rarer answer and as many others, the same ones in every run."""
        labels = self._data.splits[split].labels[:, task]
        shuffled = KeyedRandom("balance", split, task).permutations(len(labels))
        n = _rarer_counts(self._data, split)[task]
        return Column(task, np.sort([shuffled[labels[shuffled] == a][:n] for a in (0, 1)], None))


def _rarer_counts(data: Data, split: str) -> Ints:
    """Return for each task the number of images that have its rarer answer."""
    present = data.splits[split].labels.sum(0, dtype=np.int64)
    return np.minimum(present, len(data.splits[split]) - present)


def _order(options: MasteryOptions, data: Data, seed: int) -> tuple[int, ...]:
    splits = (*SPLITS, *data.splits.keys() - SPLITS)
    lacking = {
        t: name for name in splits for t in np.flatnonzero(_rarer_counts(data, name) == 0).tolist()
    }
    chosen = task_ids(options.order, data.tasks) if options.order else None
    for task in sorted(lacking.keys() & (chosen or lacking)):
        cause = f"All {lacking[task]} images have the same answer for {data.tasks[task]}"
        if chosen or len(lacking) == len(data.tasks):
            raise InputError(f"{cause}. Raise {lacking[task]}_size, or add images with the other.")
        _warn_once(data, f"{cause}, so that task is left out.")
    if chosen:
        return chosen
    usable = [task for task in range(len(data.tasks)) if task not in lacking]
    if options.stages != STAGES and options.stages > len(usable):
        raise InputError(
            f"The data has only {len(usable)} tasks for {options.stages} stages. Lower the option "
            "stages."
        )
    return tuple(usable[k] for k in williams_row(len(usable), "Custom", seed))[: options.stages]


def _warn_once(data: Data, text: str) -> None:
    """Warn once for each data set, since a run makes its plan several times."""
    if text not in _warned.setdefault(data, set()):
        _warned[data].add(text)
        log.warning("%s", text)
