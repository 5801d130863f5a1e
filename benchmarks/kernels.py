"""Times each of our CPU kernels against torch's stock layers, at the shapes that our networks use.

python -m benchmarks.kernels [WORD]    # only the networks whose names have the word

A time is that of a forward and a backward pass on one thread. The sides run by turns, and each is
timed in the process's CPU time.
"""

import sys
import time
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from statistics import median
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from seqbench import Spec
from seqbench.memory import keep_freed_memory
from seqbench_baselines import Mechanism, Network
from seqbench_baselines.network_maker import NetworkMaker
from seqbench_baselines.networks.fast.backend import has_native_bf16
from seqbench_baselines.networks.fast.conv import Convolution, FastConv2d
from seqbench_baselines.networks.fast.direct import Direct
from seqbench_baselines.networks.fast.winograd import Winograd
from seqbench_baselines.networks.mastery_blocks import PaperBlock, SmallBlock

CASES = [  # the network, the shape of an image, and the batch size
    ("convnet", (3, 32, 32), 32),
    ("resnet-small", (3, 32, 32), 64),
    ("resnet-18", (3, 32, 32), 16),
    ("resnet-18-slim", (3, 32, 32), 10),
    ("mastery-small-v1", (3, 48, 64), 50),
    ("mastery-paper", (3, 120, 160), 50),
]
_TURNS, _SECONDS_A_TURN = 5, 0.025

Pass = Callable[[], Tensor]


class _StockLayers(Mechanism):
    def architecture(self) -> dict[str, Any]:
        return {"fused": False}


def _milliseconds(sides: list[Pass]) -> list[float]:
    """Return the median time of each side's forward pass and the backward pass through it."""
    slopes = torch.randn_like(sides[0]())

    def turn(side: Pass) -> float:
        started, passes = time.process_time(), 0
        while (spent := time.process_time() - started) < _SECONDS_A_TURN or not passes:
            side().backward(slopes)
            passes += 1
        return 1000 * spent / passes

    # The first turn is left out, since a kernel is compiled on its first use.
    _, *turns = ([turn(side) for side in sides] for _ in range(1 + _TURNS))
    return [median(times) for times in zip(*turns, strict=True)]


def _print_race(label: str, stock: Pass, ours: Mapping[str, Pass]) -> None:
    stock_time, *times = _milliseconds([stock, *ours.values()])
    ratios = (f"{name} {stock_time / own:.2f}" for name, own in zip(ours, times, strict=True))
    print(f"| {label} | {stock_time:.2f} ms | {', '.join(ratios)} |", flush=True)


def _layers_with_inputs(network: Network, forward: Pass) -> Iterator[tuple[Any, Tensor]]:
    """Yield each layer or block that has a kernel, with the input that it gets."""
    seen: list[tuple[nn.Module, Tensor]] = []
    for layer in network.modules():
        if isinstance(layer, FastConv2d | SmallBlock | PaperBlock):
            layer.register_forward_pre_hook(lambda layer, given: seen.append((layer, given[0])))
    forward()
    distinct = {(repr(layer), x.shape): (layer, x) for layer, x in seen}
    for layer, x in distinct.values():
        yield layer, x.detach().requires_grad_(x.requires_grad)


def _race_convolution(label: str, conv: Any, x: Tensor) -> None:
    settings = conv.stride, conv.padding
    shapes = x.permute(0, 2, 3, 1).shape[1:], conv.weight.permute(0, 2, 3, 1).shape
    kernels = {"direct": Direct(*shapes, *settings)}
    if Winograd.suits(*shapes, *settings):
        kernels["Winograd"] = Winograd(*shapes)
    given = x, conv.weight, conv.bias
    ours: dict[str, Pass] = {
        name: partial(Convolution.apply, *given, kernel, *settings)
        for name, kernel in kernels.items()
    }
    _print_race(label, partial(F.conv2d, *given, *settings), ours)


def _race_network(name: str, shape: tuple[int, int, int], batch_size: int) -> None:
    spec = Spec(shape, 1, 10, (0.5,) * 3, (0.25,) * 3, torch.device("cpu"))
    ours, stock = (NetworkMaker(spec, 0, name).begin(each) for each in ([], [_StockLayers()]))
    given = torch.rand(batch_size, *shape), torch.zeros(batch_size, dtype=torch.int64)
    label = f"**`{name}`, batches of {batch_size}**"
    _print_race(label, partial(stock, *given), {"whole network": partial(ours, *given)})
    if name == "mastery-paper" and has_native_bf16(spec.device):
        in_bf16 = torch.autocast("cpu", torch.bfloat16)
        sides = [in_bf16(partial(network, *given)) for network in (stock, ours)]
        _print_race("the same in bf16", sides[0], {"whole network": sides[1]})

    for layer, x in _layers_with_inputs(ours, partial(ours, *given)):
        conv = getattr(layer, "conv", layer)
        label = (
            f"{conv.in_channels} to {conv.out_channels} channels on {x.shape[3]}×{x.shape[2]}, "
            f"{conv.kernel_size[1]}×{conv.kernel_size[0]} filters, stride {conv.stride[0]}"
        )
        if conv is layer:
            _race_convolution(label, conv, x)
        else:
            fused = {"fused block": partial(layer, x, None, True)}
            _print_race(label, partial(layer, x, None, False), fused)


def main() -> None:
    """Print a table with a row for each network and for each of its distinct layers."""
    torch.set_num_threads(1)
    keep_freed_memory()
    print("| network or layer | stock layers | how many times as fast ours is |")
    print("| --- | --- | --- |")
    for case in CASES:
        if "".join(sys.argv[1:]) in case[0]:
            _race_network(*case)


if __name__ == "__main__":
    main()
