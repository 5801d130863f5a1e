"""Turning image numbers into tensors on the run's device."""

from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor

from seqbench.agent import Batch, Spec
from seqbench.data.severity import Severity
from seqbench.data.streams import Stream
from seqbench.data.transforms import degrade
from seqbench.errors import InputError
from seqbench.scenarios.plan import Ints, Trials
from seqbench.scenarios.scenario import Scenario


class Feeder:
    """Keeps the images as bytes: mapped on the CPU, copied once to any other device."""

    def __init__(self, scenario: Scenario, device: torch.device) -> None:
        data = scenario.data
        self._scenario, self._device = scenario, device
        try:
            self._pixels = {name: self._put(split.pixels) for name, split in data.splits.items()}
        except torch.OutOfMemoryError:
            raise InputError(
                f"The images do not fit on {device}. Lower train_size, or use another device."
            ) from None
        train = data.splits["train"]
        channels, height, width = train.pixels.shape[1:]
        self.spec = Spec(
            (channels, height, width),
            train.labels.shape[1],
            len(data.classes),
            *data.moments,
            device,
            scenario.entry.size,
        )

    def _put(self, array: np.ndarray) -> Tensor:
        return torch.from_numpy(array).to(self._device)

    def _images(
        self, split: str, ids: Tensor, severity: Severity, offsets: Tensor | None
    ) -> Tensor:
        return degrade(
            self._pixels[split].index_select(0, ids).float().div_(255), severity, offsets
        )

    def batches(
        self, trials: Trials, parts: list[slice], severity: Severity, split: str = "train"
    ) -> Iterator[Batch]:
        """All indices go to the device first, so that no batch waits for the host."""
        labels = self._scenario.data.splits[split].labels[trials.ids[:, None], trials.tasks]
        ids, tasks, answers = map(self._put, (trials.ids, trials.tasks, labels.astype(np.int64)))
        offsets = None if trials.offsets is None else self._put(trials.offsets)
        # Support images are numbered after the training images, never as one of them.
        first = 0 if split == "train" else len(self._pixels["train"])
        numbers = (ids + first)[:, None].expand_as(tasks)
        for part in parts:
            moves = None if offsets is None else offsets[part]
            images = self._images(split, ids[part], severity, moves)
            # Copies: a view would hand the agent the rest of the epoch, and keep it in memory.
            yield Batch(
                images, *(each[part].flatten().clone() for each in (tasks, answers, numbers))
            )

    def batch(self, trials: Trials, severity: Severity, split: str = "train") -> Batch:
        return next(self.batches(trials, [slice(None)], severity, split))

    def images(self, split: str, trials: Trials, severity: Severity) -> Tensor:
        offsets = None if trials.offsets is None else self._put(trials.offsets)
        return self._images(split, self._put(trials.ids), severity, offsets)

    def frozen_offsets(self, split: str, severity: Severity) -> Ints | None:
        """The shifts of a held-out split, which are the same in every run."""
        stream = Stream("frozen shift", self._scenario.rules.data_seed, split)
        return severity.offsets(stream, len(self._pixels[split]), *self.spec.image_shape[1:])

    def held_out(self, split: str, severity: Severity, size: int) -> Iterator[Tensor]:
        """The images of a split in order, `size` at a time."""
        offsets = self.frozen_offsets(split, severity)
        for ids in torch.arange(len(self._pixels[split]), device=self._device).split(size):
            moves = None if offsets is None else self._put(offsets)[ids]
            yield self._images(split, ids, severity, moves)
