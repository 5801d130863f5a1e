"""Files as each released format wrote them. They are never edited, and must always open whole."""

import json
import shutil
from pathlib import Path

import pytest

import seqbench
from seqbench.leaderboard.entry import open_entry
from seqbench.leaderboard.rules import validate
from tests.tiny import tiny

ONE = Path(__file__).parent / "1"


def contains(found, stored):
    """Later versions may add keys."""
    if isinstance(stored, dict):
        return all(key in found and contains(found[key], part) for key, part in stored.items())
    if isinstance(stored, list):
        return len(found) == len(stored) and all(map(contains, found, stored))
    return found == (pytest.approx(stored, abs=1e-6) if isinstance(stored, float) else stored)


@pytest.mark.parametrize(
    "name", ["mastery", "probe", "censored", "retention", "simultaneous", "path"]
)
def test_a_stored_record_opens_whole_and_has_its_stored_score(name):
    record = seqbench.load(ONE / name)
    assert contains(
        record.model_dump(), json.loads((ONE / name / "record.json").read_text()) | {"format": 2}
    )
    assert contains(seqbench.score(record), json.loads((ONE / name / "score.json").read_text()))


def test_a_stored_checkpoint_is_resumed(tmp_path, caplog):
    out = shutil.copytree(ONE / "unfinished", tmp_path / "run")
    scenario, options = tiny(width=16, height=16), {"precision": "fp32"}
    with caplog.at_level("INFO", "seqbench"):
        resumed = seqbench.run(scenario, "sequential", agent_options=options, out=out)
    assert "Resuming in stage 2" in caplog.text
    # It was stored on another machine, whose rounding may differ.
    unbroken = seqbench.run(scenario, "sequential", agent_options=options)
    losses = [run.observations.stages[-1].test.loss for run in (resumed, unbroken)]
    assert losses[0] == pytest.approx(losses[1], rel=0.01)


def test_a_stored_entry_is_valid_and_keeps_its_digest():
    opened = open_entry(ONE / "entry.json")
    validate(opened)
    stored = json.loads((ONE / "entry.json").read_text())
    stored["records"] = [each | {"format": 2} for each in stored["records"]]
    assert contains(opened.entry.model_dump(), stored)
    assert opened.digest[:16] == "4b3cf675d14c5ac4"
