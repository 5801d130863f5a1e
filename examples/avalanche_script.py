"""Avalanche in its usual style, and then the same strategy scored under seqbench's rules."""

from avalanche.evaluation.metrics import accuracy_metrics
from avalanche.training import Replay
from avalanche.training.plugins import EvaluationPlugin
from torch import nn, optim

import seqbench
from seqbench.avalanche import StrategyAgent, TaskConditioned, benchmark
from seqbench_baselines import ReferenceNetwork

scenario = seqbench.make("Retention-Color-Small-v2", stages=2, epochs=1, test_size=200)


def make_strategy(spec):
    model = TaskConditioned(ReferenceNetwork(spec))
    return Replay(
        model=model,
        optimizer=optim.Adam(model.parameters(), 1e-3),
        criterion=nn.CrossEntropyLoss(),
        mem_size=200,
        train_mb_size=50,
        eval_mb_size=50,
        evaluator=EvaluationPlugin(accuracy_metrics(stream=True), loggers=[]),
    )


streams = benchmark(scenario, seed=0)
strategy = make_strategy(streams.spec)
for experience in streams.train_stream:
    strategy.train(experience)
    print(strategy.eval(streams.test_stream))

record = seqbench.run(scenario, lambda spec, seed: StrategyAgent(spec, make_strategy(spec)))
print(f"average accuracy {seqbench.score(record)['average_accuracy']:.3f}")
