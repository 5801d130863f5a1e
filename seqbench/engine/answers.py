"""Checking an agent's logits, and marking them against the labels."""

from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from seqbench.errors import InputError
from seqbench.records.observations import TEMPERATURES


def checked_logits(
    answer: Any, shape: tuple[int, ...], asked: NDArray[np.bool_] | slice = slice(None)
) -> NDArray[np.float32]:
    """Return a copy of the answer as an array [images, tasks, classes].

    Raises `InputError` if it has another shape, or is not finite wherever it was asked for.
    """
    try:
        if isinstance(answer, torch.Tensor):
            logits = answer.float().numpy(force=True).copy()
        else:
            with np.errstate(over="ignore"):
                logits = np.array(answer, np.float32)
    except (TypeError, ValueError, RuntimeError):
        logits = None
    if answer is None or logits is None or logits.shape != shape:
        found = f"The agent predicted a {type(answer).__name__}"
        if answer is not None and logits is not None:
            found = f"The agent's predictions have shape {list(logits.shape)}"
        raise InputError(
            f"{found}. Return logits of shape [images, tasks, classes] = {list(shape)}."
        )
    if not np.isfinite(logits[asked]).all():
        raise InputError(
            "The agent's predictions are not finite (NaN or infinity). Return finite logits; "
            "if training diverged, lower the learning rate."
        )
    return logits


def held_logits(answer: Any, shape: tuple[int, ...]) -> torch.Tensor | NDArray[np.float32]:
    """Return a copy of the answer, without waiting for a GPU that is still computing it.

    The result is either a checked array, or a tensor that `read_logits` has yet to check.
    """
    if isinstance(answer, torch.Tensor) and not answer.is_cpu and answer.shape == shape:
        return answer.detach().clone()
    return checked_logits(answer, shape)


def read_logits(held: torch.Tensor | NDArray[np.float32]) -> NDArray[np.float32]:
    """Return what `held_logits` gave as a checked array. This waits for a GPU."""
    return held if isinstance(held, np.ndarray) else checked_logits(held, tuple(held.shape))


def looks_like_probabilities(logits: NDArray[np.float32]) -> bool:
    """Return whether answers [..., classes] look like a softmax, a sigmoid or a one-hot code.

    Their loss would be wrong. Answers that favour no class are the same either way.
    """
    if logits.min() < 0 or logits.max() > 1 or not np.ptp(logits, axis=-1).any():
        return False
    sum_to_one = np.abs(logits.sum(-1) - 1).max() < 0.01  # bf16 keeps two or three digits
    return bool(sum_to_one or (logits.min() < 0.02 and logits.max() > 0.98))


PROBABILITIES = (
    "The agent's predictions look like probabilities, and are scored as logits, so every loss "
    "will be wrong. Return the values before the softmax or sigmoid, or their logarithms."
)


def mark(
    logits: NDArray[np.float32], labels: NDArray[np.integer], with_auc: bool
) -> tuple[int, float, float | None]:
    """Return the number of right answers, the summed loss and the AUC of logits [N, classes].

    A tie goes to the lower class.
    """
    scores = logits.astype(np.float64)
    scores -= scores.max(1, keepdims=True)
    losses = np.log(np.exp(scores).sum(1)) - scores[np.arange(len(labels)), labels]
    auc = _auc(scores[:, 1] - scores[:, 0], labels == 1) if with_auc else None
    return int((logits.argmax(1) == labels).sum()), round(abs(float(losses.sum())), 6), auc


def scaled_losses(logits: NDArray[np.float32], labels: NDArray[np.integer]) -> list[float]:
    """Return the summed loss with the logits divided by each of the temperatures."""
    if np.abs(logits).max() > np.finfo(np.float32).max * min(TEMPERATURES):
        logits = logits.astype(np.float64)  # dividing by a low temperature would overflow
    return [round(mark(logits / each, labels, with_auc=False)[1], 2) for each in TEMPERATURES]


def _auc(margins: NDArray[np.float64], present: NDArray[np.bool_]) -> float | None:
    """Return the chance that a positive example outranks a negative one. Ties count half."""
    positives, negatives = margins[present], np.sort(margins[~present])
    if not (len(positives) and len(negatives)):
        return None
    below = np.searchsorted(negatives, positives, "left")
    not_above = np.searchsorted(negatives, positives, "right")
    return round(float((below + not_above).mean() / (2 * len(negatives))), 8)
