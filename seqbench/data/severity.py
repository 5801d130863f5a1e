"""How strongly images are degraded."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from seqbench.data.streams import Stream


class Severity(NamedTuple):
    """Of each transformation, from 1 (the start of a path) to 0 (clean)."""

    blur: float = 0.0
    contrast: float = 0.0
    shift: float = 0.0

    def offsets(self, stream: Stream, n: int, height: int, width: int) -> NDArray[np.int64] | None:
        """[n, 2] whole pixels down and to the right, uniform within ±shift times the side."""
        if not self.shift:
            return None
        reaches = (round(self.shift * height), round(self.shift * width))
        return np.stack([stream.integers(-reach, reach + 1, n) for reach in reaches], 1)


CLEAN = Severity()
