"""Switching a module between training and evaluation, without losing its parts' own modes."""

from collections.abc import Iterator
from contextlib import contextmanager

from torch import nn


@contextmanager
def evaluating(network: nn.Module) -> Iterator[None]:
    """Put the network in evaluation mode for a `with` block.

    Afterwards each submodule returns to the mode that it had, which `network.train()` would not do.
    """
    modes = [(module, module.training) for module in network.modules()]
    network.eval()
    try:
        yield
    finally:
        for module, training in modes:
            if module.training != training:
                module.train(training)  # a layer may do more there, such as unmerge an adapter
        for module, training in modes:
            if module.training != training:  # as in a layer that two parents share
                module.training = training


def start_training(network: nn.Module) -> None:
    """Put the network in training mode, except for the parts that are meant to stay as they are.

    If the whole network is in evaluation mode, as a loaded one often is, all but its frozen parts
    switch to training mode. Otherwise every part that is in evaluation mode stays so.
    """
    parts = [network] if network.training else [m for m in network.modules() if _is_frozen(m)]
    held = [module for part in parts for module in part.modules() if not module.training]
    network.train()
    for module in held:
        module.training = False


def _is_frozen(module: nn.Module) -> bool:
    trained = [weight.requires_grad for weight in module.parameters()]
    return bool(trained) and not any(trained)
