"""`simultaneous`: the reference network on all tasks at once, convolving each image once.

The paper's variants are the defaults (plain), `dropout=0.5` and `weight_decay=1e-4`.
"""

from dataclasses import dataclass

from seqbench_baselines.learner import NonNegative, Share
from seqbench_baselines.network import ReferenceNetwork
from seqbench_baselines.sequential import Sequential


@dataclass(eq=False, kw_only=True)
class Simultaneous(Sequential):
    weight_decay: NonNegative = 0.0
    dropout: Share = 0.0
    """After every hidden layer but the first."""

    def make_network(self) -> ReferenceNetwork:
        return ReferenceNetwork(self.spec, dropout=self.dropout)
