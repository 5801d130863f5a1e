"""Faults at seeded moments. SEQBENCH_FAULTS=100 injects that many of each kind."""

import os
import random
import resource
import signal
import subprocess
import sys
import time
from contextlib import suppress
from glob import glob
from itertools import count
from multiprocessing import get_context
from pathlib import Path

import psutil
import pytest

import seqbench
from seqbench import InputError
from seqbench.records.groups import load_all
from seqbench.runner import harness
from tests.studies.grids import Prone, study_file, until
from tests.tiny import MASTERY, PATH, ROOT, Noisy, tiny

FAULTS = int(os.environ.get("SEQBENCH_FAULTS", 2))
REFUSED = 2

pytestmark = pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")


@pytest.fixture(params=[MASTERY, pytest.param(PATH, marks=pytest.mark.system)])
def play(request, monkeypatch, tmp_path):
    """Runs into the working folder, with a cache there. `unbroken` is what it must observe."""

    def play(out="run"):
        small = {"width": 8, "height": 8} if request.param == MASTERY else {}
        return seqbench.run(tiny(request.param, **small), Noisy, out=out).observations

    play.unbroken = play(tmp_path / "unbroken")
    monkeypatch.setattr(harness, "CHECKPOINT_SECONDS", 0)
    monkeypatch.setenv("SEQBENCH_CACHE", "cache")
    monkeypatch.chdir(tmp_path)
    return play


def start(play, before=lambda: None, out="run"):
    def work():
        before()
        try:
            os._exit(play(out) != play.unbroken)
        except InputError:
            os._exit(REFUSED)

    process = get_context("fork").Process(target=work)
    process.start()
    return process


def status(process):
    process.join()
    return process.exitcode


def at_each_file_operation(act):
    """Before and after each, since between them the files do not change."""
    names = {"open", "write", "flush", "fsync", "replace", "unlink", "mkdir", "flock", "close"}
    moments = count()

    def watch(frame, event, function):
        if event in ("c_call", "c_return") and function.__name__ in names:
            act(next(moments))

    sys.setprofile(watch)


def in_a_new_folder(base, number):
    (base / str(number)).mkdir()
    os.chdir(base / str(number))


@pytest.mark.system
def test_killed_while_rendering_or_running(play, tmp_path):
    moments = []
    at_each_file_operation(moments.append)
    play()
    sys.setprofile(None)
    draw, killed = random.Random(0), 0
    for number in range(FAULTS):
        in_a_new_folder(tmp_path, number)
        for _ in range(2):  # the second while it recovers from the first
            fatal = draw.randrange(len(moments) // draw.choice([1, 4]))

            def kill(moment, fatal=fatal):
                if moment == fatal:
                    signal.raise_signal(signal.SIGKILL)

            ended = status(start(play, lambda kill=kill: at_each_file_operation(kill)))
            assert ended in (0, -signal.SIGKILL)
            killed += ended != 0
        assert play() == play.unbroken
        assert not list(Path().rglob("*.partial"))
    assert killed >= FAULTS


def test_writes_that_fail_part_way(play, tmp_path):
    draw = random.Random(0)
    for number in range(FAULTS):
        in_a_new_folder(tmp_path, number)
        if number % 2:
            play("fills the cache")
        limit = (draw.randrange(20_000),) * 2
        full = start(play, lambda limit=limit: resource.setrlimit(resource.RLIMIT_FSIZE, limit))
        assert status(full) == REFUSED
        assert not list(Path().rglob("*.partial"))
        assert play() == play.unbroken


@pytest.mark.system
def test_eight_runs_on_an_empty_cache(play):
    assert [*map(status, [start(play, out=f"run-{n}") for n in range(8)])] == [0] * 8


def test_two_runs_on_one_folder(play, tmp_path):
    for number in range(FAULTS // 2):
        in_a_new_folder(tmp_path, number)
        assert sorted(map(status, [start(play), start(play)])) in ([0, 0], [0, REFUSED])
        assert seqbench.load("run").observations == play.unbroken


def test_a_read_only_cache_is_used_if_full_and_named_if_not(play, tmp_path):
    def as_nobody():  # root may write anywhere
        if os.geteuid() == 0:
            os.seteuid(65534)

    tmp_path.chmod(0o755)
    Path("cache").mkdir(0o555)
    assert status(start(play, as_nobody, None)) == REFUSED
    Path("cache").chmod(0o755)
    play(None)
    for path in (*Path("cache").iterdir(), Path("cache")):
        path.chmod(0o555)
    assert status(start(play, as_nobody, None)) == 0


@pytest.mark.system
def test_a_study_killed_at_any_moment(cli, tmp_path):
    """The study alone, with a worker, or with all its processes, soon after one has written."""
    n, draw = 4 * FAULTS, random.Random(0)
    file = study_file(tmp_path / "s.toml", seeds=f"0-{n - 1}")
    finished, killed = {}, 0

    def written():
        return set(glob("runs/**/*.*", recursive=True))  # noqa: PTH207

    def living():
        return [p for p in psutil.process_iter(["cwd"]) if p.info["cwd"] == str(tmp_path)]

    for _ in range(FAULTS):
        before, others = written(), living()
        study = subprocess.Popen(
            [sys.executable, "-m", "seqbench", "study", file, "--workers", "2"],
            env=os.environ | {"PYTHONPATH": str(ROOT)},
            start_new_session=True,
        )
        until(
            lambda before=before, study=study: (
                study.poll() is not None
                or any(name.endswith((".pt", ".json")) for name in written() - before)
            )
        )
        time.sleep(draw.random() / 5)
        family = [each for each in living() if each not in others]
        for victim in draw.choice([family, family[:1], [*family[-1:], *family[:1]]]):
            with suppress(psutil.NoSuchProcess):
                victim.kill()
        killed += study.wait() == -signal.SIGKILL
        until(lambda others=others: set(living()) <= set(others))
        now = {path: path.read_bytes() for path in tmp_path.rglob("record.json")}
        assert finished.items() <= now.items()
        finished = now
    assert killed >= FAULTS / 2
    assert cli("study", file)[0] == 0
    records = {record.seed: record.observations for record in load_all("runs")}
    assert records == {seed: seqbench.run(tiny(), Prone, seed).observations for seed in range(n)}
