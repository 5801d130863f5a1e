"""Seven methods for plasticity at their defaults, against their rules on plain tensors."""

import copy
import math

import pytest
import torch
from torch.nn import functional as F
from torch.nn.utils import prune

import seqbench
from seqbench import Reference
from tests.baselines.formulas import (
    HEADS,
    RESNET,
    SGD,
    assert_weights,
    counted,
    descended,
    entropy,
    flat,
    gradient,
    logits,
    plain_sgd,
    stage,
    trials,
    weights,
)
from tests.tiny import NOVEL, learner, spec, tiny

MASTERY = spec((3, 16, 16), n_tasks=3, reference=Reference("mastery-small-v0"))


def test_hare_tortoise():
    agent, given = plain_sgd("hare-tortoise"), trials()
    hare = tortoise = weights(agent)
    for step in range(1, 203):
        agent.learn(given)
        hare = descended(hare, gradient(entropy(hare, given), hare))
        tortoise = [(0.9 * a + 0.1 * b).detach() for a, b in zip(tortoise, hare, strict=True)]
        if step == 200:
            hare = [each.clone().requires_grad_() for each in tortoise]
        if step in (3, 199, 202):
            assert_weights(agent, hare, atol=2e-4)
            answers = agent.predict(given.images, torch.tensor([0]))[:, 0].double()
            torch.testing.assert_close(answers, logits(tortoise, given), atol=2e-3, rtol=0)
    assert counted(agent) == {"steps averaged": 202, "resets": 1}


def test_the_tortoise_also_follows_batch_norms_statistics():
    agent = learner("hare-tortoise", RESNET)
    agent.learn(trials(facts=RESNET))
    slow, fast = (each.stem[1] for each in (agent.mechanisms[0].tortoise, agent.network))
    before = slow.running_mean.clone()
    agent.learn(trials(1, facts=RESNET))
    torch.testing.assert_close(slow.running_mean, 0.9 * before + 0.1 * fast.running_mean)


def test_the_tortoise_has_a_head_of_its_own_for_each_task():
    agent = learner("hare-tortoise", HEADS)
    agent.learn(trials(facts=HEADS))
    first = agent.network.head.weight.detach().clone()
    agent.begin_stage(stage(2))
    agent.learn(trials(1, tasks=(1,), facts=HEADS))
    tortoise = agent.mechanisms[0].tortoise
    torch.testing.assert_close(tortoise.head.weight, 0.1 * agent.network.head.weight)
    torch.testing.assert_close(tortoise.kept[0, :, :-1], (1 - 0.9**2) * first)


def test_the_tortoise_refuses_a_network_whose_layers_have_changed():
    agent = learner("hare-tortoise", SGD)
    agent.learn(trials())
    prune.l1_unstructured(agent.network.head, "weight", 0.5)
    with pytest.raises(seqbench.InputError, match=r"added or removed head\.weight"):
        agent.learn(trials())


def test_weight_averaging_with_no_decay_is_the_plain_learner_on_novel():
    options = {"decay": 0, "period": 4}
    averaged = seqbench.run(tiny(NOVEL), "hare-tortoise", agent_options=options)
    assert averaged.observations == seqbench.run(tiny(NOVEL), "sequential").observations


def test_normalize_project():
    agent, given = plain_sgd("normalize-project"), trials()
    theta = weights(agent)  # for each hidden layer W, b, gain and shift; then the head's W and b
    norms = {n: theta[n].norm().item() for n in (0, 4)}
    for _ in range(3):
        x = 2 * given.images.flatten(1).double() - 1
        for n in norms:
            x = F.layer_norm(F.linear(x, *theta[n : n + 2]), [100], *theta[n + 2 : n + 4]).relu()
        loss = F.cross_entropy(F.linear(x, *theta[8:])[:, :3], given.labels)
        theta = descended(theta, gradient(loss, theta))
        for n, norm in norms.items():
            theta[n] = (theta[n] * norm / theta[n].norm()).detach().requires_grad_()
        agent.learn(given)
    assert_weights(agent, theta, atol=1e-6)
    assert counted(agent) == {"matrices rescaled": 6}


def test_normalize_project_keeps_a_resnets_batch_norm():
    for name, kind in [("", torch.nn.BatchNorm2d), ("+layer-norm", torch.nn.GroupNorm)]:
        assert type(learner(f"normalize-project{name}", RESNET).network.stem[1]) is kind


def test_weight_clipping():
    agent, given = plain_sgd("weight-clipping"), trials()
    for weight in agent.network.parameters():
        weight.data *= 3
    theta = weights(agent)
    free = descended(theta, gradient(entropy(theta, given), theta))
    bounds = [2 / 4] * 2 + [2 / 10] * 4
    expected = [w.clamp(-bound, bound) for w, bound in zip(free, bounds, strict=True)]
    agent.learn(given)
    assert_weights(agent, expected, atol=1e-6)
    assert counted(agent) == {"weights clipped": (flat(free) != flat(expected)).sum()}


def test_weight_clipping_counts_a_kernels_inputs_and_spares_norm_layers():
    agent = learner("weight-clipping", RESNET)
    conv, norm = agent.network.stem[:2]
    conv.weight.data *= 10
    agent.learn(trials(facts=RESNET))
    assert conv.weight.max().item() == pytest.approx(2 / math.sqrt(3 * 3 * 3))
    assert norm.weight.min() > 0.99


@pytest.mark.parametrize("name", ["weight-clipping", "normalize-project", "parseval", "muon"])
def test_a_head_that_begins_at_zero_can_grow(name):
    agent = learner(name, HEADS)
    agent.learn(trials(facts=HEADS))
    assert agent.network.head.weight.abs().max().item() == pytest.approx(3e-3, rel=1e-3)
    assert flat(weights(agent)).isfinite().all()


def test_parseval():
    agent, given = plain_sgd("parseval"), trials()
    theta = weights(agent)
    # The eigenvalues of W Wᵀ are the squared singular values, and a zero for each further row.
    squares = [F.pad(torch.linalg.svdvals(w) ** 2, (0, 100 - w.shape[1])) for w in theta[:4:2]]
    penalty = 1e-3 * (torch.cat(squares) - 2).square().sum()
    agent.learn(given)
    assert_weights(agent, descended(theta, gradient(entropy(theta, given) + penalty, theta)))
    assert counted(agent) == {"summed penalty": pytest.approx(penalty.item(), rel=1e-5)}


def test_fourier():
    agent, given = plain_sgd("fourier"), trials()
    theta = weights(agent)
    answers = logits(theta, given, lambda x: torch.cat([x.sin(), x.cos()], 1))
    agent.learn(given)
    assert_weights(agent, descended(theta, gradient(F.cross_entropy(answers, given.labels), theta)))
    assert 0.95 < len(flat(theta)) / len(flat(weights(learner("sequential", SGD)))) <= 1
    assert counted(agent) == {"activations replaced": 2}


def orthogonalised(update):
    u, s, v = torch.linalg.svd(update.flatten(1), full_matrices=False)
    s = s / (s.norm() + 1e-7)
    for _ in range(5):
        s = 3.4445 * s - 4.7750 * s**3 + 2.0315 * s**5
    return (max(1, len(u) / v.shape[1]) ** 0.5 * (u * s) @ v).view(update.shape)


@pytest.mark.parametrize(("facts", "hidden"), [(SGD, 2), (RESNET, 9)])
def test_muon(facts, hidden):
    agent = learner("muon", facts, weight_decay=0.1)
    named = dict(agent.network.named_parameters())
    expected = {name: weight.detach().double() for name, weight in named.items()}
    momentum = {name: 0 for name, w in named.items() if w.ndim > 1 and "head" not in name}
    others = [values for name, values in expected.items() if name not in momentum]
    adam = torch.optim.AdamW(others, 1e-3, (0.9, 0.95), 1e-10, weight_decay=0.1)
    for seed in range(3):
        given, twin = trials(seed, facts=facts), copy.deepcopy(agent.network)
        F.cross_entropy(twin(given.images, given.tasks), given.labels).backward()
        for name, values in expected.items():
            values.grad = g = twin.get_parameter(name).grad.double()
            if name in momentum:
                momentum[name] = 0.95 * momentum[name] + 0.05 * g
                update = orthogonalised(0.95 * momentum[name] + 0.05 * g)
                expected[name] = (1 - 0.01 * 0.1) * values - 0.01 * update
        adam.step()
        agent.learn(given)
    assert_weights(agent, expected.values(), atol=2e-6)
    assert counted(agent) == {"updates orthogonalised": 3 * hidden}


def test_sam():
    agent, given = plain_sgd("sam"), trials()
    theta = weights(agent)
    grads = gradient(entropy(theta, given), theta)
    worst = [w + 0.05 * g / flat(grads).norm() for w, g in zip(theta, grads, strict=True)]
    agent.learn(given)
    assert_weights(agent, descended(theta, gradient(entropy(worst, given), worst)))
    assert counted(agent) == {"second passes": 1}


def test_sam_moves_batch_norms_statistics_once():
    sam, plain = learner("sam", RESNET), learner("sequential", RESNET)
    for agent in (sam, plain):
        agent.learn(trials(facts=RESNET))
    assert torch.equal(flat(sam.network.buffers()), flat(plain.network.buffers()))


@pytest.mark.parametrize(
    ("name", "facts", "layers"),
    [
        ("modulated", MASTERY, ["from_features", "hidden.0", "hidden.1"]),
        ("multi-head", MASTERY, ["heads.0.0", "heads.1.0", "heads.2.0"]),
        ("modulated", SGD, ["inner.layers.0.linear", "inner.layers.1.linear"]),
    ],
)
def test_heads_and_task_codes_are_not_hidden_matrices(name, facts, layers):
    network = learner(name, facts).network
    found = [key for key, each in network.named_modules() if each in network.hidden_matrices()]
    assert found == [f"blocks.{n}.conv" for n in range(4) if facts is MASTERY] + layers
