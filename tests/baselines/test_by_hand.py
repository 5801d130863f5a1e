"""The mlp's step without autograd, against stock layers under autograd."""

import copy

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch import nn
from torch.nn import functional as F
from torch.nn.utils import parametrizations, prune

from seqbench import Batch, Reference, Stage
from seqbench_baselines import Learner, mechanisms, optimisers
from seqbench_baselines.networks.fast import by_hand
from seqbench_baselines.networks.plain import Mlp
from tests.tiny import batch, learner, spec

GREY = spec((1, 6, 6), n_tasks=1, n_classes=10, reference=Reference("mlp", lr=1e-3))


def stock(network):
    first, second, head = map(copy.deepcopy, network.matrices())
    return nn.Sequential(first, nn.ReLU(), second, nn.ReLU(), head)


def scaled(images):
    return images.permute(0, 2, 3, 1).flatten(1) * 2 - 1


@given(st.integers(1, 64), st.sampled_from([1, 3]), st.integers(4, 9), st.integers(2, 23))
def test_a_pass_on_any_shape(n, channels, width, n_classes):
    torch.manual_seed(n)
    own = spec((channels, 4, width), n_tasks=1, n_classes=n_classes)
    network, given = Mlp(own), batch(own, n)
    theirs = stock(network)
    logits = theirs(scaled(given.images))
    expected = F.cross_entropy(logits, given.labels)
    expected.backward()

    passed = by_hand.forward(network, given.images)
    loss, slope = passed.loss_and_slope(given.labels)
    passed.backward(slope)
    torch.testing.assert_close((torch.tensor(passed.rows[-1]), loss), (logits, expected))
    torch.testing.assert_close(*([w.grad for w in x.parameters()] for x in (network, theirs)))


@pytest.mark.parametrize("name", ["sequential", "l2", "l2-init", "continual-backprop"])
def test_thirty_steps_at_the_defaults_are_those_of_a_plain_loop(name):
    """No unit of continual backprop is mature by then, so it is Adam."""
    agent = learner(name, GREY)
    theirs = stock(agent.network)
    strength = {"l2": 1e-3, "l2-init": 1e-2}.get(name, 0)
    anchors = [w.detach() * (name == "l2-init") for w in theirs.parameters()]
    optimiser, summed = torch.optim.Adam(theirs.parameters(), 1e-3), 0
    for seed in range(30):
        own = batch(GREY, 16, seed=seed)
        logits = theirs(scaled(own.images))
        answer = agent.predict(own.images, own.tasks[:1])
        torch.testing.assert_close(answer[:, 0], logits, rtol=0, atol=1e-4)
        agent.learn(own)
        pairs = zip(theirs.parameters(), anchors, strict=True)
        penalty = strength / 2 * sum((w - anchor).square().sum() for w, anchor in pairs)
        optimiser.zero_grad()
        (F.cross_entropy(logits, own.labels) + penalty).backward()
        optimiser.step()
        summed += penalty.item()
    assert by_hand.forward(agent.network, own.images)
    torch.testing.assert_close(agent.network.weights(), [*theirs.parameters()], rtol=0, atol=1e-4)
    counted = agent.mechanisms[0]._counted.get("summed penalty", 0)
    assert counted == pytest.approx(summed, rel=1e-4)


class Doubled(mechanisms.L2):
    def penalty(self, network, batch):
        return 2 * super().penalty(network, batch)


@pytest.mark.parametrize(
    "parts",
    [
        [Doubled(strength=0.1)],
        [mechanisms.L2(strength=0.1), mechanisms.L2Init(strength=1)],
        [mechanisms.Redo(period=2, threshold=0.5)],
        [mechanisms.ContinualBackprop(rate=0.05, maturity=1)],
        [mechanisms.Replay()],
    ],
)
def test_mechanisms_act_as_under_autograd(parts):
    ours, theirs = (Learner(GREY, 0, mechanisms=parts, optimiser="sgd", lr=0.1) for _ in range(2))
    theirs.network.register_forward_hook(lambda *_: None)
    for agent in (ours, theirs):
        for seed in range(6):
            own = batch(GREY, seed=seed)
            agent.predict(own.images, own.tasks[:1])
            agent.learn(own)
    assert by_hand.forward(ours.network, own.images)
    assert not by_hand.forward(theirs.network, own.images)
    torch.testing.assert_close(ours.network.weights(), theirs.network.weights())
    for a, b in zip(ours.mechanisms, theirs.mechanisms, strict=True):
        assert a._counted == pytest.approx({k: float(v) for k, v in b._counted.items()}, rel=1e-4)
        assert any(a._counted.values())


CHANGES = {
    "frozen": lambda n: n.head.bias.requires_grad_(False),
    "hook": lambda n: n.layers[0].activation.register_forward_hook(lambda *_: None),
    "gradient hook": lambda n: n.head.weight.register_hook(lambda grad: -grad),
    "activation": lambda n: setattr(n.layers[1], "activation", nn.Tanh()),
    "norm": lambda n: setattr(n.layers[1], "norm", nn.LayerNorm(100)),
    "dropout": lambda n: setattr(n.layers[0], "dropout", 0.5),
    "layer": lambda n: n.layers.append(nn.Dropout()),
    "forward": lambda n: setattr(n.head, "forward", lambda x: x[:, :10]),
    "no bias": lambda n: setattr(n.head, "bias", None),
    "shape": lambda n: setattr(n, "head", nn.Linear(50, 10)),
    "parameter": lambda n: setattr(n.head, "gain", nn.Parameter(torch.ones(1))),
    "pruned": lambda n: prune.l1_unstructured(n.head, "weight", 0.5),
    "parametrised": lambda n: parametrizations.weight_norm(n.head),
    "double": lambda n: n.double(),
}


@pytest.mark.parametrize("change", CHANGES)
def test_a_changed_network_is_left_to_autograd(change):
    network, images = Mlp(GREY), batch(GREY).images
    assert by_hand.forward(network, images)
    CHANGES[change](network)
    assert by_hand.forward(network, images) is None


def test_a_label_beyond_the_classes_is_refused():
    agent, own = learner("sequential", GREY), batch(GREY)
    agent.begin_stage(Stage(1, (0,), None, True))
    with pytest.raises(IndexError, match="from 0 to 9"):
        agent.learn(Batch(own.images, own.tasks, own.labels + 10, own.ids))


@pytest.mark.parametrize("shape", [(3, 50), (3, 2, 5, 5)])
def test_a_weight_whose_counts_are_cleared_moves_as_under_a_new_adam(shape):
    ours, theirs = (torch.zeros(shape, requires_grad=True) for _ in range(2))
    counting = optimisers.make("adam", [ours], 0.1, 0, 0.9, own_counts=True)
    for step in range(8):
        if step % 4 == 0:
            stock_adam = torch.optim.Adam([theirs], 0.1)
            for values in counting.state[ours].values():
                values.zero_()
        ours.grad = theirs.grad = torch.randn(shape, generator=torch.Generator().manual_seed(step))
        optimisers.step(counting)
        stock_adam.step()
    torch.testing.assert_close(ours, theirs)
