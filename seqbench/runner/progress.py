"""Showing a run's progress on standard error: a live table on a terminal, else plain lines."""

import math
import time
from typing import Self

from rich.console import Console, Group
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.table import Table
from rich.text import Text

from seqbench.runner.updates import Update
from seqbench.text import printable

_SECONDS_BETWEEN_LINES = 15
_MAX_STAGE_LINES = 10  # with more stages than this, only some get a line when they end


class Progress:
    """A callback that shows the stage, the epoch and the accuracies. Use it in a `with` block."""

    def __init__(self) -> None:
        self._printed_at, self._scores = time.monotonic(), dict[str, float]()
        self._console = Console(stderr=True, highlight=False, force_jupyter=False)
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

    def __call__(self, update: Update) -> None:
        """Show one update."""
        if update.after == "check":
            self._scores = {
                printable(name.partition("/")[2] or name.removeprefix("validation ")): value
                for name, value in update.values.items()
                if name.partition("/")[0].endswith("accuracy")
            }
        where = f"stage {update.stage}/{update.n_stages}, epoch {update.epoch}"
        where += f", {update.trials:,} trials"
        every = math.ceil(update.n_stages / _MAX_STAGE_LINES)
        ended = update.after == "stage" and update.stage % every == 0
        if self._console.is_interactive:
            table = Table.grid(padding=(0, 1))
            for name, accuracy in self._scores.items():
                table.add_row(Text(name), ProgressBar(1, accuracy, width=30), f"{accuracy:6.1%}")
            self._live.update(Group(where, table), refresh=True)
            if ended:
                self._console.print(where)
        elif ended or time.monotonic() - self._printed_at > _SECONDS_BETWEEN_LINES:
            scores = ", ".join(f"{name} {share:.1%}" for name, share in self._scores.items())
            self._console.out(f"{where}: {scores}")
            self._printed_at = time.monotonic()
