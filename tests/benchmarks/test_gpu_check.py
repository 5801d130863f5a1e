"""The parts of the GPU check, shrunk and on the CPU."""

from itertools import count
from types import SimpleNamespace

import pytest
import torch

from benchmarks import gpu_check
from seqbench_baselines import Learner

CPU = torch.device("cpu")
MASTERY, PATH = gpu_check.LOADS
SIZES = {"train_size": 20, "validation_size": 10, "test_size": 10, "batch_size": 10}
SIZES |= {"width": 32, "height": 32}
SHRUNK = {
    MASTERY: gpu_check.LOADS[MASTERY] | SIZES | {"epoch_size": 20},
    PATH: gpu_check.LOADS[PATH] | {"train_size": 20, "validation_size": 10, "test_size": 10},
}
SHRUNK[PATH] |= {"batch_size": 10, "epochs": 1}


def test_without_a_gpu_it_says_so_and_fails(monkeypatch):
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 0)
    with pytest.raises(SystemExit, match="needs an NVIDIA GPU"):
        gpu_check.main()


def test_a_failure_is_shown_among_the_other_results(capsys):
    def differs():
        raise gpu_check.Failed("differs")

    good = ("good", lambda: "fine")
    assert not gpu_check.print_table(CPU, [("bad", differs), ("crash", lambda: 1 / 0), good])
    heading, *rows = capsys.readouterr().out.splitlines()
    assert heading.startswith("| check | cpu, PyTorch ")
    assert rows == [
        "| --- | --- |",
        "| bad | FAILED: differs |",
        "| crash | FAILED: ZeroDivisionError |",
        "| good | fine |",
    ]
    assert gpu_check.print_table(CPU, [good])


@pytest.mark.system
def test_marked_tests_must_exist_run_and_pass(tmp_path):
    (tmp_path / "test_some.py").write_text(
        "import pytest\n"
        "@pytest.mark.good\n@pytest.mark.partly\ndef test_a(): pass\n"
        "@pytest.mark.partly\ndef test_b(): pytest.skip()\n"
        "@pytest.mark.bad\ndef test_c(): assert False\n"
    )
    assert gpu_check.marked_tests("good", tmp_path) == "1 passed"
    for marker, cause in (("partly", "1 skipped"), ("bad", "1 failures"), ("absent", "0 tests")):
        with pytest.raises(gpu_check.Failed, match=cause):
            gpu_check.marked_tests(marker, tmp_path)


@pytest.mark.system
def test_every_check_passes_on_the_cpu(monkeypatch, capsys):
    monkeypatch.setattr(gpu_check, "has_native_bf16", lambda device: False)
    monkeypatch.setattr(gpu_check, "time", SimpleNamespace(perf_counter=count(0, 10).__next__))
    assert gpu_check.print_table(CPU, [*gpu_check.checks(CPU, SHRUNK)])
    table = capsys.readouterr().out
    assert table.count("| equals an unbroken run |") == 2
    assert "1 trials/s (mastery-paper, " in table  # an epoch of 20 in two ticks of the clock
    assert "1 trials/s (resnet-18, " in table


@pytest.mark.system
@pytest.mark.parametrize(("stages", "cause"), [(2, "differs"), (1, "no unfinished run")])
def test_a_lost_state_or_a_run_that_was_not_killed_fails(monkeypatch, stages, cause):
    monkeypatch.setattr(Learner, "load_state_dict", lambda self, state: None)
    with pytest.raises(gpu_check.Failed, match=cause):
        gpu_check.killed_and_resumed(MASTERY, SHRUNK[MASTERY] | {"stages": stages}, CPU)
