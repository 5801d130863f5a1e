"""The family as one object. What draws is imported only when it is asked for."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import KW_ONLY, dataclass, replace
from typing import TYPE_CHECKING, Any, ClassVar

from seqbench.data.splits import ONE_TASK, DataFacts
from seqbench.engine.plan import Plan
from seqbench.engine.scenario import Scenario
from seqbench.errors import InputError
from seqbench.families.streams import scores as scoring
from seqbench.families.streams.options import StreamOptions
from seqbench.families.streams.plan import StreamPlan
from seqbench.families.streams.tasks import Kind
from seqbench.family import Curve, Family, Measure, Scores, Summary
from seqbench.metrics.measures import measure_name
from seqbench.records.groups import Group
from seqbench.records.record import Record

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from seqbench.reports.drawing import Plot

_ONLINE = Measure("online_accuracy", False, from_test=False)
_RETAINED = Measure("retained_accuracy", False)


@dataclass(frozen=True)
class Stream(Family):
    """A family of long streams, whose headline is the online accuracy.

    Args:
        kind: a function from a `TaskRequest` to a `StreamTask`.
        announced: the agent is told when the task changes.
        own_outputs: each task has its own id, and so its own outputs.
        n_classes: of a task, if not the data's. It may be the name of an option.
        options: a subclass of `StreamOptions`, if the kind has options of its own.
        permits_memory: the leaderboard's standard track lets an agent store examples or labels.
    """

    kind: Kind
    _: KW_ONLY
    announced: bool = True
    own_outputs: bool = False
    n_classes: int | str | None = None
    options: type[StreamOptions] = StreamOptions
    permits_memory: bool = True

    name = "stream"
    validates: ClassVar[bool] = False
    measures: ClassVar[tuple[Measure, ...]] = (
        _ONLINE,
        Measure("trend", False),
        Measure("test_accuracy", False),
        _RETAINED,
    )
    measure_names: ClassVar[dict[str, str]] = {"test_accuracy": "mean current-task accuracy"}
    control: ClassVar[dict[str, Any]] = {"control": "scratch"}
    gap_name = "transfer"
    beside: ClassVar[tuple[str, ...]] = ("trend",)
    shrunk: ClassVar[dict[str, Any]] = {
        **{"train_size": 200, "validation_size": 40, "test_size": 40, "batch_size": 20},
        **{"tasks": 3, "trials": 80},
    }

    def __post_init__(self) -> None:
        if not callable(self.kind):
            raise InputError("A Stream takes a function from a TaskRequest to a StreamTask.")
        if not (isinstance(self.options, type) and issubclass(self.options, StreamOptions)):
            raise InputError("The options of a Stream must be a subclass of StreamOptions.")
        n = self.n_classes
        if not (n in (None, *self.options.model_fields) or (type(n) is int and n > 1)):
            raise InputError(f"n_classes must be a whole number above 1 or an option, not {n!r}.")
        if not self.announced and (self.own_outputs or self.validates):
            raise InputError("Only a long stream on one set of outputs can be unannounced.")

    def announces(self, rules: Any) -> bool:
        return self.announced or rules.control == "announced"

    def relabelled(self, facts: DataFacts, rules: Any) -> DataFacts:
        own = tuple(f"task {k + 1}" for k in range(rules.tasks)) if self.own_outputs else ONE_TASK
        n = getattr(rules, self.n_classes) if isinstance(self.n_classes, str) else self.n_classes
        classes = tuple(map(str, range(n))) if n else facts.classes
        return replace(facts, tasks=own, classes=classes)

    def plan(self, scenario: Scenario, seed: int) -> Plan:
        return StreamPlan(self, scenario, seed)

    def score(self, record: Record) -> Scores:
        return scoring.stream_scores(record)

    def validate(self, record: Record) -> None:
        scoring.require_stream(record)

    def accuracy_before(self, scores: Scores) -> float | None:
        return next(iter(scores["accuracy_before"]), None)

    def summary(self, record: Record, scores: Scores) -> Summary:
        names = {measure.key: measure_name(self, measure) for measure in self.measures}
        return scoring.summary(record, scores, names)

    def figures(self, groups: list[Group]) -> Iterable[Plot]:
        from seqbench.families.streams.figures import plots

        return plots([group for group in groups if group.first.family == self.name], self.validates)

    def curve(self, record: Record) -> Curve:
        assert record.observations.online
        return Curve("task", "online accuracy", record.observations.online.accuracy)

    def run_figure(self, record: Record) -> Figure | None:
        from seqbench.families.streams.figures import of_run

        return of_run(record)

    def sheet(self, scenario: Scenario) -> Figure:
        from seqbench.families.streams.sheet import sheet

        return sheet(scenario)


class ShortStream(Stream):
    """A few announced tasks, whose headline is the final test accuracy over all of them.

    Each epoch ends with a check of all tasks so far on the validation split.
    """

    name = "short-stream"
    validates = True
    beside = ("retained_accuracy",)
    measures = (
        Measure("final_accuracy", False),
        _ONLINE,
        Measure("test_accuracy", False),
        _RETAINED,
    )

    def score(self, record: Record) -> Scores:
        return scoring.stream_scores(record) | {"final_accuracy": scoring.final_accuracy(record)}

    def validation(self, record: Record) -> dict[str, float | None]:
        return {"final_accuracy": record.observations.stages[-1].checks[-1].validation.accuracy[0]}

    def validate(self, record: Record) -> None:
        scoring.require_stream(record, validates=True)

    def curve(self, record: Record) -> Curve:
        checks = (check for stage in record.observations.stages for check in stage.checks)
        return Curve(
            "epoch", "validation accuracy", [each.validation.accuracy[0] for each in checks]
        )

    def run_figure(self, record: Record) -> None:
        return None
