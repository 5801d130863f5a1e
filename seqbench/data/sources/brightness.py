"""Finding the value that means white in a collection of images."""

import math
from dataclasses import dataclass

import numpy as np

from seqbench.errors import InputError

DARK = 32  # of 255: a collection with no brighter pixel looks black
_OVERSHOOT = 0.5  # bicubic and Lanczos resizing leave the range by less than this share of it
_MAX_NEGATIVE = 0.15  # of the positive values' sum; subtracting the mean makes the sums equal


@dataclass
class ValueRange:
    """A summary of the pixel values in some images of one data type."""

    dtype: np.dtype
    low: float = math.inf
    high: float = -math.inf
    negative_sum: float = 0
    total: float = 0

    def add(self, values: np.ndarray) -> None:
        """Include one image's values in the summary."""
        if values.dtype.kind not in "biuf":
            raise ValueError(f"its pixels are of type {values.dtype}, and not real numbers")
        low, high = float(values.min()), float(values.max())
        if not math.isfinite(high - low):
            raise ValueError("it has a value that is nan or infinite")
        self.low, self.high = min(self.low, low), max(self.high, high)
        self.total += float(values.sum(dtype=np.float64))
        if low < 0:
            self.negative_sum -= float(values[values < 0].sum(dtype=np.float64))

    def white(self, highest: float, owner: str) -> float:
        """Return the value of white, or refuse images that were normalised.

        Args:
            highest: The highest value of this data type in any split, so that a dark split is
                scaled like the others.
            owner: Names the images in an error message.
        """
        is_float = self.dtype.kind == "f"
        room = 1 + _OVERSHOOT if is_float else 1
        may_undershoot = is_float
        if self.high <= room:
            white = 1.0
        elif self.dtype == np.uint8 or DARK <= highest <= 255 * room:
            white = 255.0
        elif highest < DARK:  # a scale of its own, such as 0..16
            white, may_undershoot = highest, False
        else:  # a camera with 10, 12, 14 or 16 bits
            white = 2.0 ** int(highest).bit_length() - 1
        is_undershoot = (
            may_undershoot
            and self.low >= -_OVERSHOOT * self.high
            and self.negative_sum <= _MAX_NEGATIVE * (self.total + self.negative_sum)
        )
        if (self.low < -1e-3 and not is_undershoot) or white > 2**16:
            raise InputError(
                f"The pixel values of {owner} span {self.low:.3g} to {self.high:.3g}. Give values "
                "from 0 to 1, to 255 or to 65,535, and leave out any normalisation."
            )
        return white
