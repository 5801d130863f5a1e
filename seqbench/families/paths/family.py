"""The family as one object. What draws is imported only when it is asked for."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache
from typing import TYPE_CHECKING, Any, ClassVar, Self

from pydantic import model_validator

from seqbench.catalogue import registrations
from seqbench.engine.plan import Plan
from seqbench.engine.scenario import Scenario
from seqbench.families.paths import scores as scoring
from seqbench.families.paths.options import PathOptions
from seqbench.families.paths.plan import GradedPath
from seqbench.family import Curve, Family, Measure, Scores, Summary
from seqbench.records.groups import Group
from seqbench.records.record import Record

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from seqbench.reports.drawing import Plot


@cache
def _options(transformation: str) -> type[PathOptions]:
    class Options(PathOptions):
        @model_validator(mode="after")
        def _second_differs(self) -> Self:
            if self.second == transformation and not self.transform:
                raise ValueError(f"second must differ from the path's own {transformation}")
            return self

    return Options


@dataclass(frozen=True)
class Paths(Family):
    transformation: str  # blur, contrast or shift
    with_temperatures: bool = True  # whether the clean stage also records losses at other scales

    name = "path"
    same_labels = True
    measures = (
        Measure("test_loss", True, margin=(0.1, 0.05)),
        Measure("test_accuracy", False),
        Measure("last_test_loss", True),
        Measure("scaled_test_loss", True),
    )
    beside = ("test_accuracy", "scaled_test_loss")
    control: ClassVar[dict[str, Any]] = {"control": "scratch"}
    shrunk: ClassVar[dict[str, Any]] = {
        **{"train_size": 250, "validation_size": 20, "test_size": 20, "batch_size": 25},
        **{"epochs": 1, "degraded_epochs": 1, "steps": 2},
    }

    @property
    def options(self) -> type[PathOptions]:  # type: ignore[override]
        return _options(self.transformation)

    def plan(self, scenario: Scenario, seed: int) -> Plan:
        plan = GradedPath(self.transformation, scenario.rules, seed, scenario.facts)
        plan.with_temperatures = self.with_temperatures
        return plan

    def score(self, record: Record) -> Scores:
        return scoring.path_scores(record)

    def validation(self, record: Record) -> dict[str, float | None]:
        return scoring.path_validation(record)

    def validate(self, record: Record) -> None:
        scoring.require_path(record)

    def control_key(self, record: Record) -> object:
        """The clean stage alone is the same run whatever the path, so any path's control serves."""
        known = registrations().get(record.scenario)
        rules = (record.settings.get(name) for name in ("epochs", "batch_size"))
        return known.reference if known else record.scenario, *rules

    def accuracy_before(self, scores: Scores) -> float:
        """On clean images."""
        return scores["accuracy_before"][-1]

    def summary(self, record: Record, scores: Scores) -> Summary:
        return scoring.summary(record, scores)

    def figures(self, groups: list[Group]) -> Iterable[Plot]:
        from seqbench.families.paths.figures import plots

        return plots(groups)

    def curve(self, record: Record) -> Curve:
        losses = [each.validation.mean_loss[0] for each in record.observations.stages[-1].checks]
        return Curve("epoch on clean images", "validation loss", losses)

    def sheet(self, scenario: Scenario) -> Figure:
        from seqbench.families.paths.sheet import sheet

        return sheet(scenario, self.transformation)
