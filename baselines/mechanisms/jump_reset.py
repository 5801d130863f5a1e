"""`jump-reset`: treats a jump in the loss as a new task, and then resets the last layer."""

import math
from typing import Annotated, Literal

from pydantic import Field
from torch.optim import Optimizer

from seqbench_baselines import Mechanism, Network, Unsuited
from seqbench_baselines.ranges import Count, Share


class JumpReset(Mechanism):
    """Resets the last layer, or the whole network, when the training loss jumps."""

    ratio: Annotated[float, Field(gt=1)] = 1.5
    """The factor by which a batch's loss must exceed the running mean to cause a reset."""
    decay: Share = 0.9
    """The decay of the loss's running mean."""
    patience: Count = 10
    """The number of steps after the start, and after each reset, in which there is no reset."""
    part: Literal["head", "network"] = "head"
    """What is reset: `head` for only the last layer, or `network` for all layers."""

    counts = ("resets",)

    def setup(self, network: Network, optimiser: Optimizer) -> None:
        """Find the last layer, and refuse a scenario in which no label ever changes."""
        self.head = network.find_head()
        self.usual, self.last_reset = math.log(self.spec.n_classes), 0
        if self.spec.same_labels:
            raise Unsuited(
                "jump-reset waits for the jump in the loss that new labels cause, and in this "
                "scenario only the images change. Use head-reset or reinit."
            )
        if self.spec.n_tasks > 1:
            raise Unsuited(
                "jump-reset waits for the jump in the loss that new labels cause, and here each "
                "new task has an id of its own, so no earlier label becomes wrong. Use sequential "
                "or reinit."
            )

    def after_step(self, network: Network, optimiser: Optimizer) -> None:
        """Compare the step's loss with its running mean, and reset if it has jumped."""
        if self.loss is None:  # another mechanism has computed the gradient without a loss
            return
        loss, guessing = float(self.loss), math.log(self.spec.n_classes)
        is_jump = loss > max(self.ratio * self.usual, guessing)
        self.usual += (1 - self.decay) * (loss - self.usual)
        if not is_jump or self.steps - self.last_reset <= self.patience:
            return
        if self.part == "network":
            for weight, first in network.paired_weights(self.initial_network()):
                weight.copy_(first)
            optimiser.state.clear()
        for weight in self.head.parameters():
            weight.zero_()
            optimiser.state.pop(weight, None)
        self.usual, self.last_reset = guessing, self.steps
        self.count("resets")
