"""What the learner offers a mechanism, and the mechanisms that it refuses."""

import copy
import math
from dataclasses import replace

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch import nn
from torch.nn.utils import prune

import seqbench
from seqbench_baselines import Learner, Mechanism, Memory
from tests import tiny
from tests.baselines.user_mechanisms.activations import SineAndCosine
from tests.baselines.user_mechanisms.averages import MeanTeacher
from tests.baselines.user_mechanisms.helpers import first_layer, swap
from tests.baselines.user_mechanisms.losses import GathersTwoBatches
from tests.baselines.user_mechanisms.weights import Sam

SPEC = replace(tiny.spec((1, 16, 16), n_tasks=2), reference=seqbench.Reference())
BATCH = tiny.batch(SPEC)
TASK = torch.tensor([0])


def mechanism(**members):
    return type("Mine", (Mechanism,), members)


def stage(number, n_trials=None):
    return seqbench.Stage(number, (0,), n_trials, False)


def exercised(*mechanisms, **options):
    """Return a learner that has taken two steps and given an answer."""
    learner = Learner(SPEC, 0, mechanisms=mechanisms, **options)
    learner.begin_stage(stage(1))
    learner.learn(BATCH)
    learner.learn(BATCH)
    learner.before_check()
    learner.predict(BATCH.images, TASK)
    return learner


def resize(self, network, optimiser):
    network.head.bias.data = torch.zeros(8)
    network.head.weight.data = torch.zeros(8, 100)


@pytest.mark.parametrize(
    ("members", "message"),
    [
        ({"predict": lambda self, images, tasks: 0}, r"evaluated_network\(self, network\)"),
        ({"learn": lambda self, batch: 0}, r"compute_gradient\(self, network, batch, backward\)"),
        ({"after_stpe": lambda self, network, optimiser: 0}, r"hook after_step\("),
        ({"make_optimizer": lambda self, weights, lr, decay: 0}, r"hook make_optimiser\("),
        ({"end_task": lambda self: 0}, r"hook end_stage\("),
        ({"after_step": lambda self, network: 0}, r"after_step\(self, network, optimiser\)"),
        ({"architecture": lambda self: {"depth": 3}}, "unknown key 'depth'. Choose from crelu"),
        ({"architecture": lambda self: {"activation": nn.GELU()}}, "returns a new module"),
        ({"architecture": lambda self: {"activation": torch.tanh}}, "returns a new module"),
        ({"architecture": lambda self: {"activation": nn.Flatten}}, "must keep the shape"),
        ({"change_batch": lambda self, batch: None}, "change_batch must return a seqbench.Batch"),
        ({"choose_batches": lambda self, batch: batch}, "choose_batches must return a list"),
        ({"remaining_batches": lambda self: None}, "remaining_batches must return a list"),
        ({"change_loss": lambda self, logits, batch, loss: None}, "change_loss must return a"),
        ({"penalty": lambda self, network, batch: torch.ones(3)}, r"returned the shape \[3\]"),
        ({"evaluated_network": lambda self, network: None}, "must return the network"),
        ({"evaluated_network": lambda self, network: nn.Sequential(network)}, "images, tasks"),
        ({"make_optimiser": lambda self, w, lr, decay: torch.optim.LBFGS(w)}, "without a closure"),
        ({"after_step": resize}, r"optimiser.state.pop\(weight\)"),
    ],
)
def test_a_mechanism_that_cannot_work_is_refused_with_the_remedy(members, message):
    with pytest.raises(seqbench.InputError, match=message):
        exercised(mechanism(**members))


class Answers(Mechanism):
    def predict(self, images, tasks):
        return images


@pytest.mark.system
def test_check_refuses_a_method_that_would_never_be_called():
    with pytest.raises(AssertionError, match="evaluated_network"):
        seqbench.check(Answers)


def test_a_helper_that_the_mechanism_calls_may_have_any_name():
    class Helped(Mechanism):
        def after_step(self, network, optimiser):
            self.step()

        def step(self):
            self.count("calls")

    assert exercised(Helped).info()["activity"] == {"Helped": {"calls": 2}}


def test_a_pruned_convolution_of_the_mastery_network_is_used_as_pruned():
    def setup(self, network, optimiser):
        prune.l1_unstructured(network.blocks[1].conv, "weight", 0.5)

    conv = exercised(mechanism(setup=setup), network="mastery-small-v1").network.blocks[1].conv
    pruned = conv.weight_mask == 0
    initial = Learner(SPEC, 0, network="mastery-small-v1").network.blocks[1].conv.weight
    assert torch.equal(conv.weight_orig[pruned], initial[pruned])
    assert not torch.equal(conv.weight_orig[~pruned], initial[~pruned])
    assert torch.equal(conv.weight, conv.weight_orig * conv.weight_mask)


def test_a_rate_from_setup_is_the_peak_and_a_later_rate_takes_the_group_over():
    rates = []

    class Rates(Mechanism):
        def setup(self, network, optimiser):
            self.group = optimiser.param_groups[0]
            self.group["lr"] = 0.4

        def begin_stage(self, network, optimiser, stage):
            if stage.number == 2:
                self.group["lr"] = 0.4

        def before_step(self, network):
            rates.append(self.group["lr"])

    learner = Learner(SPEC, 0, mechanisms=[Rates], schedule="cosine")
    for number in (1, 2, 3):
        learner.begin_stage(stage(number, n_trials=3 * len(BATCH)))
        for _ in range(3):
            learner.learn(BATCH)
    assert rates == pytest.approx([0.4, 0.3, 0.1, *[0.4] * 6])


def test_a_restart_gives_an_optimiser_the_state_that_it_was_made_with():
    class Ageing(torch.optim.Optimizer):
        def __init__(self, weights):
            super().__init__(weights, {"lr": 1.0})
            self.state.update({weight: {"age": 10} for weight in weights})

        def step(self):
            for weight in self.param_groups[0]["params"]:
                self.state[weight]["age"] += 1

    own = mechanism(make_optimiser=lambda self, weights, lr, decay: Ageing(weights))
    learner = exercised(own, restart=True)
    assert learner.optimiser.state[learner.network.head.bias] == {"age": 12}
    learner.begin_stage(stage(2))
    assert learner.optimiser.state[learner.network.head.bias] == {"age": 10}


def test_a_held_copy_follows_the_task_and_keeps_its_answers():
    learner = exercised(MeanTeacher, network="convnet-heads")
    teacher = learner.mechanisms[0].ema.shadow
    before = teacher.every_task(BATCH.images, TASK)
    learner.begin_stage(seqbench.Stage(2, (1,), None, False))
    assert teacher.task == 1 and before.any() and not teacher.head.weight.any()
    torch.testing.assert_close(teacher.every_task(BATCH.images, TASK), before)


def test_the_initial_network_is_as_setup_left_it():
    class Changes(Mechanism):
        def setup(self, network, optimiser):
            prune.l1_unstructured(first_layer(network), "weight", 0.5)

        def after_step(self, network, optimiser):
            swap(network, nn.ReLU, nn.PReLU if self.steps == 2 else nn.Tanh)
            network.head.requires_grad_(False)

    expected = Learner(SPEC, 0, mechanisms=[Changes]).network(BATCH.images, BATCH.tasks)
    [own] = exercised(Changes).mechanisms
    own.initial_network().head.weight.data.zero_()
    initial = own.initial_network()
    assert torch.equal(initial(BATCH.images, BATCH.tasks), expected)
    assert all(weight.requires_grad for weight in initial.parameters())


class ScoresCandidates(Mechanism):
    def setup(self, network, optimiser):
        self.network = network

    def choose_batches(self, batch):
        with torch.no_grad():
            confidence = self.network(batch.images, batch.tasks).amax(1)
        return [batch.take(confidence.argsort()[:4])]


@pytest.mark.parametrize(
    ("mechanisms", "for_each_batch"),
    [
        ([], 12),
        ([Sam], 24),
        ([MeanTeacher], 24),
        ([GathersTwoBatches], 12),
        ([ScoresCandidates], 16),
        ([mechanism(choose_batches=lambda self, batch: [])], 0),
    ],
)
def test_every_pass_of_training_is_counted(mechanisms, for_each_batch):
    learner = Learner(SPEC, 0, mechanisms=mechanisms)
    for _ in range(3):
        learner.predict_before_learning(BATCH.images, TASK)
        learner.learn(BATCH)
    learner.before_check()
    learner.diagnostics(BATCH.images)
    assert learner.info()["examples_passed"] == 3 * for_each_batch


class HalfSilent(nn.Module):
    """Every second unit always gives 0, and the others are always positive."""

    def forward(self, x):
        is_on = (torch.arange(x.shape[1]) % 2).view(-1, *[1] * (x.ndim - 2))
        return is_on * (1 + x.sigmoid())


NETWORKS = ["mlp", "convnet", "convnet-heads", "resnet-small", "mastery-small-v0"]
NETWORKS += [
    pytest.param(name, marks=pytest.mark.system)
    for name in ("mastery-small-v1", "mastery-paper", "resnet-18")
]


@pytest.mark.parametrize("network", NETWORKS)
def test_a_new_activation_replaces_every_relu_and_the_diagnostics_see_its_units(network):
    own = mechanism(architecture=lambda self: {"activation": HalfSilent})
    learner = exercised(own, network=network)
    assert not any(isinstance(each, nn.ReLU) for each in learner.network.modules())
    numbers = learner.diagnostics(BATCH.images)
    assert [numbers[f"{kind}_share"] for kind in ("active", "dead", "dormant")] == [0.5] * 3


@pytest.mark.parametrize("network", NETWORKS)
def test_an_activation_may_double_its_outputs_without_adding_parameters(network):
    shapes = {}

    class Doubled(Mechanism):
        def architecture(self):
            return {"activation": SineAndCosine}

        def see_units(self, layer, outputs):
            shapes[layer] = outputs.shape[1]

    learner, plain = exercised(Doubled, network=network), Learner(SPEC, 0, network=network)
    own, most = (sum(w.numel() for w in each.network.weights()) for each in (learner, plain))
    assert 0.85 * most < own <= most
    assert shapes == dict(enumerate(map(len, learner.network.units)))
    assert 0.2 < learner.diagnostics(BATCH.images)["active_share"] < 1


def numbered(ids):
    """Return a batch whose every part follows from the trial's id."""
    images = (ids % 256 / 255).view(-1, 1, 1, 1).expand(-1, 1, 2, 2)
    return seqbench.Batch(images, ids % 3, ids % 5, ids)


@given(capacity=st.integers(1, 12), sizes=st.lists(st.integers(1, 9), min_size=1, max_size=6))
def test_a_memory_keeps_whole_trials_with_their_extras(capacity, sizes):
    memory, random = Memory(capacity), np.random.default_rng(0)
    for ids in torch.arange(sum(sizes)).split(sizes):
        memory.add(numbered(ids), random, logits=torch.stack([ids, -ids], 1).float())
    batch, extras = memory.sample(100, random)
    assert len(memory) == len(batch.ids.unique()) == len(batch) == min(capacity, sum(sizes))
    for part in ("images", "tasks", "labels"):
        assert torch.equal(getattr(batch, part), getattr(numbered(batch.ids), part))
    assert torch.equal(extras["logits"][:, 1], -batch.ids.float())


def test_a_memory_keeps_every_trial_equally_often():
    kept, random, runs = torch.zeros(12), np.random.default_rng(0), 600
    batches = [numbered(ids) for ids in torch.arange(12).split(6)]
    for _ in range(runs):
        memory = Memory(3)
        for batch in batches:
            memory.add(batch, random)
        kept[memory.stored["ids"]] += 1
    assert (kept / runs - 3 / 12).abs().max() < 4 * math.sqrt(3 / 12 * 9 / 12 / runs)


@pytest.mark.parametrize(
    ("extras", "message"),
    [
        ({}, "the same extras each time"),
        ({"logits": torch.zeros(3, 2)}, "for each of the batch's 4 trials"),
        ({"logits": torch.zeros(4, 1)}, r"holds logits of the shape \[2\]"),
        ({"labels": torch.zeros(4)}, "already stores the batch's labels"),
    ],
)
def test_a_memory_refuses_extras_that_do_not_fit_and_loses_nothing(extras, message):
    memory, random, batch = Memory(4), np.random.default_rng(0), numbered(torch.arange(4))
    memory.add(batch, random, logits=torch.ones(4, 2))
    before = copy.deepcopy(memory.stored)
    with pytest.raises(seqbench.InputError, match=message):
        memory.add(batch, random, **extras)
    torch.testing.assert_close(memory.stored, before)
    assert memory.seen == 4


class Renaming(Mechanism):
    def __init__(self, decay=0.1, size=1):
        self.keep, self.size = 1 - decay, 2 * size

    def setup(self, network, optimiser):
        self.count("kept", self.keep * self.size)


class Field(Mechanism):
    amount: float = 1.0

    def setup(self, network, optimiser):
        self.count("kept", self.amount)


def test_an_instance_runs_with_the_values_that_it_was_given():
    def kept(instance):
        [counts] = tiny.learner(instance, tiny.spec()).info()["activity"].values()
        return counts["kept"]

    changed = Field(2.0)
    changed.amount = 3.0
    assert [kept(each) for each in (Renaming(0.75, size=4), Field(), changed)] == [2, 1, 3]
    changed.ammount = 4.0
    with pytest.raises(seqbench.InputError, match="ammount, which is not one of its options"):
        kept(changed)
