"""A family of scenarios as one object. docs/extending.md shows how to write one."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple

from seqbench.options import Options

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

    from seqbench.data.splits import DataFacts
    from seqbench.engine.plan import Plan
    from seqbench.engine.scenario import Scenario
    from seqbench.records.groups import Group
    from seqbench.records.record import Record
    from seqbench.reports.drawing import Plot

Scores = dict[str, Any]
Summary = tuple[list[list[str]], list[str]]  # a table's rows, header first, and notes below it


@dataclass(frozen=True)
class Measure:
    """A key of the score that is one number, with a better and a worse direction.

    Args:
        form: its format in tables.
        geometric: runs are averaged geometrically and compared by ratio, as trials are.
        margin: how much worse an honest rerun may be for reasons that all its seeds share, such
            as other images: a share of the value, and an amount.
        at_cap_too: a censored run's value is a result like any other.
        from_test: it is taken on the test split, so tuning uses its `Family.validation` instead.
        bounds: The lowest and highest value that the score can take, or None if it has no range.
    """

    key: str
    lower_is_better: bool
    form: str = ".3f"
    geometric: bool = False
    margin: tuple[float, float] = (0.0, 0.02)
    at_cap_too: bool = False
    from_test: bool = True
    bounds: tuple[float, float] | None = None

    @property
    def name(self) -> str:
        return self.key.replace("_", " ").replace("auc", "AUC")

    @property
    def sign(self) -> int:
        """Of a change for the worse."""
        return 1 if self.lower_is_better else -1


class Curve(NamedTuple):
    """A run's course, as a board draws it: values at 1, 2, …, and what the axes are called."""

    x: str
    y: str
    values: Sequence[float]


class Family(ABC):
    """A protocol with its options, its scores, its control and its figures.

    A family needs a `name` and a `plan`, and all else has a plain default. An instance may hold
    what tells its ids apart, for `plan`. What concerns records must depend on the record alone.
    """

    name: ClassVar[str]
    options: type[Options] = Options
    measures: ClassVar[tuple[Measure, ...]] = (Measure("final_accuracy", False),)
    """The scores that are compared across runs. The first is the headline."""
    by_task: ClassVar[tuple[str, ...]] = ()
    """Scores that are tables [stage][checked task], which frames give a column each."""
    control: ClassVar[Mapping[str, Any] | None] = None
    """The options that turn a run into its control. The gap is the headline minus the control's."""
    open_track: ClassVar[Mapping[str, Any] | None] = None
    """Options that the open track of the leaderboard permits."""
    shrunk: ClassVar[Mapping[str, Any]] = {}
    """Options that cut a run to a few batches, for `seqbench check`."""
    caveats_note: ClassVar[str] = ""
    """What tables say of the `caveats`."""
    gap_name: ClassVar[str] = "gap"
    """What tables call the difference from the control."""
    beside: ClassVar[tuple[str, ...]] = ()
    """The keys of measures that a board shows beside the headline."""
    gain: ClassVar[Measure | None] = None
    """The score in which a board sets an entry against starting afresh, if not the headline."""
    permits_memory: bool = True
    """Whether the standard track lets an agent store examples or labels."""
    same_labels: ClassVar[bool] = False
    """Whether all stages show the same labelled images. Agents get it as `spec.same_labels`."""

    @abstractmethod
    def plan(self, scenario: Scenario, seed: int) -> Plan:
        """The rules of one run. `scenario.rules` has the options, and `scenario.data` the data."""

    def announces(self, rules: Any) -> bool:
        """What agents are told as `spec.announced`."""
        return True

    def relabelled(self, facts: DataFacts, rules: Any) -> DataFacts:
        """With the names of the tasks and classes, where the plan makes its own labels."""
        return facts

    def score(self, record: Record) -> Scores:
        """The family's own metrics, as plain JSON values."""
        last = record.observations.stages[-1].test
        assert last
        return {"final_accuracy": fmean(last.accuracy)}

    def validation(self, record: Record) -> dict[str, float | None]:
        """Test scores taken on the validation split instead, by the key of the test score."""
        return {}

    def validate(self, record: Record) -> None:  # noqa: B027
        """Raise `ValueError` if the record is one that `score` could not trust."""

    def control_key(self, record: Record) -> object:
        """What a run and its control must share, beside the data and the id's version."""
        others = {k: v for k, v in record.options.items() if k not in (self.control or {})}
        return record.scenario, others

    def accuracy_before(self, scores: Scores) -> float | None:
        """What a board shows of the test before training."""
        return fmean(scores["accuracy_before"])

    def summary(self, record: Record, scores: Scores) -> Summary | None:
        """What `seqbench run` prints. None gives a plain table, and so for the figures below."""
        return None

    def caveats(self, group: Group) -> dict[str, str]:
        """Counts that qualify the group's scores, by the heading that tables give them."""
        return {}

    def figures(self, groups: list[Group]) -> Iterable[Plot] | None:
        """The figures of a report. `groups` has the runs of every family in it."""
        return None

    def curve(self, record: Record) -> Curve | None:
        """What a board draws of a complete run."""
        return None

    def run_figure(self, record: Record) -> Figure | None:
        """What `seqbench run` draws. By default the learning curves, with `panel` beside them."""
        return None

    def panel(self, axes: Axes, record: Record, colors: list[Any]) -> bool:
        """Draw beside a run's learning curves, and say whether anything was drawn."""
        return False

    def sheet(self, scenario: Scenario) -> Figure | None:
        """What `seqbench show` draws."""
        return None
