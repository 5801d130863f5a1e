"""Each rule of `seqbench check` catches an agent that breaks it, and only that rule."""

import numpy as np
import pytest
import torch
from torch import nn

import seqbench
from seqbench.adapters.modules import ModuleAgent
from seqbench.runner.contract import findings
from tests.tiny import Means, tiny


class Sound(ModuleAgent):
    def __init__(self, spec, seed):
        torch.manual_seed(seed)
        layers = nn.Conv2d(3, 4, 8, 8), nn.BatchNorm2d(4), nn.Flatten(), nn.Linear(48, 60)
        network = nn.Sequential(*layers)
        super().__init__(spec, network, torch.optim.Adam(network.parameters()))


class Nearest(Means):
    def predict(self, images, tasks):
        return (
            super().predict(images, tasks) - images.square().sum((1, 2, 3)).numpy()[:, None, None]
        )


class WrongShape(Sound):
    def predict(self, images, tasks):
        return super().predict(images, tasks).squeeze()


class TrainingMode(Sound):
    def predict(self, images, tasks):
        return self.network.train()(images).view(len(images), 30, 2)[:, tasks]


class IgnoresTaskOrder(Sound):
    def predict(self, images, tasks):
        return super().predict(images, tasks.sort().values)


class Unseeded(Sound):
    def __init__(self, spec, seed):
        super().__init__(spec, np.random.default_rng().integers(2**31))


class FixedSeed(Sound):
    def __init__(self, spec, seed):
        super().__init__(spec, 0)


class LearnsFromChecks(Sound):
    def predict(self, images, tasks):
        self.optimiser.param_groups[0]["lr"] *= 0.99
        return super().predict(images, tasks)


class AdaptsItself(Sound):
    def adapted(self, support):
        self.learn(support)
        return self


class ForgetsOptimiser(Sound):
    def load_state_dict(self, state):
        self.network.load_state_dict(state["network"])


class ForgetsStage(Sound):
    def begin_stage(self, stage):
        self.stage = stage

    def learn(self, batch):
        if self.stage.number:
            super().learn(batch)


@pytest.mark.parametrize(
    ("agent", "broken"),
    [
        (Sound, []),
        (Means, []),
        (Nearest, []),
        (WrongShape, ["right shape"]),
        (TrainingMode, ["its batch"]),
        (IgnoresTaskOrder, ["its batch"]),
        (Unseeded, ["same seed"]),
        (FixedSeed, ["another seed"]),
        (LearnsFromChecks, ["change nothing"]),
        (AdaptsItself, ["change nothing"]),
        (ForgetsOptimiser, ["round-trips"]),
        (ForgetsStage, ["round-trips"]),
    ],
)
def test_each_fault_is_found(agent, broken):
    failed = [f for f in findings(agent, tiny(), None, "cpu") if f.verdict == "FAILED"]
    assert len(failed) == len(broken)
    assert all(words in f.rule and f.advice for words, f in zip(broken, failed, strict=True))


def test_the_function_raises_with_the_mend():
    with pytest.raises(AssertionError, match=r"network\.eval\(\)"):
        seqbench.check(TrainingMode, tiny())
