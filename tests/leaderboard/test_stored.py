"""The runs that come with the package, and comparisons of many with one."""

import json
import shutil
from collections import Counter

import pytest
from scipy import stats

import seqbench
from seqbench import InputError
from seqbench.leaderboard import stored
from seqbench.records.packs import read_pack, write_pack
from tests.tiny import PATH, RETENTION, ROOT


@pytest.fixture(scope="module")
def board():
    return seqbench.baseline_runs(RETENTION)


def of(runs, agent, seeds=range(3), name=None, **changes):
    return [
        run.model_copy(
            update={"agent": run.agent.model_copy(update={"name": name or agent})} | changes
        )
        for run in runs
        if run.agent.name == agent and run.seed in seeds
    ]


def accuracy(runs):
    tests = [run.observations.stages[-1].test for run in runs]
    return [sum(test.correct) / (10 * test.n) for test in tests]


def saved(folder, runs):
    for number, run in enumerate(runs):
        run.save(folder / str(number))
    return folder


def test_the_stored_runs_give_the_boards_scores(board):
    boards = json.loads((ROOT / "leaderboards/boards/boards.json").read_text())["boards"]
    rows = [row for each in boards if each["scenario"] == RETENTION for row in each["rows"]]
    assert len(board) == 10 * len(rows)
    for row in rows:
        own = accuracy(of(board, row["agent"]["name"], range(10)))
        assert sum(own) / 10 == pytest.approx(row["score"]["mean"])


@pytest.fixture
def one_entry(tmp_path, monkeypatch):
    for name in ("leaderboards/redo.json", "benchmarks/records/cures.runs.tar.xz"):
        (tmp_path / name).parent.mkdir(parents=True)
        shutil.copy(ROOT / name, tmp_path / name)
    monkeypatch.setattr(stored, "ROOT", tmp_path)
    return tmp_path / name


def test_controls_come_only_when_asked_for(one_entry):
    def controls(**asked):
        return Counter(run.options.get("control") for run in seqbench.baseline_runs(PATH, **asked))

    assert controls() == {None: 10}
    assert controls(controls=True) == {None: 10, "scratch": 10}


def test_a_run_that_is_not_the_entrys_is_refused(one_entry):
    name, other = (f"{PATH}/{agent}/seed-0/record.json" for agent in ("redo", "reinit"))
    write_pack(one_entry, {name: read_pack(one_entry)[other]})
    with pytest.raises(InputError, match="seed-0 is missing or changed"):
        seqbench.baseline_runs(PATH)


def test_an_id_without_a_board_is_refused():
    with pytest.raises(InputError, match=f"No baselines are stored .* has some: .*{RETENTION}"):
        seqbench.baseline_runs("Mastery-Color-Paper-v0")
    with pytest.raises(InputError, match=f"Did you mean '{RETENTION[:-1]}2'"):
        seqbench.baseline_runs(RETENTION[:-3])


def test_many_are_set_against_one_on_either_side(board):
    many, mine = of(board, "ewc") + of(board, "sequential"), of(board, "replay", name="mine")
    found = seqbench.compare(many, mine)
    assert [each["a"]["agent"] for each in found] == ["ewc", "sequential"]
    expected = stats.ttest_rel(accuracy(mine), accuracy(many[:3])).confidence_interval()
    change = found[0]["metrics"]["average_accuracy"]["difference"]
    assert (change["low"], change["high"]) == pytest.approx(expected)
    turned = seqbench.compare(mine, many)
    assert turned[0]["metrics"]["average_accuracy"]["difference"]["low"] == -change["high"]
    assert str(found).count("better") == 1 + str(turned).count("worse") == 3  # one is the heading's


def test_an_agent_on_both_sides_meets_itself_unless_every_pair_is_asked_for(board):
    many = of(board, "ewc") + of(board, "sequential")
    assert len(seqbench.compare(many, many[:3])) == 1
    assert len(seqbench.compare(many, many[:3], every_pair=True)) == 2


def test_other_options_are_compared_only_with_a_notice(board, caplog):
    many, mine = of(board, "ewc") + of(board, "replay"), of(board, "ewc", options={"epochs": 1})
    assert len(seqbench.compare(many, mine)) == 2
    assert caplog.text.count("epochs=1 are different scenarios") == 1
    with pytest.raises(InputError, match=r"no scenario in common.*epochs=1"):
        seqbench.compare(many, mine, every_pair=True)
    with pytest.raises(InputError, match=r"no seed in common.*seeds 0, 1, 2, and .* seeds 7\."):
        seqbench.compare(many, of(board, "ewc", [7], "mine"))


def test_the_command_sets_runs_against_every_method_of_the_board(cli, tmp_path, board, monkeypatch):
    monkeypatch.setattr(stored, "_board", lambda *_: board)  # loaded once
    mine = of(board, "replay", (2, 5))
    saved(tmp_path / "mine", [*mine, *of(board, "replay", [0], seed=1000)])
    status, output, messages = cli("compare", "--baselines", "mine")
    rows = {line.split()[0]: line.split() for line in output.splitlines()[4:-2]}
    assert (status, rows.keys()) == (0, {run.agent.name for run in board})
    theirs, ours = sum(accuracy(of(board, "ewc", (2, 5)))) / 2, sum(accuracy(mine)) / 2
    assert [float(rows["ewc"][n]) for n in (1, 2, 6, 10)] == pytest.approx(
        [2, theirs, ours, ours - theirs], abs=0.00051
    )
    assert messages == f"Only on the second side: {RETENTION}, replay, seeds 1000.\n"
    for arguments in (["mine"], ["--baselines", "mine", "mine"]):
        assert cli("compare", *arguments)[0] == 2
