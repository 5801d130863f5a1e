"""The work that seqbench and its peers are both given in the speed benchmark."""

from dataclasses import replace
from functools import cache

import torch

import seqbench
from seqbench.engine.batches import BatchMaker
from seqbench.engine.scenario import configured

NOVEL_TASKS = 30
PERMUTED_TASKS = 6
PAPER_BATCH = 300  # the protocol has 1,500, at which stock layers need too much memory
PATH_EPOCHS = 5
PICTURES = 5000


def batches(scenario: seqbench.Scenario) -> BatchMaker:
    """Return the maker of a scenario's batches on the CPU."""
    return BatchMaker(scenario, torch.device("cpu"))


def spec(scenario: seqbench.Scenario) -> seqbench.Spec:
    """Return the facts that an agent is told about a scenario on the CPU."""
    return batches(scenario).spec


@cache
def mastery() -> seqbench.Scenario:
    """Return mastery with one epoch in each of its ten stages, and tests of a single image."""
    return seqbench.make("Mastery-Color-Small-v0", criterion=1e-9, test_size=1)


@cache
def path() -> seqbench.Scenario:
    """Return a path with a few epochs on blurred images and as many on clean ones."""
    return seqbench.make("Path-Blur-Textures-Small-v0", epochs=PATH_EPOCHS)


@cache
def paper_batch() -> tuple[seqbench.Spec, seqbench.Batch]:
    """Return the facts of mastery at Paper size, and one batch of its second stage."""
    sizes = dict.fromkeys(("train_size", "epoch_size", "batch_size"), PAPER_BATCH)
    scenario = seqbench.make("Mastery-Color-Paper-v0", validation_size=1, test_size=1, **sizes)
    return spec(scenario), batches(scenario).batch(scenario.plan(0).epoch(2, 1), None)


@cache
def novel() -> seqbench.Scenario:
    """Return the first tasks of `Novel`."""
    return seqbench.make("Stream-Novel-Patterns-Small-v0", tasks=NOVEL_TASKS)


@cache
def permuted() -> seqbench.Scenario:
    """Return the first tasks of `Permuted` at Paper size, on rendered images of MNIST's shape."""
    rendered = seqbench.make("Stream-Permuted-Shapes-Paper-v0")
    splits = {
        name: seqbench.Split(split.pixels[:, :1, 2:30, 2:30], split.labels)
        for name, split in rendered.data.splits.items()
    }
    source = seqbench.Source(lambda _: seqbench.Data(splits, rendered.data.classes))
    return configured(replace(rendered.registration, source=source), {"tasks": PERMUTED_TASKS})
