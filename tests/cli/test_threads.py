"""One seed gives one result, from the command, from Python and in a study."""

import json
import re
from pathlib import Path

import pytest
import torch

import seqbench
from seqbench.metrics import mean_interval
from seqbench.runner.contract import findings
from tests.studies.grids import AGENT, Prone, observations, study_file
from tests.tiny import MASTERY, PATH, Means, flags, tiny

PAPER = MASTERY.replace("Small", "Paper")


@pytest.fixture(autouse=True)
def no_figure(monkeypatch):
    monkeypatch.setattr("seqbench.reports.curves.save_curves", lambda *_: None)  # slow


@pytest.fixture
def three_threads(monkeypatch):
    """As on a machine with three cores, whose user has chosen nothing."""
    monkeypatch.delenv("OMP_NUM_THREADS")
    monkeypatch.setattr("seqbench.studies.local.usable_cores", lambda: 3)
    before = torch.get_num_threads()
    torch.set_num_threads(3)
    yield
    torch.set_num_threads(before)


@pytest.mark.parametrize(
    ("scenario", "variable", "keyword", "expected"),
    [(MASTERY, "", None, 1), (MASTERY, "3", None, 3), (MASTERY, "3", 2, 2), (PAPER, "", None, 3)],
)
def test_the_threads_of_a_run(
    cli, three_threads, monkeypatch, scenario, variable, keyword, expected
):
    monkeypatch.setenv("OMP_NUM_THREADS", variable)
    record = seqbench.run(tiny(scenario, stages=1, batch_size=40), "random", threads=keyword)
    assert (record.platform.threads, torch.get_num_threads()) == (expected, 3)
    given = ("--threads", keyword) if keyword else ()
    cli(
        "run",
        scenario,
        "--agent",
        "random",
        "--out",
        "r",
        *flags(scenario, stages=1, batch_size=40),
        *given,
    )
    assert seqbench.load("r").platform.threads == expected


def test_the_callers_threads_outlast_an_error(three_threads):
    class Broken(Means):
        def learn(self, batch):
            raise RuntimeError(f"on {torch.get_num_threads()}")

    with pytest.raises(RuntimeError, match="on 1"):
        seqbench.run(tiny(), Broken)
    assert torch.get_num_threads() == 3


@pytest.mark.parametrize("threads", [0, 1.5, "2", 10**6])
def test_an_impossible_number_of_threads_is_refused(threads):
    with pytest.raises(seqbench.InputError, match="threads must be"):
        seqbench.run(tiny(), "random", threads=threads)


@pytest.mark.system
def test_a_run_equals_the_studys(cli, three_threads, tmp_path):
    command = ("run", MASTERY, "--agent", "sequential", *flags())
    cli("study", study_file(tmp_path / "s.toml", "sequential"), "--out", "study", "--workers", 1)
    cli(*command, "--seed", "0-1", "--out", "many", "--workers", 1)
    cli(*command, "--seed", 1, "--out", "one")
    found = observations("study")
    assert found == observations("many")
    assert found[1:] == observations("one") == [seqbench.run(tiny(), "sequential", 1).observations]
    assert {seqbench.load(p).platform.threads for p in tmp_path.rglob("record.json")} == {1}


def test_several_seeds_share_the_folders_of_single_ones_and_end_with_their_means(cli):
    command = ("run", PATH, "--agent", "random", *flags(PATH), "--seed")
    for seed in (0, 1, 5):
        seqbench.run(tiny(PATH), "random", seed, out=f"elsewhere/seed-{seed}")
    for seed in (0, 1):
        cli(*command, seed)
    assert "2, of which 2 are finished" in cli(*command, "0-1")[2]
    status, table, messages = cli(*command, "0-1,5", "--out", "elsewhere")
    assert (status, "3, of which 3 are finished" in messages) == (0, True)
    losses = [each["test_loss"] for each in json.loads(cli("score", "elsewhere", "--json")[1])]
    shown = re.search(r"^test loss +(\S+) \((\S+) to (\S+)\) ", table, re.M).groups()
    assert [*map(float, shown)] == pytest.approx(mean_interval(losses)[:3], abs=1e-3)


@pytest.mark.system
def test_failed_seeds_give_no_mean_and_are_resumed(cli):
    command = ("run", MASTERY, "--agent", AGENT, "--agent-set", "fault=raise", *flags())
    status, output, messages = cli(*command, "--seed", "0-1", "--out", "r", "--workers", 1)
    assert (status, output) == (1, "0 of 2 runs are finished, below r\n")
    assert "RuntimeError: it broke" in messages
    Path("mended").touch()
    assert cli(*command, "--seed", "0-1", "--out", "r", "--workers", 1)[0] == 0
    assert observations("r") == [seqbench.run(tiny(), Prone, seed).observations for seed in (0, 1)]


@pytest.mark.parametrize(
    ("seeds", "cause"),
    [
        ("9-0", "not understood"),
        ("", "not understood"),
        ("-1", "from 0 to 2**32 - 1"),
        ("2-4,3", "seed 3 is asked for twice"),
        ("0-999999999", "the limit is 100,000"),
        ("0-1", "holds a different run"),
    ],
)
def test_bad_seeds_are_refused_before_any_run(cli, seeds, cause):
    seqbench.run(tiny(stages=1), "random", 1, out="r/seed-1")
    command = ("run", MASTERY, "--agent", "random", *flags(), "--out", "r", "--seed", seeds)
    status, _, messages = cli(*command)
    assert (status, cause in messages) == (2, True)
    assert [path.parent.name for path in Path("r").glob("*/*.*[nt]")] == ["seed-1"]


def test_an_agent_is_checked_on_as_many_threads_as_it_runs_on(three_threads):
    seen = set()

    class Watching(Means):
        def learn(self, batch):
            seen.add(torch.get_num_threads())
            super().learn(batch)

    findings(Watching, tiny(), None, "cpu")
    assert (seen, torch.get_num_threads()) == ({1}, 3)
