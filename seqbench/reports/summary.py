"""A run's score as a few lines of plain text."""

from typing import Any

from seqbench.features import FEATURES
from seqbench.metrics.scoring import score
from seqbench.records.record import Record
from seqbench.text import aligned, labelled


def _cell(value: float | None, form: str) -> str:
    return "-" if value is None else format(value, form)


def title(record: Record) -> str:
    agent = labelled(record.agent.name, record.agent.options)
    return f"{labelled(record.scenario, record.options)}, {agent}, seed {record.seed}"


def summary(record: Record) -> str:
    scores = score(record)
    describe = {"mastery": _mastery, "retention": _retention, "simultaneous": _simultaneous}
    rows, notes = describe.get(record.family, _path)(record, scores)
    total = f"{scores['total_trials']:,} trials in {record.seconds.total:,.0f} s"
    status = f"complete: {total}"
    if record.status == "censored":
        status = (
            f"CENSORED: stage {scores['stages_completed'] + 1} reached its cap, after {total}. "
            "Finishing would take more."
        )
    return "\n".join([title(record), "", *aligned(rows, left=2), "", status, *notes])


Part = tuple[list[list[str]], list[str]]


def _final_accuracy(record: Record) -> list[float]:
    test = record.observations.stages[-1].test
    assert test
    return test.accuracy


def _needed(scores: dict[str, Any], stage: int, position: int) -> str:
    floor = "*" if scores["on_floor"][stage][position] else " "
    return _cell(scores["trials_to_criterion"][stage][position], ",") + floor


def _floor_note(rows: list[list[str]]) -> list[str]:
    starred = any(cell.endswith("*") for row in rows for cell in row)
    return ["* at the first check, so fewer trials may have been enough"] * starred


def _mastery(record: Record, scores: dict[str, Any]) -> Part:
    rows = [["stage", "new task", "epochs", "to criterion", "stage trials", "final test"]]
    for k, stage in enumerate(record.observations.stages):
        work = [str(len(stage.checks)), _needed(scores, k, k), f"{stage.trials:,}"]
        rows.append(
            [str(k + 1), FEATURES[stage.tasks[k]], *work, f"{_final_accuracy(record)[k]:.1%}"]
        )

    notes = []
    for name, counts in scores["fits"].items():
        if scores[name] is not None:
            floor = f"{counts['on_floor']} of {counts['points']} points on the floor"
            if name == "savings":
                floor += f", whose own slope is {scores['savings_floor']:+.2f}"
            notes.append(f"{name.replace('_', ' ')} {scores[name]:+.2f} ({floor})")
    if scores["half_life"] and scores["half_life"][1:]:
        lives = ", ".join(_cell(row[0], ",.0f") for row in scores["half_life"][1:])
        notes.append(f"half-life of the first task in trials, from stage 2 on: {lives}")
    return rows, notes + _floor_note(rows)


def _retention(record: Record, scores: dict[str, Any]) -> Part:
    R = scores["accuracy_matrix"]
    rows = [["stage", "task", "test when learned", "final test"]] + [
        [str(k + 1), FEATURES[scores["order"][k]], f"{R[k][k]:.1%}", f"{R[-1][k]:.1%}"]
        for k in range(len(R))
    ]
    names = ("average_accuracy", "forgetting", "backward_transfer", "forward_transfer")
    return rows, [", ".join(f"{n.replace('_', ' ')} {_cell(scores[n], '.1%')}" for n in names)]


def _simultaneous(record: Record, scores: dict[str, Any]) -> Part:
    rows = [["task", "feature", "to criterion", "final test"]] + [
        [str(task), FEATURES[task], _needed(scores, 0, p), f"{_final_accuracy(record)[p]:.1%}"]
        for p, task in enumerate(scores["order"])
    ]
    note = (
        f"{scores['trials_per_task']:,} trials per task, test loss {scores['test_loss']:.3f}, "
        f"test AUC {_cell(scores['test_auc'], '.3f')}"
    )
    return rows, [note, *_floor_note(rows)]


def _path(record: Record, scores: dict[str, Any]) -> Part:
    rows = [["stage", "trials", "own loss", "own accuracy", "clean loss", "clean accuracy"]]
    for k, stage in enumerate(record.observations.stages):
        loss, accuracy = scores["loss_matrix"][k], scores["accuracy_matrix"][k]
        tests = [cell for j in (k, -1) for cell in (f"{loss[j]:.3f}", f"{accuracy[j]:.1%}")]
        rows.append([str(k + 1), f"{stage.trials:,}", *tests])
    note = (
        f"test loss {scores['test_loss']:.3f}, test accuracy {scores['test_accuracy']:.1%}, at "
        f"epoch {scores['best_epoch']} of the clean stage (its lowest validation loss)"
    )
    return rows, [note]
