"""`repeat`: takes several steps on each batch, which shows what passes alone are worth."""

from seqbench import Batch
from seqbench_baselines.mechanism import Mechanism
from seqbench_baselines.ranges import Count


class Repeat(Mechanism):
    times: Count = 3
    """Steps on each batch. By default the most that the standard track permits."""

    counts = ("trials repeated",)

    def _more_steps(self, batch: Batch) -> int:
        self.count("trials repeated", (self.times - 1) * len(batch))
        return self.times - 1
