"""These need the Slurm that .ci/slurm starts, and never touch another."""

import signal
import subprocess
import sys

import pytest

import seqbench
from tests.studies.grids import Prone, heeding_ctrl_c, observations, study_file, until
from tests.tiny import ROOT, tiny

pytestmark = [pytest.mark.system, pytest.mark.usefixtures("own_slurm")]


@pytest.fixture(autouse=True)
def importable(monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(ROOT))


def queued():
    return subprocess.check_output(["squeue", "-h", "-r", "-o", "%i"], text=True).split()


def start(file, *flags):
    command = [sys.executable, "-m", "seqbench", "study", file, "--slurm", *flags]
    return subprocess.Popen(command, cwd=file.parent, preexec_fn=heeding_ctrl_c)


def test_an_array_gives_the_observations_of_local_workers(cli, tmp_path):
    file = study_file(tmp_path / "s.toml", "sequential")
    assert cli("study", file, "--slurm", "--partition", "test", "--out", "on slurm")[0] == 0
    assert cli("study", file, "--out", "local")[0] == 0
    assert len(observations("local")) == 2
    assert observations("on slurm") == observations("local")
    assert any("--array=0-1" in script.read_text() for script in tmp_path.rglob("*.sh"))


def test_failed_and_killed_jobs_are_reported(cli, tmp_path):
    file = study_file(tmp_path / "s.toml", seeds="0", fault=["raise", "kill", "none"])
    status, output, messages = cli("study", file, "--slurm")
    assert (status, output[:6]) == (1, "1 of 3")
    assert "RuntimeError: it broke" in messages
    assert "ended without a record" in messages


@pytest.mark.parametrize(
    "flags",
    [("--partition", "other"), ("--gpus", 1), ("--sbatch", "no=1"), ("--sbatch", "test-only=true")],
)
def test_what_the_cluster_lacks_is_refused(cli, tmp_path, flags):
    status, _, messages = cli("study", study_file(tmp_path / "s.toml"), "--slurm", *flags)
    assert (status, "Slurm refused the jobs" in messages) == (2, True)


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (("--sbatch", "time=5"), "Use --minutes"),
        (("--sbatch", "comment=a\ntouch ran"), "not an option of sbatch"),
        (("--sbatch", "a\ntouch ran\n#=1"), "not an option of sbatch"),
        (("--partition", "test\ntouch ran"), "not an option of sbatch"),
        (("--out", "50%top"), "as a pattern"),
    ],
)
def test_what_would_change_the_script_is_refused(cli, tmp_path, flags, cause):
    status, _, messages = cli("study", study_file(tmp_path / "s.toml"), "--slurm", *flags)
    assert (status, cause in messages, list(tmp_path.rglob("*.sh"))) == (2, True, [])


def test_a_study_can_itself_be_a_job(cli, tmp_path, monkeypatch):
    for name, value in {"JOB_ID": "90", "ARRAY_JOB_ID": "89", "ARRAY_TASK_ID": "1"}.items():
        monkeypatch.setenv(f"SLURM_{name}", value)
    assert cli("study", study_file(tmp_path / "s.toml", seeds="0"), "--slurm")[0] == 0
    assert len(observations("runs")) == 1


def test_at_its_time_limit_a_job_is_requeued_and_resumes(tmp_path):
    study = start(study_file(tmp_path / "s.toml", seeds="0", fault="wait"), "--minutes", "5")
    until(lambda: list(tmp_path.glob("waiting-*")))
    subprocess.run(["scancel", "--signal=USR2", *queued()], check=True)  # Slurm's warning
    until(lambda: any("Requeued" in log.read_text() for log in tmp_path.rglob("*.out")))
    (tmp_path / "mended").touch()
    assert study.wait() == 0
    assert any("Resuming in stage" in log.read_text() for log in tmp_path.rglob("*.out"))
    unbroken = seqbench.run(tiny(), Prone)
    assert observations(tmp_path / "runs") == [unbroken.observations]


def test_ctrl_c_cancels_the_jobs(tmp_path):
    study = start(study_file(tmp_path / "s.toml", seeds="0-3", fault="wait"), "--workers", "1")
    until(lambda: list(tmp_path.glob("waiting-*")))
    study.send_signal(signal.SIGINT)
    assert study.wait() == 130
    until(lambda: not queued())
    assert len(observations(tmp_path)) <= 1
