"""Plugins for training on the plain streams."""

from typing import Any

import numpy as np
import torch
from avalanche.benchmarks.utils.data_loader import TaskBalancedDataLoader
from avalanche.core import SupervisedPlugin
from avalanche.training.plugins import SynapticIntelligencePlugin
from torch.utils.data import DataLoader

from seqbench.avalanche.answers import strategy_answer
from seqbench.engine.batches import BatchMaker
from seqbench.engine.scenario import Scenario
from seqbench.engine.scoring import score_columns
from seqbench.errors import InputError
from seqbench.records.observations import Check
from seqbench.registry import as_scenario

_LOADER_OPTIONS = ("shuffle", "drop_last", "num_workers", "persistent_workers", "pin_memory")


class CopySnapshots(SupervisedPlugin):
    """Makes Avalanche's synaptic intelligence work on the CPU.

    There its snapshots of the weights are views of them, so that it never sees a weight move and
    its penalty is always 0. This plugin replaces each snapshot by a copy, as a GPU would.
    """

    # These hooks come just after the snapshots are taken, wherever the plugin stands in the list.

    def before_training_epoch(self, strategy: Any, **kwargs: Any) -> None:
        """Copy the weights that the penalty pulls towards."""
        for plugin in _with_snapshots(strategy.plugins):
            _copy(plugin.ewc_data[0])

    def before_forward(self, strategy: Any, **kwargs: Any) -> None:
        """Copy the weights as they are before the step."""
        for plugin in _with_snapshots(strategy.plugins):
            _copy(plugin.syn_data["old_theta"])


def _with_snapshots(plugins: list[Any]) -> list[Any]:
    return [each for each in plugins if isinstance(each, SynapticIntelligencePlugin)]


def _copy(snapshots: dict[str, Any]) -> None:
    for each in snapshots.values():
        each.data = each.data.clone()


class KeepProportions(SupervisedPlugin):
    """Replaces Avalanche's default loader, which would oversample until all tasks are equal."""

    def before_training_exp(self, strategy: Any, **kwargs: Any) -> None:
        """Replace the loader by one that shows each example once."""
        if isinstance(strategy.dataloader, TaskBalancedDataLoader):
            given = {name: kwargs[name] for name in _LOADER_OPTIONS if name in kwargs}
            options = strategy._obtain_common_dataloader_parameters(**{"shuffle": True} | given)
            strategy.dataloader = DataLoader(
                strategy.adapted_dataset, strategy.train_mb_size, **options
            )


class MasteryCriterion(KeepProportions):
    """Validates after each epoch of the scenario, and ends the experience when its stage ends.

    Give it the benchmark's scenario and seed, and the strategy enough `train_epochs`. `checks`
    and `mastered` have an entry for each experience trained.
    """

    def __init__(self, scenario: Scenario | str, seed: int = 0) -> None:
        super().__init__()
        self._scenario = as_scenario(scenario)
        if "criterion" not in self._scenario.settings:
            raise InputError(f"{self._scenario.id} has no criterion. Use KeepProportions instead.")
        self._plan = self._scenario.plan(seed)
        self.checks: list[list[Check]] = []
        self.mastered: list[bool] = []

    def before_training_exp(self, strategy: Any, **kwargs: Any) -> None:
        """Begin to count the trials of the experience's stage."""
        super().before_training_exp(strategy, **kwargs)
        self._stage = strategy.experience.current_experience + 1
        stages = self._plan.stages[self._stage - 1 : self._stage]
        if [sorted(stage.tasks) for stage in stages] != [strategy.experience.task_labels]:
            raise InputError(
                "The experience has other tasks. Use the benchmark's scenario and seed, and "
                "leave out tasks_in_order."
            )
        self._epoch_trials = self._plan.epoch(self._stage, 1).tasks.size
        self._tasks = list(stages[0].tasks)
        self._spent = np.zeros(len(self._tasks), np.int64)
        self.checks.append([])

    def after_training_iteration(self, strategy: Any, **kwargs: Any) -> None:
        """Validate if an epoch of the scenario is over, and stop if the stage is."""
        self._spent += (strategy.mb_task_id.cpu().numpy()[:, None] == self._tasks).sum(0)
        checks = self.checks[-1]
        if self._spent.sum() >= (len(checks) + 1) * self._epoch_trials:
            checks.append(self._check(strategy))
            if self._plan.outcome(self._stage, checks) != "continue":
                strategy.stop_training()

    def after_training_exp(self, strategy: Any, **kwargs: Any) -> None:
        """Note whether the stage's tasks were mastered."""
        self.mastered.append(self._plan.outcome(self._stage, self.checks[-1]) == "done")
        # A stop in the last epoch leaves this set, and Avalanche would skip the next experience.
        strategy._stop_training = False

    def _check(self, strategy: Any) -> Check:
        columns = [self._plan.column("validation", self._stage, task) for task in self._tasks]
        batches, chunk = BatchMaker(self._scenario, torch.device("cpu")), self._scenario.chunk_size
        questions = score_columns(batches, "validation", columns, chunk)
        try:
            while ask := next(questions):
                images, tasks = ask.images.to(strategy.device), ask.tasks.tolist()
                ask.logits = strategy_answer(strategy, images, tasks, batches.spec.n_classes)
        except StopIteration as done:
            tally = done.value
        return Check(trials=self._spent.tolist(), validation=tally)
