"""`head-reset`: reinitialises the last layer at each change of stage."""

from seqbench import Stage
from seqbench_baselines.finetune import Finetune


class HeadReset(Finetune):
    def prepare(self, stage: Stage) -> None:
        if stage.number > 1:
            self.network.head.load_state_dict(self.fresh_network(stage.number).head.state_dict())
