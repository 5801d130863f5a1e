"""The learner's own changes to the learning rate, which give way to a mechanism's."""

import math
from typing import Any

from torch.optim import Optimizer

from seqbench import Stage


class Schedule:
    """Sets each stage's learning rate, and lets it decay within the stage if asked to.

    The rate that a parameter group has after the mechanisms' `setup` is its peak. Once a mechanism
    sets a group's rate later, or gives it a torch scheduler, the group is left to that mechanism.
    A group that is added later follows the schedule unless it is given a rate.

    Args:
        lr: the rate that the optimiser was made with.
        earlier_lr, last_lr: what replaces `lr` before the last stage, and in it.
    """

    def __init__(
        self, optimiser: Optimizer, lr: float, earlier_lr: float, last_lr: float, cosine: bool
    ) -> None:
        self._optimiser, self._cosine = optimiser, cosine
        self._lr, self._earlier_lr, self._last_lr = lr, earlier_lr, last_lr
        self._is_constant = not cosine and lr == earlier_lr == last_lr
        self._peaks: list[Any] = [group.get("lr") for group in optimiser.param_groups]
        # The rates that were last set here, of the groups that no mechanism has taken over.
        self._written = {n: peak for n, peak in enumerate(self._peaks) if peak is not None}
        self._stage_lr, self._trials_done = last_lr, 0
        self._n_trials: int | None = None

    def begin_stage(self, stage: Stage) -> None:
        """Set the learning rates for the start of a stage."""
        self._stage_lr = self._last_lr if stage.is_last else self._earlier_lr
        self._n_trials, self._trials_done = stage.n_trials, 0
        self.advance(0)

    def advance(self, n_trials: int) -> None:
        """Set the rates for the next batch. A stage of unknown length has no decay."""
        done = self._trials_done / self._n_trials if self._cosine and self._n_trials else 0
        for n, group in self._own_groups().items():
            peak = self._stage_lr * (self._peaks[n] / self._lr)
            self._written[n] = group["lr"] = peak * (1 + math.cos(math.pi * done)) / 2
        self._trials_done += n_trials

    def _own_groups(self) -> dict[int, dict[str, Any]]:
        if self._is_constant:
            return {}
        for group in self._optimiser.param_groups[len(self._peaks) :]:
            default = self._optimiser.defaults.get("lr")
            if default is not None and group["lr"] is default:
                self._written[len(self._peaks)] = default
            self._peaks.append(default)
        # `is` also notices a mechanism that sets the very value which the group already had.
        own = {
            n: group
            for n, group in enumerate(self._optimiser.param_groups)
            if n in self._written and group["lr"] is self._written[n] and "initial_lr" not in group
        }
        self._written = {n: self._written[n] for n in own}
        return own

    def state_dict(self) -> dict[str, Any]:
        """Return the schedule's position, and the groups that mechanisms have taken over."""
        groups = range(len(self._optimiser.param_groups))
        return {
            "peak_lr": self._stage_lr,
            "n_trials": self._n_trials,
            "trials_done": self._trials_done,
            "groups_of_mechanisms": sorted(set(groups) - self._own_groups().keys()),
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        """Restore what `state_dict` returned. Call this after restoring the optimiser."""
        self._stage_lr, self._n_trials = state["peak_lr"], state["n_trials"]
        self._trials_done = state["trials_done"]
        self._own_groups()  # gives the groups that were added later their peaks
        groups, taken = self._optimiser.param_groups, state["groups_of_mechanisms"]
        self._written = {n: group["lr"] for n, group in enumerate(groups) if n not in taken}
