"""`head-reset`: reinitialises the last layer at each change of stage."""

from torch.optim import Optimizer

from seqbench import Stage
from seqbench_baselines import Mechanism, Network, Unsuited


class HeadReset(Mechanism):
    """Reinitialises the output layer when a new stage begins."""

    counts = ("resets",)

    def setup(self, network: Network, optimiser: Optimizer) -> None:
        """Find the output layer, and refuse a network that already replaces it for each task."""
        self.head = network.find_head()
        if network.swapped_weights() and self.spec.n_tasks > 1:
            raise Unsuited(
                f"{network.network_name} already begins each task with a new last layer, so "
                "head-reset would change nothing. Use sequential, or network=convnet."
            )

    def begin_stage(self, network: Network, optimiser: Optimizer, stage: Stage) -> None:
        """Draw new output weights and clear their optimiser state, except in the first stage."""
        if stage.number > 1:
            self.head.load_state_dict(self.fresh_network(stage.number).find_head().state_dict())
            for weight in self.head.parameters():
                optimiser.state.pop(weight, None)
            self.count("resets")
