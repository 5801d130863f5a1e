"""Blur, contrast and shift of whole batches [N, C, H, W] in 0..1, on the batch's device."""

import torch
from torch import Tensor
from torch.nn import functional as F


def blur(images: Tensor, severity: float) -> Tensor:
    """Shrink the images, to a quarter of their side at severity 1, and enlarge them again."""
    size = tuple(images.shape[2:])
    small = tuple(max(1, round(side * (1 - 0.75 * severity))) for side in size)
    if small == size:
        return images
    if images.is_mps:  # PyTorch 2.6 cannot antialias there
        return blur(images.cpu(), severity).to(images.device)
    for step in (small, size):
        images = F.interpolate(images, step, mode="bilinear", antialias=True)
    return images.clamp_(0, 1)


def contrast(images: Tensor, severity: float) -> Tensor:
    """Blend each image with its mean luminance, by 90% at severity 1."""
    if not severity:
        return images
    means = images.mean((2, 3)).unbind(1)
    is_grey = len(means) == 1
    luminance = means[0] if is_grey else 0.299 * means[0] + 0.587 * means[1] + 0.114 * means[2]
    return images.lerp(luminance[:, None, None, None], 0.9 * severity).clamp_(0, 1)


def shift(images: Tensor, offsets: Tensor) -> Tensor:
    """Move each image by its offsets [N, 2], down and to the right, and fill with zeros."""
    for axis in (2, 3):
        side = images.shape[axis]
        source = torch.arange(side, device=images.device) - offsets[:, axis - 2, None]
        source = source[:, None, :, None] if axis == 2 else source[:, None, None, :]
        inside = (source >= 0) & (source < side)
        images = images.gather(axis, source.clamp(0, side - 1).expand_as(images)) * inside
    return images
