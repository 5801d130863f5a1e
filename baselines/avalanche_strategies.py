"""Avalanche's Naive, Replay, EWC and LwF strategies, with a scenario's reference learner."""

import warnings
from typing import Any

from torch import Tensor, nn

from seqbench import Batch, Shown, Spec, Stage, diagnose
from seqbench.avalanche import StrategyAgent, TaskConditioned  # first: it names a missing extra

# isort: split
from avalanche.training import EWC, LwF, Naive, Replay
from avalanche.training.plugins import EvaluationPlugin

from seqbench_baselines.learner import Learner
from seqbench_baselines.ranges import Count, NonNegative, Positive


class _OnReference(StrategyAgent):
    """Runs a strategy with the reference learner's network and learning-rate schedule."""

    def __init__(self, spec: Spec, strategy: Any, learner: Learner) -> None:
        super().__init__(spec, strategy)
        self._learner = learner

    def begin_stage(self, stage: Stage) -> None:
        self._learner.begin_stage(stage)
        super().begin_stage(stage)

    def learn(self, batch: Batch) -> None:
        self._learner.schedule.advance(len(batch))
        with self._learner.observing():
            super().learn(batch)

    def before_check(self) -> None:
        self._learner.before_check()

    def end_stage(self, stage: Stage, shown: Shown) -> None:
        with self._learner.observing(for_statistics=False):
            super().end_stage(stage, shown)

    def diagnostics(self, images: Tensor) -> dict[str, float]:
        return diagnose(self.model.network, images)

    def info(self) -> dict[str, Any]:
        return self._learner.info()


def _agent(
    kind: Any, spec: Spec, seed: int, lr: float | None, network: Any, **options: Any
) -> StrategyAgent:
    reference = Learner(spec, seed, lr=lr, network=network, precision="fp32")
    with warnings.catch_warnings(action="ignore"):  # that it has no logger
        evaluator = EvaluationPlugin(loggers=[])
    strategy = kind(
        model=TaskConditioned(reference.network),
        optimizer=reference.optimiser,
        criterion=nn.CrossEntropyLoss(),
        train_mb_size=50,  # used for replay and EWC's importances; the scenario sets other batches
        evaluator=evaluator,
        **options,
    )
    return _OnReference(spec, strategy, reference)


def naive(spec: Spec, seed: int, lr: Positive | None = None, network: Any = None) -> StrategyAgent:
    """Make `avalanche-naive`, which trains on each batch with no protection from forgetting."""
    return _agent(Naive, spec, seed, lr, network)


def replay(
    spec: Spec, seed: int, lr: Positive | None = None, mem_size: Count = 500, network: Any = None
) -> StrategyAgent:
    """Make `avalanche-replay`, which stores `mem_size` earlier examples and replays them."""
    return _agent(Replay, spec, seed, lr, network, mem_size=mem_size)


def ewc(
    spec: Spec,
    seed: int,
    lr: Positive | None = None,
    ewc_lambda: NonNegative = 1.0,  # each stage adds a penalty, so 100 stops learning on `Novel`
    network: Any = None,
) -> StrategyAgent:
    """Make `avalanche-ewc`, elastic weight consolidation with a penalty of weight `ewc_lambda`."""
    return _agent(EWC, spec, seed, lr, network, ewc_lambda=ewc_lambda)


def lwf(
    spec: Spec,
    seed: int,
    lr: Positive | None = None,
    alpha: NonNegative = 1.0,
    temperature: Positive = 2.0,
    network: Any = None,
) -> StrategyAgent:
    """Make `avalanche-lwf`, which distils from the previous stage's network with weight `alpha`."""
    return _agent(LwF, spec, seed, lr, network, alpha=alpha, temperature=temperature)
