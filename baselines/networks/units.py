"""A layer's units: watching them, and replacing some.

A unit can be replaced if it has incoming weights of its own and feeds one layer. A channel of a
residual stream has several sources, and so is none.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from torch.optim import Optimizer


@dataclass(eq=False)
class Units:
    """The units of one layer, with the modules that feed and read them.

    Args:
        incoming: the layers that have a row of weights for each unit.
        outgoing: the layer that reads them. It may have several inputs for a unit, as after a
            flatten.
        norm: the units' normalisation, if any.
        tap: the module whose input is their activation, if that is normalised before `outgoing`.
        interleaved: whether a unit's inputs of `outgoing` lie a layer's width apart, and not side
            by side.
    """

    incoming: list[Any]
    outgoing: Any
    norm: Any = None
    tap: nn.Module | None = None
    interleaved: bool = False

    def __len__(self) -> int:
        return self.incoming[0].weight.shape[0]

    @property
    def is_batch_normalised(self) -> bool:
        """Whether batch norm centres the units on each batch just before their activation."""
        is_batch_norm = isinstance(self.norm, nn.BatchNorm1d | nn.BatchNorm2d)
        return is_batch_norm and self.norm.training and self.tap is None

    def _by_unit(self, inputs: Tensor) -> Tensor:
        """Reshape [..., inputs] to [..., units, inputs of each unit]."""
        if self.interleaved:
            return inputs.unflatten(-1, (-1, len(self))).transpose(-1, -2)
        return inputs.unflatten(-1, (len(self), -1))

    def outputs(self, tapped: Tensor) -> Tensor:
        """Return the input of the module that reads the units, reshaped to [values, units]."""
        is_map = tapped.ndim == 4 and not isinstance(self.incoming[0], nn.Linear)
        if tapped.shape[1:] == (len(self),):
            return tapped.float()
        values = tapped.movedim(1, -1) if is_map else tapped
        if values.shape[-1] != len(self):
            values = self._by_unit(values).transpose(-1, -2)
        return values.reshape(-1, len(self)).float()

    def outgoing_size(self) -> Tensor:
        """Return each unit's mean absolute outgoing weight."""
        sizes = self.outgoing.weight.detach().abs()
        sizes = sizes.mean([0, *range(2, sizes.ndim)])
        return sizes if sizes.shape[0] == len(self) else self._by_unit(sizes).mean(-1)

    def incoming_weights(self) -> Tensor:
        """Return a copy of the units' incoming weights, as [units, fan-in]."""
        return torch.cat([layer.weight.detach().flatten(1) for layer in self.incoming], 1)

    def _columns(self, chosen: Tensor) -> Tensor:
        weight = self.outgoing.weight
        return self._by_unit(torch.arange(weight.shape[1], device=weight.device))[chosen]

    @torch.no_grad()
    def fold_into_bias(self, chosen: Tensor, mean_outputs: Tensor) -> None:
        """Add these units' mean contribution to the next layer's bias, if it has one."""
        if self.outgoing.bias is not None:
            means = self.norm.bias[chosen] if self.tap else mean_outputs
            weights = self.outgoing.weight[:, self._columns(chosen)]  # [out, chosen, each, ...]
            self.outgoing.bias += weights.flatten(2).sum(2) @ means

    @torch.no_grad()
    def replace(self, chosen: Tensor, fresh: "Units", optimiser: Optimizer) -> None:
        """Give these units fresh incoming weights, no bias, no outgoing weights and no momentum."""
        for layer, new in zip(self.incoming, fresh.incoming, strict=True):
            layer.weight[chosen] = new.weight[chosen]
            if layer.bias is not None:
                layer.bias[chosen] = 0
        for name, values in self.norm.state_dict().items() if self.norm else ():
            if values.ndim:
                values[chosen] = getattr(fresh.norm, name)[chosen]
        for module in (*self.incoming, *([self.norm] if self.norm else [])):
            for weight in module.parameters():
                _forget(optimiser, weight, (chosen,))
        columns = (slice(None), self._columns(chosen).flatten())
        self.outgoing.weight[columns] = 0
        _forget(optimiser, self.outgoing.weight, columns)


def _forget(optimiser: Optimizer, weight: Tensor, at: tuple[Tensor | slice, ...]) -> None:
    for values in optimiser.state.get(weight, {}).values():
        if isinstance(values, Tensor) and values.shape == weight.shape:
            values[at] = 0


@contextmanager
def watching(layers: Sequence[Units], see: Callable[[int, Tensor], None]) -> Iterator[None]:
    """Call `see(layer, outputs [values, units])` whenever one of the layers has run."""

    def hook(number: int, _: nn.Module, given: tuple[Tensor, ...]) -> None:
        see(number, layers[number].outputs(given[0].detach()))

    with ExitStack() as hooks:
        for number, units in enumerate(layers):
            tap = units.tap or units.outgoing
            hooks.enter_context(tap.register_forward_pre_hook(partial(hook, number)))
        yield
