"""A whole family: each stage teaches two new classes, and the old ones are not shown again.

pip install ./examples/pairs_package
seqbench run Pairs-Textures-Small-v0 --agent replay
"""

from statistics import fmean
from typing import ClassVar

import numpy as np
from pydantic import Field

import seqbench


class PairsOptions(seqbench.Options):
    stages: int = Field(5, ge=1, le=5)
    """Pairs of classes."""
    epochs: int = Field(10, ge=1)
    """Passes over each stage's images."""
    joint: bool = False
    """The control: a stage also shows all earlier classes."""


class PairsPlan(seqbench.Plan):
    def __init__(self, rules: PairsOptions, data: seqbench.Data, seed: int) -> None:
        self.rules, self.data, self.seed = rules, data, seed
        self.classes = seqbench.KeyedRandom(seed, "classes").permutations(len(data.classes))
        self.stages = [
            seqbench.Stage(k, (0,), rules.epochs * len(self.shown(k)), k == rules.stages)
            for k in range(1, rules.stages + 1)
        ]

    def rows(self, split: str, first: int, last: int) -> np.ndarray:
        """The images of these stages' classes."""
        labels = self.data.splits[split].labels[:, 0]
        return np.flatnonzero(np.isin(labels, self.classes[2 * first - 2 : 2 * last]))

    def shown(self, stage: int) -> np.ndarray:
        return self.rows("train", 1 if self.rules.joint else stage, stage)

    def most_epochs(self, stage: int) -> int:
        return self.rules.epochs

    def epoch(self, stage: int, epoch: int) -> seqbench.Trials:
        rows, random = self.shown(stage), seqbench.KeyedRandom(self.seed, stage, epoch)
        return seqbench.Trials(rows[random.permutations(len(rows))])

    def column(self, split: str, stage: int, task: int) -> seqbench.Column:
        return seqbench.Column(task, self.rows(split, stage, stage))


class Pairs(seqbench.Family):
    name = "pairs"
    options = PairsOptions
    measures = (
        seqbench.Measure("final_accuracy", lower_is_better=False),
        seqbench.Measure("first_pair_accuracy", lower_is_better=False),
    )
    control: ClassVar = {"joint": True}

    def plan(self, scenario: seqbench.Scenario, seed: int) -> seqbench.Plan:
        return PairsPlan(scenario.rules, scenario.data, seed)

    def score(self, record: seqbench.Record) -> dict[str, float]:
        last = record.tests[-1].accuracy
        return {"final_accuracy": fmean(last), "first_pair_accuracy": last[0]}


seqbench.register(
    "Pairs-Textures-Small-v0",
    Pairs(),
    source="Textures",
    defaults={"train_size": 1500, "validation_size": 200, "test_size": 500},
    reference=seqbench.Reference("convnet", lr=3e-3),
)
