"""Plays every built-in method at its defaults on every board's scenario, and prints one table.

python -m benchmarks.defaults [--methods NAME ...] [--ids ID ...] [--data-dir CIFAR10=DIR ...]

The runs are shortened, use a tuning seed, and are judged on validation or online figures. They show
whether a default works at all, and do not rank the methods. A method that looks faulty may only be
slow, or act rarely, so it gets a longer run and is marked only if that shows a fault too. The exit
status is 1 if any cell is marked.
"""

import argparse
import json
import sys
from collections.abc import Mapping, Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import torch

import seqbench
from seqbench.engine.machine import Run
from seqbench.records.record import FILE_NAME, Record
from seqbench.runner.agents import find_agent, registered
from seqbench.usercode.values import digest

ROOT = Path(__file__).parents[1]
SEED = 1000
PLAIN = "sequential"
GUESSING = "random"
SAME_AS_PLAIN = (PLAIN, "finetune", "simultaneous", "avalanche-naive")
NEAR_CHANCE = 0.25  # of the plain learner's lead over chance
CLEARLY_ABOVE_CHANCE = 0.08  # the lead that the plain learner needs for a run to show anything

Options = dict[str, Any]


def _mastery(
    order: str, max_epochs: int, criteria: tuple[float, float], variation: float
) -> tuple[Options, Options]:
    """Two easy tasks in small scenes. Small batches give periodic methods enough steps to act."""
    both = {"order": order, "width": 32, "height": 24, "batch_size": 50, "train_size": 6_000}
    both |= {"validation_size": 200, "test_size": 10, "variation": variation}
    return (
        both | {"epoch_size": 500, "max_epochs": max_epochs, "criterion": criteria[0]},
        both | {"epoch_size": 1_000, "max_epochs": 2 * max_epochs, "criterion": criteria[1]},
    )


_IMAGES = {"batch_size": 32, "validation_size": 200, "test_size": 20}
_PATH = (
    _IMAGES | {"train_size": 800, "degraded_epochs": 1, "epochs": 1},
    _IMAGES | {"train_size": 3_000, "degraded_epochs": 2, "epochs": 1},
)
_SPLIT = (
    _IMAGES | {"tasks": 2, "train_size": 2_000, "epochs": 1},
    _IMAGES | {"tasks": 5, "train_size": 3_000, "epochs": 4, "validation_size": 500},
)
_WARM_START = (
    _IMAGES | {"train_size": 1_000, "epochs": 1},
    _IMAGES | {"train_size": 3_000, "epochs": 2},
)
SHORTENED: dict[str, Sequence[Options]] = {  # the options of the short and the longer run
    "Mastery-Color-Small-v2": _mastery("magenta,blue", 20, (0.8, 0.95), variation=1),
    # In scenes this small, shapes and textures that vary take too long to learn.
    "Mastery-Shape-Small-v2": _mastery("ellipsoid,torus", 24, (0.65, 0.7), variation=0),
    "Mastery-Texture-Small-v2": _mastery("marble,maze", 40, (0.65, 0.7), variation=0),
    "Path-Blur-CIFAR10-Small-v1": _PATH,
    "Path-Blur-Textures-Small-v1": _PATH,
    "Stream-Novel-Patterns-Small-v0": tuple({"tasks": n, "test_size": 10} for n in (5, 20)),
    "Stream-Permuted-FashionMNIST-Small-v0": tuple({"tasks": n, "test_size": 10} for n in (3, 10)),
    "Stream-RandomLabel-FashionMNIST-Small-v0": tuple({"tasks": 2, "epochs": n} for n in (12, 100)),
    "Stream-Recurring-Patterns-Small-v0": tuple({"tasks": n, "test_size": 10} for n in (8, 30)),
    "Stream-Split-CIFAR10-Small-v0": _SPLIT,
    "Stream-Unannounced-Patterns-Small-v0": tuple({"tasks": n, "test_size": 10} for n in (2, 6)),
    "Stream-WarmStart-CIFAR10-Small-v0": _WARM_START,
}
LEGEND = (
    "Mastery: trials until two tasks are both validated above a lowered criterion. Paths: the last "
    "validation accuracy. Streams: online accuracy, without the first task where tasks are "
    "announced. A low figure on Split passes if the validation on all classes is clearly above the "
    "plain learner's. (longer) follows a figure of the longer run, and ! begins a mark."
)


@dataclass(frozen=True)
class Cell:
    figure: str
    fault: str | None = None
    cause: str | None = None  # the message of a refusal or a failure

    def __str__(self) -> str:
        return f"{self.figure} !{self.fault}".strip() if self.fault else self.figure


def accuracy(record: Record) -> float:
    """Return the figure of a path or a stream.

    A method that acts at boundaries learns the first task as the plain learner does. That task is
    left out, since it would hide a network that is frozen from then on.
    """
    online = record.observations.online
    if online is None:
        return record.observations.stages[-1].checks[-1].validation.accuracy[0]
    first = 0 if record.settings["vary"] else 1  # only unannounced tasks vary in length
    return sum(online.correct[first:]) / sum(online.trials[first:])


def judge(record: Record, plain: Record) -> Cell:
    """Return the table's cell for a run, given the plain learner's run with the same options."""
    name = record.agent.name
    if record.family == "mastery":
        trials = sum(stage.trials for stage in record.observations.stages)
        figure = f"over {trials:,}" if record.is_censored else f"{trials:,}"
        fault = "stalled" if record.is_censored else None
    else:
        chance = 1 / len(record.data.classes)
        lead, plain_lead = accuracy(record) - chance, accuracy(plain) - chance
        least = CLEARLY_ABOVE_CHANCE if name == PLAIN else NEAR_CHANCE * plain_lead
        figure, fault = f"{accuracy(record):.2f}", "near chance" if lead < least else None
        if fault and record.observations.online and _validation(record) is not None:
            # A method may answer new classes badly on purpose, in order to keep the old ones.
            figure += f", validation {_validation(record):.2f} against {_validation(plain):.2f}"
            gain = (_validation(record) or 0) - (_validation(plain) or 0)
            fault = None if gain >= CLEARLY_ABOVE_CHANCE else fault
    if name == GUESSING:
        return Cell(figure)
    if name == "jump-reset" and "WarmStart" in record.scenario:
        return Cell(figure, fault)  # both tasks have the same classes, so the loss does not jump
    counted_nothing = any(not any(each.values()) for each in (record.agent.activity or {}).values())
    changed_nothing = name not in SAME_AS_PLAIN and _answers(record) == _answers(plain)
    return Cell(figure, fault or ("did nothing" if counted_nothing or changed_nothing else None))


def _validation(record: Record) -> float | None:
    """Return the last validation accuracy, which in `Split` covers all classes."""
    return next(iter(record.observations.stages[-1].checks[-1].validation.accuracy), None)


def _answers(record: Record) -> object:
    return record.observations.online, [stage.checks for stage in record.observations.stages]


@dataclass
class Runs:
    """The runs on one shortened scenario, which are kept in `out`."""

    scenario: seqbench.Scenario
    out: Path
    again: Sequence[str] = ()

    def play(self, method: str) -> Record | Cell:
        """Return the method's record, or the cell that says why there is none."""
        options = {k: v for k, v in self.scenario.options.items() if k != "data_dir"}
        key = digest(json.dumps([options, find_agent(method).identity.key], sort_keys=True))
        folder = self.out / self.scenario.id / f"{method}-{key}"
        if method not in self.again and (folder / FILE_NAME).exists():
            return seqbench.load(folder)
        spec = Run(self.scenario, SEED, torch.device("cpu")).spec  # missing data is no refusal
        try:
            find_agent(method)(spec, SEED)
        except seqbench.InputError as error:
            return Cell("refused", cause=str(error))
        try:
            record = seqbench.run(self.scenario, method, SEED)
        except seqbench.InputError as error:  # such as logits that are not finite
            return Cell("", "failed", str(error))
        (folder / FILE_NAME).unlink(missing_ok=True)
        record.save(folder)
        return record

    def cell(self, method: str) -> Cell:
        plain = self.play(PLAIN)
        self.again = [name for name in self.again if name != PLAIN]
        played = self.play(method) if isinstance(plain, Record) else plain
        return played if isinstance(played, Cell) else judge(played, plain)  # type: ignore[arg-type]


def column(
    scenario_id: str, methods: Sequence[str], data_dirs: Mapping[str, str], out: Path, again: bool
) -> dict[str, Cell]:
    """Return each method's cell on one scenario."""
    data_set = scenario_id.split("-")[-3]
    data = {"data_dir": data_dirs[data_set]} if data_set in data_dirs else {}
    short, longer = (
        Runs(seqbench.make(scenario_id, **options, **data), out, methods if again else ())
        for options in SHORTENED[scenario_id]
    )
    cells = {}
    for method in methods:
        cell = short.cell(method)
        if cell.fault and not cell.cause:
            cell = longer.cell(method)
            cell = Cell(f"{cell.figure} (longer)", cell.fault, cell.cause)
        print(f"{scenario_id} {method}: {cell}", file=sys.stderr, flush=True)
        cells[method] = cell
    return cells


def table(columns: Mapping[str, Mapping[str, Cell]]) -> str:
    """Return a Markdown table of methods by scenarios, followed by the causes of refusals."""
    methods = [*next(iter(columns.values()))]
    rows = [["method", *columns], ["---", *["---:"] * len(columns)]]
    rows += [[method, *(str(cells[method]) for cells in columns.values())] for method in methods]
    causes = dict.fromkeys(
        f"- {method}: {cells[method].cause}"
        for method in methods
        for cells in columns.values()
        if cells[method].cause
    )
    return "\n".join([*(f"| {' | '.join(row)} |" for row in rows), "", LEGEND, "", *causes])


def main(arguments: Sequence[str] | None = None) -> int:
    ours = [name for name, point in registered().items() if point.module.startswith("seqbench_")]
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--methods", nargs="+", choices=ours, default=ours, metavar="NAME")
    add("--ids", nargs="+", choices=SHORTENED, default=[*SHORTENED], metavar="ID")
    add("--data-dir", nargs="+", default=[], metavar="SET=DIR", help="of CIFAR10 or FashionMNIST")
    add("--out", type=Path, default=ROOT / "runs/defaults", help="where finished runs are kept")
    add("--again", action="store_true", help="replace kept runs, as after a change of code")
    add("--workers", type=int, default=1, help="scenarios to play at the same time")
    given = parser.parse_args(arguments)
    data_dirs = dict(each.partition("=")[::2] for each in given.data_dir)
    if data_dirs.keys() - {"CIFAR10", "FashionMNIST"} or not all(data_dirs.values()):
        parser.error("--data-dir takes CIFAR10=DIR or FashionMNIST=DIR")
    play = partial(
        column, methods=given.methods, data_dirs=data_dirs, out=given.out, again=given.again
    )
    try:
        if given.workers > 1:
            with ProcessPoolExecutor(given.workers) as pool:
                columns = [*pool.map(play, given.ids)]
        else:
            columns = [*map(play, given.ids)]
    except seqbench.InputError as error:
        parser.exit(2, f"{error}\nThis command takes a data set's folder as --data-dir SET=DIR.\n")
    print(table(dict(zip(given.ids, columns, strict=True))))
    return int(any(cell.fault for cells in columns for cell in cells.values()))


if __name__ == "__main__":
    sys.exit(main())
