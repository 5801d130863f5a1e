import os
import sys
from pathlib import Path

import pytest
from hypothesis import settings

os.environ["OMP_NUM_THREADS"] = "1"  # for torch, here and in the processes that tests start
INPUTS = int(os.environ.get("SEQBENCH_INPUTS", 40))  # generated for each property
settings.register_profile(
    "seeded", derandomize=True, deadline=None, max_examples=INPUTS, database=None
)
settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    base = tmp_path_factory.getbasetemp()
    shared = base.parent if "PYTEST_XDIST_WORKER" in os.environ else base
    os.environ["SEQBENCH_CACHE"] = str(shared / "cache")


@pytest.fixture
def cli(monkeypatch, capsys, tmp_path):
    """Runs the command line in a scratch folder, and gives its status, output and messages."""
    from seqbench.cli import main

    def call(*arguments):
        monkeypatch.setattr(sys, "argv", ["seqbench", *map(str, arguments)])
        with pytest.raises(SystemExit) as stop:
            main()
        return (stop.value.code, *capsys.readouterr())

    monkeypatch.chdir(tmp_path)
    return call


@pytest.fixture
def registry(monkeypatch):
    """Whatever the test registers, and the files that it imports for that, are forgotten after."""
    from seqbench import catalogue
    from seqbench.usercode import loading

    before = dict(catalogue.IDS)
    monkeypatch.setattr(loading, "_registering", {})
    monkeypatch.setattr(loading, "_imported", {})
    yield
    catalogue.IDS.clear()
    catalogue.IDS.update(before)


@pytest.fixture
def own_slurm():
    """The Slurm that .ci/slurm starts. A test never touches another."""
    is_own = "ClusterName=seqbench\n" in Path(os.environ.get("SLURM_CONF", os.devnull)).read_text()
    if not is_own and "SEQBENCH_FULL_CI" not in os.environ:
        pytest.skip("run it under .ci/slurm")
    assert is_own
