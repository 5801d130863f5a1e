"""Mechanisms that choose or watch the activations."""

import collections

import torch
from torch import nn

from seqbench_baselines import Mechanism


class Gelu(Mechanism):
    def architecture(self):
        return {"activation": nn.GELU}


class Swish(nn.Module):
    def __init__(self):
        super().__init__()
        self.slope = nn.Parameter(torch.tensor(1.5))

    def forward(self, x):
        return x * torch.sigmoid(self.slope * x)


class ActivationWithAParameter(Mechanism):
    def architecture(self):
        return {"activation": Swish}


class SineAndCosine(nn.Module):
    def forward(self, x):
        return torch.cat([x.sin(), x.cos()], 1)


class DoublingActivation(Mechanism):
    def architecture(self):
        return {"activation": SineAndCosine, "dropout": 0.2}


class RevivesQuietUnits(Mechanism):
    def setup(self, network, optimiser):
        self.activity = collections.defaultdict(float)

    def see_units(self, layer, outputs):
        self.activity[layer] += outputs.mean(0)

    def after_step(self, network, optimiser):
        if self.steps % 4 == 0:
            fresh = self.fresh_network(self.steps).units[-1]
            busiest = self.activity[len(network.units) - 1].topk(2).indices
            network.units[-1].replace(busiest, fresh, optimiser)
