"""Every strategy of Avalanche: on its own benchmark, on our streams, and scored.

The table of docs/avalanche.md is what this finds. SEQBENCH_REWRITE=1 rewrites it.
"""

import inspect
import os
import re
import runpy
import traceback
from functools import partial

import pytest
import torch
from avalanche import models, training
from avalanche.benchmarks import nc_benchmark, ni_benchmark
from avalanche.benchmarks.utils import _make_taskaware_tensor_classification_dataset as as_dataset
from avalanche.evaluation.metrics import accuracy_metrics
from avalanche.models.packnet import PackNetModel
from avalanche.training.plugins import EvaluationPlugin
from avalanche.training.templates import BaseTemplate
from torch import nn

import seqbench
from seqbench.avalanche import StrategyAgent, benchmark
from tests.tiny import PATH, RETENTION, ROOT, tiny

NEED_DOWNLOADS = {"AR1", "ExpertGateStrategy", "LearningToPrompt"}
NO_CLASSIFIERS = {"AETraining", "VAETraining"}
EVERY = sorted(
    name
    for name, kind in vars(training).items()
    if inspect.isclass(kind) and issubclass(kind, BaseTemplate) and "supervised" in kind.__module__
)
TRIED = sorted(set(EVERY) - NEED_DOWNLOADS - NO_CLASSIFIERS)
SIDE, WIDTH = 32, 16
INPUTS = 3 * SIDE * SIDE
OPTIONS = {
    "AGEM": {"patterns_per_exp": 10, "sample_size": 6},
    "BiC": {"mem_size": 100, "val_percentage": 0.2, "stage_2_epochs": 1},
    "CWRStar": {"cwr_layer_name": "classifier"},
    "CoPE": {"mem_size": 40},
    "EWC": {"ewc_lambda": 10},
    "GEM": {"patterns_per_exp": 10},
    "GSS_greedy": {
        "mem_size": 200,
        "mem_strength": 2,
        "train_mb_size": 5,
        "input_size": [3, SIDE, SIDE],
    },
    "LFL": {"lambda_e": 0.1},
    "LwF": {"alpha": 1, "temperature": 2},
    "MER": {"n_inner_steps": 2},
    "MIR": {"mem_size": 40, "subsample": 10},
    "PackNet": {"post_prune_epochs": 1, "prune_proportion": 0.5, "train_epochs": 2},
    "SCR": {"batch_size_mem": 10},
    "SynapticIntelligence": {"si_lambda": 1},
}


def strategy_of(name, n_classes, multi_task):
    """With the kind of model that the strategy is written for."""
    torch.manual_seed(0)
    features = nn.Sequential(nn.Flatten(), nn.Linear(INPUTS, WIDTH), nn.ReLU())
    options = {
        "train_mb_size": 20,
        "eval_mb_size": 50,
        "evaluator": EvaluationPlugin(accuracy_metrics(experience=True), loggers=[]),
    } | OPTIONS.get(name, {})
    make, criterion = getattr(training, name), nn.CrossEntropyLoss()
    if name == "StreamingLDA":
        sizes = {"input_size": WIDTH, "num_classes": n_classes}
        return make(slda_model=features, criterion=criterion, **sizes, **options)
    model = {
        "PackNet": lambda: PackNetModel(models.SimpleMLP(n_classes, INPUTS, WIDTH, drop_rate=0)),
        "PNNStrategy": lambda: models.PNN(1, INPUTS, WIDTH),
        "SCR": lambda: models.SCRModel(features, nn.Linear(WIDTH, WIDTH)),
        "CoPE": lambda: models.SimpleMLP(100, INPUTS, WIDTH, drop_rate=0),
    }.get(name, lambda: None)()
    if name in ("FeatureReplay", "ER_AML", "ICaRL"):
        model = models.SimpleMLP(n_classes, INPUTS, WIDTH, drop_rate=0)
        model.features = nn.Sequential(nn.Flatten(), model.features)
    elif model is None and multi_task:
        model = models.MTSimpleMLP(INPUTS, WIDTH)
    elif model is None:
        model = models.SimpleMLP(n_classes, INPUTS, WIDTH, drop_rate=0)
    options["optimizer"] = torch.optim.SGD(model.parameters(), 0.02)
    if name == "ICaRL":
        parts = {"feature_extractor": model.features, "classifier": model.classifier}
        return make(**parts, memory_size=40, buffer_transform=None, fixed_memory=True, **options)
    if name == "ER_AML":
        options["feature_extractor"] = model.features
    if name == "CoPE":
        options["n_classes"] = n_classes
    if name == "GenerativeReplay":
        vae = models.MlpVAE((3, SIDE, SIDE), 2)
        plugin = training.plugins.GenerativeReplayPlugin()
        options["generator_strategy"] = training.VAETraining(
            model=vae,
            optimizer=torch.optim.Adam(vae.parameters()),
            train_mb_size=20,
            plugins=[plugin],
            evaluator=EvaluationPlugin(loggers=[]),
        )
    if name not in ("SCR", "FeatureReplay"):
        options["criterion"] = criterion
    return make(model=model, **options)


def trains(name, streams, n_classes, multi_task):
    try:
        strategy = strategy_of(name, n_classes, multi_task)
        if name == "JointTraining":
            strategy.train(streams.train_stream)
        for experience in streams.train_stream if name != "JointTraining" else ():
            strategy.train(experience)
        strategy.eval(streams.test_stream)
    except Exception as error:
        traceback.print_exception(error)
        return False
    return True


def scored(name, scenario, multi_task):
    """Whether it is scored. If so, the record must say what the strategy's own eval does."""
    strategy = strategy_of(name, len(scenario.data.classes), multi_task)
    try:
        record = seqbench.run(scenario, lambda spec, seed: StrategyAgent(spec, strategy))
    except seqbench.InputError as error:
        print(name, error)
        return False
    tests = benchmark(scenario, tasks_in_order=name == "PNNStrategy").test_stream
    own = [value for key, value in strategy.eval(tests).items() if "test_stream" in key]
    assert record.tests[-1].accuracy[: len(own)] == pytest.approx(own)
    return True


def row(name):
    runpy.run_path(f"{ROOT}/examples/pairs_package/seqbench_pairs/__init__.py")
    sizes = {"train_size": 200, "validation_size": 40, "test_size": 50, "batch_size": 20}
    pairs = seqbench.make("Pairs-Textures-Small-v0", **sizes, epochs=1)
    path, tasks = tiny(PATH, **sizes, epochs=1), tiny(RETENTION, width=SIDE, height=SIDE, epochs=1)
    images = []
    for split in (pairs.data.splits[each] for each in ("train", "test")):
        labels = torch.tensor(split.labels[:, 0]).long()
        images.append(as_dataset(torch.tensor(split.pixels) / 255, labels, targets=labels))
    by_class = partial(nc_benchmark, *images, 5, seed=0)
    kinds = [  # Avalanche's benchmark of the same kind, ours, its classes, and whether it has tasks
        (by_class(task_labels=False), pairs, 10, False),
        (ni_benchmark(*images, 2, seed=0, balance_experiences=True), path, 10, False),
        (by_class(task_labels=True, class_ids_from_zero_in_each_exp=True), tasks, 2, True),
    ]
    cells = []
    for home, scenario, *form in kinds:
        if trains(name, home, *form):
            assert trains(name, benchmark(scenario, tasks_in_order=True), *form), scenario.id
            cells.append("scored" if scored(name, scenario, form[1]) else "streams")
        else:
            cells.append("-")
    return f"| `{name}` | {' | '.join(cells)} |"


@pytest.mark.system
@pytest.mark.parametrize("name", TRIED)
def test_a_strategy_does_here_what_it_does_at_home(registry, name):
    page, found = ROOT / "docs/avalanche.md", row(name)
    if os.environ.get("SEQBENCH_REWRITE"):
        text = re.sub(rf"^\| `{name}` \|.*$", found, page.read_text("utf-8"), flags=re.M)
        page.write_text(text, "utf-8")
    assert found in page.read_text("utf-8").splitlines()


def test_streaming_lda_is_scored_by_its_classifier_and_not_by_its_features():
    labels = torch.arange(300) % 10
    noise = torch.rand(300, 3, SIDE, SIDE, generator=torch.Generator().manual_seed(0))
    data = torch.utils.data.TensorDataset(0.9 * noise[labels] + 0.1 * noise, labels)
    scenario = seqbench.make("Path-Blur-Custom-Small-v0", data=data, epochs=1)
    strategy = strategy_of("StreamingLDA", 10, multi_task=False)
    record = seqbench.run(scenario, lambda spec, seed: StrategyAgent(spec, strategy))
    [own] = strategy.eval(benchmark(scenario).test_stream[-1]).values()
    assert record.tests[-1].accuracy[-1] == pytest.approx(own)
    assert own > 0.8


def test_the_page_accounts_for_every_strategy():
    text = (ROOT / "docs/avalanche.md").read_text("utf-8")
    assert len(EVERY) == 34
    assert [name for name in EVERY if f"`{name}`" not in text] == []
