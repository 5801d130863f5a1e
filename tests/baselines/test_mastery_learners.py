import copy

import numpy as np
import pytest
import torch
from torch.nn import functional as F

import seqbench
from seqbench import Stage
from seqbench_baselines.mechanisms.maml import adapt
from tests.tiny import RETENTION, batch, learner, spec, tiny


@pytest.mark.parametrize("second_order", [False, True])
def test_maml_gradients_on_least_squares(second_order):
    random = np.random.default_rng(0)
    (A, a), (B, b) = ((random.normal(size=(5, 3)), random.normal(size=5)) for _ in range(2))
    w, lr = random.normal(size=3), 0.1
    stepped = w - lr * A.T @ (A @ w - a)
    expected = B.T @ (B @ stepped - b)
    if second_order:
        expected = (np.eye(3) - lr * A.T @ A) @ expected

    def loss(weights, trials):
        return (torch.tensor(trials[0]) @ weights["w"] - torch.tensor(trials[1])).square().sum() / 2

    weights = {"w": torch.tensor(w, requires_grad=True)}
    loss(adapt(loss, weights, (A, a), lr, second_order), (B, b)).backward()
    assert weights["w"].grad.numpy() == pytest.approx(expected)


def test_maml_weights_each_tasks_query_gradient_by_its_count():
    agent = learner("maml", spec(), inner_lr=0.1, precision="fp32")
    trials, expected = batch(spec(), 96, tasks=(4, 4, 9)), 0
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


def test_second_order_reaches_the_network():
    agents = [
        learner("maml", spec(), inner_lr=0.1, second_order=s, precision="fp32")
        for s in (False, True)
    ]
    for agent in agents:
        agent.backward(batch(spec()))
    assert not torch.allclose(*(agent.network.output.weight.grad for agent in agents), atol=1e-4)


def test_adapting_helps_the_supported_task_and_leaves_the_agent_unchanged():
    agent, support = learner("maml", spec(), inner_lr=0.1, episode=12), batch(spec(), tasks=(3,))
    agent.learn(batch(spec(), seed=1))
    before, tasks = copy.deepcopy(agent.state_dict()["network"]), torch.tensor([3, 5])
    adapted = agent.adapted(support).predict(support.images, tasks).float()
    own = agent.predict(support.images, tasks).float()
    assert F.cross_entropy(adapted[:, 0], support.labels) < F.cross_entropy(
        own[:, 0], support.labels
    )
    torch.testing.assert_close(adapted[:, 1], own[:, 1], atol=0.01, rtol=0)
    torch.testing.assert_close(agent.network.state_dict(), before, rtol=0, atol=0)


def test_the_replay_memory_is_a_uniform_sample_of_whole_trials():
    small = spec((3, 16, 16))
    agent, batches = (
        learner("replay", small, capacity=90),
        [batch(small, 40, seed=s) for s in range(15)],
    )
    for trials in batches:
        agent.learn(trials)
    images, _, labels, ids = agent.mechanisms[0].memory
    assert len(set(ids.tolist())) == 90
    assert (ids // 200).bincount().tolist() == pytest.approx([30] * 3, abs=12)
    assert torch.equal(labels, torch.cat([trials.labels for trials in batches])[ids])
    assert (
        images / 255 - torch.cat([trials.images for trials in batches])[ids]
    ).abs().max() < 0.002


def test_ewc_importances_and_penalty_by_hand():
    agent, trials = learner("ewc", spec(), strength=8, precision="fp32"), batch(spec(), 5)

    class Shown:
        n_trials = 5

        def take(self, positions):
            return trials

    agent.end_stage(Stage(1, (0,), 5, False), Shown())
    # For the last layer's bias the Fisher information is p(1 - p).
    p = agent.predict(trials.images, torch.tensor([0]))[:, 0].softmax(1)
    index = [weight is agent.network.output.bias for weight in agent.network.parameters()].index(
        True
    )
    torch.testing.assert_close(agent.mechanisms[0].importance[index], (p * (1 - p)).mean(0))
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
