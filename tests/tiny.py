"""Scenarios shrunk to a few batches, and simple agents to play them."""

import random
from pathlib import Path

import numpy as np
import torch

import seqbench
from seqbench.runner.agents import find_agent

ROOT = Path(__file__).parents[1]
MASTERY = "Mastery-Color-Small-v0"
RETENTION = "Retention-Color-Small-v0"
SIMULTANEOUS = "Simultaneous-Color-Small-v0"
PATH = "Path-Blur-Textures-Small-v0"
NOVEL, UNANNOUNCED = "Stream-Novel-Patterns-Small-v0", "Stream-Unannounced-Patterns-Small-v0"
PERMUTED, RANDOM_LABEL, WARM_START, SPLIT = (
    f"Stream-{kind}-Shapes-Small-v0" for kind in ("Permuted", "RandomLabel", "WarmStart", "Split")
)
SPLIT_DOMAIN, SPLIT_TASK = (f"Stream-Split{kind}-Shapes-Small-v0" for kind in ("Domain", "Task"))
RECURRING = "Stream-Recurring-Patterns-Small-v0"
SPLITS = [SPLIT, SPLIT_DOMAIN, SPLIT_TASK]
STREAMS = [NOVEL, UNANNOUNCED, PERMUTED, RANDOM_LABEL, WARM_START, *SPLITS, RECURRING]
FAMILIES = [MASTERY, RETENTION, SIMULTANEOUS, PATH]
RELEASED_IDS = [
    name
    for name in seqbench.scenario_ids()
    if name.endswith("-v0") and name.startswith(tuple(each[:5] for each in FAMILIES))
    if "CIFAR100" not in name
]

_SHRUNK = {
    **{"train_size": 120, "validation_size": 60, "test_size": 70, "support_size": 30},
    **{"width": 32, "height": 24, "epoch_size": 60, "batch_size": 20, "probe_step": 10},
    **{"stages": 3, "epochs": 2, "max_epochs": 2, "criterion": 0.05, "fixed_budget": 30},
}


def shrunk(scenario_id, **options):
    known = seqbench.make(scenario_id).settings
    if "tasks" in known:
        own = {"tasks": min(known["tasks"], 5), "trials": known["trials"] and 60}
        options = own | options
    return {key: value for key, value in _SHRUNK.items() if key in known} | options


def tiny(scenario_id=MASTERY, **options):
    return seqbench.make(scenario_id, **shrunk(scenario_id, **options))


def flags(scenario_id=MASTERY, **options):
    pairs = shrunk(scenario_id, **options).items()
    return [part for key, value in pairs for part in ("--set", f"{key}={value}")]


def spec(shape=(3, 24, 32), n_tasks=30, n_classes=2, size="small", reference=None):
    moments = (0.5,) * shape[0], (0.2,) * shape[0]
    return seqbench.Spec(shape, n_tasks, n_classes, *moments, torch.device("cpu"), size, reference)


def mastery_spec(shape=(3, 24, 32), size="small"):
    network = "mastery-small-v0" if size == "small" else "mastery-paper"
    return spec(shape, size=size, reference=seqbench.Reference(network, weight_decay=1e-4))


def learner(name, spec, seed=0, **options):
    return find_agent(name, options)(spec, seed)


def batch(spec, n=12, tasks=(0,), seed=0):
    generator = torch.Generator().manual_seed(seed)
    images = torch.rand(n, *spec.image_shape, generator=generator)
    labels = torch.randint(spec.n_classes, (n,), generator=generator)
    ids = torch.arange(n)
    return seqbench.Batch(images, torch.tensor(tasks)[ids % len(tasks)], labels, ids + n * seed)


class Means:
    """Deterministic, and changed by every trial that it sees."""

    def __init__(self, spec, seed):
        self.sums = np.zeros((spec.n_tasks, spec.n_classes, np.prod(spec.image_shape)))

    def learn(self, batch):
        centred = np.asarray(batch.images).reshape(len(batch.images), -1) - 0.5
        self.sums *= 0.9
        np.add.at(self.sums, (np.asarray(batch.tasks), np.asarray(batch.labels)), centred)

    def predict(self, images, tasks):
        centred = np.asarray(images).reshape(len(images), -1) - 0.5
        return np.einsum("np,tcp->ntc", centred, self.sums[np.asarray(tasks)]) / 1000


class Noisy(Means):
    """Draws from all three global generators, in training and in predicting."""

    def noise(self):
        return random.random() + np.random.rand() + float(torch.rand(()))  # noqa: NPY002

    def learn(self, batch):
        super().learn(batch)
        self.sums[:, 0] *= 1 + self.noise() / 10

    def predict(self, images, tasks):
        return super().predict(images, tasks) * (1 + self.noise())

    def state_dict(self):
        return {"sums": self.sums}

    def load_state_dict(self, state):
        self.sums = state["sums"]


def spy(scenario, seed=0, base=Means):
    """The record of a run, and the agent with lists of all that it was given."""
    made = []

    class Spy(base):
        def __init__(self, spec, seed):
            super().__init__(spec, seed)
            self.spec, self.stages, self.batches, self.asked = spec, [], [], []
            made.append(self)

        def begin_stage(self, stage):
            self.stages.append(stage)
            self.batches.append([])

        def learn(self, batch):
            self.batches[-1].append(batch)
            super().learn(batch)

        def predict(self, images, tasks):
            self.asked.append(images)
            return super().predict(images, tasks)

    return seqbench.run(scenario, Spy, seed), made[0]


def oracle(scenario, wrong):
    """An agent that knows every label, but errs on the first `wrong(task, trials)` images of a
    split, where `trials` are the task's in this stage."""
    known = {
        image.tobytes(): (row, labels)
        for split in scenario.data.splits.values()
        for row, (image, labels) in enumerate(zip(split.pixels, split.labels, strict=True))
    }

    class Oracle:
        def __init__(self, spec, seed):
            self.classes = spec.n_classes
            self.begin_stage(None)

        def begin_stage(self, stage):
            self.trials = np.zeros(30, int)

        def learn(self, batch):
            self.trials += np.bincount(batch.tasks, minlength=30)

        def predict(self, images, tasks):
            found = [known[image.tobytes()] for image in (images * 255).round().byte().numpy()]
            errors = [(task, wrong(task, self.trials[task])) for task in tasks.tolist()]
            answers = [[int(labels[t]) + (row < n) for t, n in errors] for row, labels in found]
            return np.eye(self.classes)[np.array(answers) % self.classes] - 1

    return Oracle
