"""Converting all of the user's images together, so that they share one scale.

One dark image says nothing about the range of its collection. So 8-bit images are converted at
once, and the others are read a second time when the whole collection has been seen.
"""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

from seqbench.data.sources import OwnOptions, pictures
from seqbench.data.sources.brightness import ValueRange
from seqbench.data.sources.pictures import Pixels
from seqbench.data.sources.transparency import FourthChannel
from seqbench.errors import InputError
from seqbench.notices import log

Picture = Path | Image.Image | np.ndarray


@dataclass(frozen=True)
class Collection:
    """Images that were stored together, such as those of one array or one Dataset."""

    owner: str  # names them in error messages
    read: Callable[[], Iterable[Picture]]  # gives the same images at every call


@contextmanager
def using(item: object) -> Iterator[None]:
    """Turn a TypeError or ValueError into an `InputError` that names the image or label."""
    try:
        yield
    except InputError:
        raise
    except (TypeError, ValueError) as error:
        raise InputError(f"Cannot use {item}: {error}.") from None


def convert(collections: list[Collection], options: OwnOptions) -> list[list[Pixels]]:
    """Return the images of each collection as RGB bytes of shape [3, side, side]."""
    surveys = [_survey(collection, options.image_size) for collection in collections]
    every_range = [each for _, ranges in surveys for each in ranges.values()]
    fourth = FourthChannel()
    on_white: dict[tuple[int, int], Pixels] = {}
    for k, (collection, (pixels, ranges)) in enumerate(zip(collections, surveys, strict=True)):
        whites = {
            dtype: own.white(max(r.high for r in every_range if r.dtype == dtype), collection.owner)
            for dtype, own in ranges.items()
        }
        for n, picture in enumerate(collection.read() if ranges else ()):
            if n in pixels:
                continue
            values = _values(_upright(picture))
            is_array = isinstance(picture, np.ndarray)
            white = 255 if values.dtype == np.uint8 and not is_array else whites[values.dtype]
            image = pictures.as_bytes(values, white)
            if image.shape[2:] == (4,):
                fourth.add(image, is_declared=not is_array)
                if image[..., 3].min() < 255:
                    on_white[k, n] = pictures.from_image(Image.fromarray(image), options.image_size)
                image = image[..., :3]
            pixels[n] = pictures.from_image(Image.fromarray(image), options.image_size)

    if on_white and options.fourth_channel != "ignore":
        if options.fourth_channel == "alpha" or fourth.is_alpha():
            for (k, n), image in on_white.items():
                surveys[k][0][n] = image
        else:
            log.warning(
                "The fourth channel of the images is not transparency. The networks take three "
                "channels, so they see the first three."
            )
    return [[pixels[n] for n in range(len(pixels))] for pixels, _ in surveys]


def _survey(
    collection: Collection, side: int
) -> tuple[dict[int, Pixels], dict[np.dtype, ValueRange]]:
    """Convert the images that need no decision, and summarise the values of the others."""
    pixels: dict[int, Pixels] = {}
    ranges: dict[np.dtype, ValueRange] = {}
    for n, picture in enumerate(collection.read()):
        with using(picture if isinstance(picture, Path) else f"item {n} of {collection.owner}"):
            image = _upright(picture)
            if isinstance(image, Image.Image) and _is_plain(image):
                pixels[n] = pictures.from_image(image, side)
            else:
                values = _values(image)
                ranges.setdefault(values.dtype, ValueRange(values.dtype)).add(values)
    return pixels, ranges


def _upright(picture: Picture) -> Image.Image | np.ndarray:
    if isinstance(picture, Path):
        with pictures.opened(picture) as image:
            return _upright(image)
    if isinstance(picture, Image.Image):
        return ImageOps.exif_transpose(picture) or picture.copy()
    return picture


def _is_plain(image: Image.Image) -> bool:
    """Return whether an image has 8 bits, and no fourth channel that needs a decision."""
    if image.mode == "RGBA":
        return image.getchannel("A").getextrema() == (255, 255)
    return not image.mode.startswith(("I", "F"))


def _values(image: Image.Image | np.ndarray) -> np.ndarray:
    return pictures.channels_last(np.asarray(image))
