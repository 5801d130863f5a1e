"""What macOS and Windows do differently, imitated on Linux."""

import os
import re
import subprocess
import sys

import pytest

from tests.tiny import MASTERY, PATH, ROOT, flags, shrunk


@pytest.mark.system
@pytest.mark.parametrize("context", ["fork", "spawn"])  # macOS and Windows spawn
def test_an_asynchronous_environment_works_after_torch_has_used_threads(context):
    script = f"""
import gymnasium, seqbench, torch
torch.set_num_threads(2)
torch.ones(2**22).exp()
more, options = {{"context": {context!r}}}, {shrunk(PATH)}
envs = gymnasium.make_vec("seqbench:seqbench/{PATH}", 1, "async", more, **options)
envs.reset_async(seed=0)
try:
    print(envs.reset_wait(timeout=60)[1]["seed"], torch.get_num_threads())
finally:
    envs.close(terminate=True)
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "[0] 2\n"


@pytest.mark.system
def test_the_commands_need_no_utf_8_locale_and_no_posix_calls(tmp_path):
    (tmp_path / "élève.py").write_text("from tests.tiny import Noisy as Élève  # α", "utf-8")
    script = f"""
import os, sys, warnings
import seqbench.adapters.environments, seqbench.cli, seqbench.runner.harness, matplotlib.figure
for name in ("fork", "register_at_fork", "sched_getaffinity", "symlink", "killpg"):
    delattr(os, name)
ours = "seqbench(?!.memory|.runner.recording)"  # those two read files that only Linux has
warnings.filterwarnings("error", category=EncodingWarning, module=ours)
run = ["run", "{MASTERY}", "--agent", "élève.py:Élève", "--out", "runs", *{flags()}]
for sys.argv[1:] in (run, ["show", "{MASTERY}"], ["score", "runs"], ["report", "runs"]):
    try:
        seqbench.cli.main()
    except SystemExit as stop:
        assert not stop.code, sys.argv
"""
    settings = {"PYTHONIOENCODING": "cp1252", "PYTHONPATH": str(ROOT)}
    command = [sys.executable, "-X", "warn_default_encoding", "-c", script]
    subprocess.run(command, cwd=tmp_path, env=os.environ | settings, check=True)
    assert "Élève" in (tmp_path / "report/index.html").read_text("utf-8")


def test_a_runs_folder_has_a_name_that_windows_allows(cli, tmp_path):
    (tmp_path / "my.py").write_text(
        "from tests.tiny import Means\ndef make(spec, seed, note=''): return Means(spec, seed)"
    )
    agent = "--agent=my.py:make", '--agent-set=note=<a|"b*?\\>'
    status, *_ = cli("run", MASTERY, *agent, *flags(stages=1))
    [record] = (tmp_path / "runs").rglob("record.json")
    assert status == 0
    assert not re.search(r'[<>:"\\|?*]|[. ]/', record.relative_to(tmp_path).as_posix())
