"""The networks by name, one file each, with the fast kernels below them."""

import copy
from collections.abc import Callable
from dataclasses import replace
from functools import lru_cache, partial
from typing import Any

import torch

from seqbench import InputError, Spec
from seqbench_baselines.networks import mastery, resnet
from seqbench_baselines.networks.base import PLAIN, Architecture, Network
from seqbench_baselines.networks.heads import ConvNetHeads
from seqbench_baselines.networks.modulated import Modulated
from seqbench_baselines.networks.own import Own
from seqbench_baselines.networks.plain import ConvNet, Mlp

NETWORKS: dict[str, Callable[..., Network]] = {
    **{name: partial(mastery.ReferenceNetwork, name=name) for name in mastery.LAYOUTS},
    **{name: partial(resnet.ResNet, name=name) for name in resnet.LAYOUTS},
    "mlp": Mlp,
    "convnet": ConvNet,
    "convnet-heads": ConvNetHeads,
}
TOO_SMALL_FOR_BF16 = ("mlp", "convnet", "convnet-heads")
KINDS = {"mastery": mastery.name_for, "resnet": resnet.name_for}  # in the id's own size


def require_known(network: Any) -> None:
    names = ("reference", *KINDS, *NETWORKS)
    if not (
        callable(network) or (isinstance(network, str) and (":" in network or network in names))
    ):
        raise InputError(
            f"Unknown network {network!r:.80}. Choose from {', '.join(names)}, or give your own as "
            "a function of the spec, or as file.py:function."
        )


def is_ours(network: Any) -> bool:
    return isinstance(network, str) and ":" not in network


def build(network: Any, spec: Spec, form: Architecture, modulate: int | bool = False) -> Network:
    """`modulate` is a layer, or True for the last that can be."""
    require_known(network)
    layer = None if modulate is True else modulate
    if is_ours(network):
        name = KINDS[network](spec) if network in KINDS else network
        form = replace(form, width=_crelu_width(name, spec, form)) if form.crelu else form
        if name in mastery.LAYOUTS:
            return NETWORKS[name](spec, form=form, modulate=(layer or 4) if modulate else None)
        made = NETWORKS[name](spec, form=form)
    elif replace(form, fused=True) != PLAIN:
        raise InputError(
            "crelu, layer-norm and dropout change a network's layers, which can be done only to "
            "ours. Build them into your own, or drop the option network."
        )
    else:
        made = Own(
            spec, copy.deepcopy(network) if isinstance(network, torch.nn.Module) else network
        )
        made = made.own.module if isinstance(made.own.module, Network) else made
        made.network_name = getattr(made, "network_name", type(made).__name__)
    return Modulated(spec, made, layer) if modulate else made


@lru_cache(32)
def _crelu_width(name: str, spec: Spec, form: Architecture) -> float:
    """The widest at which the network has no more parameters than without CReLU."""

    def count(each: Architecture) -> int:
        with torch.device("meta"):
            return sum(weight.numel() for weight in NETWORKS[name](spec, form=each).parameters())

    most, low, high = count(replace(form, crelu=False)), 0.5, 1.0
    for _ in range(8):
        middle = (low + high) / 2
        low, high = (middle, high) if count(replace(form, width=middle)) <= most else (low, middle)
    return low
