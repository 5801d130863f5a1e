"""Turning image numbers into tensors on the run's device."""

from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor

from seqbench.agent import Batch, Spec
from seqbench.engine.plan import Ints, Transform, Trials
from seqbench.engine.scenario import Scenario
from seqbench.errors import InputError


class BatchMaker:
    """Makes batches from a scenario's images, which it keeps as bytes.

    On the CPU the bytes are mapped from their file. To any other device they are copied once.
    """

    def __init__(self, scenario: Scenario, device: torch.device) -> None:
        self.data, self._device, facts = scenario.data, device, scenario.loaded_facts
        try:
            self._pixels = {name: self._put(each.pixels) for name, each in self.data.splits.items()}
        except torch.OutOfMemoryError:
            raise InputError(
                f"The images do not fit on {device}. Lower train_size, or use another device."
            ) from None
        self.spec = Spec(
            facts.image_shape,
            len(facts.tasks),
            len(facts.classes),
            *self.data.moments,
            device,
            scenario.registration.size,
            scenario.registration.reference,
            scenario.family.announces(scenario.rules),
            scenario.family.same_labels,
        )

    def _put(self, array: np.ndarray) -> Tensor:
        return torch.from_numpy(array).to(self._device)

    def _images(
        self, split: str, ids: Tensor, transform: Transform | None, draws: Tensor | None
    ) -> Tensor:
        images = self._pixels[split].index_select(0, ids).float().div_(255)
        if transform is None:
            return images
        changed = transform(images) if draws is None else transform(images, draws)
        if not isinstance(changed, Tensor) or changed.shape != images.shape:
            found = list(changed.shape) if isinstance(changed, Tensor) else type(changed).__name__
            raise InputError(
                f"The transformation gave {found} for images of shape {list(images.shape)}. "
                "Return a tensor of the same shape."
            )
        return changed.float()

    def batches(
        self,
        trials: Trials,
        parts: list[slice],
        transform: Transform | None,
        split: str = "train",
        together: int = 1,
    ) -> Iterator[Batch]:
        """Yield a batch for each part of the trials.

        All indices go to the device first, so that no batch waits for the host. The images of
        `together` neighbouring batches are made at once.
        """
        labels = trials.labelled(self.data.splits[split].labels)
        # Support images are numbered after the training images, never as one of them.
        first = 0 if split == "train" else len(self._pixels["train"])
        numbers = trials.ids + first if trials.numbers is None else trials.numbers
        numbers = np.broadcast_to(numbers[:, None], labels.shape)
        ids, about = self._put(trials.ids), self._put(np.stack([trials.tasks, labels, numbers]))
        draws = None if trials.draws is None else self._put(trials.draws)
        for block in (parts[n : n + together] for n in range(0, len(parts), together)):
            whole = slice(block[0].start, block[-1].stop)
            own_draws = None if draws is None else draws[whole]
            images, facts = self._images(split, ids[whole], transform, own_draws), about[:, whole]
            # Copies: a view would hand the agent the rest of the epoch, and keep it in memory.
            if together == 1:
                yield Batch(images, *(each.clone() for each in facts.flatten(1)))
                continue
            sizes = [part.stop - part.start for part in block]
            for own, part in zip(images.split(sizes), facts.split(sizes, 1), strict=True):
                yield Batch(own.clone(), *part.flatten(1).clone().unbind())

    def batch(self, trials: Trials, transform: Transform | None, split: str = "train") -> Batch:
        """Return all the trials as one batch."""
        return next(self.batches(trials, [slice(None)], transform, split))

    def images(
        self, split: str, ids: Ints, transform: Transform | None = None, draws: Ints | None = None
    ) -> Tensor:
        """Return these images of a split as floats in 0..1, after the transformation."""
        on_device = None if draws is None else self._put(draws)
        return self._images(split, self._put(ids), transform, on_device)
