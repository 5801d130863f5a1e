"""`reinit`: resets the network to its initial weights at each change of stage.

Nothing carries over between stages, so a method that claims transfer has to beat it.
"""

from torch.optim import Optimizer

from seqbench import Stage
from seqbench_baselines import Mechanism, Network


class Reinit(Mechanism):
    """Resets the network to its initial weights when a new stage begins."""

    counts = ("resets",)

    def begin_stage(self, network: Network, optimiser: Optimizer, stage: Stage) -> None:
        """After the first stage, restore the initial weights and clear the optimiser's state."""
        if stage.number > 1:
            network.load_state_dict(self.initial_network().state_dict())
            optimiser.state.clear()
            self.count("resets")
