"""The class-, domain- and task-incremental scenarios, their accuracy matrix, and joint training."""

import gymnasium
import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import seqbench
from seqbench import InputError
from seqbench.data.sources.padding import padded
from seqbench.families.streams.classes import classes_by_task
from seqbench.leaderboard.consistency import faults
from seqbench.records.groups import grouped
from seqbench.reports import report
from seqbench.reports.summary import across_seeds, summary
from seqbench.reports.tables import details
from seqbench_baselines.networks.fast import backend
from tests.tiny import ROOT, SPLIT, SPLIT_DOMAIN, SPLIT_TASK, SPLITS, Means, learner, spec, spy

NAMES = ("ant", "bee", "cat", "dog", "eel", "fox")
ORDER = [4, 1, 0, 5, 3, 2]


def shades(options, names=NAMES):
    """Ten flat images of each class, with the brightness 10 c for class c."""
    labels = np.arange(10 * len(names)) % len(names)
    split = seqbench.Split(np.tile(10 * labels[:, None, None, None], (4, 4)).astype("u1"), labels)
    return seqbench.Data(dict.fromkeys(options.sizes, split), names)


def class_of(images):
    return (np.asarray(images).mean((1, 2, 3)) * 25.5).round().astype(int)


@pytest.fixture
def make(registry):
    def made(kind, names=NAMES, **options):
        source = seqbench.Source(lambda rules: shades(rules, names))
        defaults = {"tasks": 3, "epochs": 2, "batch_size": 10}
        seqbench.register("Stream-Shades-v0", seqbench.make(kind).family, source, defaults=defaults)
        return seqbench.make("Stream-Shades-v0", **options)

    return made


def examples(batches):
    """Return the class, the task id and the label of each trial."""
    whole = seqbench.Batch.join(batches)
    parts = class_of(whole.images).tolist(), whole.tasks.tolist(), whole.labels.tolist()
    return sorted(zip(*parts, strict=True))


@pytest.mark.parametrize(
    ("kind", "outputs", "expected"),
    [
        (SPLIT, (1, 6), [{(4, 0, 4), (1, 0, 1)}, {(0, 0, 0), (5, 0, 5)}, {(3, 0, 3), (2, 0, 2)}]),
        (
            SPLIT_DOMAIN,
            (1, 2),
            [{(4, 0, 0), (1, 0, 1)}, {(0, 0, 0), (5, 0, 1)}, {(3, 0, 0), (2, 0, 1)}],
        ),
        (
            SPLIT_TASK,
            (3, 2),
            [{(4, 0, 0), (1, 0, 1)}, {(0, 1, 0), (5, 1, 1)}, {(3, 2, 0), (2, 2, 1)}],
        ),
    ],
)
def test_each_scenario_has_its_own_task_ids_and_labels(make, kind, outputs, expected):
    record, agent = spy(make(kind, order=ORDER))
    assert (agent.spec.n_tasks, agent.spec.n_classes) == outputs
    assert [examples(stage) for stage in agent.batches] == [sorted([*e] * 20) for e in expected]
    assert not [*faults(record)]

    joint, together = spy(make(kind, order=ORDER, control="joint"))
    [batches] = together.batches
    assert examples(batches) == sorted([*set().union(*expected)] * 20)
    assert len(set(class_of(batches[0].images))) > 2
    assert not [*faults(joint)]


@pytest.mark.parametrize(
    "order",
    [
        "eel,bee,ant,fox,dog,cat",
        " [4, 1, 0, 5, 3, 2] ",
        "('eel', 'bee', 'ant', 'fox', 'dog', 'cat',)",
        np.array(ORDER),
        torch.tensor(ORDER),
        tuple(ORDER),
    ],
)
def test_the_order_is_read_as_people_write_it(make, order):
    assert make(SPLIT, order=order).plan(7).classes_by_stage() == [[4, 1], [0, 5], [3, 2]]


def test_the_order_may_be_natural_or_the_seeds(make):
    for order in ("Natural", range(6)):
        assert make(SPLIT, order=order).plan(7).classes_by_stage() == [[0, 1], [2, 3], [4, 5]]
    seeded = make(SPLIT, order="random")
    assert seeded.plan(0).classes_by_stage() != seeded.plan(1).classes_by_stage()
    assert not seeded.options
    # Folders named 1 to 4 are meant by their names, and not by their positions.
    numerals = make(SPLIT, ("1", "2", "3", "4"), order=[4, 3, 2, 1], tasks=2)
    assert numerals.plan(0).classes_by_stage() == [[3, 2], [1, 0]]


@pytest.mark.parametrize(
    ("kind", "options", "cause"),
    [
        (SPLIT, {"order": "ant,bee,cat,dog,eel,fax"}, "Did you mean 'fox'"),
        (SPLIT, {"order": [0, 1, 2, 3, 4, 4]}, "class 4 2 times"),
        (SPLIT, {"order": [1, 2, 3, 4, 5, 6]}, "Unknown class in order: '6'"),
        (SPLIT, {"order": "ant,bee"}, "lacks 4"),
        (SPLIT, {"order": 3}, "natural, random, or all classes"),
        (SPLIT, {"order": {0, 1, 2, 3, 4, 5}}, "in a list"),
        (SPLIT, {"tasks": 7}, "6 classes cannot be split into 7"),
        (SPLIT_TASK, {"tasks": 4}, "one class.* Lower tasks to 3"),
        (SPLIT_DOMAIN, {"tasks": 6}, "one class"),
    ],
)
def test_a_wrong_split_is_refused_with_its_cause(make, kind, options, cause):
    with pytest.raises(InputError, match=cause):
        seqbench.run(make(kind, **options), Means)


@given(st.integers(1, 40), st.integers(0, 60), st.integers(0, 99))
def test_every_class_is_in_exactly_one_task(tasks, more, seed):
    names = [f"class {n}" for n in range(tasks + more)]
    parts = classes_by_task(seqbench.make(SPLIT, tasks=tasks).rules, names, seed)
    assert sorted(np.concatenate(parts)) == [*range(len(names))]
    assert len(parts) == tasks and np.ptp([*map(len, parts)]) <= 1


def knowing(known_by_stage, label_of):
    """Return an agent that is right on these classes after each stage, and wrong on the others."""

    class Knowing(Means):
        known = ()

        def begin_stage(self, stage):
            self.known = known_by_stage[stage.number - 1]

        def predict(self, images, tasks):
            n = self.sums.shape[1]
            answers = [(label_of(c) + (c not in self.known)) % n for c in class_of(images)]
            return (2 * np.eye(n)[answers] - 1)[:, None].repeat(len(tasks), 1)

    return Knowing


@pytest.mark.parametrize("kind", SPLITS)
def test_the_matrix_and_its_metrics_against_a_worked_example(make, kind):
    label_of = (lambda c: c) if kind == SPLIT else (lambda c: c % 2)
    agent = knowing([{0}, {0, 1, 2, 3}, {2, 4, 5}], label_of)
    record = seqbench.run(make(kind, order="natural"), agent)
    score = seqbench.score(record)
    assert score["accuracy_matrix"] == [[0.5, None, None], [1, 1, None], [0, 0.5, 1]]
    expected = {
        "final_accuracy": 1 / 2,
        "average_accuracy": 1 / 2,
        "average_incremental_accuracy": (1 / 2 + 1 + 1 / 2) / 3,
        "learning_accuracy": 5 / 6,
        "forgetting": (1 + 1 / 2) / 2,
        "backward_transfer": (-1 / 2 - 1 / 2) / 2,
    }
    assert {key: score[key] for key in expected} == pytest.approx(expected)
    assert seqbench.metrics.forgetting(score["accuracy_matrix"]) == 0.75
    assert seqbench.metrics.forward_transfer(score["accuracy_matrix"], [0.5] * 3) is None
    lines = [line.split() for line in summary(record).splitlines()]
    assert lines[3:6] == [
        ["task", "1", "50.0%", "50.0%"],
        ["task", "2", "100.0%", "100.0%", "100.0%"],
        ["task", "3", "50.0%", "0.0%", "50.0%", "100.0%"],
    ]
    assert "forgetting 0.750" in summary(record)
    drawn = seqbench.make(kind).family.run_figure(record).axes[1].lines[0]
    assert [*drawn.get_ydata()] == [0.5, 1, 0]

    joint = seqbench.run(
        make(kind, order="natural", control="joint"), knowing([{0, 1, 4}], label_of)
    )
    score = seqbench.score(joint)
    assert (score["accuracy_matrix"], score["final_accuracy"]) == ([[1, 0, 0.5]], 0.5)
    assert (score["average_accuracy"], score["forgetting"]) == (0.5, None)
    assert seqbench.make(kind).family.validation(joint) == {"final_accuracy": 0.5}


def test_twenty_tasks_have_the_whole_matrix(make):
    names = tuple(f"class {n}" for n in range(20))
    agent = knowing([{n} for n in range(20)], lambda c: c)
    score = seqbench.score(seqbench.run(make(SPLIT, names, tasks=20, order="natural"), agent))
    assert (score["forgetting"], score["average_accuracy"]) == (1, 1 / 20)


def test_a_record_of_the_release_has_the_metrics_of_its_matrix():
    record = seqbench.load(ROOT / "tests/formats/2/split")
    rows = [stage.test.accuracy for stage in record.observations.stages]
    drops = [rows[j][j] - rows[-1][j] for j in range(len(rows) - 1)]
    assert any(drops)
    assert seqbench.score(record)["backward_transfer"] == pytest.approx(-np.mean(drops))


def test_joint_training_is_shown_beside_the_stream_and_plays_in_gymnasium(make):
    runs = [seqbench.run(make(SPLIT_TASK, control=c), Means) for c in (None, "joint")]
    groups = grouped(runs)
    [plot] = report.plots(groups)
    assert sorted([*line.get_xdata()] for line in plot.draw().axes[1].lines) == [[1, 2, 3], [3]]
    assert report.all_tables(groups) and "joint training" in summary(runs[1])
    assert all("final accuracy" in across_seeds(group) for group in groups)
    for rows in ("runs", "stages", "checks"):
        assert len(seqbench.frame(runs, rows)) >= 2
    assert runs[1].family == "short-stream" and make(SPLIT_TASK).family.sheet(
        make(SPLIT_TASK, control="joint")
    )

    env = gymnasium.make("seqbench/Stream-Shades-v0", control="joint", order="natural")
    seen, info = env.reset(seed=0)
    while "record" not in info:
        answers = 2 * np.eye(2, dtype=np.float32)[class_of(seen["images"]) % 2] - 1
        seen, _, _, _, info = env.step(answers[:, None].repeat(3, 1))
    assert seqbench.score(info["record"])["final_accuracy"] == 1


class KnowsTwoClasses:
    def __init__(self, spec, seed):
        pass

    def learn(self, batch):
        pass

    def predict(self, images, tasks):
        return torch.eye(6)[class_of(images).clip(max=1), None] * 2 - 1


def test_the_test_figures_of_joint_training_cover_all_classes(make):
    updates = []
    scenario = make(SPLIT, control="joint", order="natural")
    record = seqbench.run(scenario, KnowsTwoClasses, callbacks=[updates.append])
    right, wrong = np.log(1 + 5 * np.exp(-2)), np.log(np.exp(2) + 5)
    expected = pytest.approx([1 / 3, (right + 2 * wrong) / 3], rel=1e-5)
    assert [*seqbench.frame(record, "stages").loc[0, ["test_accuracy", "test_loss"]]] == expected
    assert [updates[-1].values[name] for name in ("test accuracy", "test loss")] == expected


def test_the_table_of_a_report_has_the_metrics_of_the_matrix(make):
    runs = [seqbench.run(make(SPLIT, order="natural"), KnowsTwoClasses)]
    table = details("Stream-Shades-v0", grouped(runs))
    cells = dict(zip(table.header, table.rows[0], strict=True))
    assert cells["forgetting"] == cells["backward transfer"] == "0.000"
    assert cells["average incremental accuracy"] == f"{(1 + 1 / 2 + 1 / 3) / 3:.3f}"


@pytest.mark.parametrize(
    ("scenario_id", "protocol", "optimiser", "parameters"),
    [
        *(
            (f"Stream-{kind}", (5, 4, 128), (torch.optim.Adam, 1e-3), 1025 * 400 + 401 * 410)
            for kind in ("Split-MNIST-Paper-v1", "SplitTask-MNIST-Paper-v0")
        ),
        # The size of the authors' network with ten outputs.
        ("Stream-OnlineSplit-CIFAR10-Paper-v0", (5, 1, 10), (torch.optim.SGD, 0.1), 1_094_750),
        ("Stream-OnlineSplit-CIFAR100-Paper-v0", (20, 1, 10), (torch.optim.SGD, 0.1), 1_094_750),
    ],
)
def test_the_published_protocols(scenario_id, protocol, optimiser, parameters, monkeypatch):
    monkeypatch.setattr(backend, "has_native_bf16", lambda device: True)
    scenario = seqbench.make(scenario_id)
    rules, shape = scenario.rules, (1 if "MNIST" in scenario_id else 3, 32, 32)
    assert (rules.tasks, rules.epochs, rules.batch_size, rules.order) == (*protocol, "natural")
    agent = learner("sequential", spec(shape, 1, 10, "paper", scenario.registration.reference))
    [group] = agent.optimiser.param_groups
    assert (type(agent.optimiser), group["lr"], group.get("momentum", 0)) == (*optimiser, 0)
    assert not scenario.registration.reference.restart and agent.precision == "fp32"
    assert sum(weight.numel() for weight in agent.network.parameters()) == parameters


def test_padding_is_black_and_keeps_the_labels():
    rules = seqbench.make(SPLIT).rules
    plain, wide = (
        s.load(rules) for s in (seqbench.Source(shades), padded(seqbench.Source(shades), 2))
    )
    pixels = wide.splits["test"].pixels
    assert pixels.shape[1:] == (1, 8, 8) and pixels.sum() == plain.splits["test"].pixels.sum()
    assert np.array_equal(pixels[:, :, 2:6, 2:6], plain.splits["test"].pixels)
    assert np.array_equal(wide.splits["test"].labels, plain.splits["test"].labels)
