"""Mechanisms that freeze layers, change their modes, or add new ones."""

import torch
from torch import nn
from torch.nn import functional as F

from seqbench_baselines import Mechanism
from tests.baselines.user_mechanisms.helpers import swap


class FreezeInSecondStage(Mechanism):
    def begin_stage(self, network, optimiser, stage):
        network.find_head().requires_grad_(stage.number != 2)


class FreezeOnOddSteps(Mechanism):
    def setup(self, network, optimiser):
        self.layer = network.find_head()

    def change_batch(self, batch):
        self.layer.requires_grad_(self.steps % 2 == 0)
        return batch


class DropoutThatIsSwitchedOff(Mechanism):
    def setup(self, network, optimiser):
        swap(network, nn.ReLU, lambda: nn.Sequential(nn.ReLU(), nn.Dropout(0.3)))

    def begin_stage(self, network, optimiser, stage):
        if stage.number == 2:
            for module in network.modules():
                if isinstance(module, nn.BatchNorm2d | nn.Dropout):
                    module.eval()


class LateRRelu(Mechanism):
    def begin_stage(self, network, optimiser, stage):
        if stage.number == 2:
            swap(network, nn.ReLU, nn.RReLU)


class NoisyMethod(Mechanism):
    def setup(self, network, optimiser):
        clean = network.standardise
        network.standardise = lambda images: F.dropout(clean(images), 0.2, network.training)


class LatePrelus(Mechanism):
    """Only the first of the new layers joins the optimiser."""

    def begin_stage(self, network, optimiser, stage):
        if stage.number == 2:
            swap(network, nn.ReLU, nn.PReLU)
            first = next(each for each in network.modules() if isinstance(each, nn.PReLU))
            optimiser.add_param_group({"params": first.parameters(), "lr": 0.02})


class LowRank(nn.Module):
    """Merges its update into the layer for evaluation, as LoRA's reference code does."""

    def __init__(self, layer):
        super().__init__()
        self.layer, self.merged = layer, False
        self.down = nn.Parameter(torch.randn(2, layer.in_features) / 4)
        self.up = nn.Parameter(torch.zeros(layer.out_features, 2))

    def train(self, mode=True):
        if self.merged == mode:
            self.layer.weight.data += (-1 if mode else 1) * self.up @ self.down
            self.merged = not mode
        return super().train(mode)

    def forward(self, x):
        return self.layer(x) if self.merged else self.layer(x) + x @ self.down.T @ self.up.T


class MergingAdapter(Mechanism):
    def setup(self, network, optimiser):
        if hasattr(network, "kept"):  # this network's own code needs its head to be a layer
            network.layers[-1].linear = adapter = LowRank(network.layers[-1].linear)
        else:
            network.head = adapter = LowRank(network.head)
        optimiser.add_param_group({"params": [adapter.down, adapter.up]})


class AuxiliaryHead(Mechanism):
    def setup(self, network, optimiser):
        self.head, self.own_optimiser = nn.LazyLinear(1), None

    def penalty(self, network, batch):
        guesses = self.head(network.features(batch.images))
        if self.own_optimiser is None:
            self.own_optimiser = torch.optim.SGD(self.head.parameters(), 0.01, momentum=0.9)
        return F.mse_loss(guesses[:, 0], batch.images.mean((1, 2, 3)))

    def after_step(self, network, optimiser):
        self.own_optimiser.step()
        self.own_optimiser.zero_grad()
