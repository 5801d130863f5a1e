import dill
import numpy as np
import pytest
import torch
from avalanche import training
from avalanche.benchmarks.utils.transform_groups import TransformGroups
from avalanche.checkpointing import maybe_load_checkpoint, save_checkpoint
from avalanche.core import SupervisedPlugin
from avalanche.evaluation.metrics import accuracy_metrics, confusion_matrix_metrics
from avalanche.models import MTSimpleMLP, MultiHeadClassifier, MultiTaskModule, SimpleMLP
from avalanche.models.packnet import PackNetModel
from avalanche.training import plugins
from torch import nn

import seqbench
from seqbench import InputError
from seqbench.avalanche import (
    CopySnapshots,
    KeepProportions,
    MasteryCriterion,
    StrategyAgent,
    TaskConditioned,
    benchmark,
)
from seqbench_baselines import ReferenceNetwork
from tests.tiny import MASTERY, PATH, RETENTION, batch, spec, spy, tiny

STRATEGIES = {
    "Naive": {},
    "Replay": {"mem_size": 30},
    "EWC": {"ewc_lambda": 10},
    "LwF": {"alpha": 1, "temperature": 2},
    "AGEM": {"patterns_per_exp": 10, "sample_size": 6},
    "MAS": {},
    "SynapticIntelligence": {"si_lambda": 1},
}


class Watch(SupervisedPlugin):
    def __init__(self):
        super().__init__()
        self.batches, self.penalties, self.experiences = [], [], []

    def after_backward(self, strategy, **kwargs):
        self.batches.append([part.clone() for part in strategy.mbatch])
        self.penalties.append((strategy.loss - strategy.criterion()).item())

    def after_training_exp(self, strategy, **kwargs):
        self.experiences.append(len(strategy.experience.dataset))


class MultiHead(MultiTaskModule):
    def __init__(self):
        super().__init__()
        self.heads = MultiHeadClassifier(3)

    def forward_single_task(self, x, task):
        return self.heads(x.mean((2, 3)), task)


def strategy_of(name, spec, *added, model=None, **options):
    torch.manual_seed(0)
    model = model or TaskConditioned(ReferenceNetwork(spec))
    return getattr(training, name)(
        model=model,
        optimizer=torch.optim.Adam(model.parameters()),
        criterion=nn.CrossEntropyLoss(),
        train_mb_size=20,
        eval_mb_size=50,
        plugins=list(added),
        evaluator=plugins.EvaluationPlugin(accuracy_metrics(experience=True), loggers=[]),
        **STRATEGIES.get(name, {}) | options,
    )


def scored(name, scenario, *added, **options):
    """The record, the agent and what its iterations saw."""
    watch, made = Watch(), []

    def agent(spec, seed):
        made.append(StrategyAgent(spec, strategy_of(name, spec, *added, watch, **options)))
        return made[0]

    return seqbench.run(scenario, agent), made[0], watch


def test_the_streams_have_what_avalanche_code_expects():
    scenario = tiny()
    streams, order = benchmark(scenario, seed=3), scenario.plan(3).order
    assert [e.task_labels for e in streams.train_stream] == [sorted(order[:k]) for k in (1, 2, 3)]
    assert [e.task_label for e in streams.test_stream] == list(order[:3])
    last = streams.valid_stream[2]
    assert (last.current_experience, last.classes_in_this_experience) == (2, [0, 1])
    labels = scenario.data.splits["validation"].labels[:, order[2]].tolist()
    assert list(last.dataset.targets) == [label for _, label, _ in last.dataset] == labels
    assert last.dataset[0][2] == order[2]


@pytest.mark.parametrize("name", [*STRATEGIES, "Cumulative"])
def test_stock_strategies_train_on_the_streams(name):
    streams = benchmark(tiny(RETENTION, stages=2))
    strategy = strategy_of(name, streams.spec)
    before = [weight.clone() for weight in strategy.model.parameters()]
    strategy.train(streams.train_stream)
    assert strategy.clock.train_exp_counter == 2
    assert not any(map(torch.equal, before, strategy.model.parameters()))


@pytest.mark.parametrize("scenario_id", [RETENTION, PATH])
def test_avalanches_accuracy_agrees_with_ours(scenario_id):
    record, agent, _ = scored("Naive", tiny(scenario_id))
    theirs = agent.strategy.eval(benchmark(tiny(scenario_id)).test_stream)
    found = [value for key, value in theirs.items() if "test_stream" in key]
    stages = len(record.observations.stages)
    assert found == pytest.approx(seqbench.score(record)["accuracy_matrix"][-1][:stages])


def test_the_curriculums_proportions_are_kept():
    streams, watch = benchmark(tiny()), Watch()
    strategy_of("Naive", streams.spec, KeepProportions(), watch).train(streams.train_stream[2])
    counts = torch.cat([tasks for *_, tasks in watch.batches]).bincount()
    assert counts[list(tiny().plan(0).order[:3])].tolist() == [30, 30, 60]


@pytest.mark.parametrize(("drop_last", "sizes"), [(False, [50, 50, 20]), (True, [50, 50])])
def test_the_loader_that_keeps_them_heeds_the_arguments_of_train(drop_last, sizes):
    streams, watch = benchmark(tiny()), Watch()
    strategy = strategy_of("Naive", streams.spec, KeepProportions(), watch)
    strategy.train_mb_size = 50
    strategy.train(streams.train_stream[2], drop_last=drop_last, persistent_workers=True)
    assert [len(images) for images, *_ in watch.batches] == sizes


@pytest.mark.parametrize("epochs", [1, 5])
@pytest.mark.parametrize(("criterion", "iterations"), [(0.05, 2 + 3 + 3), (0.99, 3)])
def test_the_criterion_ends_experiences_and_skips_none(epochs, criterion, iterations):
    scenario = tiny(criterion=criterion)
    streams, plugin = benchmark(scenario), MasteryCriterion(scenario)
    strategy = strategy_of("Naive", streams.spec, plugin, train_epochs=epochs)
    easy = criterion < 0.5
    strategy.train(streams.train_stream if easy else streams.train_stream[0])
    assert strategy.clock.train_iterations == iterations
    assert plugin.mastered == ([True] * 3 if easy else [False])


@pytest.mark.parametrize("scenario_id", [MASTERY, PATH])
@pytest.mark.parametrize("name", STRATEGIES)
def test_a_scored_strategy_sees_the_scenarios_trials(name, scenario_id):
    record, agent, watch = scored(name, tiny(scenario_id))
    shown = [batch for stage in spy(tiny(scenario_id))[1].batches for batch in stage]
    for seen, each in zip(watch.batches, shown, strict=True):
        for part, own in zip(seen, (each.images, each.labels, each.tasks), strict=True):
            assert torch.equal(part[: len(each)], own)
    extra = sum(len(seen[0]) for seen in watch.batches) - sum(map(len, shown))
    assert extra == agent.replayed
    assert (extra > 0) == (name == "Replay")
    assert watch.experiences == [stage.trials for stage in record.observations.stages]
    assert (watch.penalties[-1] != 0) == (name in ("EWC", "LwF", "MAS", "SynapticIntelligence"))


def test_synaptic_intelligence_acts_on_the_cpu_as_it_does_with_copied_weights(monkeypatch):
    def penalties(*added):
        streams, watch = benchmark(tiny(RETENTION, stages=2)), Watch()
        strategy_of("SynapticIntelligence", streams.spec, watch, *added).train(streams.train_stream)
        return watch.penalties

    idle, mended = penalties(), penalties(CopySnapshots())
    monkeypatch.setattr(torch.Tensor, "cpu", torch.Tensor.clone)  # as from a GPU
    assert mended == penalties()
    assert set(idle) == {0} and mended[-1] != 0


def test_replay_draws_earlier_trials_and_holds_no_more_than_its_buffer():
    record, agent, watch = scored("Replay", tiny(RETENTION))

    def trials(parts):
        return [(x.numpy().tobytes(), int(y), int(t)) for x, y, t in zip(*parts, strict=True)]

    earlier = {trial for parts in watch.batches[:12] for trial in trials(parts)[:20]}
    assert set(trials(watch.batches[-1])[20:]) <= earlier
    assert sum(len(store.kept) for store in agent._stores) == 30
    assert [stage.revisits for stage in record.observations.stages] == [30, 15, 10]


def test_replay_matches_the_scenarios_batch_whatever_the_strategys_own():
    _, agent, _ = scored("Replay", tiny(RETENTION, batch_size=10))
    assert agent.replayed == 2 * 120


def test_naive_is_exactly_our_sequential():
    ours = seqbench.run(tiny(), "sequential", agent_options={"precision": "fp32"})
    theirs = seqbench.run(tiny(), "avalanche-naive")
    for stage, own in zip(theirs.observations.stages, ours.observations.stages, strict=True):
        assert (stage.checks, stage.test) == (own.checks, own.test)
        assert stage.diagnostics == pytest.approx(own.diagnostics, rel=1e-3, abs=1e-6)


def test_lwf_distils_tasks_other_than_zero():
    _, agent, watch = scored("LwF", tiny("Retention-Shape-Small-v0"))
    assert min(agent.model.known_train_tasks_labels) >= 10
    assert max(watch.penalties[:6]) == 0
    assert min(watch.penalties[7:12]) > 0


def test_a_task_without_a_head_is_at_chance():
    record, *_ = scored("Naive", tiny(RETENTION), model=MultiHead())
    first = record.observations.stages[0].test.mean_loss
    assert first[0] != pytest.approx(np.log(2))
    assert first[1:] == pytest.approx([np.log(2)] * 9)


def test_what_would_be_scored_wrongly_is_refused():
    with pytest.raises(InputError, match="chooses its own data"):
        scored("Cumulative", tiny())
    with pytest.raises(InputError, match="cannot be scored"):
        scored("Naive", tiny(), plugins.GDumbPlugin(10))
    with pytest.raises(InputError, match="TaskConditioned"):
        scored("Naive", tiny(), model=nn.Linear(1, 1))
    with pytest.raises(InputError, match="MIR replays only classes that its last batch lacked"):
        scored("MIR", tiny(RETENTION), mem_size=30, subsample=10)
    with pytest.raises(InputError, match="calls its model without task labels"):
        scored("DER", tiny(RETENTION))


def test_a_plugins_change_to_the_data_set_is_not_dropped():
    class Halve(SupervisedPlugin):
        def after_train_dataset_adaptation(self, strategy, **kwargs):
            data, groups = strategy.adapted_dataset, TransformGroups({"train": lambda x: x / 2})
            strategy.adapted_dataset = type(data)([data], transform_groups=groups)

    with pytest.raises(InputError, match="changes its data set"):
        scored("Naive", tiny(PATH), Halve())


def test_a_plugins_change_to_the_answers_is_scored():
    class AlwaysThree(SupervisedPlugin):
        def after_eval_forward(self, strategy, **kwargs):
            strategy.mb_output = 0 * strategy.mb_output + 5 * (torch.arange(10) == 3)

    record, *_ = scored("Naive", tiny(PATH), AlwaysThree())
    assert record.tests[-1].accuracy == [0.1, 0.1]
    assert record.tests[-1].mean_loss[0] == pytest.approx(np.log(np.exp(5) + 9) - 0.5)


def test_an_error_in_the_users_plugin_keeps_its_traceback():
    class Broken(SupervisedPlugin):
        def before_forward(self, strategy, **kwargs):
            raise ZeroDivisionError

    with pytest.raises(ZeroDivisionError):
        scored("Naive", tiny(PATH), Broken())


@pytest.mark.parametrize("is_training", [False, True])
def test_a_full_gpu_is_neither_a_refusal_nor_an_answer(monkeypatch, is_training):
    def run_out(model, *_):
        if model.training == is_training:
            raise torch.OutOfMemoryError
        return torch.zeros(50, 10)

    monkeypatch.setattr("seqbench.avalanche.agent.is_users", lambda module: False)
    monkeypatch.setattr(SimpleMLP, "forward", run_out)
    agent = StrategyAgent(spec(n_tasks=1), strategy_of("Naive", None, model=SimpleMLP()))
    with pytest.raises(torch.OutOfMemoryError):
        agent.predict(torch.zeros(50, 3, 24, 32), torch.zeros(1, dtype=torch.int64))
        agent.begin_stage(seqbench.Stage(1, (0,), 12, False))
        agent.learn(batch(spec()))


def test_gem_has_its_solver():
    plugin = plugins.GEMPlugin(patterns_per_experience=1, memory_strength=0)
    plugin.G = torch.tensor([[1.0, 0.0]])  # an old task's gradient, which the new one opposes
    projected = plugin.solve_quadprog(torch.tensor([-1.0, 1.0]))
    assert projected.tolist() == pytest.approx([0, 1], abs=0.01)


def test_a_stock_multi_head_model_plays_mastery():
    record, agent, _ = scored("Naive", tiny(), model=MTSimpleMLP(3 * 24 * 32, 8))
    assert agent.model.known_train_tasks_labels >= set(record.observations.order[:3])
    assert record.status == "complete"


def test_metrics_find_the_benchmark():
    streams = benchmark(tiny(RETENTION))
    metric = confusion_matrix_metrics(num_classes=2, stream=True, save_image=False)
    evaluator = plugins.EvaluationPlugin(metric, loggers=[], strict_checks=True)
    strategy = strategy_of("Naive", streams.spec)
    strategy.plugins.append(evaluator)
    strategy.eval(streams.test_stream)
    [matrix] = evaluator.get_last_metrics().values()
    assert matrix.sum() == 3 * 70
    assert streams.train_stream[1:][0].benchmark is streams.valid_stream.benchmark is streams


@pytest.mark.parametrize("seed", [0, 6])
def test_packnet_keeps_old_tasks_when_they_are_labelled_in_order(seed):
    streams = benchmark(tiny(RETENTION, epochs=1), seed, tasks_in_order=True)
    assert [each.task_label for each in streams.train_stream] == [0, 1, 2]
    model = PackNetModel(SimpleMLP(2, 3 * 24 * 32, 8))
    options = {"post_prune_epochs": 1, "prune_proportion": 0.5, "train_epochs": 2}
    strategy, answers = strategy_of("PackNet", streams.spec, model=model, **options), []
    for experience in streams.train_stream:
        strategy.train(experience)
        answers.append(model.eval()(torch.ones(1, 3, 24, 32), torch.zeros(1, dtype=torch.long)))
    assert torch.equal(answers[0], answers[-1])


def test_avalanches_checkpoint_holds_a_strategy_that_trained_on_the_streams(tmp_path, monkeypatch):
    monkeypatch.setitem(dill.settings, "byref", True)
    streams = benchmark(tiny(RETENTION))
    strategy = strategy_of("Replay", streams.spec)
    strategy.train(streams.train_stream[0])
    save_checkpoint(strategy, str(tmp_path / "saved"))
    loaded, done = maybe_load_checkpoint(
        strategy_of("Replay", streams.spec), str(tmp_path / "saved")
    )
    assert done == 1
    torch.testing.assert_close(loaded.model.state_dict(), strategy.model.state_dict())
