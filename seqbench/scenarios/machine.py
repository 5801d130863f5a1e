"""The state machine that every door drives. It plays a plan and writes the observations."""

from collections.abc import Generator, Iterator
from typing import TypeVar

import numpy as np
import torch

from seqbench.agent import Stage
from seqbench.data.severity import CLEAN, Severity
from seqbench.records.observations import Check, Observations, StageLog, Tally
from seqbench.records.record import Status
from seqbench.scenarios import events as on
from seqbench.scenarios.answers import checked_logits, mark
from seqbench.scenarios.feeder import Feeder
from seqbench.scenarios.plan import Trials, batch_slices
from seqbench.scenarios.scenario import Scenario, checked_seed
from seqbench.scenarios.shown import Shown

T = TypeVar("T")
Playing = Generator[on.Event, None, T]

_DIAGNOSTIC_IMAGES = 256


class Run:
    """One seed of a scenario.

    At a `Pause` its whole state is `observations` and `batches_done`. Set them before calling
    `events`, and it goes on from there.
    """

    def __init__(self, scenario: Scenario, seed: int, device: torch.device) -> None:
        self.scenario, self.seed = scenario, checked_seed(seed)
        self.plan = scenario.plan(self.seed)
        self._feeder = Feeder(scenario, device)
        self._batch_size = scenario.rules.batch_size
        self.spec = self._feeder.spec
        self.observations = Observations(order=list(self.plan.order))
        self.batches_done = 0  # of the current epoch

    @property
    def status(self) -> Status:
        """Once the events have run out."""
        logs = self.observations.stages
        return "complete" if self.plan.outcome(len(logs), logs[-1].checks) == "done" else "censored"

    def events(self) -> Iterator[on.Event]:
        logs = self.observations.stages
        if self.observations.before is None:
            self.observations.before = yield from self._test()
        for stage in self.plan.stages:
            if len(logs) < stage.number:
                probe = yield from self._probe(stage)
                logs.append(StageLog(tasks=list(self.plan.checked(stage.number)), probe=probe))
                yield on.BeginStage(stage)
            log = logs[stage.number - 1]
            while (outcome := self.plan.outcome(stage.number, log.checks)) == "continue":
                yield from self._epoch(stage, log)
            if log.test is None:
                yield from self._end(stage, log)
            if outcome == "censored":
                return

    def _epoch(self, stage: Stage, log: StageLog) -> Playing[None]:
        epoch, severity = len(log.checks) + 1, self.plan.severity(stage.number)
        trials = self.plan.epoch(stage.number, epoch)
        parts = batch_slices(len(trials.ids), self._batch_size)
        for batch in self._feeder.batches(trials, parts[self.batches_done :], severity):
            yield on.Train(batch)
            self.batches_done += 1
            yield on.Pause(stage_ended=False)

        spent = trials.added_to(log.checks[-1].trials if log.checks else None, log.tasks)
        support = self.plan.support(stage.tasks, "check", stage.number, epoch)
        validation = yield from self._score("validation", log.tasks, severity, support)
        check = Check(trials=spent, validation=validation)
        if self.plan.tests_at_checks(stage.number):
            check.test = yield from self._score("test", log.tasks, severity)
        log.checks.append(check)
        self.batches_done = 0
        yield on.Checked(stage, log)

    def _end(self, stage: Stage, log: StageLog) -> Playing[None]:
        shown = Shown(self.plan, self._feeder, stage.number, log, self._batch_size)
        yield on.EndStage(stage, shown)
        shown.close()
        log.test = yield from self._test(self.plan.support(stage.tasks, "test", stage.number))
        diagnose = on.Diagnose(next(self._feeder.held_out("validation", CLEAN, _DIAGNOSTIC_IMAGES)))
        yield diagnose
        log.diagnostics = diagnose.numbers
        yield on.Pause(stage_ended=True)

    def _probe(self, stage: Stage) -> Playing[list[Tally] | None]:
        steps = self.plan.probe(stage.number)
        if not steps:
            return None
        older, tallies = list(stage.tasks[:-1]), []
        n_trials = sum(len(step.ids) for step in steps)
        yield on.BeginProbe()
        yield on.BeginStage(Stage(stage.number, stage.tasks[-1:], n_trials, stage.is_last))
        for done, step in enumerate([None, *steps]):
            if step is not None:
                parts = batch_slices(len(step.ids), self._batch_size)
                yield from map(on.Train, self._feeder.batches(step, parts, CLEAN))
            support = self.plan.support(tuple(older), "probe", stage.number, done)
            tallies.append((yield from self._score("validation", older, CLEAN, support)))
        yield on.EndProbe()
        return tallies

    def _test(self, support: Trials | None = None) -> Playing[Tally]:
        severities, tallies = self.plan.test_severities(), {}
        for severity in dict.fromkeys(severities):
            tallies[severity] = yield from self._score(
                "test", self.observations.order, severity, support
            )
        columns = [tallies[severity] for severity in severities]
        return Tally(
            n=columns[0].n,
            correct=[right for column in columns for right in column.correct],
            loss=[total for column in columns for total in column.loss],
            auc=columns[0].auc,
        )

    def _score(
        self, split: str, tasks: list[int], severity: Severity, support: Trials | None = None
    ) -> Playing[Tally]:
        if support is not None:
            yield on.Adapt(self._feeder.batch(support, CLEAN, "support"))
        answers = []
        for images in self._feeder.held_out(split, severity, self.scenario.chunk_size):
            shape = (len(images), len(tasks), self.spec.n_classes)
            ask = on.Ask(images, torch.tensor(tasks, device=self.spec.device), split)
            yield ask
            answers.append(checked_logits(ask.logits, shape))
        if support is not None:
            yield on.Unadapt()
        labels = self.scenario.data.splits[split].labels[:, tasks]
        return mark(np.concatenate(answers), labels, self.plan.with_auc)
