"""Showing a run's progress on standard error: a live table on a terminal, else plain lines."""

import time
from typing import Self

from rich.console import Console, Group
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.table import Table
from rich.text import Text

from seqbench.agent import Stage
from seqbench.engine.machine import Run
from seqbench.records.observations import StageLog
from seqbench.text import printable

_SECONDS_BETWEEN_LINES = 15


class Progress:
    def __init__(self, run: Run) -> None:
        self._run, self._printed_at = run, time.monotonic()
        self._console = Console(stderr=True, highlight=False)
        self._live = Live(
            "Testing before training…",
            console=self._console,
            auto_refresh=False,
            transient=True,
            redirect_stdout=False,
        )

    def __enter__(self) -> Self:
        if self._console.is_interactive:
            self._live.start(refresh=True)
        return self

    def __exit__(self, *_: object) -> None:
        self._live.stop()

    def show(self, stage: Stage, log: StageLog) -> None:
        plan = self._run.plan
        trials = sum(each.trials for each in self._run.observations.stages)
        where = (
            f"stage {stage.number}/{len(plan.stages)}, epoch {len(log.checks)}, {trials:,} trials"
        )
        tasks = self._run.scenario.data.tasks
        names = [printable(tasks[task]) if tasks[1:] else "accuracy" for task in log.tasks]
        scores = list(zip(names, log.checks[-1].validation.accuracy, strict=True))

        ended = plan.outcome(stage.number, log.checks) != "continue"
        if self._console.is_interactive:
            table = Table.grid(padding=(0, 1))
            for name, accuracy in scores:
                table.add_row(Text(name), ProgressBar(1, accuracy, width=30), f"{accuracy:6.1%}")
            self._live.update(Group(where, table), refresh=True)
            if ended:
                self._console.print(where)
        elif ended or time.monotonic() - self._printed_at > _SECONDS_BETWEEN_LINES:
            self._console.out(f"{where}: " + ", ".join(f"{n} {a:.1%}" for n, a in scores))
            self._printed_at = time.monotonic()
