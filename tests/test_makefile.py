"""The Makefile builds its environment only with a Python that is new enough."""

import re
import subprocess
import sys

import pytest

from tests.tiny import ROOT


@pytest.fixture
def make(tmp_path):
    """Runs the Makefile in an empty project, with a Python that is `below` the least allowed."""
    pyproject = (ROOT / "pyproject.toml").read_text("utf-8")
    [least] = re.findall(r'requires-python = ">=3\.(\d+)"', pyproject)
    (tmp_path / "pyproject.toml").touch()

    def call(below):
        python = tmp_path / f"python{below}"
        python.write_text(
            f"#!/bin/sh\ncase $1$2 in\n-mvenv) mkdir -p $3/bin; cp $0 $3/bin/python;;\n"
            f"-mpip) echo installing;;\n*) exec {sys.executable} -c "
            f'"import sys; sys.version_info = (3, {int(least) - below}, 0); $2";;\nesac\n'
        )
        python.chmod(0o755)
        command = ["make", "-s", "-f", ROOT / "Makefile", f"PYTHON={python}", ".venv/installed"]
        return subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)

    return call


def test_make_refuses_an_old_python_before_it_builds_anything(make, tmp_path):
    refused = make(below=1)
    assert refused.returncode
    assert "needs Python 3.11 or later" in refused.stderr
    assert not (tmp_path / ".venv").exists()
    done = [make(below) for below in (0, 1)]  # once .venv is sound, PYTHON no longer matters
    assert [(each.returncode, each.stdout) for each in done] == [(0, "installing\n"), (0, "")]


@pytest.mark.parametrize("target", ["python1", "uninstalled"])
def test_make_does_not_reuse_the_environment_of_an_old_python(make, tmp_path, target):
    make(below=0), make(below=1)
    (tmp_path / ".venv/bin/python").unlink()
    (tmp_path / ".venv/bin/python").symlink_to(tmp_path / target)
    refused = make(below=0)
    assert refused.returncode
    assert "Delete .venv" in refused.stderr
