"""`Recurring`: a stream with hidden boundaries in which most tasks are returns of earlier ones."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterable
from functools import lru_cache
from typing import TYPE_CHECKING, Any, ClassVar

from seqbench.data.keyed import KeyedRandom
from seqbench.families.streams import kinds
from seqbench.families.streams.family import Stream
from seqbench.families.streams.tasks import StreamTask, TaskRequest
from seqbench.family import Measure, Scores
from seqbench.records.groups import Group
from seqbench.records.record import Record

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from seqbench.reports.drawing import Plot

_ALWAYS_NEW = 3  # the tasks at the start of a run
_RESOLUTION = 2**32  # of a drawn probability


@lru_cache(64)
def first_visits(seed: int, n_tasks: int, new_share: float) -> tuple[int, ...]:
    """Return for each task the number, from 1, of the task that first showed its patterns.

    A return goes to any earlier set of patterns with equal probability, except to the one that has
    just ended. A shorter stream is the beginning of a longer one with the same seed.
    """
    draws = KeyedRandom(seed, "visits").integers(0, _RESOLUTION, n_tasks, 2).tolist()
    visited: list[int] = []
    known: list[int] = []
    current = 0  # a position in `known`
    for number, (chance, choice) in enumerate(draws, 1):
        if number <= _ALWAYS_NEW or chance < new_share * _RESOLUTION:
            current = len(known)
            known.append(number)
        else:
            current = (current + 1 + choice % (len(known) - 1)) % len(known)
        visited.append(known[current])
    return tuple(visited)


def recurring_patterns(request: TaskRequest) -> StreamTask:
    """Return new images of the patterns of the task's first visit, with the same labels."""
    options = request.options
    first = first_visits(request.seed, options.tasks, options.new_share)[request.number - 1]
    return kinds.painted(request, KeyedRandom(request.seed, "task", first, "tiles"))


def _earlier_visits(record: Record) -> list[int]:
    """Return for each task how often its patterns had been a task before."""
    settings: dict[str, Any] = record.settings
    seen, counts = Counter[int](), []
    for first in first_visits(record.seed, settings["tasks"], settings["new_share"]):
        counts.append(seen[first])
        seen[first] += 1
    return counts


class RecurringStream(Stream):
    """A stream that also scores first visits, returns, and the savings between them."""

    name = "recurring-stream"
    beside = ("first_visit_accuracy", "return_accuracy")
    measures = (
        Stream.measures[0],
        Measure("first_visit_accuracy", False, from_test=False),
        Measure("return_accuracy", False, from_test=False),
        Measure("accuracy_savings", False, from_test=False, bounds=(-1.0, 1.0)),
        *Stream.measures[1:],
    )
    measure_names: ClassVar[dict[str, str]] = Stream.measure_names | {
        "first_visit_accuracy": "accuracy on first visits",
        "return_accuracy": "accuracy on returns",
        "accuracy_savings": "savings",
    }

    def score(self, record: Record) -> Scores:
        """Return the scores of any stream, and those of the visits in the later half of the run.

        The first half is left out because its first visits mostly meet an untrained network. They
        would make plain practice look like memory.
        """
        online, earlier = record.observations.online, _earlier_visits(record)
        assert online
        by_visits = defaultdict(list)
        for task in range(len(earlier) // 2, len(earlier)):
            by_visits[earlier[task]].append(task)

        def accuracy(tasks: list[int]) -> float | None:
            trials = sum(online.trials[task] for task in tasks)
            return sum(online.correct[task] for task in tasks) / trials if trials else None

        curve = [accuracy(by_visits[count]) for count in range(max(by_visits) + 1)]
        returns = accuracy([task for count, tasks in by_visits.items() if count for task in tasks])

        def savings(value: float | None) -> float | None:
            return None if value is None or curve[0] is None else value - curve[0]

        return super().score(record) | {
            "first_visit_accuracy": curve[0],
            "return_accuracy": returns,
            "accuracy_savings": savings(returns),
            "earlier_visits_by_task": earlier,
            "accuracy_by_earlier_visits": curve,
            "savings_by_earlier_visits": [*map(savings, curve)],
        }

    def validate(self, record: Record) -> None:
        """Raise `ValueError` unless the record is that of a whole run whose visits are known."""
        super().validate(record)
        share = record.settings.get("new_share")
        if not (isinstance(share, int | float) and type(record.settings["tasks"]) is int):
            raise ValueError("the settings do not say which tasks are returns")

    def figures(self, groups: list[Group]) -> Iterable[Plot]:
        """Return the figures of any stream, and those of the visits."""
        from seqbench.families.streams.recurring_figures import plots

        own = [group for group in groups if group.first.family == self.name]
        return [*super().figures(groups), *plots(own)]

    def run_figure(self, record: Record) -> Figure:
        """Return the accuracy on each visit, and the savings."""
        from seqbench.families.streams.recurring_figures import of_run

        return of_run(record)
