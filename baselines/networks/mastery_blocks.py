"""The convolutional blocks of the mastery network."""

from torch import Tensor, nn
from torch.nn import functional as F

from seqbench_baselines.networks.base import is_hooked
from seqbench_baselines.networks.fast.conv_pool import conv_pool
from seqbench_baselines.networks.fast.relu_norm_pool import conv_relu_norm_pool


def _is_stock(module: nn.Module, kind: type) -> bool:
    """A fused kernel does not call the layers that it stands for, so they must be unchanged."""
    return type(module) is kind and not is_hooked(module)


class Block(nn.Module):
    """A convolution, followed by an activation and batch norm."""

    def __init__(self, conv: nn.Conv2d, activation: nn.Module) -> None:
        super().__init__()
        self.conv, self.activation = conv, activation
        self.norm = nn.BatchNorm2d(conv.out_channels)
        self.tap = nn.Identity()  # where mechanisms see the activations, after any pool

    def linear(self, x: Tensor, fused: bool) -> Tensor:
        """Return the result of the part that comes before the shift."""
        return self.conv(x)

    def finish(self, z: Tensor) -> Tensor:
        """Return the result of the part that comes after the shift."""
        return self._normalise(self.tap(self.activation(z)))

    def _normalise(self, x: Tensor) -> Tensor:
        norm = self.norm
        if x.numel() == x.shape[1] and isinstance(norm, nn.BatchNorm2d):
            # A single value has no statistics of its own.
            return F.batch_norm(x, norm.running_mean, norm.running_var, norm.weight, norm.bias)
        return norm(x)

    def forward(self, x: Tensor, shift: Tensor | None, fused: bool) -> Tensor:
        """Return the block's output. `shift` [N, C] is added before the activation."""
        z = self.linear(x, fused)
        return self.finish(z if shift is None else z + shift[:, :, None, None])


class SmallBlock(Block):
    """A convolution, followed by a max pool, an activation and batch norm."""

    def linear(self, x: Tensor, fused: bool) -> Tensor:
        """Return the pooled convolution, from our fused kernel where that can be used."""
        if fused and _is_stock(self.conv, nn.Conv2d) and self.conv.bias is not None:
            return conv_pool(x, self.conv.weight, self.conv.bias)
        return F.max_pool2d(self.conv(x), 2)


class PaperBlock(Block):
    """A convolution, followed by an activation, batch norm and a max pool."""

    def finish(self, z: Tensor) -> Tensor:
        """Return the result of the activation, batch norm and the pool."""
        active = self.activation(z)
        if is_hooked(self.tap):
            self.tap(F.max_pool2d(active.detach(), 2))
        return F.max_pool2d(self._normalise(active), 2)

    def forward(self, x: Tensor, shift: Tensor | None, fused: bool) -> Tensor:
        """Return the block's output, from our fused kernel where that can be used."""
        conv, norm = self.conv, self.norm
        parts = (conv, self.activation, norm), (nn.Conv2d, nn.ReLU, nn.BatchNorm2d)
        fits = fused and all(map(_is_stock, *parts)) and norm.training and norm.track_running_stats
        if not (fits and norm.momentum) or conv.bias is None:
            return super().forward(x, shift, fused)
        offset = conv.bias if shift is None else conv.bias + shift
        return conv_relu_norm_pool(x, conv.weight, offset, norm, self.tap)
