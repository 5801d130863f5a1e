"""`reinit`: starts afresh at each stage, as the run began. Real transfer has to beat this line."""

from torch.optim import Optimizer

from seqbench import Stage
from seqbench_baselines.mechanism import Mechanism
from seqbench_baselines.networks.base import Network


class Reinit(Mechanism):
    counts = ("resets",)

    def begin_stage(self, network: Network, optimiser: Optimizer, stage: Stage) -> None:
        if stage.number > 1:
            network.load_state_dict(self._context.initial().state_dict())
            optimiser.state.clear()
            self.count("resets")
