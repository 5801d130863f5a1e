"""`modulated`: the task also shifts the channels of one convolution, before its ReLU."""

from dataclasses import dataclass
from typing import Annotated

from pydantic import Field

from seqbench_baselines.network import ReferenceNetwork
from seqbench_baselines.sequential import Sequential


@dataclass(eq=False, kw_only=True)
class Modulated(Sequential):
    layer: Annotated[int, Field(ge=1, le=4)] = 4
    """The modulated convolution. Those after it run once per task at a check."""

    def make_network(self) -> ReferenceNetwork:
        return ReferenceNetwork(self.spec, modulate=self.layer)
