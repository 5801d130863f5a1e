import os
import signal
import subprocess
import sys
from pathlib import PurePosixPath
from types import SimpleNamespace

import filelock
import psutil
import pytest
import torch

import seqbench
from seqbench.runner.harness import progressed
from seqbench.studies.jobs import CodeEdited, Outcome, plan_study
from seqbench.studies.local import devices_of_workers, run_locally
from seqbench.studies.slurm import _Task
from seqbench.studies.worker import Exit, status_after
from tests.studies.grids import Prone, heeding_ctrl_c, observations, study_file, until
from tests.tiny import ROOT, tiny


def unbroken(*seeds, agent=Prone):
    return [seqbench.run(tiny(), agent, seed).observations for seed in seeds]


@pytest.mark.system
def test_one_worker_and_two_give_the_observations_of_plain_runs(cli, tmp_path):
    file = study_file(tmp_path / "s.toml", "sequential")
    for workers in (1, 2):
        status, output, messages = cli("study", file, "--out", workers, "--workers", workers)
        assert (status, output) == (0, f"2 of 2 runs are finished, below {workers}\n")
        assert "[1/2]" in messages
        assert " left" in messages
    assert observations("1") == observations("2") == unbroken(0, 1, agent="sequential")


@pytest.mark.system
def test_a_dry_run_lists_what_is_left_and_finished_runs_are_skipped(cli, tmp_path):
    assert cli("study", study_file(tmp_path / "s.toml"), "--dry-run")[1].count("to do") == 2
    assert not (tmp_path / "runs").exists()
    cli("study", "s.toml")
    written = {path: path.stat().st_mtime_ns for path in tmp_path.rglob("record.json")}
    lines = cli("study", study_file(tmp_path / "s.toml", seeds="0-2"), "--dry-run")[1].splitlines()
    assert [line[:5] for line in lines] == ["done ", "done ", "to do"]
    assert "[1/1]" in cli("study", "s.toml")[2]
    assert all(path.stat().st_mtime_ns == at for path, at in written.items())


@pytest.mark.system
def test_failed_runs_stop_no_other_and_are_resumed(cli, tmp_path):
    file = study_file(tmp_path / "s.toml", seeds="0", fault=["raise", "kill", "none"])
    status, output, messages = cli("study", file, "--workers", 1)
    assert (status, output[:6]) == (1, "1 of 3")
    last = messages[messages.index("[3/3]") :]
    assert "RuntimeError: it broke" in last
    assert "killed twice" in last
    assert any('grids.py", line' in log.read_text() for log in tmp_path.rglob("log.txt"))
    (tmp_path / "mended").touch()
    assert cli("study", file)[0] == 0
    assert observations("runs") == unbroken(0, 0, 0)
    assert not list(tmp_path.rglob("log.txt"))


def test_a_full_disk_is_named_though_no_log_can_say_so(cli, tmp_path, monkeypatch):
    monkeypatch.setattr("shutil.disk_usage", lambda _: SimpleNamespace(free=0))
    status, _, messages = cli("study", study_file(tmp_path / "s.toml", seeds="0", fault="raise"))
    assert (status, "The disk is full" in messages) == (1, True)


def test_a_killed_worker_is_replaced(cli, tmp_path):
    status, _, messages = cli("study", study_file(tmp_path / "s.toml", fault="kill once"))
    assert (status, "was killed" in messages) == (0, True)
    assert observations("runs") == unbroken(0, 1)


def test_a_run_that_another_command_holds_is_waited_for(tmp_path, caplog):
    file = study_file(tmp_path / "s.toml")
    held, other = (job for job, _ in plan_study(file, tmp_path / "runs"))
    held.folder.mkdir(parents=True)
    outcomes = run_locally([held, other], ["cpu"])
    with filelock.FileLock(held.folder / ".lock"), caplog.at_level("INFO", "seqbench"):
        assert next(outcomes) == Outcome(other)
    assert "Waiting for it" in caplog.text
    assert [*outcomes] == [Outcome(held)]
    assert observations(tmp_path / "runs") == unbroken(0, 1)


@pytest.mark.parametrize(
    ("error", "status"),
    [
        (seqbench.InputError("The agent's predictions are not finite."), Exit.FAILED),
        (ZeroDivisionError(), Exit.FAILED),
        (seqbench.InputError("runs/seed-0/checkpoint.pt is damaged."), Exit.PREVENTED),
        (CodeEdited(), Exit.PREVENTED),
        (MemoryError(), Exit.PREVENTED),
        (torch.OutOfMemoryError(), Exit.PREVENTED),
        (OSError(28, "No space left on device"), Exit.PREVENTED),
    ],
)
def test_an_agents_own_failure_is_told_from_one_that_it_did_not_cause(error, status):
    assert status_after(error, PurePosixPath("runs/seed-0")) == status


ON_WINDOWS = """
import io, multiprocessing.process, sys
from pathlib import Path

class Console(io.StringIO):
    def write(self, text):
        raise OSError(6, "The handle is invalid")

if __name__ == "__mp_main__":  # in a worker
    sys.stdout = sys.stderr = Console()
else:
    from seqbench.studies import jobs, local

    local._context = lambda jobs: multiprocessing.get_context("spawn")
    multiprocessing.process.BaseProcess.terminate = multiprocessing.process.BaseProcess.kill
    planned = jobs.plan_study(Path("s.toml"), Path("runs"))
    try:
        sys.exit(next(local.run_locally([job for job, _ in planned], ["cpu"])).failure)
    except KeyboardInterrupt:
        pass
"""


@pytest.mark.system
def test_a_worker_logs_and_stops_without_what_windows_lacks(tmp_path):
    """There a worker is spawned, its streams fail once redirected, and terminating it kills it."""
    study_file(tmp_path / "s.toml", seeds="0", fault="wait")
    (tmp_path / "windows.py").write_text(ON_WINDOWS)
    study = subprocess.Popen(
        [sys.executable, "windows.py"],
        cwd=tmp_path,
        env=os.environ | {"PYTHONPATH": str(ROOT)},
        preexec_fn=heeding_ctrl_c,
    )
    until(lambda: [*tmp_path.glob("waiting-*")] or study.poll() is not None)
    study.send_signal(signal.SIGINT)
    assert study.wait() == 0
    [checkpoint] = tmp_path.rglob("checkpoint.pt")
    assert torch.load(checkpoint)["progress"]["batches_done"] > 0
    assert checkpoint.with_name("log.txt").read_text().endswith("resumes the run.\n")


@pytest.mark.skipif(sys.platform != "linux", reason="Elsewhere each worker imports for itself.")
@pytest.mark.system
def test_a_worker_inherits_the_libraries_and_nothing_from_the_run_before(tmp_path):
    (tmp_path / "probe.py").write_text(
        "import sys\n"
        "wanted = {'torch._dynamo', 'seqbench_baselines', 'scipy.ndimage'}\n"
        "missing = wanted - sys.modules.keys()\n"
        "from tests.tiny import Means, torch\n"
        "def agent(spec, seed):\n"
        "    assert not missing and not hasattr(torch, 'touched')\n"
        "    torch.touched = True\n"
        "    return Means(spec, seed)\n"
    )
    file = study_file(tmp_path / "s.toml", "probe.py:agent")
    assert start("study", file, "--out", tmp_path / "runs", "--workers", "1").wait() == 0


def is_gone(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def start(*command):
    return subprocess.Popen(
        [sys.executable, "-m", "seqbench", *command],
        env=os.environ | {"PYTHONPATH": str(ROOT)},
        start_new_session=True,
        preexec_fn=heeding_ctrl_c,
    )


@pytest.mark.system
def test_a_worker_that_starts_after_its_study_has_ended_runs_nothing(tmp_path):
    study = start("study", study_file(tmp_path / "s.toml", seeds="0"), "--out", tmp_path / "runs")

    def importing():
        family = psutil.Process(study.pid).children()
        try:
            servers = [each for each in family if "forkserver" in " ".join(each.cmdline())]
        except psutil.NoSuchProcess:  # imports start short-lived children
            return []
        return [each for each in servers if any("torch" in m.path for m in each.memory_maps())]

    (server,) = until(importing)
    server.suspend()
    study.kill()
    study.wait()
    server.resume()
    until(lambda: is_gone(server))  # it outlives its workers
    assert [path.name for path in tmp_path.glob("runs/*/*/*/*")] == ["log.txt"]


@pytest.mark.parametrize("how", ["Ctrl-C", "kill"])
@pytest.mark.system
def test_stopping_loses_nothing_and_leaves_no_worker(cli, tmp_path, how):
    command = ["study", study_file(tmp_path / "s.toml", fault="wait"), "--workers", "2"]
    study = start(*command)
    until(lambda: len(list(tmp_path.glob("waiting-*"))) == 2)
    family = psutil.Process(study.pid).children(recursive=True)
    os.killpg(study.pid, signal.SIGINT) if how == "Ctrl-C" else study.kill()
    assert study.wait() == (130 if how == "Ctrl-C" else -signal.SIGKILL)
    until(lambda: all(map(is_gone, family)))
    saved = [torch.load(path)["progress"] for path in tmp_path.rglob("checkpoint.pt")]
    assert [progress["batches_done"] > 0 for progress in saved] == [True, True]  # in mid-stage
    (tmp_path / "mended").touch()
    assert cli(*command)[0] == 0
    assert observations("runs") == unbroken(0, 1)


def test_cores_and_gpus_are_divided(monkeypatch):
    monkeypatch.setattr(psutil, "cpu_count", lambda logical: 8)
    monkeypatch.setattr(psutil.Process, "cpu_affinity", lambda _: range(16), raising=False)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 2)
    monkeypatch.setattr("seqbench.runner.devices._fault", lambda _: None)
    assert devices_of_workers("cpu", None, 3) == ["cpu"] * 2
    assert devices_of_workers("auto", None, 1) == ["cuda:0", "cuda:1"]
    assert devices_of_workers("cuda", 3, 1) == ["cuda:0", "cuda:1", "cuda:0"]
    assert devices_of_workers("cuda:1", 2, 1) == ["cuda:1"] * 2


def test_a_job_that_saves_nothing_is_not_requeued_for_ever(tmp_path):
    def requeued(task):
        return task.checkpoint(None, "cpu").function

    def stateless(agent):
        return SimpleNamespace(learn=agent.learn, predict=agent.predict)

    progressed.clear()
    seqbench.run(tiny(), lambda spec, seed: stateless(Prone(spec, seed)), out=tmp_path / "none")
    task = requeued(requeued(_Task()))
    with pytest.raises(seqbench.InputError, match="3 times without saving"):
        requeued(task)
    seqbench.run(tiny(), Prone, out=tmp_path / "some")
    assert requeued(task).idle == 0


def test_slurm_without_slurm_is_refused(cli, tmp_path, monkeypatch):
    file = study_file(tmp_path / "s.toml")
    monkeypatch.setenv("PATH", "")
    assert "Add --slurm" in cli("study", file, "--gpus", 1)[2]
    assert "sbatch is not found" in cli("study", file, "--slurm")[2]
    monkeypatch.setitem(sys.modules, "submitit", None)
    assert 'pip install ".[slurm]"' in cli("study", file, "--slurm")[2]
