"""Test figures that cover the same tasks as the validation figures beside them."""

from typing import NamedTuple

from seqbench.records.observations import Observations


class Pooled(NamedTuple):
    """The accuracy and the mean loss over the images of several tasks."""

    accuracy: float
    loss: float


def task_test(seen: Observations, stage: int, task: int, is_only_stage: bool) -> Pooled | None:
    """Return a task's figures in the test after a stage, or None if that test left the task out.

    Args:
        seen: The run's observations so far.
        stage: The stage, counted from 1.
        task: The task's id.
        is_only_stage: Whether the run has no other stage. All of the task's columns then belong to
            this one, as in joint training on several sets of classes.
    """
    test, column = seen.stages[stage - 1].test, seen.column(stage, task)
    if test is None or column is None:
        return None
    own = [column]
    if is_only_stage and not seen.online:
        own = [n for n, each in enumerate(seen.tested(stage)) if each.task == task]
    n_images = sum(test.sizes[n] for n in own)
    return Pooled(*(sum(each[n] for n in own) / n_images for each in (test.correct, test.loss)))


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
