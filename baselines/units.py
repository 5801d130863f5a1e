"""Watching a ResNet's units, and replacing some.

The units that can be replaced are the channels between a block's two convolutions. A channel of the
residual stream has several sources, and so no incoming weights of its own.
"""

from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager

import torch
from torch import Tensor, nn

from seqbench_baselines.resnet import Block, ResNet


def blocks(network: ResNet) -> list[Block]:
    return [block for block in network.blocks if isinstance(block, Block)]


@contextmanager
def watching(
    layers: Iterable[nn.Module], measure: Callable[[Tensor], Tensor]
) -> Iterator[list[Tensor]]:
    """Collects `measure(output)` of these layers, in the order in which they run."""
    seen: list[Tensor] = []
    with ExitStack() as hooks:
        for layer in layers:
            hooks.enter_context(
                layer.register_forward_hook(lambda _, __, out: seen.append(measure(out.detach())))
            )
        yield seen


@contextmanager
def watching_activity(network: ResNet) -> Iterator[list[Tensor]]:
    """Collects the mean output of each block's inner units."""
    relus = [block.relu1 for block in blocks(network)]
    with watching(relus, lambda output: output.float().mean((0, 2, 3))) as activity:
        yield activity


def relative_activity(activity: Tensor) -> Tensor:
    return activity / activity.mean().clamp_min(1e-12)


@torch.no_grad()
def replace_units(
    block: Block, fresh: Block, units: Tensor, optimiser: torch.optim.Optimizer
) -> None:
    """Give these units the fresh block's incoming weights, no outgoing ones, and no momentum."""
    rows, columns = (units,), (slice(None), units)
    for name in ("conv1.weight", "norm1.weight", "norm1.bias"):
        block.get_parameter(name)[rows] = fresh.get_parameter(name)[rows]
        _forget(optimiser, block.get_parameter(name), rows)
    for name in ("norm1.running_mean", "norm1.running_var"):
        block.get_buffer(name)[rows] = fresh.get_buffer(name)[rows]
    block.conv2.weight[columns] = 0
    _forget(optimiser, block.conv2.weight, columns)


def _forget(
    optimiser: torch.optim.Optimizer, weight: Tensor, at: tuple[Tensor | slice, ...]
) -> None:
    for moment in ("exp_avg", "exp_avg_sq"):
        optimiser.state[weight][moment][at] = 0
