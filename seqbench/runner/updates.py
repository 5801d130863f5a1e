"""What a run tells its callbacks."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from types import MappingProxyType
from typing import Literal

from seqbench.engine.machine import Run
from seqbench.metrics.pooling import Pooled, pooled_test, task_test, validates_all_tasks


@dataclass(frozen=True)
class Update:
    """What a callback receives after each validation and each stage. It has no images or labels.

    Attributes:
        after: "check" after a validation, or "stage" after the test that ends a stage.
        scenario: The scenario's id.
        seed: The run's seed.
        stage: The current stage, counted from 1. In a stream that does not announce its task
            changes, a stage is a fixed number of trials.
        n_stages: The number of stages in the run.
        epoch: The number of validations in this stage so far.
        trials: The number of training examples shown since the run began.
        values: The latest measurements by name, such as "validation accuracy", "test loss/red" and
            "diagnostics/dead_share". "online accuracy" covers the trials since the previous
            validation.
    """

    after: Literal["check", "stage"]
    scenario: str
    seed: int
    stage: int
    n_stages: int
    epoch: int
    trials: int
    values: Mapping[str, float]


Callback = Callable[[Update], object]


class Updates:
    """Makes the updates of a run from its observations so far."""

    def __init__(self, run: Run) -> None:
        self._run, seen = run, run.observations
        self._ended = sum(stage.trials for stage in seen.stages if stage.test)
        self._answered = self._online()

    def _online(self) -> tuple[int, int]:
        online = self._run.observations.online
        return (sum(online.correct), sum(online.trials)) if online else (0, 0)

    def after_check(self) -> Update:
        """Return the update for the validation that has just ended."""
        log = self._run.observations.stages[-1]
        tally = log.checks[-1].validation
        figures = map(Pooled, tally.accuracy, tally.mean_loss) if tally.n else ()
        values = self._named("validation", dict(zip(log.tasks, figures, strict=False)))
        before, self._answered = self._answered, self._online()
        if trials := self._answered[1] - before[1]:
            values["online accuracy"] = (self._answered[0] - before[0]) / trials
        return self._update("check", values)

    def after_stage(self) -> Update:
        """Return the update for the stage that has just ended."""
        seen = self._run.observations
        log = seen.stages[-1]
        is_only_stage = len(self._run.plan.stages) == 1
        tests = {task: task_test(seen, len(seen.stages), task, is_only_stage) for task in log.tasks}
        values = self._named("test", tests)
        if validates_all_tasks(seen):  # "test accuracy" must then cover the same tasks
            values = {f"current task {name}": value for name, value in values.items()}
            if test := pooled_test(seen, len(seen.stages)):
                values |= {"test accuracy": test.accuracy, "test loss": test.loss}
        numbers = (log.diagnostics or {}).items()
        values |= {f"diagnostics/{name}": value for name, value in numbers if value is not None}
        update = self._update("stage", values)
        self._ended += log.trials
        return update

    def _named(self, split: str, by_task: Mapping[int, Pooled | None]) -> dict[str, float]:
        """Name the accuracy and the loss of each task that has them.

        An online run has one curve over all its tasks, so its names leave out the task.
        """
        names, values = self._run.scenario.loaded_facts.tasks, {}
        for task, figures in by_task.items():
            if figures:
                own = f"/{names[task]}" if len(names) > 1 and not self._run.plan.online else ""
                values[f"{split} accuracy{own}"] = figures.accuracy
                values[f"{split} loss{own}"] = figures.loss
        return values

    def _update(self, after: Literal["check", "stage"], values: dict[str, float]) -> Update:
        run, logs = self._run, self._run.observations.stages
        where = len(logs), len(run.plan.stages), len(logs[-1].checks), self._ended + logs[-1].trials
        return Update(after, run.scenario.id, run.seed, *where, MappingProxyType(values))
