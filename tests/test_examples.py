import re
import runpy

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
    runpy.run_path(ROOT / "examples" / script)
    assert holds(float(re.search(rf"{measure} ([\d.]+)", capsys.readouterr().out)[1]))


def test_the_example_agent_is_under_40_lines():
    assert len((ROOT / "examples/own_agent.py").read_text().splitlines()) < 40
