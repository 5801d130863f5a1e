"""The networks by name, one file each, with the fast kernels below them."""

from collections.abc import Callable
from dataclasses import replace
from functools import lru_cache, partial
from typing import Any

import torch

from seqbench import InputError, Spec
from seqbench_baselines.networks.architecture import PLAIN, Architecture
from seqbench_baselines.networks.base import Network
from seqbench_baselines.networks.heads import ConvNetHeads
from seqbench_baselines.networks.mastery import MASTERY_LAYOUTS, ReferenceNetwork, mastery_name
from seqbench_baselines.networks.modulated import Modulated
from seqbench_baselines.networks.own import own_network
from seqbench_baselines.networks.plain import MLP_WIDTHS, ConvNet, Mlp
from seqbench_baselines.networks.resnet import RESNET_LAYOUTS, ResNet, resnet_name

NETWORKS: dict[str, Callable[..., Network]] = {
    **{name: partial(ReferenceNetwork, name=name) for name in MASTERY_LAYOUTS},
    **{name: partial(ResNet, name=name) for name in RESNET_LAYOUTS},
    **{name: partial(Mlp, name=name) for name in MLP_WIDTHS},
    "convnet": ConvNet,
    "convnet-heads": ConvNetHeads,
}
TOO_SMALL_FOR_BF16 = (*MLP_WIDTHS, "convnet", "convnet-heads", "resnet-18-slim")
KINDS = {"mastery": mastery_name, "resnet": resnet_name}  # in the id's own size


def require_known(network: Any) -> None:
    """Raise `InputError` unless this names a built-in network or can be a user's own."""
    names = ("reference", *KINDS, *NETWORKS)
    if not (
        callable(network) or (isinstance(network, str) and (":" in network or network in names))
    ):
        raise InputError(
            f"Unknown network {network!r:.80}. Choose from {', '.join(names)}, or give your own as "
            "a function of the spec, or as file.py:function."
        )


def is_ours(network: Any) -> bool:
    """Return whether this is the name of a built-in network."""
    return isinstance(network, str) and ":" not in network


def build(network: Any, spec: Spec, form: Architecture) -> Network:
    """Return the network of this name, or the user's own, with the changes that `form` asks for."""
    require_known(network)
    if not is_ours(network):
        if replace(form, fused=True, modulate=False) != PLAIN:
            raise InputError(
                "Another activation, layer norm, dropout and heads for each task change a "
                "network's layers, which can be done only to ours. Build them into your own, or "
                "drop the option network."
            )
        made = own_network(spec, network)
    else:
        name = KINDS[network](spec) if network in KINDS else network
        if form.task_heads and name not in MASTERY_LAYOUTS:
            raise InputError(
                f"multi-head replaces the task code of the mastery network. {name} has none, and "
                "already has outputs for each task. Use sequential, or network=mastery."
            )
        if form.ensure_norms and name not in RESNET_LAYOUTS:
            form = replace(form, layer_norm=True)
        if form.outputs_per_unit > 1:
            form = replace(form, width=_narrowing(name, spec, form))
        made = NETWORKS[name](spec, form=form)
    if form.modulate and not (is_ours(network) and isinstance(made, ReferenceNetwork)):
        return Modulated(spec, made, None if form.modulate is True else form.modulate)
    return made


@lru_cache(32)
def _narrowing(name: str, spec: Spec, form: Architecture) -> float:
    """Return the largest width at which the network has no more parameters than with ReLU."""

    def count(each: Architecture) -> int:
        with torch.device("meta"):
            return sum(weight.numel() for weight in NETWORKS[name](spec, form=each).parameters())

    most, low, high = count(replace(form, activation=None)), 1 / form.outputs_per_unit, 1.0
    for _ in range(8):
        middle = (low + high) / 2
        low, high = (middle, high) if count(replace(form, width=middle)) <= most else (low, middle)
    return low
