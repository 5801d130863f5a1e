"""The mlp on plain tensors of double precision, for working out what a method should do."""

import torch
from torch.nn import functional as F

from seqbench import Batch, Reference, Stage
from tests.tiny import batch, learner, spec

LR = 0.1
SGD = spec((1, 4, 4), n_tasks=2, n_classes=3, reference=Reference("mlp", "sgd", LR))
HEADS = spec((1, 8, 8), n_tasks=3, n_classes=3, reference=Reference("convnet-heads", lr=3e-3))
RESNET = spec((3, 12, 12), n_tasks=2, n_classes=3, reference=Reference("resnet-small"))


def stage(number):
    return Stage(number, (number - 1,), None, False)


def plain_sgd(name, facts=SGD, **options):
    return learner(name, facts, momentum=0, **options)


def trials(seed=0, n=12, tasks=(0,), labels=None, facts=SGD):
    """Return a batch whose pixels a memory can store exactly."""
    made = batch(facts, n, tasks, seed)
    labels = made.labels if labels is None else torch.tensor(labels)
    return Batch((made.images * 255).round() / 255, made.tasks, labels, made.ids)


def weights(agent):
    """Return W1, b1, W2, b2, W3, b3."""
    return [w.detach().double().requires_grad_() for w in agent.network.parameters()]


def logits(theta, given, activation=torch.relu):
    x = 2 * given.images.flatten(1).double() - 1
    for n in (0, 2):
        x = activation(F.linear(x, *theta[n : n + 2]))
    return F.linear(x, *theta[4:]).view(len(x), 2, 3)[range(len(x)), given.tasks]


def entropy(theta, given):
    return F.cross_entropy(logits(theta, given), given.labels)


def gradient(loss, theta):
    return torch.autograd.grad(loss, theta)


def descended(theta, grads):
    return [(w - LR * g).detach().requires_grad_() for w, g in zip(theta, grads, strict=True)]


def flat(tensors):
    return torch.cat([each.detach().flatten() for each in tensors])


def assert_weights(agent, expected, atol=3e-7):
    torch.testing.assert_close(flat(weights(agent)), flat(expected), atol=atol, rtol=0)


def counted(agent):
    [counts] = agent.info()["activity"].values()
    return counts
