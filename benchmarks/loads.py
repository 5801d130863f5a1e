"""The work that both sides of a race are given."""

from dataclasses import replace
from functools import cache

import torch

import seqbench
from seqbench.engine.batches import BatchMaker
from seqbench.engine.scenario import configured

SMALL_TRIALS = 6000
PATH_EPOCHS = 5
PICTURES = 5000


def batches(scenario: seqbench.Scenario) -> BatchMaker:
    return BatchMaker(scenario, torch.device("cpu"))


def spec(scenario: seqbench.Scenario) -> seqbench.Spec:
    return batches(scenario).spec


@cache
def mastery() -> seqbench.Scenario:
    """Each of the ten stages ends at its first check, and the tests are all but left out."""
    return seqbench.make("Mastery-Color-Small-v0", criterion=1e-9, test_size=1)


@cache
def path() -> seqbench.Scenario:
    return seqbench.make("Path-Blur-Textures-Small-v0", epochs=PATH_EPOCHS)


@cache
def paper_batch() -> tuple[seqbench.Spec, seqbench.Batch]:
    sizes = {"train_size": 1500, "epoch_size": 1500, "validation_size": 1, "test_size": 1}
    scenario = seqbench.make("Mastery-Color-Paper-v0", **sizes)
    return spec(scenario), batches(scenario).batch(scenario.plan(0).epoch(2, 1), None)


@cache
def stream() -> seqbench.Scenario:
    """The published protocol for four tasks, on rendered pictures of MNIST's shape."""
    rendered = seqbench.make("Stream-Permuted-Shapes-Paper-v0")
    splits = {
        name: seqbench.Split(split.pixels[:, :1, 2:30, 2:30], split.labels)
        for name, split in rendered.data.splits.items()
    }
    source = seqbench.Source(lambda _: seqbench.Data(splits, rendered.data.classes))
    return configured(replace(rendered.registration, source=source), {"tasks": 4})
