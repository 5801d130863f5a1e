"""`repeat`: takes several steps on each batch, which shows what passes alone are worth."""

from seqbench import Batch
from seqbench_baselines import Mechanism
from seqbench_baselines.ranges import Count


class Repeat(Mechanism):
    times: Count = 3
    """Steps on each batch. By default the most that the standard track permits."""

    counts = ("trials repeated",)

    def choose_batches(self, batch: Batch) -> list[Batch]:
        self.count("trials repeated", (self.times - 1) * len(batch))
        return [batch] * self.times
