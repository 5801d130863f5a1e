"""Mechanisms that change weights and gradients."""

import torch
from torch import nn
from torch.nn import functional as F

from seqbench_baselines import Mechanism, Memory
from tests.baselines.user_mechanisms.helpers import distance, first_layer, flat_gradient


class KeepsViewsOfTheWeights(Mechanism):
    def setup(self, network, optimiser):
        self.data = [w.data for w in network.weights()]
        self.state = network.state_dict()
        self.array = first_layer(network).weight.detach().numpy()

    def after_step(self, network, optimiser):
        self.data[1].mul_(0.9)
        self.state["head.bias"] += 0.01
        self.array[0] *= 0.5


class WeightNoiseThroughData(Mechanism):
    def setup(self, network, optimiser):
        self.weight = first_layer(network).weight

    def change_batch(self, batch):
        self.noise = 0.05 * torch.randn(self.weight.shape)
        self.weight.data += self.noise
        return batch

    def before_step(self, network):
        self.weight.data -= self.noise


class AssignsTransposedData(Mechanism):
    def after_step(self, network, optimiser):
        if self.steps % 4 == 0:
            for layer in network.matrices():
                layer.weight.data = (
                    (0.9 * layer.weight.transpose(0, 1)).contiguous().transpose(0, 1)
                )


class WeightsAsOneVector(Mechanism):
    def after_step(self, network, optimiser):
        vector = nn.utils.parameters_to_vector(network.weights())
        nn.utils.vector_to_parameters(0.98 * vector, network.weights())


class ClipsAndCentresGradients(Mechanism):
    def before_step(self, network):
        for layer in network.matrices():
            rows = layer.weight.grad.flatten(1)
            layer.weight.grad = (rows - rows.mean(1, keepdim=True)).view(layer.weight.shape)
        nn.utils.clip_grad_norm_(network.parameters(), 0.1)


class GradientProjection(Mechanism):
    def setup(self, network, optimiser):
        self.memory = Memory(10)

    def compute_gradient(self, network, batch, backward):
        if len(self.memory):
            backward(self.memory.sample(6, self.random(0, self.steps))[0])
            past = flat_gradient(network)
            network.zero_grad()
            backward(batch)
            now = flat_gradient(network)
            now -= (now @ past) / (past @ past) * past
            sizes = [w.numel() for w in network.weights()]
            for weight, part in zip(network.weights(), now.split(sizes), strict=True):
                weight.grad = part.view_as(weight)
        else:
            backward(batch)
        self.memory.add(batch, self.random(1, self.steps))


class ExtraOptimiserStep(Mechanism):
    def setup(self, network, optimiser):
        self.optimiser = optimiser

    def compute_gradient(self, network, batch, backward):
        backward(batch)
        for layer in network.matrices():
            layer.weight.grad = layer.weight.grad.transpose(0, 1).contiguous().transpose(0, 1)
        self.optimiser.step()
        self.optimiser.zero_grad()
        backward(batch)


class Sam(Mechanism):
    radius: float = 0.2

    @torch.no_grad()
    def compute_gradient(self, network, batch, backward):
        with torch.enable_grad():
            backward(batch)
        norm = flat_gradient(network).norm()
        moves = {w: self.radius * w.grad / norm for w in network.weights()}
        for weight, move in moves.items():
            weight += move
        network.zero_grad()
        with torch.enable_grad():
            backward(batch)
        for weight, move in moves.items():
            weight -= move


class WeightsHalvesUnequally(Mechanism):
    def compute_gradient(self, network, batch, backward):
        backward(batch.take(slice(0, None, 2)))
        for weight in network.weights():
            weight.grad *= 3
        backward(batch.take(slice(1, None, 2)))


class PathIntegralByAddress(Mechanism):
    def setup(self, network, optimiser):
        self.paths = {id(w): torch.zeros_like(w) for w in network.weights()}
        self.anchors, self.rates = [], {}

    def before_step(self, network):
        for w in network.weights():
            self.paths[id(w)] += w.grad.abs()
            self.rates[w.data_ptr()] = 0.8 * self.rates.get(w.data_ptr(), 1.0)
            w.grad *= self.rates[w.data_ptr()]

    def end_stage(self, network, stage, shown):
        self.anchors = [w.detach().clone() for w in network.weights()]
        self.strengths = {id(anchor): 50.0 for anchor in self.anchors}

    def penalty(self, network, batch):
        return sum(
            self.strengths.get(id(old), 0) * (self.paths[id(w)] * (w - old) ** 2).sum()
            for w, old in zip(network.weights(), self.anchors, strict=False)
        )


class FisherInEvaluationMode(Mechanism):
    def __post_init__(self):
        self.tasks = []

    strength: float = 100.0

    def end_stage(self, network, stage, shown):
        network.eval()
        network.zero_grad()
        for batch in shown:
            F.cross_entropy(network(batch.images, batch.tasks), batch.labels).backward()
        named = network.named_parameters()
        self.tasks.append({name: (w.detach().clone(), w.grad**2) for name, w in named})

    def penalty(self, network, batch):
        return self.strength * sum(
            (task[name][1] * (w - task[name][0]) ** 2).sum()
            for task in self.tasks
            for name, w in network.named_parameters()
        )


class PullToTheInitialNetwork(Mechanism):
    def penalty(self, network, batch):
        return 5 * distance(network.parameters(), self.initial_network().parameters())
