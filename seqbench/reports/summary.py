"""A run's score as a few lines of plain text."""

from seqbench.family import Scores, Summary
from seqbench.metrics.scoring import family_of, score
from seqbench.records.record import Record
from seqbench.text import aligned, cell, labelled, printable


def title(record: Record) -> str:
    agent = labelled(record.agent.name, record.agent.options)
    return f"{labelled(record.scenario, record.options)}, {agent}, seed {record.seed}"


def summary(record: Record) -> str:
    scores = score(record)
    rows, notes = family_of(record).summary(record, scores) or _plain(record, scores)
    total = f"{scores['total_trials']:,} trials in {record.seconds.total:,.0f} s"
    status = f"complete: {total}"
    if record.is_censored:
        status = (
            f"CENSORED: stage {scores['stages_completed'] + 1} reached its cap, after {total}. "
            "Finishing would take more."
        )
    for method, counts in (record.agent.activity or {}).items():
        done = ", ".join(f"{name} {amount:,.10g}" for name, amount in counts.items())
        notes.append(f"{method}: {done}" if any(counts.values()) else f"{method} did nothing")
    table = aligned([[*map(printable, row)] for row in rows], left=2)
    return "\n".join([title(record), "", *table, "", status, *map(printable, notes)])


def _plain(record: Record, scores: Scores) -> Summary:
    seen = record.observations
    last = seen.stages[-1].test
    rows = [["stage", "task", "trials", "validation", "test", "final test"]]
    for number, stage in enumerate(seen.stages, 1):
        check, column = stage.checks[-1], seen.column(number, stage.tasks[-1])
        tests = [
            t.accuracy[column] if t and column is not None else None for t in (stage.test, last)
        ]
        shares = (cell(each, ".1%") for each in (check.validation.accuracy[-1], *tests))
        rows.append([str(number), record.data.tasks[stage.tasks[-1]], f"{stage.trials:,}", *shares])
    measures = family_of(record).measures
    return rows, [", ".join(f"{m.name} {cell(scores[m.key], m.form)}" for m in measures)]
