"""Test figures over all the tasks so far, for online runs that are validated on all of them."""

from typing import NamedTuple

from seqbench.records.observations import Observations


class Pooled(NamedTuple):
    """The accuracy and the mean loss over the images of several tasks."""

    accuracy: float
    loss: float


def validates_all_tasks(seen: Observations) -> bool:
    """Return whether each validation figure covers all the tasks so far, as in a short stream."""
    if not seen.online:
        return False
    first = seen.stages[0]
    return first.columns is not None and bool(first.checks[-1].validation.n)


def pooled_test(seen: Observations, stage: int) -> Pooled | None:
    """Return the test after a stage, counted from 1, over the images of all the tasks so far.

    Returns:
        None if that test left out some of the earlier tasks.
    """
    test = seen.stages[stage - 1].test
    if test is None or len(test.correct) < stage:
        return None
    n_images = sum(test.sizes)
    return Pooled(sum(test.correct) / n_images, sum(test.loss) / n_images)
