"""The learner's parts that streams need."""

import copy

import pytest
import torch
from torch.nn import functional as F

import seqbench
from seqbench import InputError, Reference, Stage
from seqbench_baselines import Mechanism
from tests.baselines.test_methods_on_networks import ANYWHERE, EAGER, METHODS
from tests.tiny import NOVEL, SPLIT, UNANNOUNCED, batch, learner, spec, tiny

BETWEEN_TASKS = {"bias-reset", "ewc", "fire", "head-reset", "lwf", "reinit", "si"}
HEADS = spec((3, 8, 8), n_tasks=5, n_classes=4, reference=Reference("convnet-heads", lr=0.01))


@pytest.mark.parametrize("scenario_id", [NOVEL, UNANNOUNCED])
@pytest.mark.system
def test_every_method_learns_or_is_refused_for_want_of_boundaries(scenario_id):
    scenario = tiny(scenario_id, tasks=2, trials=40, test_size=10)
    for method in (each for each in METHODS if each != "multi-head"):
        options = EAGER.get(method, {}) | ANYWHERE
        if scenario_id == UNANNOUNCED and method in BETWEEN_TASKS:
            with pytest.raises(InputError, match=f"{method} acts when a task begins or ends"):
                seqbench.run(scenario, method, agent_options=options)
            continue
        record = seqbench.run(scenario, method, agent_options=options)
        first, last = (stage.diagnostics["weight_mean"] for stage in record.observations.stages)
        assert first != last, method


def test_shrink_perturb_acts_at_every_step_where_nothing_is_announced():
    for scenario_id, times in ((NOVEL, 2), (UNANNOUNCED, 9)):
        record = seqbench.run(tiny(scenario_id, tasks=3), "shrink-perturb")
        assert record.agent.activity == {"shrink-perturb": {"times applied": times}}


def test_a_users_mechanism_that_acts_only_between_tasks_is_refused():
    class Halve(Mechanism):
        def begin_stage(self, network, optimiser, stage):
            network.find_head().weight.mul_(0.5)

    with pytest.raises(InputError, match="Halve acts when"):
        seqbench.run(tiny(UNANNOUNCED), Halve)


@pytest.mark.parametrize("scenario_id", [NOVEL, UNANNOUNCED, SPLIT])
def test_the_reference_learner_keeps_the_contract(scenario_id):
    seqbench.check("sequential", scenario_id)


@pytest.mark.system
@pytest.mark.parametrize("method", ["lwf", "ewc", "reinit", "per-task", "jump-reset", "redo"])
def test_a_method_keeps_the_contract_with_a_head_for_each_task(method):
    seqbench.check(method, NOVEL, agent_options=EAGER.get(method, {}) | ANYWHERE)


def test_a_new_head_begins_at_zero_and_an_old_one_is_kept():
    agent, images, tasks = learner("sequential", HEADS), batch(HEADS).images, torch.arange(3)
    agent.begin_stage(Stage(1, (0,), None, False))
    agent.learn(batch(HEADS))
    head = copy.deepcopy(agent.network.head)
    agent.begin_stage(Stage(2, (1,), None, True))
    assert not agent.predict(images, tasks)[:, 1:].any()
    agent.learn(batch(HEADS, tasks=(0, 1)))
    logits = agent.predict(images, tasks)
    torch.testing.assert_close(logits[:, 0], head(agent.network.features(images)))
    assert logits[:, 1].all() and not logits[:, 2].any()
    mixed = torch.arange(12) % 3
    torch.testing.assert_close(agent.network(images, mixed), logits[range(12), mixed])
    with pytest.raises(InputError, match="one task at a time"):
        agent.begin_stage(Stage(3, (1, 2), None, True))


@pytest.mark.parametrize("network", ["mlp", "convnet", "convnet-heads"])
def test_answering_first_changes_no_step(network):
    plain, asked = (learner("l2-init", HEADS, network=network) for _ in range(2))
    for seed in range(6):
        own = batch(HEADS, seed=seed)
        # The batch itself, other images, and the same images for another task.
        images = own.images if seed % 3 != 1 else own.images.flip(0)
        if seed in (0, 5):  # as a stream asks, just before the same batch is learned
            asked.predict_before_learning(images.clone(), own.tasks[:1]).zero_()
        else:
            asked.predict(images.clone(), torch.tensor([seed % 3 // 2])).zero_()
        asked = copy.deepcopy(asked) if seed == 5 else asked
        for agent in (plain, asked):
            if seed == 3:  # as a subclass might
                with torch.no_grad():
                    agent.network.weights()[0].mul_(0.5)
            agent.learn(own)
    torch.testing.assert_close(asked.network.weights(), plain.network.weights())


@pytest.mark.parametrize("part", ["head", "network"])
def test_jump_reset_acts_when_the_labels_change_and_not_before(part):
    about = spec((1, 4, 4), n_tasks=1, n_classes=4, reference=Reference("mlp", lr=0.01))
    agent, own = learner("jump-reset", about, part=part), batch(about)
    first = agent.network.weights()[0].clone()
    for _ in range(60):
        agent.learn(own)
    assert F.cross_entropy(agent.predict(own.images, own.tasks[:1])[:, 0], own.labels) < 0.1
    assert agent.info()["activity"] == {"jump-reset": {"resets": 0}}
    agent.learn(seqbench.Batch(own.images, own.tasks, (own.labels + 1) % 4, own.ids))
    assert agent.info()["activity"] == {"jump-reset": {"resets": 1}}
    assert not agent.predict(own.images, own.tasks[:1]).any()
    assert torch.equal(agent.network.weights()[0], first) == (part == "network")


def test_shrink_perturb_is_gentle_by_default_where_each_task_has_a_new_head():
    default = learner("shrink-perturb", HEADS)
    given = learner("shrink-perturb", HEADS, shrink=0.97, perturb=0.03)
    before = default.network.weights()[0].detach().clone()
    for agent in (default, given):
        agent.begin_stage(Stage(2, (1,), None, True))
    assert torch.equal(default.network.weights()[0], given.network.weights()[0])
    fresh = (default.network.weights()[0] - 0.97 * before) / 0.03
    assert fresh.abs().max().item() == pytest.approx(48**-0.5, rel=0.02)  # torch's initial bound
