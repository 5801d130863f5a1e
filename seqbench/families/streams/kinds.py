"""Our kinds of stream. Each gives one task's images in one split."""

from __future__ import annotations

import math
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from seqbench.data.keyed import KeyedRandom
from seqbench.engine.plan import Ints
from seqbench.families.streams.tasks import StreamTask, TaskRequest

if TYPE_CHECKING:
    from torch import Tensor


def new_patterns(request: TaskRequest) -> StreamTask:
    """Return plain solids painted with patterns that no earlier task had."""
    return painted(request, request.random("tiles"))


def painted(request: TaskRequest, tiles_random: KeyedRandom) -> StreamTask:
    """Return plain solids, each painted with one of the patterns that `tiles_random` draws."""
    from seqbench.data.scenes import patterns  # it needs torch, and the ids do not

    n, random = len(request.labels), request.random("painting", request.split)
    labels = random.permutations(n) % request.options.patterns
    tiles = patterns.draw_tiles(tiles_random, request.options.patterns)
    places = patterns.places(n, request.options.data_seed, request.split)
    draws = np.column_stack([labels, places, patterns.draw_offsets(random, n)])
    return StreamTask(labels=labels, transform=partial(patterns.paint, tiles), draws=draws)


def permuted(request: TaskRequest) -> StreamTask:
    """Return the images with their pixels in a new order."""
    order = request.random("pixels").permutations(math.prod(request.image_shape[1:]))
    return StreamTask(transform=partial(_reordered, order))


def _reordered(order: Ints, images: Tensor) -> Tensor:
    import torch

    places = torch.from_numpy(order).to(images.device).expand(*images.shape[:2], -1)
    return images.flatten(2).gather(2, places).view_as(images)


def random_labels(request: TaskRequest) -> StreamTask | None:
    """Return the training images with new random labels. Such a task has no held-out images."""
    if request.split != "train":
        return None
    return StreamTask(labels=request.random().integers(0, request.n_classes, len(request.labels)))


def warm_start(request: TaskRequest) -> StreamTask:
    """Return a share of the training images that grows to all of them in the last task."""
    n, options = len(request.labels), request.options
    if request.split != "train" or request.number == options.tasks:
        return StreamTask()
    share = options.share + (1 - options.share) * (request.number - 1) / (options.tasks - 1)
    return StreamTask(KeyedRandom(request.seed, "part").permutations(n)[: round(share * n)])
