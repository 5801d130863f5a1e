"""Converting one image to RGB bytes of shape [3, side, side]."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageOps

from seqbench.errors import InputError

Pixels = NDArray[np.uint8]


def exactly(path: Path, shape: tuple[int, int, int]) -> Pixels:
    """Read a public set's image as [C, H, W], and refuse it if it was resized."""
    with opened(path) as image:
        pixels = np.asarray(image.convert("L" if shape[0] == 1 else "RGB"))
    if pixels.shape[:2] != shape[1:]:
        raise InputError(
            f"{path} has {pixels.shape[1]}x{pixels.shape[0]} pixels, and this set's images have "
            f"{shape[2]}x{shape[1]}. Give the original images, or use a Custom id."
        )
    return np.atleast_3d(pixels).transpose(2, 0, 1)


@contextmanager
def opened(path: Path) -> Iterator[Image.Image]:
    """Open an image, and turn any error in reading it into an `InputError` that names it."""
    try:
        with Image.open(path) as image:
            yield image
    except Exception as error:  # each of Pillow's decoders has its own
        reason = "not a known format" if isinstance(error, Image.UnidentifiedImageError) else error
        raise InputError(
            f"Cannot read the image {path} ({reason}). Replace it, or move it out of the folder."
        ) from None


def from_image(image: Image.Image, side: int) -> Pixels:
    """Resize the middle square of an 8-bit image. Transparent parts become white."""
    if image.has_transparency_data:
        white = Image.new("RGBA", image.size, "white")
        image = Image.alpha_composite(white, image.convert("RGBA"))
    square = ImageOps.fit(image.convert("RGB"), (side, side), Image.Resampling.BILINEAR)
    return np.asarray(square).transpose(2, 0, 1)


def from_array(values: np.ndarray, white: float, side: int) -> Pixels:
    """Do as `from_image` for an array in which the value `white` is full brightness."""
    return from_image(Image.fromarray(as_bytes(channels_last(values), white)), side)


def as_bytes(values: np.ndarray, white: float) -> Pixels:
    """Return the values as bytes, scaled so that `white` becomes 255."""
    if values.dtype == np.uint8 and white == 255:
        return values
    return np.rint(values.astype(np.float64) * (255 / white)).clip(0, 255).astype(np.uint8)


def channels_last(values: np.ndarray) -> np.ndarray:
    """Return an image as [H, W], [H, W, 3] or [H, W, 4]."""
    if values.ndim == 3 and values.shape[0] in (1, 3, 4) and values.shape[2] not in (1, 3, 4):
        values = values.transpose(1, 2, 0)
    if values.ndim == 3 and values.shape[2] == 1:
        values = values[..., 0]
    if not values.size or (values.ndim != 2 and values.shape[2:] not in ((3,), (4,))):
        raise ValueError(
            f"its shape is {list(values.shape)}, not [H, W] or that with 1, 3 or 4 channels"
        )
    return values
