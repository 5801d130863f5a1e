"""Pure functions of observations. docs/metrics.md has the formulas."""

from seqbench.metrics.fits import forgetting_rate, log_log_slope
from seqbench.metrics.intervals import mean_interval, paired_interval
from seqbench.metrics.matrix import (
    average_accuracy,
    average_incremental_accuracy,
    backward_transfer,
    forgetting,
    forward_transfer,
    learning_accuracy,
)

__all__ = [
    "average_accuracy",
    "average_incremental_accuracy",
    "backward_transfer",
    "forgetting",
    "forgetting_rate",
    "forward_transfer",
    "learning_accuracy",
    "log_log_slope",
    "mean_interval",
    "paired_interval",
]
