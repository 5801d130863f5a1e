"""`reinit`: returns to the initial weights at each stage. Real transfer has to beat it."""

from torch.optim import Optimizer

from seqbench import Stage
from seqbench_baselines import Mechanism, Network


class Reinit(Mechanism):
    counts = ("resets",)

    def begin_stage(self, network: Network, optimiser: Optimizer, stage: Stage) -> None:
        if stage.number > 1:
            network.load_state_dict(self.initial_network().state_dict())
            optimiser.state.clear()
            self.count("resets")
