"""Whole entries, from an agent's file to the board, on the cheapest frozen scenario."""

import json
import random
import re
import zlib
from pathlib import Path

import pytest

import seqbench
from tests.tiny import PATH

pytestmark = pytest.mark.system

HONEST = """
import numpy as np

class Agent:
    def __init__(self, spec, seed):
        self.sums = np.zeros((10, 3))

    def learn(self, batch):
        np.add.at(self.sums, batch.labels.numpy(), batch.images.mean((2, 3)).numpy() - 0.5)

    def predict(self, images, tasks):
        return ((images.mean((2, 3)).numpy() - 0.5) @ self.sums.T / 1000)[:, None]
"""
MEMORISER = """
import zlib
import numpy as np

LABELS = {}

class Agent:
    def __init__(self, spec, seed): ...

    def learn(self, batch): ...

    def predict(self, images, tasks):
        keys = [zlib.crc32(image.tobytes()) for image in (images * 255).round().byte().numpy()]
        return 9 * np.eye(11)[[LABELS.get(key, 10) for key in keys]][:, None, :10]
"""


@pytest.fixture(autouse=True)
def seeded(monkeypatch):
    monkeypatch.setattr("secrets.randbelow", random.Random(0).randrange)


def entered(cli, source):
    Path("agent.py").write_text(source)
    Path("s.toml").write_text(
        f'scenario = "{PATH}"\noptions = {{ control = ["none", "scratch"] }}\n'
        'agent = "agent.py:Agent"\nseeds = "0-9"'
    )
    assert cli("study", "s.toml")[0] == 0
    assert cli("submit", "runs/s", "--name", "Mine", "--out", "leaderboards/e.json")[0] == 0
    assert cli("validate", "leaderboards/e.json")[0] == 0
    return Path("leaderboards/e.json")


def test_an_honest_entry_is_rerun_and_a_forged_count_is_caught(cli):
    file = entered(cli, HONEST)
    status, output, messages = cli("verify", file, "--note-in", "leaderboards/reruns.json")
    assert (status, output.count("all 10 runs gave the same observations")) == (0, 2)
    assert messages.startswith("This runs the entrant's code")
    assert cli("verify", file, "--fresh", "--note-in", "leaderboards/reruns.json")[0] == 0
    cli("leaderboard")
    assert "rerun (exact, fresh)" in Path("leaderboards/boards/retired.html").read_text()

    content = json.loads(file.read_text())
    content["records"][0]["platform"]["machine"] = "another"
    content["records"][3]["observations"]["stages"][-1]["test"]["correct"][-1] += 1
    file.write_text(json.dumps(content))
    assert cli("validate", file)[0] == 0
    status, output, _ = cli("verify", file)
    assert (status, "seeds 3 gave other observations" in output) == (1, True)


def test_memorised_labels_pass_validate_and_are_caught_by_fresh_data(cli):
    labels = {
        zlib.crc32(image.tobytes()): int(label[0])
        for split in map(seqbench.make(PATH).data.splits.get, ("validation", "test"))
        for image, label in zip(split.pixels, split.labels, strict=True)
    }
    file = entered(cli, MEMORISER.replace("LABELS = {}", f"LABELS = {labels}"))
    status, output, _ = cli("verify", file, "--fresh", "--note-in", "reruns.json")
    # The control cheats too, but a control that is too good flatters no one.
    assert (status, output.count("FAILED")) == (1, 1)
    claimed, rerun = re.search(r"test loss ([\d.]+) .*?, and ([\d.]+) ", output).groups()
    assert (float(claimed), float(rerun)) == pytest.approx((0, 2.3), abs=0.02)  # chance is ln 10
    assert not Path("reruns.json").exists()
