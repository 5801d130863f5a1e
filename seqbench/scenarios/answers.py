"""Checking an agent's logits, and marking them against the labels."""

from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from seqbench.errors import InputError
from seqbench.records.observations import Tally


def checked_logits(
    answer: Any, shape: tuple[int, ...], asked: NDArray[np.bool_] | slice = slice(None)
) -> NDArray[np.float32]:
    """A copy of the answer as an array [images, tasks, classes], finite wherever it was asked."""
    wanted = f"logits of shape [images, tasks, classes] = {list(shape)}"
    try:
        if isinstance(answer, torch.Tensor):
            answer = answer.detach().float().cpu().numpy()
        with np.errstate(over="ignore"):
            logits = np.array(answer, np.float32)
    except (TypeError, ValueError, RuntimeError):
        logits = None
    if answer is None or logits is None:
        raise InputError(f"The agent predicted a {type(answer).__name__}. Return {wanted}.")
    if logits.shape != shape:
        raise InputError(
            f"The agent's predictions have shape {list(logits.shape)}. Return {wanted}."
        )
    if not np.isfinite(logits[asked]).all():
        raise InputError(
            "The agent's predictions are not finite (NaN or infinity). Return finite logits; "
            "if training diverged, lower the learning rate."
        )
    return logits


def mark(logits: NDArray[np.float32], labels: NDArray[np.integer], with_auc: bool) -> Tally:
    """Logits [N, T, classes] against labels [N, T]. A tie goes to the lower class."""
    scores, truth = torch.from_numpy(logits).double(), torch.from_numpy(labels.astype(np.int64))
    losses = -scores.log_softmax(-1).gather(-1, truth[..., None])[..., 0].numpy().sum(0)
    auc = None
    if with_auc:
        margins = (scores[..., 1] - scores[..., 0]).numpy()
        auc = [_auc(*column) for column in zip(margins.T, labels.T == 1, strict=True)]
    return Tally(
        n=len(labels),
        correct=(logits.argmax(-1) == labels).sum(0).tolist(),
        loss=[round(abs(float(total)), 6) for total in losses],
        auc=auc,
    )


def _auc(margins: NDArray[np.float64], present: NDArray[np.bool_]) -> float | None:
    """The chance that a positive outranks a negative, ties counting half."""
    positives, negatives = margins[present], np.sort(margins[~present])
    if not (len(positives) and len(negatives)):
        return None
    below = np.searchsorted(negatives, positives, "left")
    not_above = np.searchsorted(negatives, positives, "right")
    return round(float((below + not_above).mean() / (2 * len(negatives))), 8)
