"""The three families as objects. What draws is imported only when it is asked for."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar

from seqbench.engine.plan import Plan
from seqbench.engine.scenario import Scenario
from seqbench.families.mastery import options, plans, scores, summaries
from seqbench.families.mastery.balanced import BalancedMasteryPlan
from seqbench.families.mastery.orders import scene_order
from seqbench.family import Curve, Family, Measure, Scores, Summary
from seqbench.metrics import aggregate
from seqbench.metrics.matrix import matrix_scores
from seqbench.records.groups import Group
from seqbench.records.record import Record

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

    from seqbench.reports.drawing import Plot

_ACCURACY = Measure("average_accuracy", False)
_MATRIX = (
    _ACCURACY,
    Measure("learning_accuracy", False),
    Measure("forgetting", True),
    Measure("backward_transfer", False),
    Measure("forward_transfer", False),
)


def _trials(key: str) -> Measure:
    return Measure(key, True, ",.0f", geometric=True, margin=(0.25, 0.0), from_test=False)


@dataclass(frozen=True)
class _OnScenes(Family):
    dimension: str  # Color, Shape, Texture, Mixed or All

    by_task = (
        *("trials_to_criterion", "on_floor", "fixed_budget_accuracy", "fixed_budget_short"),
        *("forgetting_rate", "half_life"),
    )
    shrunk: ClassVar[dict[str, Any]] = {
        **{"train_size": 250, "validation_size": 20, "test_size": 20, "epoch_size": 250},
        **{"batch_size": 25, "epochs": 1, "stages": 2, "order": None, "curriculum": "baseline"},
        **{"criterion": 1e-9, "max_epochs": 1, "probe": False, "meta_test": False},
    }

    def validation(self, record: Record) -> dict[str, float | None]:
        return scores.matrix_validation(record)

    def sheet(self, scenario: Scenario) -> Figure | None:
        from seqbench.families.mastery.sheet import scenes

        return scenes(scenario.rules)


class Mastery(_OnScenes):
    name = "mastery"
    options = options.SceneMasteryOptions
    measures = (
        _trials("total_trials"),
        Measure("facilitation", True, ".2f"),
        Measure("facilitation_from_stage_2", True, ".2f"),
        Measure("last_over_first", True, ".2f", geometric=True),
        Measure("savings_beyond_floor", True, ".2f"),
        *_MATRIX,
    )
    open_track: ClassVar[dict[str, Any]] = {"meta_test": True}
    # Stage 1 is no measure of starting afresh: its task has the whole batch, and later ones half.
    gain = _trials("late_trials")
    caveats_note = (
        "A point on the floor was mastered at the first check, so its trials are a bound."
    )

    def plan(self, scenario: Scenario, seed: int) -> Plan:
        order = scene_order(self.dimension, scenario.rules.order, seed)
        return plans.MasteryPlan(scenario.rules, order, seed)

    def score(self, record: Record) -> Scores:
        return matrix_scores(record) | scores.mastery_scores(record)

    def validate(self, record: Record) -> None:
        scores.require_mastery(record)

    def summary(self, record: Record, scores: Scores) -> Summary:
        return summaries.mastery(record, scores)

    def caveats(self, group: Group) -> dict[str, str]:
        caveats = {}
        for fit in ("facilitation", "savings"):
            counts = [each["fits"][fit] for each in aggregate.scores(group)]
            on_floor, points = (sum(c[key] for c in counts) for key in ("on_floor", "points"))
            caveats[f"{fit}: on the floor"] = f"{on_floor} of {points}"
        return caveats

    def figures(self, groups: list[Group]) -> Iterable[Plot]:
        from seqbench.families.mastery.figures import plots

        return plots(groups)

    def curve(self, record: Record) -> Curve:
        needed = scores.criterion_scores(record)["trials_to_criterion"]
        return Curve("stage", "trials for the newest task", [row[-1] for row in needed])

    def panel(self, axes: Axes, record: Record, colors: list[Any]) -> bool:
        from seqbench.families.mastery.sheet import trials_to_criterion

        trials_to_criterion(axes, record, colors)
        return True


@dataclass(frozen=True)
class OwnMastery(Mastery):
    dimension: str = "Custom"

    options = options.MasteryOptions  # type: ignore[assignment]
    # The splits keep their sizes, since a rare attribute would vanish from smaller ones.
    shrunk: ClassVar[dict[str, Any]] = {
        key: value
        for key, value in Mastery.shrunk.items()
        if key not in ("train_size", "validation_size", "test_size")
    }

    def plan(self, scenario: Scenario, seed: int) -> Plan:
        return BalancedMasteryPlan(scenario.rules, scenario.data, seed)

    def sheet(self, scenario: Scenario) -> None:
        return None


class Retention(_OnScenes):
    name = "retention"
    options = options.RetentionOptions
    measures = _MATRIX

    def plan(self, scenario: Scenario, seed: int) -> Plan:
        order = scene_order(self.dimension, scenario.rules.order, seed)
        return plans.RetentionPlan(scenario.rules, order, seed)

    def score(self, record: Record) -> Scores:
        return matrix_scores(record)

    def validate(self, record: Record) -> None:
        scores.require_retention(record)

    def summary(self, record: Record, scores: Scores) -> Summary:
        return summaries.retention(record, scores)

    def figures(self, groups: list[Group]) -> Iterable[Plot]:
        from seqbench.families.mastery.variant_figures import retention_plots

        return retention_plots(groups)


class Simultaneous(_OnScenes):
    name = "simultaneous"
    options = options.SimultaneousOptions
    measures = (
        _trials("trials_per_task"),
        Measure("average_accuracy", False, at_cap_too=True),
        Measure("test_loss", True, at_cap_too=True),
        Measure("test_auc", False, at_cap_too=True),
    )
    open_track: ClassVar[dict[str, Any]] = {"meta_test": True}

    def plan(self, scenario: Scenario, seed: int) -> Plan:
        return plans.SimultaneousPlan(scenario.rules, self.dimension, seed)

    def score(self, record: Record) -> Scores:
        return scores.simultaneous_scores(record)

    def validation(self, record: Record) -> dict[str, float | None]:
        return scores.simultaneous_validation(record)

    def validate(self, record: Record) -> None:
        scores.require_simultaneous(record)

    def summary(self, record: Record, scores: Scores) -> Summary:
        return summaries.simultaneous(record, scores)

    def figures(self, groups: list[Group]) -> Iterable[Plot]:
        from seqbench.families.mastery.variant_figures import simultaneous_plots

        return simultaneous_plots(groups)
