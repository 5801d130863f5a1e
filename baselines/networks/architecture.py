"""The options through which methods change a built-in network's layers."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any

import torch
from torch import Tensor, nn

from seqbench import InputError


class CRelu(nn.Module):
    """An activation that returns ReLU(x) and ReLU(−x) side by side."""

    has_modes = False

    def forward(self, x: Tensor) -> Tensor:
        """Return twice as many units or channels as `x` has."""
        return torch.cat([x, -x], 1).relu()


@dataclass(frozen=True)
class Architecture:
    """How a built-in network differs from its plain form.

    Args:
        activation: makes a module to use in place of ReLU. The module gets [N, units] or
            [N, channels, H, W], and may multiply the size of dimension 1.
        ensure_norms: the same as `layer_norm`, except that a ResNet keeps its batch norm.
        modulate: the layer, from 1, whose units the task shifts, or True for the last.
        task_heads: in the mastery network, the width of a hidden layer that each task gets for
            itself, with its own outputs.
        fused: use our own CPU kernels.
        width: what the layers are narrowed by where the activation multiplies their outputs.
    """

    activation: Callable[[], nn.Module] | None = None
    layer_norm: bool = False
    ensure_norms: bool = False
    dropout: float = 0.0
    modulate: int | bool = False
    task_heads: int = 0
    fused: bool = True
    width: float = 1.0

    @staticmethod
    def of(options: Mapping[str, Any]) -> "Architecture":
        """Return the architecture that a mechanism's `architecture()` asks for."""
        known = ["crelu", *(each.name for each in fields(Architecture) if each.name != "width")]
        for key in options.keys() - set(known):
            raise InputError(
                f"architecture() returned the unknown key {key!r}. Choose from {', '.join(known)}."
            )
        chosen = {key: value for key, value in options.items() if key != "crelu"}
        if options.get("crelu") and chosen.setdefault("activation", CRelu) is not CRelu:
            raise InputError("crelu and another activation cannot be combined. Keep one.")
        if not 0 <= chosen.get("dropout", 0) < 1:
            raise InputError(f"dropout must be at least 0 and below 1, not {chosen['dropout']}.")
        return Architecture(**chosen)

    @cached_property
    def outputs_per_unit(self) -> int:
        """Return 2 for an activation such as CReLU that doubles the outputs, and 1 for ReLU."""
        with torch.random.fork_rng(devices=[]), torch.device("cpu"), torch.no_grad():
            rows, maps = (self.make_activation()(torch.ones(2, 4, *size)) for size in ((), (3, 3)))
        factor = rows.shape[-1] // 4
        if not factor or (rows.shape, maps.shape) != ((2, 4 * factor), (2, 4 * factor, 3, 3)):
            raise InputError(
                "An activation must keep the shape of its input, or join several results with "
                f"torch.cat(..., dim=1). This one turns [2, 4] into {list(rows.shape)} and "
                f"[2, 4, 3, 3] into {list(maps.shape)}."
            )
        return factor

    def narrowed(self, units: int) -> int:
        """Return how many units a layer has in place of this many in the plain network."""
        return max(1, round(units * self.width))

    def outputs(self, units: int) -> int:
        """Return how many outputs a layer of this many units has after its activation."""
        return self.outputs_per_unit * units

    def make_activation(self, keep_width: bool = False) -> nn.Module:
        """Return a new activation. With `keep_width`, one that would add outputs stays a ReLU."""
        if self.activation is None or (keep_width and self.outputs_per_unit > 1):
            return nn.ReLU()
        is_maker = callable(self.activation) and not isinstance(self.activation, nn.Module)
        try:
            made: Any = self.activation() if is_maker else None
        except TypeError:  # such as torch.tanh, which wants a tensor
            made = None
        if not isinstance(made, nn.Module):
            raise InputError(
                "activation must be a class or a function that returns a new module when it is "
                f"called without arguments, such as torch.nn.GELU. It is {self.activation!r:.80}."
            )
        made.is_activation = True  # type: ignore[assignment]  # for `seqbench.diagnose`
        return made

    def make_norm(self, units: int) -> nn.Module | None:
        """Return layer norm over an image's channels and places, with a scale for each unit."""
        return nn.GroupNorm(1, units) if self.layer_norm else None


PLAIN = Architecture()
