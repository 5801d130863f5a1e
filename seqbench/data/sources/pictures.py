"""Bringing any picture to one form: RGB bytes [3, side, side]."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageOps

from seqbench.errors import InputError

Pixels = NDArray[np.uint8]


def from_file(path: Path, side: int) -> Pixels:
    with _opened(path) as image:
        return from_image(image, side)


def exactly(path: Path, shape: tuple[int, int, int]) -> Pixels:
    """A public set's image [C, H, W], which must not have been resized."""
    with _opened(path) as image:
        pixels = np.asarray(image.convert("L" if shape[0] == 1 else "RGB"))
    if pixels.shape[:2] != shape[1:]:
        raise InputError(
            f"{path} has {pixels.shape[1]}x{pixels.shape[0]} pixels, and this set's images have "
            f"{shape[2]}x{shape[1]}. Give the original images, or use a Custom id."
        )
    return np.atleast_3d(pixels).transpose(2, 0, 1)


@contextmanager
def _opened(path: Path) -> Iterator[Image.Image]:
    try:
        with Image.open(path) as image:
            yield image
    except Exception as error:  # each of Pillow's decoders has its own
        reason = "not a known format" if isinstance(error, Image.UnidentifiedImageError) else error
        raise InputError(
            f"Cannot read the image {path} ({reason}). Replace it, or move it out of the folder."
        ) from None


def from_image(image: Image.Image, side: int) -> Pixels:
    """Transparent parts become white. The middle square is kept."""
    image = ImageOps.exif_transpose(image) or image
    if image.mode.startswith(("I", "F")):  # Pillow's own conversion would clip these at 255
        values = np.asarray(image)
        scale = (
            65535 if image.mode.startswith("I") else full_scale(values.min(), values.max(), True)
        )
        return from_array(values, scale, side)
    if image.has_transparency_data:
        white = Image.new("RGBA", image.size, "white")
        image = Image.alpha_composite(white, image.convert("RGBA"))
    square = ImageOps.fit(image.convert("RGB"), (side, side), Image.Resampling.BILINEAR)
    return np.asarray(square).transpose(2, 0, 1)


def from_array(values: np.ndarray, scale: float, side: int) -> Pixels:
    """[H, W], or with 1, 3 or 4 channels first or last, and `scale` for white."""
    if values.ndim == 3 and values.shape[0] in (1, 3, 4) and values.shape[2] not in (1, 3, 4):
        values = values.transpose(1, 2, 0)
    if values.ndim == 3 and values.shape[2] == 1:
        values = values[..., 0]
    if not values.size or (values.ndim != 2 and values.shape[2:] not in ((3,), (4,))):
        raise ValueError(
            f"its shape is {list(values.shape)}, not [H, W] or that with 1, 3 or 4 channels"
        )
    levels = np.rint(values.astype(np.float64) * (255 / scale)).clip(0, 255).astype(np.uint8)
    return from_image(Image.fromarray(levels), side)


def full_scale(low: float, high: float, floating: bool) -> float:
    """The value of white in a collection whose values span low to high."""
    for scale in (1, 255) if floating else (1, 255, 65535):
        if low >= -1e-3 and high <= scale * 1.001:
            return scale
    raise ValueError(
        f"the values span {low:.3g} to {high:.3g}, not 0..1 or 0..255; leave out any normalisation"
    )
