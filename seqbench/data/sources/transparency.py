"""Telling whether a fourth channel is transparency, or a measurement such as depth or infrared."""

from dataclasses import dataclass

import numpy as np

from seqbench.data.sources.pictures import Pixels
from seqbench.errors import InputError


@dataclass
class FourthChannel:
    """A summary of the fourth channel in a collection of images."""

    clear: int = 0  # pixels at 0
    opaque: int = 0  # pixels at 255
    between: int = 0
    has_colours: bool = False  # whether the first three channels show anything
    hides_colours: bool = False  # whether they show anything where the fourth is 0
    is_declared: bool = True  # whether every image's format says that the channel is alpha

    def add(self, image: Pixels, is_declared: bool) -> None:
        """Include one image. `is_declared` says whether its format calls the channel alpha."""
        colours, fourth = image[..., :3], image[..., 3]
        hidden, n_opaque = colours[fourth == 0], int(np.count_nonzero(fourth == 255))
        self.clear += len(hidden)
        self.opaque += n_opaque
        self.between += fourth.size - len(hidden) - n_opaque
        self.has_colours = self.has_colours or bool((colours != colours[0, 0]).any())
        self.hides_colours = self.hides_colours or bool((hidden != hidden[:1]).any())
        self.is_declared &= is_declared

    def is_alpha(self) -> bool:
        """Decide by the values: transparency is 0 or 255 everywhere but along soft edges."""
        if not self.has_colours:  # a drawing that is stored in the alpha channel alone
            return True
        if self.is_declared:  # but programs also write four bands into an RGBA file
            return self.between <= 9 * (self.clear + self.opaque)
        if 9 * self.opaque <= self.between:
            return False
        if self.between <= min(self.clear, self.opaque) and not self.hides_colours:
            return True
        raise InputError(
            "The fourth channel of the images could be transparency, or a measurement such as "
            "depth or a mask. Set fourth_channel=alpha to lay the images on white, or "
            "fourth_channel=ignore to use the first three channels."
        )
