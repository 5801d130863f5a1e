"""Mechanisms that predict with another network than the trained one."""

import copy

import torch
from torch import nn
from torch.nn import functional as F
from torch.optim import swa_utils

from seqbench_baselines import Mechanism


class Ema:
    def __init__(self, network):
        self.shadow, self.updates = copy.deepcopy(network), 0

    def update(self, network):
        self.updates += 1
        for slow, fast in zip(self.shadow.parameters(), network.parameters(), strict=True):
            slow.lerp_(fast, max(0.3, 1 / self.updates))


class EmaInAHelper(Mechanism):
    def setup(self, network, optimiser):
        self.ema = Ema(network)

    def after_step(self, network, optimiser):
        self.ema.update(network)

    def evaluated_network(self, network):
        return self.ema.shadow


class MeanTeacher(Mechanism):
    def setup(self, network, optimiser):
        self.ema = Ema(network)

    def change_loss(self, logits, batch, loss):
        return loss + 30 * F.mse_loss(logits, self.ema.shadow(batch.images, batch.tasks).detach())

    def after_step(self, network, optimiser):
        self.ema.update(network)


class TorchEma(Mechanism):
    def setup(self, network, optimiser):
        rule = swa_utils.get_ema_multi_avg_fn(0.7)
        self.average = swa_utils.AveragedModel(network, multi_avg_fn=rule)

    def after_step(self, network, optimiser):
        self.average.update_parameters(network)

    def evaluated_network(self, network):
        return self.average


class SwaPerStage(Mechanism):
    def setup(self, network, optimiser):
        self.average = network

    def begin_stage(self, network, optimiser, stage):
        self.average = swa_utils.AveragedModel(network)

    def after_step(self, network, optimiser):
        self.average.update_parameters(network)

    def evaluated_network(self, network):
        return self.average


class Corrected(nn.Module):
    def __init__(self, network, counts):
        super().__init__()
        self.network, self.counts = network, counts

    def forward(self, images, tasks):
        return self.network(images, tasks) - (self.counts / self.counts.sum()).log()


class CorrectsForClassCounts(Mechanism):
    def setup(self, network, optimiser):
        self.counts_seen = torch.ones(self.spec.n_classes)

    def change_loss(self, logits, batch, loss):
        self.counts_seen += batch.labels.bincount(minlength=self.spec.n_classes)
        return loss

    def evaluated_network(self, network):
        return Corrected(network, self.counts_seen)


class Ensemble(nn.ModuleList):
    def forward(self, images, tasks):
        return sum(member(images, tasks) for member in self) / len(self)


class SnapshotEnsemble(Mechanism):
    def setup(self, network, optimiser):
        self.ensemble = Ensemble([network])

    def end_stage(self, network, stage, shown):
        self.ensemble.append(copy.deepcopy(network))

    def evaluated_network(self, network):
        return self.ensemble
