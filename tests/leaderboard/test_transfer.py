"""Boards ranked by transfer, tried with agents whose accuracy is set by hand."""

import csv
import json
from dataclasses import replace

import numpy as np
import pytest
from scipy import stats

import seqbench
from seqbench.leaderboard import boards, collecting, publishing, stored
from seqbench.leaderboard.entry import Refused
from seqbench.leaderboard.rules import open_valid
from seqbench.leaderboard.transfer import Transfer
from tests.leaderboard.entries import EASY, OPEN, Scripted, write

SCRATCH = {"control": "scratch"}
SHORT = SCRATCH | {"tasks": 1}


@pytest.fixture
def scripted(entry):
    """Of each task's 40 answers, `first` are right in an agent's first task, and `later` after."""

    def make(name, first, later, control=SCRATCH, **fields):
        own = {"first": first, "later": later}
        return entry(name, Scripted, own, control=control, track=OPEN, **fields)

    make("floor", 20, 0, None, rules=SCRATCH, reference="from scratch")
    return make


def board_of(folder):
    [board] = boards.boards(collecting.in_folder(folder / "leaderboards"), [])
    return board, {row["name"]: row for row in board["rows"]}


def test_what_helps_without_experience_earns_nothing(scripted, tmp_path):
    scripted("strong from the start", 36, 36)
    scripted("learns to learn", 20, 30)
    scripted("fails its control", 0, 40)
    scripted("declines", 20, 10, control=None)
    board, rows = board_of(tmp_path)
    found = {n: (r["rank"], r["transfer"]["mean"], r["transfer_against"]) for n, r in rows.items()}
    assert found == {
        "learns to learn": (1, pytest.approx((25 - 20) / 40), "board's control"),
        "fails its control": (2, pytest.approx(0), "board's control"),
        "strong from the start": (2, pytest.approx(0), "own control"),
        "declines": (4, pytest.approx((15 - 20) / 40), "board's control"),
    }
    assert rows["strong from the start"]["score"]["mean"] == pytest.approx(0.9)
    assert [name for name, row in rows.items() if row["transfer_is_clear"]] == ["learns to learn"]

    files = publishing.files([board], [])
    table = [line.split(" | ")[1] for line in files["README.md"].splitlines() if " | " in line]
    assert table[2:5] == ["learns to learn", "from scratch", "fails its control"]
    assert "has clearly beaten" not in files["README.md"]
    first = next(csv.DictReader(files["boards.csv"].splitlines()))
    assert (first["name"], float(first["transfer_mean"])) == ("learns to learn", 0.125)


def test_a_board_says_when_training_from_scratch_is_on_top(scripted, tmp_path):
    scripted("declines", 20, 10, control=None)
    files = publishing.files([board_of(tmp_path)[0]], [])
    for name in ("README.md", "index.html"):
        assert "No ranked method has clearly beaten training from scratch" in files[name]
    assert files["README.md"].index("| from scratch | 0 |") < files["README.md"].index("declines")


def test_leaving_out_its_control_gains_an_entry_no_rank(scripted, tmp_path):
    scripted("hides its control", 36, 36, control=None)
    scripted("honest", 20, 22, control=SHORT)
    board, rows = board_of(tmp_path)
    assert [(name, row["rank"]) for name, row in rows.items()] == [
        ("honest", 1),
        ("hides its control", None),
    ]
    assert not rows["hides its control"]["transfer_is_clear"]
    assert (
        "(needs its own control) | at best +0.400 |" in publishing.files([board], [])["README.md"]
    )


def test_the_interval_is_paired_by_seed_against_the_control_with_the_better_mean(entry, tmp_path):
    line = entry("floor", own={"lr": 1e-4}, rules=SCRATCH, track=OPEN, reference="starting afresh")
    file = entry("plain", own={"lr": 1e-3}, control=SCRATCH)
    floor, (runs, own) = (
        np.reshape([seqbench.score(r)["online_accuracy"] for r in open_valid(f).records], shape)
        for f, shape in ((line, 10), (file, (2, 10)))
    )
    assert own.mean() > floor.mean()
    found = board_of(tmp_path)[1]["plain"]["transfer"]
    ends = stats.ttest_rel(runs, own).confidence_interval()
    assert [found["low"], found["high"]] == pytest.approx(ends, rel=1e-5)


@pytest.mark.parametrize("control", [SCRATCH | {"tasks": 3}, SCRATCH | {"trials": 20}])
def test_a_control_cannot_be_weakened_by_its_options(scripted, control):
    with pytest.raises(Refused, match="no track permits these options"):
        open_valid(scripted("weak", 20, 30, control))


def test_a_control_may_be_younger_than_its_runs_unless_the_method_has_changed(entry):
    file = entry("plain", control=SCRATCH, track=OPEN)
    content = json.loads(file.read_text())
    for record in content["records"][:10]:
        record["platform"]["versions"]["seqbench"] = "0.2.0"
        record["agent"]["rule"] = "authors"
    assert len(open_valid(write(file, content)).groups) == 2
    for record in content["records"][:10]:
        record["agent"]["rule"] = "released"
    with pytest.raises(Refused, match="corrected between the runs and their control"):
        open_valid(write(file, content))


def test_for_trials_transfer_is_a_ratio():
    rows = collecting.shipped({"Mastery-Color-Small-v1"})
    trials = {
        row.runs.first.agent.name: np.log(
            [sum(s.trials for s in run.observations.stages) for run in row.runs.runs.values()]
        )
        for row in rows
    }
    [board] = boards.boards(rows, [])
    [found] = (row["transfer"] for row in board["rows"] if row["name"] == "sequential")
    ends = stats.ttest_rel(trials["sequential"], trials["per-task"]).confidence_interval()
    assert [found["low"], found["high"]] == pytest.approx(np.exp(ends), rel=1e-5)
    assert board["rows"][-1]["censored"]


def test_one_unfinished_run_does_not_rid_an_entry_of_a_strong_control():
    rows = collecting.shipped({"Mastery-Color-Small-v1"})
    runs = {row.runs.first.agent.name: row.runs for row in rows}
    fast, slow, stalling = runs["per-task"], runs["sequential"], runs["maml"]
    assert stalling.censored and not Transfer(fast, slow, slow).lacks_control
    stalled = next(seed for seed, run in stalling.runs.items() if run.is_censored)
    strong = replace(fast, runs=fast.runs | {stalled: stalling.runs[stalled]})
    assert Transfer(fast, slow, strong).lacks_control


def test_a_users_entry_is_shown_among_the_shipped_ones(scripted, cli, tmp_path, monkeypatch):
    scripted("theirs", 20, 24)
    scripted("same name", 20, 22)
    (tmp_path / "package").mkdir()
    (tmp_path / "leaderboards").rename(tmp_path / "package/leaderboards")
    monkeypatch.setattr(stored, "ROOT", tmp_path / "package")
    mine = scripted("same name", 20, 30)

    def shown(*arguments):
        assert cli("leaderboard", *arguments)[0] == 0
        [board] = json.loads((tmp_path / "leaderboards/boards/boards.json").read_text())["boards"]
        return [(row["name"], row["transfer"] and row["transfer"]["mean"]) for row in board["rows"]]

    assert shown() == shown(mine) == [("same name", 0.125), ("theirs", 0.05)]
    scripted("From Scratch", 20, 20)
    assert shown()[:2] == [("same name", 0.125), ("theirs", 0.05)]
    (tmp_path / "leaderboards/From Scratch.json").unlink()
    assert shown("--no-baselines") == [("same name", None)]

    for seed in range(10):
        seqbench.run(EASY, Scripted, seed, agent_options={"later": 30}).save(f"runs/seed-{seed}")
    messages = cli("submit", "runs", "--name", "a", "--out", "a.json")[2]
    assert "--set tasks=1 --set control=scratch" in messages
