"""Mechanisms that change losses and batches."""

import collections
import copy
import dataclasses
import enum
import math
import random

import numpy as np
import torch
from torch.nn import functional as F

from seqbench import Batch
from seqbench_baselines import Mechanism, Memory


class LabelSmoothing(Mechanism):
    def change_loss(self, logits, batch, loss):
        return F.cross_entropy(logits, batch.labels, label_smoothing=0.4)


class MasksAbsentClasses(Mechanism):
    def change_loss(self, logits, batch, loss):
        some = batch.take(slice(3))
        absent = ~torch.isin(torch.arange(logits.shape[1]), some.labels)
        return loss + F.cross_entropy(logits[:3].masked_fill(absent, -math.inf), some.labels)


class Mixup(Mechanism):
    def change_batch(self, batch):
        self.share = np.random.beta(2, 2)  # noqa: NPY002
        order = torch.randperm(len(batch))
        self.others = batch.labels[order]
        mixed = self.share * batch.images + (1 - self.share) * batch.images[order]
        return Batch(mixed, batch.tasks, batch.labels, batch.ids)

    def change_loss(self, logits, batch, loss):
        return self.share * loss + (1 - self.share) * F.cross_entropy(logits, self.others)


class EveryKindOfGenerator(Mechanism):
    def __init__(self):
        self.modern, self.legacy = np.random.default_rng(1), np.random.RandomState(2)
        self.history = np.zeros(3)

    def setup(self, network, optimiser):
        self.python, self.torch = random.Random(3), torch.Generator().manual_seed(4)

    def begin_stage(self, network, optimiser, stage):
        [self.of_stage] = self.modern.spawn(1)
        self.beta = torch.distributions.Beta(2.0, float(stage.number))

    def change_batch(self, batch):
        numpy = self.modern.normal() + self.legacy.normal() + self.of_stage.spawn(1)[0].normal()
        others = self.python.gauss(0, 1) + random.random() + float(self.beta.sample())
        self.history[self.steps % 3] += numpy + others
        noise = torch.randn(batch.images.shape, generator=self.torch)
        batch.images.add_(0.1 * math.sin(self.history.sum()) * noise)
        return batch


Example = collections.namedtuple("Example", "image task label id")


class Buffer(list):
    def __init__(self):
        super().__init__()
        self.seen = 0

    def offer(self, item):
        self[self.seen % 7 : self.seen % 7 + 1] = [item]
        self.seen += 1


class ReplayOfNamedTuples(Mechanism):
    def setup(self, network, optimiser):
        self.buffer = Buffer()

    def change_batch(self, batch):
        old = random.sample(self.buffer, min(3, len(self.buffer)))
        for row in zip(batch.images, batch.tasks, batch.labels, batch.ids, strict=True):
            self.buffer.offer(Example(*row))
        if not old:
            return batch
        return Batch.join([batch, Batch(*map(torch.stack, zip(*old, strict=True)))])


class DarkReplay(Mechanism):
    def setup(self, network, optimiser):
        self.memory = Memory(12)

    def change_loss(self, logits, batch, loss):
        self.memory.add(batch, self.random(0, self.steps), logits=logits)
        self.last_loss = loss  # with its graph, as people keep it for their logs
        return loss

    def penalty(self, network, batch):
        old, extras = self.memory.sample(6, self.random(1, self.steps))
        return 3 * F.mse_loss(network(old.images, old.tasks), extras["logits"])


class GathersTwoBatches(Mechanism):
    def setup(self, network, optimiser):
        self.waiting = collections.deque()

    def choose_batches(self, batch):
        self.waiting.append(batch)
        return self.remaining_batches() if len(self.waiting) == 2 else []

    def remaining_batches(self):
        batches = [Batch.join(self.waiting)] if self.waiting else []
        self.waiting.clear()
        return batches


class Phase(enum.Enum):
    LEARN = 1
    CONSOLIDATE = 2


@dataclasses.dataclass(frozen=True)
class Key:
    stage: int
    phase: Phase


def make_key(stage):
    return Key(stage.number, Phase.CONSOLIDATE if stage.number > 1 else Phase.LEARN)


class KeepsBooks(Mechanism):
    @dataclasses.dataclass
    class Entry:
        steps: int = 0
        squash: object = None

    def setup(self, network, optimiser):
        self.books, self.digests = {}, set()

    def begin_stage(self, network, optimiser, stage):
        self.key = make_key(stage)
        self.books[self.key] = self.Entry(squash=torch.tanh if stage.is_last else F.softplus)

    def change_loss(self, logits, batch, loss):
        entry = self.books[self.key]
        entry.steps += 1
        self.digests.add(batch.labels.numpy().tobytes())
        strength = self.key.phase.value * entry.steps / len(self.digests)
        return loss + strength * entry.squash(logits).square().mean()


class TeachersByStage(Mechanism):
    def setup(self, network, optimiser):
        self.teachers = collections.OrderedDict()

    def change_loss(self, logits, batch, loss):
        for stage, teacher in self.teachers.items():
            with torch.no_grad():
                old = teacher(batch.images, batch.tasks).softmax(1)
            loss = loss + stage * F.kl_div(logits.log_softmax(1), old, reduction="batchmean")
        return loss

    def end_stage(self, network, stage, shown):
        self.teachers[stage.number] = copy.deepcopy(network).eval().requires_grad_(False)
