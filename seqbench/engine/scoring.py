"""Asking for the answers that columns need, and marking them."""

from collections import defaultdict
from collections.abc import Callable, Generator, Sequence
from itertools import accumulate, pairwise

import numpy as np
import torch

from seqbench.engine.answers import checked_logits, mark, scaled_losses
from seqbench.engine.batches import BatchMaker
from seqbench.engine.events import Ask
from seqbench.engine.plan import Column, column_rows
from seqbench.records.observations import Tally


def score_columns(
    batches: BatchMaker,
    split: str,
    columns: Sequence[Column],
    chunk_size: int,
    with_auc: bool = False,
    watch: Callable[[np.ndarray], None] | None = None,
    with_temperatures: bool = False,
) -> Generator[Ask, None, Tally]:
    """Yield the questions that the columns need, and return the tally of the answers.

    Columns with the same transformation share their questions. Every task is then asked about all
    their images, so that a question shows nothing of a label. `watch` is given the logits of each
    set of questions.
    """
    if not columns:
        return Tally(n=0, correct=[], loss=[])
    labels, spec = batches.data.splits[split].labels, batches.spec
    rows = [column_rows(column, len(labels), split) for column in columns]
    alike, marked, scaled = defaultdict(list), {}, {}
    for number, column in enumerate(columns):
        draws = None if column.draws is None else column.draws.tobytes()
        alike[column.transform, draws].append(number)

    for numbers in alike.values():
        first, tasks = columns[numbers[0]], [*dict.fromkeys(columns[n].task for n in numbers)]
        asked, answers = np.unique(np.concatenate([rows[n] for n in numbers])), []
        for start in range(0, len(asked), chunk_size):
            ids = asked[start : start + chunk_size]
            draws = None if first.draws is None else first.draws[ids]
            images = batches.images(split, ids, first.transform, draws)
            ask = Ask(images, torch.tensor(tasks, device=spec.device), split)
            yield ask
            answers.append(checked_logits(ask.logits, (len(ids), len(tasks), spec.n_classes)))
        logits = np.concatenate(answers)
        if watch:
            watch(logits)
        for n in numbers:
            own = logits[np.searchsorted(asked, rows[n]), tasks.index(columns[n].task)]
            given = columns[n].labels
            right = labels[:, columns[n].task] if given is None else given
            marked[n] = mark(own, right[rows[n]], with_auc)
            if with_temperatures:
                scaled[n] = scaled_losses(own, right[rows[n]])

    correct, loss, auc = zip(*(marked[n] for n in range(len(columns))), strict=True)
    counts = [len(each) for each in rows]
    return Tally(
        n=max(counts),
        counts=counts if len(set(counts)) > 1 else None,
        correct=list(correct),
        loss=list(loss),
        auc=list(auc) if with_auc else None,
        scaled=[scaled[n] for n in range(len(columns))] if with_temperatures else None,
    )


def pooled(tally: Tally, widths: Sequence[int]) -> Tally:
    """Add up neighbouring columns: the first `widths[0]` become one column, and so on.

    Only right answers and losses are added up, so pooled columns have no AUC.
    """
    if len(widths) == len(tally.correct):
        return tally
    parts = [slice(*ends) for ends in pairwise(accumulate(widths, initial=0))]
    counts = [sum(tally.sizes[part]) for part in parts]
    return Tally(
        n=max(counts),
        counts=counts if len(set(counts)) > 1 else None,
        correct=[sum(tally.correct[part]) for part in parts],
        loss=[round(sum(tally.loss[part]), 6) for part in parts],
    )
