"""Functions that several of the mechanisms use."""

import torch
from torch import nn


def first_layer(network):
    return next(each for each in network.modules() if isinstance(each, nn.Linear | nn.Conv2d))


def swap(network, kind, make):
    for parent in [*network.modules()]:
        for name, child in parent.named_children():
            if type(child) is kind:
                setattr(parent, name, make())


def flat_gradient(network):
    return torch.cat([w.grad.view(-1) for w in network.weights()])


def distance(weights, anchors):
    return sum((w - anchor).square().sum() for w, anchor in zip(weights, anchors, strict=True))
