"""The three scenarios of forgetting, against Avalanche's own benchmark and metrics."""

import pytest
import torch
from avalanche.benchmarks import nc_benchmark
from avalanche.evaluation.metrics import accuracy_metrics, bwt_metrics, forgetting_metrics
from avalanche.models import MTSimpleMLP
from avalanche.training import Naive
from avalanche.training.plugins import EvaluationPlugin
from torch import nn

import seqbench
from benchmarks.agreement import as_dataset
from seqbench.avalanche import StrategyAgent, benchmark
from tests.tiny import SPLIT, SPLIT_TASK, SPLITS, tiny

ORDER = [7, 2, 9, 0, 3, 1, 4, 8, 6, 5]
OF_BENCHMARKS = (
    *("n_classes", "n_experiences", "n_classes_per_exp", "task_labels", "class_mapping"),
    *("classes_order", "classes_order_original_ids", "original_classes_in_exp"),
)
OF_EXPERIENCES = (
    *("task_labels", "classes_in_this_experience"),
    *("previous_classes", "classes_seen_so_far"),
)


def their_benchmark(scenario, test="test"):
    return nc_benchmark(
        *(as_dataset(scenario.data.splits[name]) for name in ("train", test)),
        n_experiences=5,
        task_labels=scenario.id == SPLIT_TASK,
        fixed_class_order=ORDER,
        class_ids_from_zero_in_each_exp=scenario.id != SPLIT,
    )


def items(experience):
    return sorted((x.numpy().tobytes(), int(y), int(task)) for x, y, task in experience.dataset)


@pytest.mark.parametrize("scenario_id", SPLITS)
def test_the_benchmark_is_the_one_that_avalanche_would_make(scenario_id):
    scenario = tiny(scenario_id, order=ORDER)
    ours, theirs = benchmark(scenario), their_benchmark(scenario)
    for name in OF_BENCHMARKS:
        assert [getattr(ours, name)] == [getattr(theirs, name)], name
    for own, other in (
        *zip(ours.train_stream, theirs.train_stream, strict=True),
        *zip(ours.test_stream, theirs.test_stream, strict=True),
        *zip(ours.valid_stream, their_benchmark(scenario, "validation").test_stream, strict=True),
    ):
        assert items(own) == items(other) and own.task_label == other.task_label
        for name in OF_EXPERIENCES:
            assert getattr(own, name) == sorted(getattr(other, name)), name


@pytest.mark.parametrize("scenario_id", SPLITS)
def test_the_matrix_and_its_metrics_are_avalanches(scenario_id):
    scenario, results = tiny(scenario_id, order=ORDER, test_size=200), []
    tests = their_benchmark(scenario).test_stream

    class Evaluated(StrategyAgent):
        def end_stage(self, stage, shown):
            super().end_stage(stage, shown)
            results.append(self.strategy.eval(tests[: stage.number]))

    def agent(spec, seed):
        n = 3 * 32 * 32
        linear = nn.Sequential(nn.Flatten(), nn.BatchNorm1d(n), nn.Linear(n, spec.n_classes))
        model = MTSimpleMLP(n, hidden_size=32) if spec.n_tasks > 1 else linear
        kinds = accuracy_metrics, forgetting_metrics, bwt_metrics
        metrics = [kind(experience=True, stream=True) for kind in kinds]
        optimiser = torch.optim.Adam(model.parameters())
        evaluator = EvaluationPlugin(*metrics, loggers=[])
        return Evaluated(spec, Naive(model=model, optimizer=optimiser, evaluator=evaluator))

    score = seqbench.score(seqbench.run(scenario, agent))
    matrix = [
        [value for key, value in each.items() if key.startswith("Top1_Acc_Exp/eval")]
        for each in results
    ]
    for number, (own, other) in enumerate(zip(score["accuracy_matrix"], matrix, strict=True), 1):
        assert own[:number] == pytest.approx(other)
    last = {key.partition("/")[0]: value for key, value in results[-1].items() if "eval" in key}
    assert score["backward_transfer"] == pytest.approx(last["StreamBWT"]) != 0
    # Avalanche measures forgetting from a task's first score, and we from its best.
    assert -score["backward_transfer"] == pytest.approx(last["StreamForgetting"])
    assert score["final_accuracy"] == pytest.approx(last["Top1_Acc_Stream"])
