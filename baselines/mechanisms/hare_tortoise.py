"""`hare-tortoise`: predicts with a slow average of the network (Lee and others, 2024).

The hare is the network that is trained, and the tortoise makes the predictions. After each step the
tortoise's weights and buffers become decay · tortoise + (1 − decay) · hare. At a fixed period the
hare is reset to the tortoise.
"""

import copy

from torch import Tensor
from torch.optim import Optimizer

from seqbench import InputError
from seqbench_baselines import Mechanism, Network
from seqbench_baselines.ranges import Count, Share


class HareTortoise(Mechanism):
    """Predicts with a moving average of the network, and regularly resets the network to it."""

    decay: Share = 0.9
    """The decay of the moving average at each step.

    The authors' 0.999 averages over a thousand steps, which is longer than most tasks of the Small
    scenarios.
    """
    period: Count = 200
    """The number of steps from one reset of the hare to the next."""

    counts = ("steps averaged", "resets")

    def setup(self, network: Network, optimiser: Optimizer) -> None:
        """Start without a tortoise."""
        self.tortoise: Network | None = None

    def before_step(self, network: Network) -> None:
        """Copy the network to make the tortoise, before the first step."""
        if self.tortoise is None:  # only now, since other methods may change the initial weights
            self.tortoise = copy.deepcopy(network)

    def after_step(self, network: Network, optimiser: Optimizer) -> None:
        """Move the tortoise towards the hare, and reset the hare every `period` steps."""
        assert self.tortoise is not None
        hare, tortoise = _tensors(network), _tensors(self.tortoise)
        if hare.keys() != tortoise.keys():
            raise InputError(
                "hare-tortoise averages a fixed set of weights, and another method has added or "
                f"removed {min(hare.keys() ^ tortoise.keys())} during the run. Drop one of the two."
            )
        pairs = [(hare[name], slow) for name, slow in tortoise.items()]
        for fast, slow in pairs:
            if slow.is_floating_point():
                slow.lerp_(fast, 1 - self.decay)
            else:  # such as batch norm's count of batches
                slow.copy_(fast)
        self.count("steps averaged")
        if self.steps % self.period == 0:
            for fast, slow in pairs:
                fast.copy_(slow)
            self.count("resets")

    def evaluated_network(self, network: Network) -> Network:
        """Return the tortoise, or the network itself before the first step."""
        return network if self.tortoise is None else self.tortoise


def _tensors(network: Network) -> dict[str, Tensor]:
    return dict(network.named_parameters()) | dict(network.named_buffers())
