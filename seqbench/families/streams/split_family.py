"""The three standard scenarios of forgetting, which all divide a data set's classes among tasks."""

from __future__ import annotations

import math
from dataclasses import replace
from statistics import fmean
from typing import TYPE_CHECKING, Any

from seqbench.data.splits import DataFacts
from seqbench.engine.plan import Plan
from seqbench.engine.scenario import Scenario
from seqbench.errors import InputError
from seqbench.families.streams import classes, summaries
from seqbench.families.streams import scores as scoring
from seqbench.families.streams.family import ShortStream
from seqbench.families.streams.options import SplitOptions
from seqbench.families.streams.split_plans import JointPlan, SplitPlan
from seqbench.family import Measure, Scores, Summary
from seqbench.records.record import Record

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_DIFFERENCE = (-1.0, 1.0)  # the range of a difference of two accuracies


class SplitStream(ShortStream):
    """A short stream of disjoint sets of classes, scored by the accuracy matrix."""

    beside = ("forgetting",)
    measures = (
        ShortStream.measures[0],
        Measure("average_accuracy", False),
        Measure("average_incremental_accuracy", False),
        Measure("forgetting", True, bounds=_DIFFERENCE),
        Measure("backward_transfer", False, bounds=_DIFFERENCE),
        *ShortStream.measures[1:],
    )

    def relabelled(self, facts: DataFacts, rules: Any) -> DataFacts:
        """Return the facts with as many classes as the agent needs outputs for each task id."""
        named = super().relabelled(facts, rules)
        if self.kind is classes.with_their_labels:
            return named
        if (n := len(facts.classes)) < 2 * rules.tasks:
            raise InputError(
                f"{n} classes in {rules.tasks} tasks would leave a task with one class, on which "
                f"every answer is right. Lower tasks to {n // 2}."
            )
        return replace(named, classes=tuple(map(str, range(math.ceil(n / rules.tasks)))))

    def plan(self, scenario: Scenario, seed: int) -> Plan:
        """Return the stream's plan, or under `control=joint` that of joint training."""
        stream = SplitPlan(self, scenario, seed)
        return JointPlan(stream, seed) if scenario.rules.control == "joint" else stream

    def score(self, record: Record) -> Scores:
        """Return the scores. Joint training has none of those that need a sequence of tasks."""
        if not _is_joint(record):
            return super().score(record)
        return dict.fromkeys(measure.key for measure in self.measures) | {
            "final_accuracy": scoring.final_accuracy(record),
            "average_accuracy": fmean(record.tests[-1].accuracy),
        }

    def validate(self, record: Record) -> None:
        """Raise `ValueError` unless the record is that of a whole run."""
        if not _is_joint(record):
            super().validate(record)
        elif record.is_censored or record.observations.online or len(record.tests) != 1:
            raise ValueError("joint training has one complete stage, without online answers")

    def summary(self, record: Record, scores: Scores) -> Summary:
        """Return the accuracy matrix, unless it is too wide to print."""
        matrix = scores["accuracy_matrix"]
        if not _is_joint(record) and (not matrix or len(matrix) > summaries.MOST_COLUMNS):
            return super().summary(record, scores)
        return summaries.matrix_rows(record, matrix), [summaries.measures_line(self, scores)]

    def run_figure(self, record: Record) -> Figure | None:
        """Return each task's accuracy after each task."""
        from seqbench.families.streams.short_figures import of_run

        return of_run(record)


def _is_joint(record: Record) -> bool:
    return record.settings.get("control") == "joint"


CLASS_INCREMENTAL = SplitStream(classes.with_their_labels, options=SplitOptions)
DOMAIN_INCREMENTAL = SplitStream(classes.with_labels_from_zero, options=SplitOptions)
TASK_INCREMENTAL = replace(DOMAIN_INCREMENTAL, own_outputs=True)
