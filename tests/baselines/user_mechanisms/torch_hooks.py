"""Mechanisms that use pruning, parametrisations and torch's hooks."""

import copy
import functools

import torch
from torch import nn
from torch.nn import functional as F
from torch.nn.utils import parametrizations, parametrize, prune

from seqbench_baselines import Mechanism
from tests.baselines.user_mechanisms.helpers import first_layer


class PruneAfterEachStage(Mechanism):
    def end_stage(self, network, stage, shown):
        prune.random_unstructured(network.matrices()[1], "weight", 0.3)


class PruneAndMakePermanent(Mechanism):
    def setup(self, network, optimiser):
        prune.l1_unstructured(first_layer(network), "weight", 0.5)

    def begin_stage(self, network, optimiser, stage):
        if stage.number == 2:
            prune.remove(first_layer(network), "weight")


class Squashed(nn.Module):
    def forward(self, weight):
        return torch.tanh(3 * weight) / 2


class ParametrisedInSecondStage(Mechanism):
    def begin_stage(self, network, optimiser, stage):
        if stage.number == 2:
            parametrize.register_parametrization(first_layer(network), "weight", Squashed())
        if stage.number == 3:
            parametrize.remove_parametrizations(first_layer(network), "weight")


class SpectralNormWithATeacher(Mechanism):
    def setup(self, network, optimiser):
        for layer in network.matrices()[:2]:
            parametrizations.spectral_norm(layer)
        self.teacher = None

    def penalty(self, network, batch):
        if self.teacher is None:
            return None
        with torch.no_grad():
            old = self.teacher.features(batch.images)
        return F.mse_loss(network.features(batch.images), old)

    def end_stage(self, network, stage, shown):
        self.teacher = copy.deepcopy(network).eval()


class GradientMaskInAClosure(Mechanism):
    def setup(self, network, optimiser):
        weight = first_layer(network).weight
        self.mask = mask = torch.ones_like(weight)
        weight.register_hook(lambda grad: grad * mask)

    def end_stage(self, network, stage, shown):
        self.mask[stage.number :: 3] = 0


def masked(mask, grad):
    return grad * mask


class GradientMaskPerStage(Mechanism):
    handle = None

    def begin_stage(self, network, optimiser, stage):
        if self.handle:
            self.handle.remove()
        weight = first_layer(network).weight
        mask = torch.rand_like(weight) < 0.5
        self.handle = weight.register_hook(functools.partial(masked, mask))


class ForwardHookPerStage(Mechanism):
    def setup(self, network, optimiser):
        self.handles = []

    def begin_stage(self, network, optimiser, stage):
        while self.handles:
            self.handles.pop().remove()
        layer = first_layer(network)
        self.gain = 1 + stage.number / 2
        self.handles.append(layer.register_forward_hook(self.scale, with_kwargs=True))

    def scale(self, layer, args, kwargs, output):
        return output * self.gain


class TeacherOfAHookedNetwork(Mechanism):
    """The teacher's hook belongs to a copy of this mechanism, and keeps the gain of its stage."""

    def setup(self, network, optimiser):
        self.gain, self.teacher = 1.0, None
        first_layer(network).register_forward_hook(self.scale)

    def scale(self, layer, given, output):
        return output * self.gain * (1 + self.steps / 20)

    def change_loss(self, logits, batch, loss):
        if self.teacher is None:
            return loss
        return loss + F.mse_loss(logits, self.teacher(batch.images, batch.tasks).detach())

    def end_stage(self, network, stage, shown):
        self.teacher = None
        self.teacher = copy.deepcopy(network).eval()
        self.gain *= 1.5


class HookOnTheWholeNetwork(Mechanism):
    def setup(self, network, optimiser):
        network.register_forward_hook(lambda module, given, logits: 3 * logits)


class ClosureMadeInInit(Mechanism):
    def __init__(self):
        self.gain = 1.0
        self.hook = lambda layer, given, output: output * self.gain

    def setup(self, network, optimiser):
        first_layer(network).register_forward_hook(self.hook)

    def after_step(self, network, optimiser):
        self.gain *= 0.9
