"""`random`: the floor. It learns nothing and guesses."""

import zlib
from typing import Any

import numpy as np
from torch import Tensor

from seqbench import Batch, Spec


class Random:
    def __init__(self, spec: Spec, seed: int) -> None:
        self.spec, self.seed = spec, seed

    def learn(self, batch: Batch) -> None:
        pass

    def predict(self, images: Tensor, tasks: Tensor) -> np.ndarray:
        """A guess is drawn from the seed and the image, so it does not depend on the batch."""
        keys = ([self.seed, zlib.crc32(image.tobytes())] for image in images.cpu().numpy())
        shape = (self.spec.n_tasks, self.spec.n_classes)
        guesses = np.stack([np.random.default_rng(key).random(shape) for key in keys])
        return 0.01 * guesses[:, tasks.tolist()]  # small logits, so the loss is that of chance

    def state_dict(self) -> dict[str, Any]:
        return {}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        pass
