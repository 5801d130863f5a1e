"""Each argument of each command in turn gets each odd value. None may give a traceback."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from typer.main import get_command

import seqbench
from seqbench.cli import app
from seqbench.notices import log
from seqbench.studies.jobs import Outcome, plan_study
from tests.leaderboard.entries import FOLDERS, entry, write
from tests.studies.grids import study_file
from tests.tiny import MASTERY, PATH, flags, tiny

ODD = ["", "-1", "nan", "9" * 30, "x" * 300, "~nobody-here/x", "\udcff\x1b[2J", "a=b", "text", "."]
ODD += ["text/below", "loop", "/proc/version", "/proc/x/y.png", "~nobody-here/x.py:A"]
GOOD = {
    "list": [MASTERY],
    "show": [MASTERY, "--set", "width=8", "--set", "height=8"],
    "run": [MASTERY, "--agent", "random", *flags(stages=1)],
    "suite": ["random"],
    "score": ["a"],
    "check": ["random", *flags(width=8, height=8)],
    "study": ["study.toml", "--dry-run"],
    "tune": ["tuning.toml"],
    "pack": ["a"],
    "report": ["a"],
    "compare": ["a", "a"],
    "submit": [FOLDERS["mastery"][0], "--name", "mine", "--out", "new.json"],
    "validate": ["leaderboards/entry.json"],
    "verify": ["leaderboards/entry.json", "--agent", "absent"],
    "leaderboard": ["leaderboards"],
}
PARAMETERS = [
    pytest.param(name, place, parameter, id=f"{name} {parameter.opts[0]}")
    for name, command in get_command(app).commands.items()
    for place, parameter in enumerate(command.params)
    if not getattr(parameter, "is_flag", False)
]


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("files")
    seqbench.run(tiny(stages=1), "random", out=folder / "a")
    study_file(folder / "study.toml")
    options = ", ".join(flags(stages=1)[1::2])
    tuning = f'scenario = "{MASTERY}"\nagent = "random"\nseeds = 1000\noptions = {{ {options} }}'
    (folder / "tuning.toml").write_text(tuning)
    for job, _ in plan_study(folder / "tuning.toml", folder / "runs/tuning"):
        job.run("cpu")
    write(folder / "leaderboards/entry.json", entry())
    (folder / "text").write_text("mine")
    (folder / "loop").symlink_to("loop")
    return folder


def never(*_):
    pytest.fail("It ran.")


def planned_only(*_):
    raise seqbench.InputError("The runs would begin here.")


def here(jobs, _):
    for job in jobs:
        job.run("cpu")
        yield Outcome(job)


@pytest.mark.parametrize(("name", "place", "parameter"), PARAMETERS)
@pytest.mark.system
def test_an_odd_value_is_used_or_refused(cli, files, tmp_path, monkeypatch, name, place, parameter):
    shutil.copytree(files, tmp_path, symlinks=True, dirs_exist_ok=True)
    monkeypatch.setattr("matplotlib.figure.Figure.savefig", lambda *_, **__: None)  # slow
    runner = {"tune": here, "suite": planned_only}.get(name, never)
    monkeypatch.setattr("seqbench.studies.local.run_locally", runner)
    # pytest's workers cannot send a report whose captured log is not valid Unicode.
    monkeypatch.setattr(log, "propagate", False)
    monkeypatch.setattr(log, "handlers", [])
    for value in ODD:
        arguments = list(GOOD[name])
        if parameter.opts[0].startswith("-"):
            arguments += [parameter.opts[0], value]
        else:
            arguments[place] = value
        status, _, messages = cli(name, *arguments)
        assert (status, messages.count("Error: ")) in ((0, 0), (2, 1)), (value, messages)
        assert "\x1b" not in messages
    assert Path("text").read_text() == "mine"
    assert not list(Path().rglob("*.partial"))


@pytest.mark.parametrize("value", ["~nobody-here/x", "x" * 300, "loop", "text/below", "."])
@pytest.mark.parametrize(("data", "key"), [("Custom", "data"), ("MNIST", "data_dir")])
def test_an_odd_place_for_data_is_refused(cli, files, monkeypatch, data, key, value):
    monkeypatch.chdir(files)
    status, _, messages = cli("show", PATH.replace("Textures", data), "--set", f"{key}={value}")
    assert (status, messages.count("Error: ")) == (2, 1)


def test_an_agents_own_file_error_keeps_its_traceback(cli, tmp_path):
    (tmp_path / "bad.py").write_text("def agent(spec, seed):\n    open('weights.pt')")
    with pytest.raises(FileNotFoundError, match="weights"):
        cli("run", MASTERY, "--agent", "bad.py:agent", *flags())


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="Needs Linux.")
@pytest.mark.parametrize("unbuffered", ["", "1"])
def test_output_to_a_full_disk_is_an_error(files, unbuffered):
    with Path("/dev/full").open("w") as full:
        done = subprocess.run(
            [sys.executable, "-m", "seqbench", "score", files / "a"],
            env=os.environ | {"PYTHONUNBUFFERED": unbuffered},
            stdout=full,
            stderr=subprocess.PIPE,
            text=True,
        )
    assert (done.returncode, done.stderr.count("\n")) == (2, 1)
    assert "No space left" in done.stderr


@pytest.mark.parametrize("name", sorted(GOOD.keys() - {"verify", "report", "suite"}))  # too slow
def test_the_arguments_are_good_until_one_is_changed(cli, files, tmp_path, name):
    shutil.copytree(files, tmp_path, symlinks=True, dirs_exist_ok=True)
    assert cli(name, *GOOD[name])[0] == 0


def test_the_suites_arguments_are_good_enough_to_begin_its_runs(cli, monkeypatch):
    monkeypatch.setattr("seqbench.studies.local.run_locally", planned_only)
    assert "The runs would begin here" in cli("suite", *GOOD["suite"])[2]
