"""The rules of streams, against what a spying agent sees."""

import math
import sys
from itertools import pairwise

import gymnasium
import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import seqbench
from seqbench import InputError, StreamTask
from seqbench.leaderboard.consistency import faults
from seqbench.metrics import aggregate
from seqbench.records.groups import grouped
from seqbench.reports import report
from seqbench.runner import harness
from tests.tiny import (
    NOVEL,
    PERMUTED,
    RANDOM_LABEL,
    RECURRING,
    ROOT,
    SPLIT,
    SPLIT_TASK,
    STREAMS,
    UNANNOUNCED,
    WARM_START,
    Means,
    Noisy,
    flags,
    shrunk,
    spy,
    tiny,
)


def joined(agent, field):
    return torch.cat([getattr(batch, field) for stage in agent.batches for batch in stage])


def by_task(record, values):
    return values.split(record.observations.online.trials)


@pytest.mark.parametrize("scenario_id", STREAMS)
def test_the_online_scores_are_those_of_answers_given_before_the_labels(scenario_id):
    right, losses = [], []

    class Marking(Means):
        def predict(self, images, tasks):
            self.last = images.clone(), super().predict(images, tasks)
            images.zero_()  # which must not reach the batch
            return self.last[1]

        def learn(self, batch):
            images, logits = self.last[0], torch.tensor(self.last[1][:, 0])
            assert torch.equal(images, batch.images)
            right.append(logits.argmax(1) == batch.labels)
            losses.append(torch.nn.functional.cross_entropy(logits, batch.labels, reduction="none"))
            super().learn(batch)

    record = seqbench.run(tiny(scenario_id), Marking, seed=3)
    score, marks = seqbench.score(record), torch.cat(right).double()
    each = [float(part.mean()) for part in by_task(record, marks)]
    assert score["total_trials"] == len(marks)
    assert score["online_accuracy"] == pytest.approx(float(marks.mean()))
    assert score["online_loss"] == pytest.approx(float(torch.cat(losses).mean()))
    assert score["online_accuracy_by_task"] == pytest.approx(each)
    assert score["trend"] == pytest.approx(each[-1] - each[0])
    assert not [*faults(record)]


def test_the_trend_is_the_last_tenth_minus_the_first():
    record = seqbench.run(tiny(NOVEL, tasks=20, trials=10), Means)
    record.observations.online.correct[:] = [1, 2, *[0] * 16, 9, 10]
    assert seqbench.score(record)["trend"] == pytest.approx(0.95 - 0.15)


def test_novel_tasks_have_their_own_ids_and_new_patterns():
    record, agent = spy(tiny(NOVEL))
    assert [(s.number, s.tasks, s.n_trials) for s in agent.stages] == [
        (k + 1, (k,), 60) for k in range(5)
    ]
    assert (agent.spec.n_tasks, agent.spec.n_classes, agent.spec.announced) == (5, 10, True)
    images = joined(agent, "images")
    assert len({image.numpy().tobytes() for image in images}) == 300
    assert 0 <= images.min() < images.max() <= 1
    assert record.data.tasks[-1] == "task 5"


def test_a_pattern_lies_on_its_solid_alone_and_repeats_for_no_class():
    from seqbench.data.scenes import patterns

    tiles = patterns.draw_tiles(seqbench.KeyedRandom("test"), 2000)
    assert len({tile.numpy().tobytes() for tile in tiles}) >= 1998
    scenario = tiny(NOVEL)
    plain = torch.from_numpy(scenario.data.splits["train"].pixels) / 255
    draws = np.pad(patterns.places(120, 0, "train"), [(0, 0), (1, 1)])
    painted = patterns.paint(torch.zeros_like(tiles[:1]), plain.clone(), torch.from_numpy(draws))
    covered, coloured = (painted != plain).any(1), np.ptp(plain.numpy(), axis=1) > 0.02
    assert covered[coloured].all()  # the floor is grey
    vivid = coloured.sum((1, 2)) > 100
    assert coloured[vivid][covered[vivid]].mean() > 0.85


def test_permuted_tasks_move_the_pixels_and_keep_the_labels():
    scenario = tiny(PERMUTED)
    record, agent = spy(scenario)
    train = scenario.data.splits["train"]
    rows = {np.sort(image.ravel()).tobytes(): row for row, image in enumerate(train.pixels)}
    orders = set()
    images = (joined(agent, "images") * 255).round().byte()
    for own, labels in zip(
        by_task(record, images), by_task(record, joined(agent, "labels")), strict=True
    ):
        found = [rows[np.sort(image.ravel()).tobytes()] for image in own.numpy()]
        assert labels.tolist() == train.labels[found, 0].tolist()
        # One order for the whole task: each pixel's values over the images are some plain pixel's.
        moved, plain = (each.reshape(-1, 1024).T for each in (own.numpy(), train.pixels[found]))
        places = {values.tobytes(): place for place, values in enumerate(plain)}
        orders.add(tuple(places[values.tobytes()] for values in moved))
    assert len(orders) == 5


def test_random_labels_hold_within_a_task_and_are_new_in_the_next():
    record, agent = spy(tiny(RANDOM_LABEL, vary=0))
    tables = []
    for images, labels in zip(
        *(by_task(record, joined(agent, f)) for f in ("images", "labels")), strict=True
    ):
        pairs = {(image.numpy().tobytes(), int(y)) for image, y in zip(images, labels, strict=True)}
        assert len(labels) == 240 and len(pairs) == len(dict(pairs)) == 120
        tables.append(dict(pairs))
    for a, b in pairwise(tables):
        assert np.mean([a[image] == b[image] for image in a]) < 0.25
    score = seqbench.score(record)
    assert (score["test_accuracy"], score["retained_accuracy"]) == (None, None)


def test_a_warm_start_shows_half_and_then_all():
    _, agent = spy(tiny(WARM_START))
    half, whole = (
        {x.numpy().tobytes() for b in stage for x in b.images} for stage in agent.batches
    )
    assert (len(half), len(whole)) == (60, 120) and half < whole


def test_split_scores_all_classes_with_no_task_id():
    class Last(Means):
        def learn(self, batch):
            self.sums[:] = 0
            self.answer = int(batch.labels[0])

        def predict(self, images, tasks):
            return np.eye(10)[np.full((len(images), 1), getattr(self, "answer", 0))] - 1

    record, agent = spy(tiny(SPLIT), base=Last)
    classes = [{int(y) for batch in stage for y in batch.labels} for stage in agent.batches]
    assert [*map(len, classes)] == [2] * 5 and set().union(*classes) == set(range(10))
    assert {stage.tasks for stage in agent.stages} == {(0,)}
    score = seqbench.score(record)
    assert (score["final_accuracy"], score["test_accuracy"]) == (0.1, 0.5)
    assert score["retained_accuracy"] == 0
    assert [s.checks[-1].validation.n for s in record.observations.stages] == [12, 24, 36, 48, 60]


def test_older_tasks_are_tested_at_ten_points_on_a_fixed_sample():
    record = seqbench.run(tiny(NOVEL, tasks=40, trials=10, test_size=10), Means)
    tested = [[each.stage for each in stage.columns] for stage in record.observations.stages]
    assert tested == [[*range(1, k, 4), k] if k % 4 == 0 else [k] for k in range(1, 41)]
    last = record.observations.stages[-1].test.accuracy
    assert seqbench.score(record)["retained_accuracy"] == pytest.approx(np.mean(last[:10]))


def calls(scenario, seed, out):
    """Every call into the agent, with all that it is given but pixels and labels."""
    log = []

    def plain(value):
        if isinstance(value, seqbench.Batch):
            return value.images.shape, value.tasks.tolist(), value.ids.tolist(), value.labels.shape
        if isinstance(value, seqbench.Shown):
            return value.n_trials, [*map(plain, value)], plain(value.take([value.n_trials - 1, 0]))
        if isinstance(value, torch.Tensor):
            return value.shape if value.is_floating_point() else value.tolist()
        return value

    def logged(name, answer=lambda *_: None):
        def method(self, *arguments):
            log.append((name, *map(plain, arguments)))
            return answer(self, *arguments)

        return method

    methods = {name: logged(name) for name in ("begin_stage", "end_stage", "learn", "before_check")}
    methods |= {name: logged(name, lambda *_: {}) for name in ("diagnostics", "state_dict")}
    methods["load_state_dict"] = logged("load_state_dict")
    methods["predict"] = logged("predict", lambda self, x, t: np.zeros((len(x), 1, self.classes)))

    def make(spec, seed):
        log.append(spec)
        return type("Logger", (), methods | {"classes": spec.n_classes})()

    record = seqbench.run(scenario, make, seed, out=out)
    return [*log], record.observations.online.trials


@pytest.mark.parametrize("scenario_id", [UNANNOUNCED, PERMUTED, RANDOM_LABEL, RECURRING])
def test_no_call_into_the_agent_depends_on_the_hidden_boundaries(scenario_id, tmp_path):
    scenario = tiny(scenario_id, tasks=12, trials=100, test_size=20)
    (first, lengths), (second, others) = (calls(scenario, s, tmp_path / str(s)) for s in (0, 1))
    assert lengths != others and len(set(lengths)) > 2
    assert first == second
    assert [call[1] for call in first[1:] if call[0] == "begin_stage"] == [
        seqbench.Stage(1, (0,), 1200, True)
    ]


def play(scenario_id, seed, **options):
    env = gymnasium.make(f"seqbench/{scenario_id}", **shrunk(scenario_id, **options))
    agent, (seen, info) = Means(env.unwrapped.agent_spec, seed), env.reset(seed=seed)
    steps, rewards = [], []
    while "record" not in info:
        assert seen in env.observation_space
        before, action = seen, agent.predict(seen["images"], seen["tasks"]).astype(np.float32)
        seen, reward, _, _, info = env.step(action)
        if before["training"]:
            n = before["mask"].sum()
            tasks, labels = before["tasks"].repeat(n), info["labels"][:n, 0]
            agent.learn(seqbench.Batch(before["images"][:n], tasks, labels, None))
            rewards += [reward] * n
        about = {key: np.array(value).tolist() for key, value in before.items() if key != "images"}
        steps.append((about, info["ids"].tolist()))
    return info["record"], steps, rewards


@pytest.mark.parametrize("scenario_id", STREAMS)
def test_gymnasium_has_the_same_observations_and_its_reward_is_the_online_accuracy(scenario_id):
    record, _, rewards = play(scenario_id, 2)
    assert record.observations == seqbench.run(tiny(scenario_id), Means, 2).observations
    assert np.mean(rewards) == pytest.approx(seqbench.score(record)["online_accuracy"])


@pytest.mark.parametrize("scenario_id", [UNANNOUNCED, RECURRING])
def test_gymnasium_shows_no_hidden_boundary(scenario_id):
    (a, first, _), (b, second, _) = (play(scenario_id, seed, trials=100) for seed in (0, 1))
    assert a.observations.online.trials != b.observations.online.trials and first == second
    env = gymnasium.make(f"seqbench/{scenario_id}", view="trial", **shrunk(scenario_id))
    env.reset(seed=0)
    assert {env.step(0)[-1]["stage"] for _ in range(300)} == {1}
    with pytest.raises(InputError, match="control needs"):
        gymnasium.make(f"seqbench/{NOVEL}", **shrunk(NOVEL, control="scratch"))


@pytest.mark.parametrize("scenario_id", [NOVEL, UNANNOUNCED, SPLIT, RECURRING])
def test_the_scratch_control_gives_each_task_the_same_trials_and_a_new_agent(scenario_id):
    agents = []

    class Counting(Means):
        def begin_stage(self, stage):
            assert (stage.number, stage.is_last, self.sums.any()) == (1, True, False)
            agents.append([])

        def learn(self, batch):
            agents[-1].append(batch.images)
            super().learn(batch)

    record, agent = spy(tiny(scenario_id), 4)
    control = seqbench.run(tiny(scenario_id, control="scratch"), Counting, 4)
    for own, plain in zip(agents, by_task(record, joined(agent, "images")), strict=True):
        assert torch.equal(torch.cat(own), plain)
    assert not [*faults(control)]


def test_known_boundaries_are_the_hidden_ones():
    (hidden, agent), (_, told) = (spy(tiny(UNANNOUNCED, control=c)) for c in (None, "announced"))
    assert [stage.n_trials for stage in told.stages] == hidden.observations.online.trials
    assert torch.equal(joined(agent, "images"), joined(told, "images"))
    assert (agent.spec.announced, told.spec.announced) == (False, True)


def test_transfer_is_the_headline_minus_the_controls():
    runs = [
        seqbench.run(tiny(PERMUTED, control=c), Means, s) for c in (None, "scratch") for s in (0, 1)
    ]
    a, b, c, d = (seqbench.score(run)["online_accuracy"] for run in runs)
    groups = grouped(runs)
    [gap] = filter(None, (aggregate.gap(group, groups) for group in groups))
    assert gap.mean == pytest.approx((a - c + b - d) / 2)


@pytest.mark.parametrize(
    ("scenario_id", "options", "agent"),
    [
        (UNANNOUNCED, {"trials": 200}, Noisy),
        (RANDOM_LABEL, {"control": "scratch"}, Noisy),
        (SPLIT, {}, Noisy),
        (SPLIT_TASK, {"control": "joint"}, Noisy),
        (RECURRING, {"trials": 200}, Noisy),
        (NOVEL, {"trials": 200, "tasks": 3}, "replay"),
    ],
)
def test_a_stream_that_is_stopped_again_and_again_resumes_exactly(
    scenario_id, options, agent, tmp_path, monkeypatch
):
    scenario, stops = tiny(scenario_id, **options), 0
    whole = seqbench.run(scenario, agent, 1)
    monkeypatch.setattr(harness, "stop", type("Always", (), {"is_set": lambda _: True})())
    while not (tmp_path / "record.json").exists():
        try:
            resumed = seqbench.run(scenario, agent, 1, out=tmp_path)
        except KeyboardInterrupt:
            stops += 1
    assert stops > 5 and resumed.observations == whole.observations
    assert resumed.agent == whole.agent


@given(
    st.integers(1, 30),
    st.integers(1, 300),
    st.integers(1, 40),
    st.floats(0, 0.99),
    st.integers(0, 99),
)
def test_hidden_tasks_are_whole_batches_of_a_fixed_total(tasks, trials, batch_size, vary, seed):
    scenario = tiny(PERMUTED, tasks=tasks, trials=trials, batch_size=batch_size, vary=vary)
    plan, each = scenario.plan(seed), math.ceil(trials / batch_size) * batch_size
    assert [stage.n_trials for stage in plan.stages] == [each] * tasks
    starts = range(0, each, batch_size)
    segments = [plan.segment(k + 1, trial) for k in range(tasks) for trial in starts]
    assert sorted(segments) == segments and set(segments) == set(range(1, tasks + 1))
    assert segments == [
        plan.segment(k + 1, t + batch_size - 1) for k in range(tasks) for t in starts
    ]


def test_the_defaults_are_the_published_protocols():
    for kind, tasks, trials in (("Permuted", 500, 10_000), ("RandomLabel", 50, 480_000)):
        rules = seqbench.make(f"Stream-{kind}-MNIST-Paper-v0").rules
        assert (rules.tasks, rules.train_size * rules.epochs) == (tasks, trials)
        assert (rules.batch_size, rules.vary, rules.trials) == (16, 0, None)


def test_ten_thousand_tasks_can_be_planned():
    plan = tiny(NOVEL, tasks=10_000).plan(0)
    assert plan.epoch(10_000, 1).tasks.max() == 9_999
    assert [each.task for each in plan.tests_after(10_000)] == [*range(0, 10_000, 1_000), 9_999]


@pytest.mark.parametrize("scenario_id", [UNANNOUNCED, RECURRING])
def test_ten_times_the_tasks_cost_at_most_ten_times_the_work_and_the_record(scenario_id):
    def cost(tasks):
        lines = 0

        def count(frame, event, _):
            nonlocal lines
            lines += event == "line"
            return count if "seqbench." in frame.f_globals.get("__name__", "") else None

        scenario = tiny(scenario_id, tasks=tasks, trials=20, test_size=10)
        assert scenario.data
        tracer = sys.gettrace()
        sys.settrace(count)
        try:
            record = seqbench.run(scenario, Means)
            seqbench.score(record)
        finally:
            sys.settrace(tracer)
        return np.array([lines, len(record.model_dump_json())])

    cost(1)  # imports and caches
    few, many = cost(20), cost(200)
    assert (2 * few < many).all() and (many < 10 * few).all()


@pytest.mark.parametrize(
    "change",
    [
        lambda seen: seen.online.correct.__setitem__(0, 0) or seen.online.loss.__setitem__(0, 1.0),
        lambda seen: seen.online.trials.reverse(),
        lambda seen: setattr(seen.stages[1].columns[-1], "stage", 5),
    ],
)
def test_a_changed_record_is_inconsistent(change):
    record = seqbench.run(tiny(UNANNOUNCED, trials=100), Means)
    change(record.observations)
    assert next(faults(record))


@pytest.mark.parametrize(
    ("kind", "message"),
    [
        (lambda r: None, "is a NoneType"),
        (lambda r: StreamTask([]), "has no train image"),
        (lambda r: StreamTask([1, 1]), "each at most once"),
        (lambda r: StreamTask([-1]), "rows from 0 to 119"),
        (lambda r: StreamTask(labels=r.labels + 1), "a label from 0 to 9"),
        (lambda r: StreamTask(labels=r.labels / 2), "a label from 0 to 9"),
        (lambda r: StreamTask(draws=r.labels), "draws of whole numbers"),
        (lambda r: StreamTask(transform=lambda x: x[:, :1]), "The transformation gave"),
        (lambda r: StreamTask(range(20 + r.number)), "equally many test images"),
        (lambda r: StreamTask() if r.number == 1 or r.split == "train" else None, "no test images"),
    ],
)
def test_a_faulty_stream_is_refused_with_the_cause(registry, kind, message):
    seqbench.register("Stream-Mine-v0", seqbench.Stream(kind, announced=False), "Shapes")
    with pytest.raises(InputError, match=message):
        seqbench.run(tiny("Stream-Mine-v0"), Means)


def test_the_example_stream_runs_from_the_command_line(registry, cli, tmp_path):
    name, own = "Stream-Pairs-Textures-Small-v0", ("--import", ROOT / "examples/own_stream.py")
    status, out, _ = cli("run", name, *own, "--agent", "sequential", "--out", "a", *flags(NOVEL))
    assert status == 0 and "online accuracy" in out and (tmp_path / "a/curves.png").exists()
    assert seqbench.load(tmp_path / "a").data.classes == ["0", "1"]
    assert cli("show", name, *own, *flags(NOVEL))[0] == 0


@pytest.mark.parametrize("scenario_id", [RANDOM_LABEL, SPLIT])
def test_the_figure_has_the_scores_and_the_control(scenario_id):
    runs = [seqbench.run(tiny(scenario_id, control=c), Means) for c in (None, "scratch")]
    [plot] = report.plots(grouped(runs))
    lines = [line for line in plot.draw().axes[0].lines if line.get_gid()]
    assert ["scratch" in line.get_gid() for line in lines] == [False, True]
    last = seqbench.score(runs[0])["online_accuracy_by_task"][-1]
    if scenario_id == SPLIT:
        last = runs[0].observations.stages[-1].checks[-1].validation.accuracy[0]
    assert lines[0].get_ydata()[-1] == pytest.approx(last)
    for rows in ("runs", "stages", "checks"):
        assert len(seqbench.frame(runs, rows)) >= 2


def test_a_controls_counts_cover_all_its_agents_also_after_a_stop(tmp_path):
    stream = tiny(NOVEL, control="scratch", tasks=3, trials=80)

    def stop_in_the_last_task(update):
        if update.stage == 2:
            harness.stop.set()

    try:
        with pytest.raises(KeyboardInterrupt):
            seqbench.run(stream, "repeat", out=tmp_path, callbacks=[stop_in_the_last_task])
    finally:
        harness.stop.clear()
    for record in (seqbench.run(stream, "repeat"), seqbench.run(stream, "repeat", out=tmp_path)):
        assert record.agent.examples_passed == 3 * 3 * 80
        assert record.agent.activity["repeat"]["trials repeated"] == 2 * 3 * 80
