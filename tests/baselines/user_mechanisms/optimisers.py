"""Mechanisms that change learning rates, parameter groups and optimisers."""

import copy

import torch
from torch.optim import lr_scheduler

from seqbench_baselines import Mechanism


class SchedulerInSetup(Mechanism):
    def setup(self, network, optimiser):
        warm = lr_scheduler.LinearLR(optimiser, 0.2, total_iters=3)
        decay = lr_scheduler.ExponentialLR(optimiser, 0.7)
        self.scheduler = lr_scheduler.SequentialLR(optimiser, [warm, decay], [3])

    def after_step(self, network, optimiser):
        self.scheduler.step()


class LambdaScheduler(Mechanism):
    def setup(self, network, optimiser):
        self.slowness = 1
        self.scheduler = lr_scheduler.LambdaLR(optimiser, lambda n: 2 / (n + self.slowness))

    def after_step(self, network, optimiser):
        self.scheduler.step()

    def end_stage(self, network, stage, shown):
        self.slowness += 3


class OneCyclePerStage(Mechanism):
    def begin_stage(self, network, optimiser, stage):
        self.scheduler = lr_scheduler.OneCycleLR(optimiser, 0.01, total_steps=8)

    def after_step(self, network, optimiser):
        self.scheduler.step()


class HalveOnPlateau(Mechanism):
    def setup(self, network, optimiser):
        options = {"factor": 0.5, "patience": 1, "threshold": 0.9}
        self.scheduler = lr_scheduler.ReduceLROnPlateau(optimiser, **options)

    def after_step(self, network, optimiser):
        self.scheduler.step(float(self.loss))


class RateInSetup(Mechanism):
    def setup(self, network, optimiser):
        optimiser.param_groups[0]["lr"] *= 0.3


class RatePerStage(Mechanism):
    def begin_stage(self, network, optimiser, stage):
        for group in optimiser.param_groups:
            group["lr"] = optimiser.defaults["lr"] / stage.number


def give_head_a_group(network, optimiser, **options):
    head = set(network.find_head().parameters())
    body = optimiser.param_groups[0]
    body["params"] = [w for w in body["params"] if w not in head]
    optimiser.add_param_group({"params": [*network.find_head().parameters()], **options})


class KeptGroup(Mechanism):
    def setup(self, network, optimiser):
        give_head_a_group(network, optimiser, lr=0.005)
        self.group = optimiser.param_groups[1]

    def end_stage(self, network, stage, shown):
        self.group["lr"] = 0.002 * stage.number


class LateGroupWithoutARate(Mechanism):
    def begin_stage(self, network, optimiser, stage):
        if stage.number == 2:
            give_head_a_group(network, optimiser, weight_decay=0.5)


class Heavyball(torch.optim.Optimizer):
    def __init__(self, weights, lr):
        super().__init__(weights, {"lr": lr})
        self.t = 0

    def step(self, closure=None):
        self.t += 1
        for group in self.param_groups:
            for p in group["params"]:
                if p.grad is not None:
                    speed = self.state[p].setdefault("speed", torch.zeros_like(p))
                    p.data -= group["lr"] * speed.mul_(0.5).add_(p.grad) * min(1, self.t / 6)


class OwnOptimiser(Mechanism):
    def make_optimiser(self, weights, lr, decay):
        return Heavyball(weights, 0.05)


class TorchOptimiserWithGroups(Mechanism):
    def make_optimiser(self, weights, lr, decay):
        groups = [{"params": [w for w in weights if (w.ndim > 1) == big]} for big in (True, False)]
        groups[1]["lr"] = 3 * lr
        return torch.optim.Adagrad(groups, lr, initial_accumulator_value=0.1)


class Lookahead(torch.optim.Optimizer):
    def __init__(self, inner):
        super().__init__(inner.param_groups, inner.defaults)
        self.inner = inner

    def step(self, closure=None):
        self.inner.step()
        for p in self.param_groups[0]["params"]:
            slow = self.state[p].setdefault("slow", p.detach().clone())
            p.data.copy_(slow.lerp_(p, 0.7))


class WrappedOptimiser(Mechanism):
    def make_optimiser(self, weights, lr, decay):
        return Lookahead(torch.optim.SGD(weights, 0.03, momentum=0.9))


class RollBack(Mechanism):
    def begin_stage(self, network, optimiser, stage):
        if stage.number == 3:
            network.load_state_dict(self.saved[0])
            optimiser.load_state_dict(self.saved[1])

    def after_step(self, network, optimiser):
        if self.steps == 2:
            self.saved = copy.deepcopy((network.state_dict(), optimiser.state_dict()))
