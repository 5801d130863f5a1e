"""`reinit`: starts afresh at the clean stage. Real transfer has to beat this line."""

from seqbench import Stage
from seqbench_baselines.finetune import Finetune


class Reinit(Finetune):
    def prepare(self, stage: Stage) -> None:
        if stage.is_last:
            self.network.load_state_dict(self.fresh_network().state_dict())
