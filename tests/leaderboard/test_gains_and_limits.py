"""Gains over training from scratch, the standard track's limits, and what an entry carries."""

import copy
import csv
import json
import math

import numpy as np
import pytest
from scipy import stats

import seqbench
from seqbench import InputError, Reference, StreamTask
from seqbench.leaderboard import boards, consistency, gains, publishing, stored
from seqbench.leaderboard.entry import Refused
from seqbench.leaderboard.rules import open_valid
from seqbench.metrics import aggregate
from seqbench.records.groups import grouped
from tests.leaderboard.entries import write
from tests.tiny import tiny

EASY, NO_MEMORY = "Stream-Easy-v0", "Stream-NoMemory-v0"
OPEN = {"name": "open", "uses": "Anything."}
SIZES = {"train_size": 40, "validation_size": 10, "test_size": 10, "batch_size": 20}
TRIED = {"scenario": EASY, "agent": "sequential", "seeds": [1000], "measure": "online_accuracy"}
TRIED |= {"values": [0.5], "chosen": True}


def two_tones(options):
    def split(n):
        labels = np.arange(n) % 2
        return seqbench.Split((labels * 255).astype("u1").repeat(64).reshape(n, 1, 8, 8), labels)

    return seqbench.Data({name: split(n) for name, n in options.sizes.items()}, ("dark", "light"))


@pytest.fixture
def entry(registry, tmp_path):
    """Writes an entry of real runs on a stream whose tasks are all the same."""
    for name, permits in ((EASY, True), (NO_MEMORY, False)):
        family = seqbench.Stream(lambda _: StreamTask(), permits_memory=permits)
        about = {"defaults": SIZES | {"tasks": 2}, "reference": Reference("mlp", lr=0.01)}
        seqbench.register(name, family, seqbench.Source(two_tones), about="Two tones.", **about)

    def make(name, agent="sequential", own=None, scenario=EASY, rules=None, passes=1, **fields):
        made = seqbench.make(scenario, **rules or {})
        records = [seqbench.run(made, agent, seed, agent_options=own) for seed in range(10)]
        content = {
            "format": 2,
            "name": name,
            "authors": [],
            "agent": records[0].agent.model_dump(include={"name", "options"}),
            "track": {"name": "standard", "keeps_rules": True, "passes_per_trial": passes},
            "records": [record.model_dump(exclude_none=True) for record in records],
        }
        return write(tmp_path / f"leaderboards/{name}.json", content | fields)

    return make


def test_gains_are_measured_from_the_line_of_starting_afresh(entry, tmp_path):
    files = {
        "plain": entry("plain"),
        "resets": entry("resets", "reinit", {"lr": 1e-5}, passes=2.5),
        "line": entry(
            "line", rules={"control": "scratch"}, track=OPEN, reference="starting afresh"
        ),
    }
    scores = {
        name: [seqbench.score(r)["online_accuracy"] for r in open_valid(file).records]
        for name, file in files.items()
    }
    [board] = made = boards.boards(tmp_path / "leaderboards")
    (plain, resets), [line] = board["rows"], board["references"]
    ends = stats.ttest_rel(scores["plain"], scores["line"]).confidence_interval()
    assert [plain["gain"]["low"], plain["gain"]["high"]] == pytest.approx(ends, rel=1e-5)
    assert [each["no_gain"] for each in (plain, resets, line)] == [False, True, None]
    assert [each["rank"] for each in (plain, resets, line)] == [1, 2, None]
    assert np.mean([y for _, y in plain["curve"]]) == pytest.approx(np.mean(scores["plain"]))
    files = publishing.files(made)
    assert "resets (no gain)" in files["README.md"] and "Two tones." in files["README.md"]
    assert files["index.html"].count("<polyline") == 6  # three curves, and their keys
    assert "Earlier versions" not in files["index.html"]
    score = plain["score"]
    mean, ends = f"{score['mean']:.3f}", f" ({score['low']:.3f} to {score['high']:.3f})"
    assert mean + ends in files["README.md"]
    assert f"{mean}<small>{ends}</small>" in files["index.html"]
    six, seven = (publishing.files([board | {"rows": [plain] * n}])["index.html"] for n in (6, 7))
    assert six.count("<polyline") == seven.count("<polyline") == 14
    assert "The best" not in six and "The best 6 of 7 entries." in seven
    lines = csv.DictReader(files["boards.csv"].splitlines())
    assert [float(each["passes_per_trial"] or 0) for each in lines] == [1, 2.5, 0]
    header, _, *rows = (each.split(" | ") for each in files["README.md"].splitlines()[-5:])
    assert [row[header.index("passes")] for row in rows] == ["1", "2.5", "-"]


@pytest.mark.parametrize("is_thrice_better", [True, False])
def test_more_passes_must_beat_both_lines(entry, tmp_path, is_thrice_better):
    """All entries have the same runs, which lie between those of the two lines."""
    names = ["starting afresh", "starting afresh, three passes"]
    weak, strong = names if is_thrice_better else names[::-1]
    entry("weak", own={"lr": 1e-5}, track=OPEN, reference=weak)
    line = entry("strong", "repeat", track=OPEN, reference=strong)
    content = json.loads((once := entry("once")).read_text())
    for name, track in (("twice", content["track"] | {"passes_per_trial": 2}), ("open", OPEN)):
        write(once.with_stem(name), content | {"name": name, "track": track})
    made = boards.boards(tmp_path / "leaderboards")
    rows = {row["name"]: row for board in made for row in board["rows"]}
    assert {name: (row["gain_over"], row["no_gain"]) for name, row in rows.items()} == {
        "once": ("starting afresh", not is_thrice_better),
        "twice": (strong, True),
        "open": (strong, True),
    }
    own, best = (
        np.mean([seqbench.score(r)["online_accuracy"] for r in open_valid(file).records])
        for file in (once, line)
    )
    assert rows["twice"]["gain"]["mean"] == pytest.approx(own - best)
    lines = {row["reference"]: row["gain_over"] for row in made[0]["references"]}
    assert [*lines.items()] == [(names[0], None), (names[1], names[0])]


def test_repeats_are_no_stored_examples(entry):
    assert open_valid(entry("thrice", "repeat", scenario=NO_MEMORY, passes=3)).ranked


def test_on_mastery_a_network_for_each_task_is_no_gain_though_it_beats_its_first_stage():
    runs = seqbench.baseline_runs("Mastery-Color-Small-v1", controls=True)
    groups = {group.first.agent.name: group for group in grouped(runs)}
    alone, plain = (
        np.log([[row[-1] for row in each["trials_to_criterion"]] for each in found])
        for found in (aggregate.scores(groups[name]) for name in ("per-task", "sequential"))
    )
    assert stats.ttest_rel(alone[:, 5:].mean(1), alone[:, 0]).confidence_interval().high < 0

    def gain(name, line):
        return gains.gain(groups[name], 1, {"starting afresh": copy.copy(groups[line])})

    assert not gain("per-task", "per-task").is_clear
    found = gain("sequential", "per-task")
    ends = stats.ttest_rel(plain[:, 5:].mean(1), alone[:, 5:].mean(1)).confidence_interval()
    assert [found.change.low, found.change.high] == pytest.approx(np.exp(ends), rel=1e-5)
    assert not found.is_clear
    assert gain("per-task", "sequential").is_clear


@pytest.mark.parametrize(
    ("about", "message"),
    [
        ({"own": {"network": "convnet"}}, "its network is convnet"),
        ({"agent": "replay"}, "makes 1.75 passes per trial, and declares 1"),
        ({"agent": "repeat", "passes": 2}, "makes 3 passes per trial, and declares 2"),
        ({"agent": "ewc", "own": {"samples": 1}}, "makes 1.02 passes"),
        ({"agent": "replay", "scenario": NO_MEMORY, "passes": 2}, "permits none to be stored"),
        ({"rules": {"tasks": 1}}, "no track permits these options"),
        ({"reference": "joint"}, "belongs to the open track"),
        (
            {"reference": "joint", "track": OPEN, "rules": {"train_size": 60}},
            "may not change train_size",
        ),
        ({"tuning": [TRIED | {"seeds": [3]}]}, "tuned on seeds below 1000"),
        ({"tuning": [TRIED | {"agent_options": {"lr": 1}}]}, "not among those"),
        ({"tuning": [TRIED] * 2, "configurations_tried": 1}, "more than it declares"),
    ],
)
def test_a_trick_is_refused(entry, about, message):
    with pytest.raises(Refused, match=message):
        open_valid(entry("trick", **about))


def test_many_networks_under_the_references_name_are_refused(entry):
    file = entry("many", "replay", passes=2)
    content = json.loads(file.read_text())
    open_valid(file)
    for record in content["records"]:
        record["agent"]["parameters"] *= 3
    with pytest.raises(Refused, match="it has 50,406 parameters, and mlp has 16,802"):
        open_valid(write(file, content))


def test_an_entry_carries_the_tuning_of_its_own_board(entry, cli, tmp_path):
    for seed in range(10):
        seqbench.run(EASY, "sequential", seed).save(f"runs/seed-{seed}")
    others = [TRIED | {"agent": "redo"}, TRIED | {"options": {"control": "scratch"}}]
    own = [TRIED, TRIED | {"agent_options": {"lr": 1.0}, "chosen": False}]
    write(tmp_path / "tuned/tuning.json", {"format": 1, "tried": own + others})
    assert cli("submit", "runs", "--name", "a", "--out", "a.json", "--tuning", "tuned")[0] == 0
    made = open_valid(tmp_path / "a.json").entry
    assert [each.agent_options for each in made.tuning] == [{}, {"lr": 1.0}]
    assert made.configurations_tried == 2


def test_tuned_options_are_found_by_name(entry, tmp_path, monkeypatch):
    entry("mine", own={"lr": 0.02}, tuning=[TRIED | {"agent_options": {"lr": 0.02}}])
    monkeypatch.setattr(stored, "ROOT", tmp_path)
    assert seqbench.tuned_options(EASY, "sequential") == {"lr": 0.02}
    with pytest.raises(InputError, match=r"baselines.*sequential"):
        seqbench.tuned_options(EASY, "redo")


def test_a_public_set_is_checked_against_its_pin_without_the_files(tmp_path):
    name = "Stream-Split-CIFAR10-Small-v0"
    blank = consistency._scenario(seqbench.make(name).registration, "{}", tmp_path)
    assert blank.facts.sizes == {"train": 10_000, "validation": 1_000, "test": 2_000}
    assert blank.facts.fingerprint.startswith("c7533ff4")
    assert [stage.n_trials for stage in blank.plan(0).stages] == [10_000] * 5


def test_the_scaled_loss_takes_its_temperature_from_the_validation_images():
    class Sure:
        """Right on 4 of 5 images, so the best margin gives that class a chance of 0.8."""

        def __init__(self, spec, seed):
            self.learn = lambda batch: None

        def predict(self, images, tasks):
            found = [known[x.tobytes()] for x in (images * 255).round().byte().numpy()]
            return 2 * math.log(36) * np.eye(10)[found][:, None]

    scenario = tiny("Path-Blur-Textures-Small-v1", control="scratch", epochs=1)
    known = {
        image.tobytes(): (label + (row % 5 == 0)) % 10
        for split in scenario.data.splits.values()
        for row, (image, (label,)) in enumerate(zip(split.pixels, split.labels, strict=True))
    }
    record = seqbench.run(scenario, Sure)
    score = seqbench.score(record)
    assert not [*consistency.faults(record)]
    assert score["test_loss"] == pytest.approx(math.log(36**2 + 9) - 0.8 * math.log(36**2))
    assert score["scaled_test_loss"] == pytest.approx(math.log(45) - 0.8 * math.log(36), abs=1e-3)
