"""A new method. It runs on any scenario and network, alone or with others:

seqbench run Path-Blur-Textures-Small-v1 --agent examples/own_mechanism.py:Clip
seqbench run Stream-Split-Textures-Small-v0 --agent replay+examples/own_mechanism.py:Clip
"""

from seqbench_baselines import Mechanism


class Clip(Mechanism):
    """Keeps each layer's weights within ±limit / √(inputs of a unit)."""

    limit: float = 2.0

    def setup(self, network, optimiser):
        self.bounds = [self.limit / layer.weight[0].numel() ** 0.5 for layer in network.matrices()]

    def after_step(self, network, optimiser):
        for layer, bound in zip(network.matrices(), self.bounds, strict=True):
            self.count("weights clipped", (layer.weight.abs() > bound).sum())
            layer.weight.clamp_(-bound, bound)
