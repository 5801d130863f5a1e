import re
import runpy
import sys
from contextlib import nullcontext
from types import SimpleNamespace
from unittest.mock import MagicMock

import pytest

from tests.tiny import ROOT


@pytest.mark.parametrize(
    ("script", "measure", "holds"),
    [
        ("gymnasium_loop.py", "average accuracy", lambda value: value > 0.75),
        ("avalanche_script.py", "average accuracy", lambda value: value > 0.55),
        ("own_data.py", "test loss", lambda value: value < 0.6),
    ],
)
@pytest.mark.system
def test_an_example_learns(capsys, script, measure, holds):
    runpy.run_path(str(ROOT / "examples" / script))
    assert holds(float(re.search(rf"{measure} ([\d.]+)", capsys.readouterr().out)[1]))


def test_the_example_agent_is_under_40_lines():
    assert len((ROOT / "examples/own_agent.py").read_text().splitlines()) < 40


@pytest.mark.system
def test_the_wandb_example_logs_each_update(monkeypatch):
    run = MagicMock()
    monkeypatch.setitem(sys.modules, "wandb", SimpleNamespace(init=lambda **_: nullcontext(run)))
    runpy.run_path(str(ROOT / "examples/wandb_callback.py"))
    logged = [call for call in run.log.call_args_list if "online accuracy" in call.args[0]]
    assert [call.kwargs["step"] for call in logged] == [2048 * k for k in range(1, 11)]


@pytest.mark.system
def test_the_tutorial_ends_with_a_comparison_and_a_figure(tmp_path):
    import nbformat
    from nbclient import NotebookClient

    notebook = nbformat.read(ROOT / "examples/tutorial.ipynb", 4)
    NotebookClient(notebook, timeout=1800, resources={"metadata": {"path": tmp_path}}).execute()
    *_, record, compared, drawn = (c.outputs for c in notebook.cells if c.cell_type == "code")
    assert "stage 100/100" in "".join(each.get("text", "") for each in record)
    table = compared[-1]["data"]["text/html"]
    assert all(words in table for words in ("Online accuracy", "sequential", "crelu"))
    assert "image/png" in drawn[-1]["data"] and (tmp_path / "clip.pdf").exists()
