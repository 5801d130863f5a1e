"""The mastery network: four convolutional blocks, then hidden layers that also get the task."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from seqbench import InputError, Spec
from seqbench_baselines.networks.base import PLAIN, Architecture, CRelu, Standardised
from seqbench_baselines.networks.fast import backend
from seqbench_baselines.networks.fast.conv_pool import conv_pool
from seqbench_baselines.networks.fast.relu_norm_pool import conv_relu_norm_pool
from seqbench_baselines.networks.units import Units


@dataclass(frozen=True)
class Layout:
    filters: tuple[int, ...]
    hidden: tuple[int, ...]
    code: float = 1.0  # the height of the one in the task's one-hot code
    as_published: bool = False  # in the form of its blocks
    code_lr: float | None = None  # see `maml`


LAYOUTS = {
    "mastery-small-v0": Layout((16, 24, 32, 48), (128,) * 3, code=10.0, code_lr=0.01),
    "mastery-small-v1": Layout((16, 24, 32, 48), (512,) * 2, code_lr=0.01),
    "mastery-paper": Layout((16, 32, 48, 64), (512,) * 4, as_published=True),
}
_SHRINK = 16  # the four blocks halve each side


def name_for(spec: Spec) -> str:
    """The id's own, or else the one of its size."""
    reference = spec.reference
    if reference and reference.network in LAYOUTS:
        return reference.network
    small = "mastery-small-v1" if reference and not reference.released_rules else "mastery-small-v0"
    return {"small": small, "paper": "mastery-paper"}[spec.size]


class _Block(nn.Module):
    """Halves the image. `shift` [N, C] is added per channel before the ReLU."""

    def __init__(self, conv: nn.Conv2d) -> None:
        super().__init__()
        self.conv, self.norm = conv, nn.BatchNorm2d(conv.out_channels)
        self.tap = nn.Identity()  # where mechanisms see the activations, after any pool

    def linear(self, x: Tensor, fused: bool) -> Tensor:
        """The part that comes before the shift."""
        return self.conv(x)

    def finish(self, z: Tensor) -> Tensor:
        return self._normalise(self.tap(z.relu_()))

    def _normalise(self, x: Tensor) -> Tensor:
        norm = self.norm
        if x.numel() == norm.num_features:  # one value has no statistics of its own
            return F.batch_norm(x, norm.running_mean, norm.running_var, norm.weight, norm.bias)
        return norm(x)

    def forward(self, x: Tensor, shift: Tensor | None, fused: bool) -> Tensor:
        z = self.linear(x, fused)
        return self.finish(z if shift is None else z + shift[:, :, None, None])


class _SmallBlock(_Block):
    """Convolution, pool, ReLU, batch norm. The shift is the same before and after the pool."""

    def linear(self, x: Tensor, fused: bool) -> Tensor:
        # The fused kernel has one thread, and loses to the library's on more than two.
        if fused and not torch.is_autocast_enabled("cpu") and torch.get_num_threads() <= 2:
            assert self.conv.bias is not None
            return conv_pool(x, self.conv.weight, self.conv.bias)
        return F.max_pool2d(self.conv(x), 2)

    def finish(self, z: Tensor) -> Tensor:
        return self._normalise(self.tap(z.relu()))


class _PaperBlock(_Block):
    """Convolution, ReLU, batch norm, pool."""

    def finish(self, z: Tensor) -> Tensor:
        active = z.relu_()
        if self.tap._forward_pre_hooks:
            self.tap(F.max_pool2d(active.detach(), 2))
        return F.max_pool2d(self._normalise(active), 2)

    def forward(self, x: Tensor, shift: Tensor | None, fused: bool) -> Tensor:
        if not (fused and self.training):
            return super().forward(x, shift, fused)
        assert self.conv.bias is not None
        offset = self.conv.bias if shift is None else self.conv.bias + shift
        return conv_relu_norm_pool(x, self.conv.weight, offset, self.norm, self.tap)


class ReferenceNetwork(Standardised):
    """The network of the mastery paper, or a small form of it: the id's own, or that of its size.

    Args:
        modulate: the convolution, 1 to 4, to which a linear map of the task's code is added.
        dropout: the share dropped after every hidden layer but the first.
        fused: use the CPU kernels of `fast`. They give no second derivatives.
        name: another of its forms.
        form: CReLU and layer norm, which go into the hidden layers.
    """

    codes: Tensor

    def __init__(
        self,
        spec: Spec,
        modulate: int | None = None,
        dropout: float = 0.0,
        fused: bool = True,
        *,
        name: str | None = None,
        form: Architecture = PLAIN,
    ) -> None:
        super().__init__(spec, name or name_for(spec))
        channels, height, width = spec.image_shape
        if min(height, width) < _SHRINK:
            raise InputError(
                f"The mastery network needs images of at least {_SHRINK}x{_SHRINK} pixels, and "
                f"these are {width}x{height}. Use larger images or another network."
            )
        if modulate and modulate > 4:
            raise InputError(
                f"The mastery network has 4 convolutions, so none is layer={modulate}."
            )
        self.modulate, self.dropout = modulate, dropout or form.dropout
        self.fused, self.layout = fused and form.fused, LAYOUTS[self.network_name]
        layout, widths = self.layout, [form.narrowed(n) for n in self.layout.hidden]

        blocks: list[_Block] = []
        for c_in, c_out in zip((channels, *layout.filters), layout.filters, strict=False):
            if blocks or layout.as_published:
                kind = _PaperBlock if layout.as_published else _SmallBlock
                blocks.append(kind(nn.Conv2d(c_in, c_out, 3, padding=1)))
            else:
                blocks.append(_Block(nn.Conv2d(c_in, c_out, 4, stride=2, padding=1)))
        self.blocks = nn.ModuleList(blocks).to(memory_format=backend.memory_format(spec.device))

        # One layer over features and code, held in two parts so that a check can reuse the first.
        n_features = layout.filters[-1] * (height // _SHRINK) * (width // _SHRINK)
        self.from_features = nn.Linear(n_features, widths[0])
        self.from_code = nn.Linear(spec.n_tasks, widths[0], bias=False)
        bound = 1 / math.sqrt(n_features + spec.n_tasks)
        for parameter in (*self.from_features.parameters(), self.from_code.weight):
            nn.init.uniform_(parameter, -bound, bound)
        self.hidden = nn.ModuleList(map(nn.Linear, map(form.outputs, widths), widths[1:]))
        self.output = nn.Linear(form.outputs(widths[-1]), spec.n_classes)
        self.norms = nn.ModuleList(nn.LayerNorm(n) for n in widths if form.layer_norm)
        self._activate = CRelu().forward if form.crelu else torch.relu
        if modulate:
            self.modulation = nn.Linear(spec.n_tasks, layout.filters[modulate - 1], bias=False)
        self.register_buffer("codes", layout.code * torch.eye(spec.n_tasks), persistent=False)

    def find_head(self) -> nn.Module:
        return self.output

    def find_units(self) -> list[Units]:
        blocks = [block for block in self.blocks if isinstance(block, _Block)]
        readers = [*(block.conv for block in blocks[1:]), self.from_features]
        found = [
            Units([block.conv], reader, block.norm, block.tap, interleaved=True)
            for block, reader in zip(blocks, readers, strict=True)
        ]
        incoming = [[self.from_features, self.from_code], *([layer] for layer in self.hidden)]
        for n, reader in enumerate([*self.hidden, self.output]):
            norm = self.norms[n] if self.norms else None
            found.append(Units(incoming[n], reader, norm, interleaved=True))
        return found

    def forward(self, images: Tensor, tasks: Tensor) -> Tensor:
        """Logits [N, classes] for tasks [N], where each of the images has equally many in a row.

        What precedes the task's entry runs once per image.
        """

        def per_trial(x: Tensor) -> Tensor:
            return x[:, None].expand(-1, len(tasks) // len(x), *x.shape[1:]).flatten(0, 1)

        codes, x = self.codes[tasks], self.standardise(images)
        for number, block in enumerate(self.blocks, 1):
            shift = self.modulation(codes) if number == self.modulate else None
            x = block(x if shift is None else per_trial(x), shift, self._fuse(x))
        return self._decide(per_trial(self._embed(x)) + self.from_code(codes))

    def every_task(self, images: Tensor, tasks: Tensor) -> Tensor:
        """Logits [N, T, classes] for all tasks [T]. What precedes the task's entry runs once."""
        codes, x = self.codes[tasks], self.standardise(images)
        blocks = [block for block in self.blocks if isinstance(block, _Block)]
        shared = self.modulate - 1 if self.modulate else len(blocks)
        x = self._through(blocks[:shared], x)
        if self.modulate:
            entry, later = blocks[shared], blocks[shared + 1 :]
            z = entry.linear(x, self._fuse(x))
            maps = (entry.finish(z + shift[:, None, None]) for shift in self.modulation(codes))
            embedded = torch.stack([self._embed(self._through(later, x)) for x in maps], 1)
        else:
            embedded = self._embed(x)[:, None]
        return self._decide(embedded + self.from_code(codes))

    def _fuse(self, x: Tensor) -> bool:
        return self.fused and x.is_cpu and x.dtype != torch.float64

    def _through(self, blocks: list[_Block], x: Tensor) -> Tensor:
        for block in blocks:
            x = block(x, None, self._fuse(x))
        return x

    def _embed(self, x: Tensor) -> Tensor:
        return self.from_features(x.permute(0, 2, 3, 1).flatten(1))

    def _decide(self, x: Tensor) -> Tensor:
        x = self._activate(self.norms[0](x) if self.norms else x)
        for n, layer in enumerate(self.hidden, 1):
            x = layer(x)
            x = self._activate(self.norms[n](x) if self.norms else x)
            if self.dropout:
                x = F.dropout(x, self.dropout, self.training)
        return self.output(x)
