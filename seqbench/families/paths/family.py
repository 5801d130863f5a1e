"""The family of graded paths. It imports plotting code only to draw."""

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
    """One task is trained on degraded images, and then on ever cleaner ones."""

    transformation: str  # blur, contrast or shift
    # whether the clean stage also records losses with rescaled logits
    with_temperatures: bool = True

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
        """The options' class, which refuses a second transformation that equals the first."""
        return _options(self.transformation)

    def plan(self, scenario: Scenario, seed: int) -> Plan:
        """Return the plan of the path, or of its control."""
        plan = GradedPath(self.transformation, scenario.rules, seed, scenario.facts)
        plan.with_temperatures = self.with_temperatures
        return plan

    def score(self, record: Record) -> Scores:
        """Return the test metrics at the best and at the last epoch of the clean stage."""
        return scoring.path_scores(record)

    def validation(self, record: Record) -> dict[str, float | None]:
        """Return the same metrics on the validation split."""
        return scoring.path_validation(record)

    def validate(self, record: Record) -> None:
        """Check that the record has the stages and the tests of a path."""
        scoring.require_path(record)

    def control_key(self, record: Record) -> object:
        """Let all paths share their controls, since the clean stage alone is the same for all."""
        known = registrations().get(record.scenario)
        rules = (record.settings.get(name) for name in ("epochs", "batch_size"))
        return known.reference if known else record.scenario, *rules

    def accuracy_before(self, scores: Scores) -> float:
        """Return the accuracy on clean images before any training."""
        return scores["accuracy_before"][-1]

    def summary(self, record: Record, scores: Scores) -> Summary:
        """Return a table with the loss and the accuracy after each stage."""
        return scoring.summary(record, scores)

    def figures(self, groups: list[Group]) -> Iterable[Plot]:
        """Return the figures of the path runs."""
        from seqbench.families.paths.figures import plots

        return plots(groups)

    def curve(self, record: Record) -> Curve:
        """Return the validation loss after each epoch of the clean stage."""
        losses = [each.validation.mean_loss[0] for each in record.observations.stages[-1].checks]
        return Curve("epoch on clean images", "validation loss", losses)

    def sheet(self, scenario: Scenario) -> Figure:
        """Draw sample images under each transformation, and along this path."""
        from seqbench.families.paths.sheet import sheet

        return sheet(scenario, self.transformation)
