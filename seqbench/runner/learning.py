"""Whether an agent can learn at all, tried on a tiny task that any working learner masters."""

from dataclasses import replace
from statistics import fmean
from typing import Any

import numpy as np
import torch

from seqbench.agent import Stage
from seqbench.data.keyed import KeyedRandom
from seqbench.data.source import Source
from seqbench.data.splits import Data, DataFacts, Split
from seqbench.engine.machine import Run
from seqbench.engine.plan import Column, Plan, Trials
from seqbench.engine.scenario import Scenario
from seqbench.family import Family
from seqbench.options import Options
from seqbench.runner.agents import AgentMaker
from seqbench.runner.driver import Driver

REQUIRED_ACCURACY = 0.75
BATCHES = (10, 50, 250)  # the length of each attempt; a longer one follows only after a failure

_OPTIONS = Options(batch_size=20, train_size=200, validation_size=2, test_size=40)


def easy_accuracy(maker: AgentMaker, scenario: Scenario, device: torch.device, seed: int) -> float:
    """Return the agent's test accuracy after training to tell dark images from light ones.

    The images have the scenario's shape, and the agent is told its numbers of tasks and classes.
    An untrained network may separate such images by luck. So the agent is trained twice, the
    second time with the two labels swapped, and one that ignores labels averages at most 0.5.
    """
    data, best = _dark_and_light(scenario.facts), 0.0
    for n_batches in BATCHES:
        tasks = (_EasyTask(scenario, n_batches, is_swapped) for is_swapped in (False, True))
        accuracy = fmean(_accuracy(maker, Run(task.on(data), seed, device)) for task in tasks)
        if (best := max(best, accuracy)) >= REQUIRED_ACCURACY:
            break
    return best


def _accuracy(maker: AgentMaker, run: Run) -> float:
    run.warns_of_probabilities, driver = False, Driver(run, maker)
    for event in run.events():
        driver.handle(event)
    test = run.observations.stages[-1].test
    assert test
    return test.accuracy[0]


def _dark_and_light(facts: DataFacts) -> Data:
    """Return noisy images: dark with horizontal stripes, or light with vertical stripes.

    The stripes keep the classes apart for an agent that normalises each image's brightness.
    """
    rows, columns = np.indices(facts.image_shape[1:]) // 2 % 2
    patterns, splits = np.stack([70 * rows, 150 + 70 * columns]), {}
    for name, n in _OPTIONS.sizes.items():
        labels = np.arange(n) % 2
        noise = KeyedRandom("easy task", name).integers(0, 30, n, *facts.image_shape)
        splits[name] = Split((patterns[labels, None] + noise).astype(np.uint8), labels)
    return Data(splits, ("dark", "light"))


class _EasyTask(Family):
    """One stage of the scenario's first task id, with the easy images in place of its own."""

    name = "easy-task"

    def __init__(self, like: Scenario, n_batches: int, is_swapped: bool) -> None:
        self._like, self._n_batches, self._is_swapped = like, n_batches, is_swapped

    def on(self, data: Data) -> Scenario:
        source = Source(lambda _: data)
        known = replace(self._like.registration, family=self, source=source, defaults={})
        return Scenario(known, _OPTIONS)

    def announces(self, rules: Any) -> bool:
        return self._like.family.announces(self._like.rules)

    def relabelled(self, facts: DataFacts, rules: Any) -> DataFacts:
        return replace(facts, tasks=self._like.facts.tasks, classes=self._like.facts.classes)

    def plan(self, scenario: Scenario, seed: int) -> Plan:
        return _EasyPlan(scenario, self._n_batches * _OPTIONS.batch_size, self._is_swapped)


class _EasyPlan(Plan):
    def __init__(self, scenario: Scenario, n_trials: int, is_swapped: bool) -> None:
        self.stages = [Stage(1, (0,), n_trials, True)]
        self._n_epochs = n_trials // _OPTIONS.train_size
        self._labels = {name: scenario.labels(name)[:, 0] ^ is_swapped for name in _OPTIONS.sizes}

    def most_epochs(self, stage: int) -> int:
        return self._n_epochs

    def epoch(self, stage: int, epoch: int) -> Trials:
        rows = KeyedRandom("easy task", epoch).permutations(_OPTIONS.train_size)
        return Trials(rows, labels=self._labels["train"][rows])

    def column(self, split: str, stage: int, task: int) -> Column:
        return Column(labels=self._labels[split])
