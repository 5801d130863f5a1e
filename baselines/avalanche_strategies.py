"""`avalanche-naive`, `-replay`, `-ewc` and `-lwf`: its strategies on the reference learner."""

import warnings
from typing import Any

from torch import Tensor, nn

from seqbench import Batch, Spec, Stage, diagnose
from seqbench.avalanche import StrategyAgent, TaskConditioned  # first: it names a missing extra

# isort: split
from avalanche.training import EWC, LwF, Naive, Replay
from avalanche.training.plugins import EvaluationPlugin

from seqbench_baselines.learner import Learner
from seqbench_baselines.presets import Sequential
from seqbench_baselines.ranges import Count, NonNegative, Positive
from seqbench_baselines.recipe import Recipe


class _OnReference(StrategyAgent):
    """With the reference learner's schedule, and its network made ready for each stage."""

    def __init__(self, spec: Spec, strategy: Any, learner: Learner) -> None:
        super().__init__(spec, strategy)
        self._learner, self._facts = learner, learner.__seqbench_facts__()

    def begin_stage(self, stage: Stage) -> None:
        self._learner.begin_stage(stage)
        super().begin_stage(stage)

    def learn(self, batch: Batch) -> None:
        self._learner.schedule.advance(len(batch))
        super().learn(batch)

    def diagnostics(self, images: Tensor) -> dict[str, float]:
        return diagnose(self.model.network, images)

    def __seqbench_facts__(self) -> dict[str, Any]:
        return self._facts


def _agent(
    kind: Any, spec: Spec, seed: int, lr: float | None, network: Any, **options: Any
) -> StrategyAgent:
    name = f"avalanche-{kind.__name__.lower()}"
    recipe = Recipe({name: Sequential}, spec.reference, {"network": network})
    reference = recipe(spec, seed, lr=lr, network=network, precision="fp32")
    with warnings.catch_warnings(action="ignore"):  # that it has no logger
        evaluator = EvaluationPlugin(loggers=[])
    strategy = kind(
        model=TaskConditioned(reference.network),
        optimizer=reference.optimiser,
        criterion=nn.CrossEntropyLoss(),
        train_mb_size=50,  # of replayed trials and of EWC's importances; the scenario cuts the rest
        evaluator=evaluator,
        **options,
    )
    return _OnReference(spec, strategy, reference)


def naive(spec: Spec, seed: int, lr: Positive | None = None, network: Any = None) -> StrategyAgent:
    return _agent(Naive, spec, seed, lr, network)


def replay(
    spec: Spec, seed: int, lr: Positive | None = None, mem_size: Count = 500, network: Any = None
) -> StrategyAgent:
    return _agent(Replay, spec, seed, lr, network, mem_size=mem_size)


def ewc(
    spec: Spec,
    seed: int,
    lr: Positive | None = None,
    ewc_lambda: NonNegative = 100.0,
    network: Any = None,
) -> StrategyAgent:
    return _agent(EWC, spec, seed, lr, network, ewc_lambda=ewc_lambda)


def lwf(
    spec: Spec,
    seed: int,
    lr: Positive | None = None,
    alpha: NonNegative = 1.0,
    temperature: Positive = 2.0,
    network: Any = None,
) -> StrategyAgent:
    return _agent(LwF, spec, seed, lr, network, alpha=alpha, temperature=temperature)
