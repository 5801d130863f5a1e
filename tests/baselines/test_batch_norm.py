"""A validation scores the weights as they are, and not batch norm's lagging statistics."""

import copy

import pytest
import torch
from torch import nn

import seqbench
from seqbench import Reference
from seqbench_baselines import Learner, Mechanism
from tests.tiny import batch, learner, spec

RESNET = spec((3, 16, 16), n_tasks=2, reference=Reference("resnet-small"))


def with_fresh_statistics(network, images, tasks):
    """Return a copy whose statistics torch has computed from these images."""
    fresh = copy.deepcopy(network).train()
    for layer in fresh.modules():
        if isinstance(layer, nn.BatchNorm2d):
            layer.reset_running_stats()
            layer.momentum = None
    with torch.no_grad():
        fresh(images, tasks)
    return fresh.eval()


@pytest.mark.parametrize("network", ["resnet-small", "mastery-small-v1", "mastery-paper"])
@pytest.mark.parametrize("name", ["sequential", "modulated", "per-task", "avalanche-naive"])
def test_the_statistics_are_those_of_the_latest_images_under_the_present_weights(name, network):
    agent = learner(name, RESNET, network=network)
    batches = [batch(RESNET, 6, seed=seed) for seed in range(3)]
    agent.begin_stage(seqbench.Stage(1, (0,), None, False))
    for each in batches:
        agent.learn(each)
    shown = seqbench.Batch.join(batches)
    trained = agent.learners[0] if name == "per-task" else getattr(agent, "model", agent)
    expected = with_fresh_statistics(trained.network, shown.images, shown.tasks)
    agent.before_check()
    answers = agent.predict(shown.images[:2], shown.tasks[:1])[:, 0]
    torch.testing.assert_close(
        answers, expected(shown.images[:2], shown.tasks[:2]), atol=2e-3, rtol=1e-2
    )


def test_the_statistics_are_recomputed_in_bf16_too():
    agent, shown = learner("sequential", RESNET, precision="bf16"), batch(RESNET)
    agent.learn(shown)
    agent.before_check()
    expected = with_fresh_statistics(agent.network, shown.images, shown.tasks).stem[1]
    torch.testing.assert_close(
        agent.network.stem[1].running_var, expected.running_var, atol=0, rtol=0.05
    )


def test_only_the_latest_2000_images_count_and_training_is_unchanged():
    checked, unchecked = (learner("sequential", RESNET) for _ in range(2))
    batches = [batch(RESNET, 1000, seed=seed) for seed in range(3)]
    batches[0].images.mul_(10)
    for each in batches:
        checked.learn(each), unchecked.learn(each)
    checked.before_check()
    latest = seqbench.Batch.join(batches[1:])
    expected = with_fresh_statistics(checked.network, latest.images, latest.tasks).stem[1]
    torch.testing.assert_close(
        checked.network.stem[1].running_var, expected.running_var, atol=0, rtol=1e-3
    )
    checked.learn(batches[1]), unchecked.learn(batches[1])
    assert all(map(torch.equal, checked.network.parameters(), unchecked.network.parameters()))


def test_a_layer_that_a_mechanism_has_frozen_keeps_its_statistics():
    class Freeze(Mechanism):
        def setup(self, network, optimiser):
            network.stem[1].eval()

    agent = Learner(RESNET, 0, mechanisms=[Freeze])
    agent.learn(batch(RESNET))
    agent.before_check()
    assert not agent.network.stem[1].running_mean.any()
    assert agent.network.blocks[0].norm1.running_mean.any()


@pytest.mark.system
@pytest.mark.parametrize(
    ("scenario_id", "options"),
    [
        ("Mastery-Color-Small-v1", {"stages": 2, "max_epochs": 8}),
        ("Path-Blur-Textures-Small-v1", {"epochs": 2, "degraded_epochs": 1}),
    ],
)
def test_each_validation_is_within_two_points_of_fresh_statistics(scenario_id, options):
    scenario, expected = seqbench.make(scenario_id, **options), []
    validation = scenario.data.splits["validation"]

    class Compared(Learner):
        def begin_stage(self, stage):
            super().begin_stage(stage)
            self.stage, self.epoch = stage, []

        def learn(self, batch):
            super().learn(batch)
            self.epoch.append(batch)

        def before_check(self):
            shown, self.epoch = seqbench.Batch.join(self.epoch).take(slice(4000)), []
            fresh = with_fresh_statistics(self.network, shown.images, shown.tasks)
            tasks = torch.tensor(self.stage.tasks)
            with torch.no_grad():
                answers = fresh.every_task(torch.tensor(validation.pixels) / 255, tasks).argmax(2)
            right = answers == torch.tensor(validation.labels)[:, tasks]
            is_clean = self.stage.is_last or scenario_id.startswith("Mastery")
            expected.append(right.float().mean(0).tolist() if is_clean else None)
            super().before_check()

    record = seqbench.run(scenario, Compared, seed=1000)
    checks = [check for stage in record.observations.stages for check in stage.checks]
    pairs = [(c.validation.accuracy, e) for c, e in zip(checks, expected, strict=True) if e]
    assert len(pairs) >= 2
    for found, wanted in pairs:
        assert found == pytest.approx(wanted, abs=0.02)
