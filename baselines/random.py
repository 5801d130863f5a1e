"""`random`: learns nothing and guesses, which shows the score that chance gives."""

import zlib
from typing import Any

import numpy as np
from torch import Tensor

from seqbench import Batch, Spec


class Random:
    """An agent that guesses at random."""

    def __init__(self, spec: Spec, seed: int) -> None:
        self.spec, self.seed = spec, seed

    def learn(self, batch: Batch) -> None:
        """Ignore the batch."""
        pass

    def predict(self, images: Tensor, tasks: Tensor) -> np.ndarray:
        """Return random logits that depend only on the seed and the image, not on the batch."""
        keys = ([self.seed, zlib.crc32(image.tobytes())] for image in images.cpu().numpy())
        shape = (self.spec.n_tasks, self.spec.n_classes)
        guesses = np.stack([np.random.default_rng(key).random(shape) for key in keys])
        return 0.01 * guesses[:, tasks.tolist()]  # small logits, so the loss is that of chance

    def state_dict(self) -> dict[str, Any]:
        """Return an empty state."""
        return {}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        """Do nothing, since there is no state."""
        pass
