"""What the methods do on the mastery network, which has batch norm and a code for each task."""

import copy
import math

import numpy as np
import pytest
import torch
from torch.nn import functional as F

import seqbench
from seqbench import Reference, Stage
from tests.tiny import RETENTION, batch, learner, spec, tiny

SPEC = spec(reference=Reference("mastery-small-v0"))


@pytest.mark.parametrize("second_order", [False, True])
def test_mamls_gradient_is_that_of_the_query_loss_after_the_inner_step(second_order):
    agent = learner("maml", SPEC, inner_lr=0.1, second_order=second_order)
    trials, twin = batch(SPEC, 24), copy.deepcopy(agent.network)

    def loss(weights, part):
        logits = torch.func.functional_call(twin, weights, (part.images, part.tasks))
        return F.cross_entropy(logits, part.labels)

    theta = dict(twin.named_parameters())
    inner = loss(theta, trials.take(slice(12)))
    grads = torch.autograd.grad(inner, [*theta.values()], create_graph=second_order)
    stepped = {name: w - 0.1 * g for (name, w), g in zip(theta.items(), grads, strict=True)}
    loss(stepped, trials.take(slice(12, None))).backward()
    agent.backward(trials)
    for name, weight in agent.network.named_parameters():
        torch.testing.assert_close(weight.grad, theta[name].grad, atol=1e-5, rtol=1e-3)


def first_hidden_layer(agent):
    parts = agent.network.from_features.weight, agent.network.from_code.weight
    return torch.cat(parts, 1).detach().double().numpy()


def test_fire_takes_the_features_and_the_task_code_for_one_matrix():
    agent = learner("fire", SPEC)
    u, s, v = np.linalg.svd(first_hidden_layer(agent), full_matrices=False)
    s /= np.linalg.norm(s)
    for _ in range(10):
        s = 1.5 * s - 0.5 * s**3
    agent.begin_stage(Stage(2, (0, 1), None, True))
    expected = math.sqrt(128 / (96 + 30)) * (u * s) @ v
    np.testing.assert_allclose(first_hidden_layer(agent), expected, atol=1e-5)


def test_spectral_takes_the_features_and_the_task_code_for_one_matrix():
    agent = learner("spectral", SPEC)
    agent.network.from_features.weight.data += 0.01  # so that one singular value stands out
    for _ in range(20):
        penalty = agent.mechanisms[0].penalty(agent.network, batch(SPEC))
    penalty.backward()
    u, s, v = np.linalg.svd(first_hidden_layer(agent))
    expected = 1e-4 * 4 * s[0] * (s[0] ** 2 - 1) * np.outer(u[:, 0], v[0])
    np.testing.assert_allclose(agent.network.from_code.weight.grad, expected[:, 96:], atol=1e-8)


def test_maml_weights_each_tasks_query_gradient_by_its_count():
    agent = learner("maml", SPEC, inner_lr=0.1, precision="fp32")
    trials, expected = batch(SPEC, 96, tasks=(4, 4, 9)), 0
    for task, share in ((4, 2 / 3), (9, 1 / 3)):
        twin = copy.deepcopy(agent.network)
        sgd = torch.optim.SGD(twin.parameters(), 0.1)
        for rows in (trials.tasks == task).nonzero()[:, 0].chunk(2):
            sgd.zero_grad()
            F.cross_entropy(
                twin(trials.images[rows], trials.tasks[rows]), trials.labels[rows]
            ).backward()
            sgd.step()
        expected = expected + share * twin.output.weight.grad
    agent.backward(trials)
    torch.testing.assert_close(agent.network.output.weight.grad, expected)


def test_adapting_helps_the_supported_task_and_leaves_the_agent_unchanged():
    agent, support = learner("maml", SPEC, inner_lr=0.1, episode=12), batch(SPEC, tasks=(3,))
    agent.learn(batch(SPEC, seed=1))
    before, tasks = copy.deepcopy(agent.state_dict()["network"]), torch.tensor([3, 5])
    adapted = agent.adapted(support).predict(support.images, tasks).float()
    own = agent.predict(support.images, tasks).float()
    assert F.cross_entropy(adapted[:, 0], support.labels) < F.cross_entropy(
        own[:, 0], support.labels
    )
    torch.testing.assert_close(adapted[:, 1], own[:, 1], atol=0.01, rtol=0)
    torch.testing.assert_close(agent.network.state_dict(), before, rtol=0, atol=0)


def test_the_replay_memory_is_a_uniform_sample_of_whole_trials():
    small = spec((3, 16, 16), reference=SPEC.reference)
    agent, batches = (
        learner("replay", small, capacity=90),
        [batch(small, 40, seed=s) for s in range(15)],
    )
    for trials in batches:
        agent.learn(trials)
    stored = agent.mechanisms[0].memory.stored
    images, labels, ids = stored["images"], stored["labels"], stored["ids"]
    assert len(set(ids.tolist())) == 90
    assert (ids // 200).bincount().tolist() == pytest.approx([30] * 3, abs=12)
    assert torch.equal(labels, torch.cat([trials.labels for trials in batches])[ids])
    assert (
        images / 255 - torch.cat([trials.images for trials in batches])[ids]
    ).abs().max() < 0.002


def test_ewc_importances_and_penalty_by_hand():
    agent, trials = learner("ewc", SPEC, strength=8, precision="fp32"), batch(SPEC, 5)

    class Shown:
        n_trials = 5

        def take(self, positions):
            return trials

    agent.end_stage(Stage(1, (0,), 5, False), Shown())
    # For the last layer's bias the Fisher information is p(1 - p).
    p = agent.predict(trials.images, torch.tensor([0]))[:, 0].softmax(1)
    torch.testing.assert_close(agent.mechanisms[0].importance["output.bias"], (p * (1 - p)).mean(0))
    agent.network.output.bias.data += 0.5  # which leaves the softmax as it is
    assert agent.mechanisms[0].penalty(agent.network, trials).item() == pytest.approx(
        (p * (1 - p)).mean(0).sum().item(), rel=1e-4
    )


@pytest.mark.system
def test_sequential_forgets_and_replay_keeps_more():
    scenario = tiny(
        RETENTION, train_size=2000, epoch_size=2000, epochs=3, test_size=300, batch_size=50
    )
    agents = ("sequential", "replay", "avalanche-replay", "per-task")
    scores = {name: seqbench.score(seqbench.run(scenario, name, 1000)) for name in agents}
    assert scores["sequential"]["forgetting"] > 0.25
    assert scores["per-task"]["forgetting"] == 0
    for name in ("replay", "avalanche-replay"):
        assert scores[name]["average_accuracy"] > scores["sequential"]["average_accuracy"] + 0.1
