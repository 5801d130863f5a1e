"""The `Family` interface, which defines a kind of scenario. See docs/extending.md for a guide."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from statistics import fmean
from typing import TYPE_CHECKING, Any, ClassVar

from seqbench.family_boards import BoardRules
from seqbench.family_views import Curve, Summary, Views
from seqbench.options import Options

if TYPE_CHECKING:
    from seqbench.data.splits import DataFacts
    from seqbench.engine.plan import Plan
    from seqbench.engine.scenario import Scenario
    from seqbench.records.record import Record

__all__ = ["Curve", "Family", "Measure", "Scores", "Summary"]

Scores = dict[str, Any]


@dataclass(frozen=True)
class Measure:
    """A metric that is a single number for each run, so that runs can be compared by it.

    Args:
        key: The metric's key in the dict that `Family.score` returns.
        lower_is_better: Whether a lower value is a better result.
        form: The format specification with which tables print it.
        geometric: Whether runs are averaged with the geometric mean and compared by their ratio,
            as counts of trials are.
        margin: How much worse than a leaderboard entry its rerun may be, as a fraction of the value
            and as an absolute amount. It allows for differences that affect all seeds alike, such
            as different images.
        at_cap_too: Whether the value is valid even if the run did not finish within its limit.
        from_test: Whether it is measured on the test split. Tuning then uses the value from
            `Family.validation` instead.
        bounds: The lowest and highest value that the metric can take, or None if it has no range.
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
        """The metric's name in tables, such as "test AUC" for the key `test_auc`."""
        return self.key.replace("_", " ").replace("auc", "AUC")

    @property
    def sign(self) -> int:
        """The number +1 if a higher value is worse, otherwise −1."""
        return 1 if self.lower_is_better else -1


class Family(BoardRules, Views, ABC):
    """A kind of scenario: a training protocol with its options, its metrics and its control.

    A subclass must define `name` and `plan`. Everything else has a default, including the
    leaderboard's rules that it inherits from `BoardRules`, and the tables and figures that it
    inherits from `Views`.

    An instance may hold settings that distinguish its scenario ids, but only for use in `plan`.
    A method that receives a record must depend on that record alone.
    """

    name: ClassVar[str]
    """A lower-case name that no other package uses. Records store it."""
    options: type[Options] = Options
    """The class that defines the family's options."""
    measures: ClassVar[tuple[Measure, ...]] = (Measure("final_accuracy", False),)
    """The metrics by which runs are compared. The first is the main metric."""
    control: ClassVar[Mapping[str, Any] | None] = None
    """The options that turn a run into its control, such as training from scratch.

    Tables then show the gap, which is a run's main metric minus that of its control.
    """
    shrunk: ClassVar[Mapping[str, Any]] = {}
    """The options that shorten a run to a few batches, for `seqbench check`."""
    same_labels: ClassVar[bool] = False
    """Whether all stages show the same labelled images. Agents see it as `spec.same_labels`."""

    @abstractmethod
    def plan(self, scenario: Scenario, seed: int) -> Plan:
        """Return the plan of one run, which says what is shown and tested at each point.

        Args:
            scenario: Its `rules` hold the values of the options, and its `data` the images.
            seed: The run's seed. The same scenario and seed must give the same plan.
        """

    def announces(self, rules: Any) -> bool:
        """Return whether agents are told when the task changes. They see it as `spec.announced`."""
        return True

    def relabelled(self, facts: DataFacts, rules: Any) -> DataFacts:
        """Return `facts` with other names of tasks and classes, if the plan makes its own."""
        return facts

    def score(self, record: Record) -> Scores:
        """Return the family's metrics of a run, as a dict of JSON values.

        The default has only `final_accuracy`, the mean accuracy in the run's last test.
        """
        last = record.observations.stages[-1].test
        assert last
        return {"final_accuracy": fmean(last.accuracy)}

    def validation(self, record: Record) -> dict[str, float | None]:
        """Return test metrics as measured on the validation split, under the same keys."""
        return {}

    def validate(self, record: Record) -> None:
        """Raise `ValueError` if the record is inconsistent, so that `score` could not trust it."""

    def control_key(self, record: Record) -> object:
        """Return a value that is equal for a run and its control.

        The two must also have the same data and the same version of the scenario.
        """
        others = {k: v for k, v in record.options.items() if k not in (self.control or {})}
        return record.scenario, others
