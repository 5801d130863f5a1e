"""How strongly a stage's images are degraded."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from seqbench.data.keyed import KeyedRandom
from seqbench.engine.plan import Ints
from seqbench.families.paths.own_transform import OwnTransform

if TYPE_CHECKING:
    from torch import Tensor

TRANSFORMATIONS = ("blur", "contrast", "shift")


@dataclass(frozen=True)
class Severity:
    """The strength of each transformation, from 1 (the start of a path) to 0 (clean)."""

    blur: float = 0.0
    contrast: float = 0.0
    shift: float = 0.0
    own: float = 0.0
    transform: OwnTransform | None = None

    def draws(self, random: KeyedRandom, n: int, height: int, width: int) -> Ints | None:
        """Return the random numbers [n, 3] for n images, or None if no transformation needs any.

        The first two are offsets down and to the right in whole pixels, uniform within ±shift times
        the image's side. The third seeds the user's transformation.
        """
        if not (self.shift or self.own):
            return None
        reaches = (round(self.shift * height), round(self.shift * width))
        offsets = [random.integers(-reach, reach + 1, n) for reach in reaches]
        return np.stack([*offsets, random.integers(0, 2**31, n)], 1)

    def __call__(self, images: Tensor, draws: Tensor | None = None) -> Tensor:
        """Return the images degraded by each transformation."""
        from seqbench.data import transforms  # it needs torch, and plans do not

        if self.own and self.transform and draws is not None:
            images = self.transform(images, self.own, int(draws[0, 2]))
        images = transforms.contrast(transforms.blur(images, self.blur), self.contrast)
        return transforms.shift(images, draws) if self.shift and draws is not None else images


CLEAN = Severity()
