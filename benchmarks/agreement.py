"""Avalanche's own strategies on its own `nc_benchmark`, beside the same on our `Split`.

Both sides have the same images, order of classes, network, optimiser, batches and memory size.

python -m benchmarks.agreement [--seeds N] [--data-dir DIR]
"""

import argparse
import warnings
from typing import Any

import torch
from avalanche.benchmarks import nc_benchmark
from avalanche.training import Naive, Replay
from avalanche.training.plugins import EvaluationPlugin
from torch import Tensor, nn
from torch.utils.data import TensorDataset

import seqbench
from benchmarks import loads
from benchmarks.claims.streams import SPLIT
from seqbench.metrics import mean_interval, paired_interval
from seqbench.reports.tables import with_interval
from seqbench_baselines import ResNet


class _OneTask(nn.Module):
    def __init__(self, spec: seqbench.Spec) -> None:
        super().__init__()
        self.network = ResNet(spec)

    def forward(self, images: Tensor) -> Tensor:
        return self.network.head(self.network.features(images))


def as_dataset(split: seqbench.Split) -> Any:
    made: Any = TensorDataset(
        torch.tensor(split.pixels) / 255, torch.tensor(split.labels[:, 0]).long()
    )
    made.targets = split.labels[:, 0].tolist()
    return made


def theirs(scenario: seqbench.Scenario, agent: str, seed: int) -> float:
    """The final test accuracy on all classes."""
    rules, spec = scenario.rules, loads.spec(scenario)
    train, test = (as_dataset(scenario.data.splits[name]) for name in ("train", "test"))
    stages = (seqbench.stage_dataset(scenario, k + 1, "test", seed) for k in range(rules.tasks))
    order = [label for stage in stages for label in sorted(set(stage.targets))]
    benchmark = nc_benchmark(train, test, rules.tasks, task_labels=False, fixed_class_order=order)
    torch.manual_seed(seed)
    model = _OneTask(spec)
    optimiser = torch.optim.Adam(model.parameters(), scenario.registration.reference.lr)
    kind, own = {"naive": (Naive, {}), "replay": (Replay, {"mem_size": 500})}[agent]
    strategy = kind(
        model=model,
        optimizer=optimiser,
        criterion=nn.CrossEntropyLoss(),
        train_mb_size=rules.batch_size,
        train_epochs=rules.epochs,
        evaluator=EvaluationPlugin(loggers=[]),
        **own,
    )
    for experience in benchmark.train_stream:
        optimiser.state.clear()
        strategy.train(experience)
    with torch.no_grad():
        return float((model.eval()(test.tensors[0]).argmax(1) == test.tensors[1]).double().mean())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--data-dir")
    given = parser.parse_args()
    warnings.simplefilter("ignore")
    torch.set_num_threads(1)
    scenario, seeds = seqbench.make(SPLIT, data_dir=given.data_dir), range(given.seeds)
    print("| method | seqbench | Avalanche | difference |\n" + "| --- " * 4 + "|")
    for agent in ("naive", "replay"):
        runs = (seqbench.run(scenario, f"avalanche-{agent}", seed) for seed in seeds)
        ours = [seqbench.score(record)["final_accuracy"] for record in runs]
        other = [theirs(scenario, agent, seed) for seed in seeds]
        cells = (mean_interval(ours), mean_interval(other), paired_interval(other, ours))
        print("|", agent, *(f"| {with_interval(each, '.3f')}" for each in cells), "|", flush=True)


if __name__ == "__main__":
    main()
