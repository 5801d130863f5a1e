"""What an agent is told. docs/agents.md has the methods that it must and may have."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Literal

if TYPE_CHECKING:
    import torch
    from torch import Tensor


@dataclass(frozen=True)
class Reference:
    """An id's reference learner: the network and the optimiser that all its baselines share.

    Args:
        network: One of the networks that docs/baselines.md lists.
        optimiser: The name of the optimiser.
        lr: The learning rate.
        weight_decay: The optimiser's weight decay.
        schedule: "cosine" decays the learning rate within each stage of known length.
        restart: Whether each stage gets a new optimiser.
        state_bytes: The size of the learner's state, from which the standard track's cap follows.
            If it is not given, it is measured.
        sgd_momentum: The momentum, if the optimiser is SGD.
    """

    network: str = "mlp"
    optimiser: Literal["adam", "adamw", "sgd"] = "adam"
    lr: float = 1e-3
    weight_decay: float = 0.0
    schedule: Literal["constant", "cosine"] = "constant"
    restart: bool = False
    state_bytes: int | None = None
    sgd_momentum: float = 0.9


@dataclass(frozen=True)
class Spec:
    """The facts of a run that an agent needs to build its network."""

    image_shape: tuple[int, int, int]  # channels, height, width
    n_tasks: int  # task ids are below this
    n_classes: int
    mean: tuple[float, ...]  # of each channel of the clean training images
    std: tuple[float, ...]
    device: torch.device
    size: Literal["small", "paper"] = "small"
    reference: Reference | None = None  # None in a spec that no scenario made
    announced: bool = True  # if not, the task changes within a stage, and nothing says when
    same_labels: bool = False  # the stages show the same labelled images, degraded less and less


@dataclass(frozen=True)
class Stage:
    """The time from one change of task set or data to the next."""

    number: int  # from 1
    tasks: tuple[int, ...]  # those trained in this stage, oldest first
    n_trials: int | None  # None if it depends on the agent
    is_last: bool


@dataclass(frozen=True, eq=False)
class Batch:
    """N trials on M distinct images. The tensors are the agent's to keep or change."""

    distinct_images: Tensor  # [M, C, H, W], float32 in 0..1; each serves N / M trials in a row
    tasks: Tensor  # [N]
    labels: Tensor  # [N]
    ids: Tensor  # [N], each image's row of the training split; in a stream, the trial's number

    def __len__(self) -> int:
        return len(self.tasks)

    @staticmethod
    def join(batches: Sequence[Batch]) -> Batch:
        """Return one batch with the trials of all these, in order."""
        import torch

        parts = [(each.images, each.tasks, each.labels, each.ids) for each in batches]
        return Batch(*map(torch.cat, zip(*parts, strict=True)))

    def take(self, rows: Tensor | slice) -> Batch:
        """Return the trials that an index, a mask or a slice selects."""
        return Batch(self.images[rows], self.tasks[rows], self.labels[rows], self.ids[rows])

    @cached_property
    def image_index(self) -> Tensor:
        """Each trial's row of `distinct_images`, with the shape [N]."""
        return (
            (self.tasks.new_ones(len(self)).cumsum(0) - 1) * len(self.distinct_images) // len(self)
        )

    @cached_property
    def images(self) -> Tensor:
        """The image of each trial, [N, C, H, W]. Shared images are repeated on first use."""
        if len(self.distinct_images) == len(self):
            return self.distinct_images
        return self.distinct_images[self.image_index]
