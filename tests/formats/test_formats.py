"""Files as each released format wrote them. They are never edited, and must always open whole."""

import json
import shutil
from pathlib import Path

import pytest

import seqbench
from seqbench.leaderboard.entry import open_entry
from seqbench.leaderboard.rules import validate
from tests.tiny import UNANNOUNCED, tiny

HERE = Path(__file__).parent
ONE, TWO = HERE / "1", HERE / "2"


def contains(found, stored):
    """Later versions may add keys."""
    if isinstance(stored, dict):
        return all(key in found and contains(found[key], part) for key, part in stored.items())
    if isinstance(stored, list):
        return len(found) == len(stored) and all(map(contains, found, stored))
    return found == (pytest.approx(stored, abs=1e-6) if isinstance(stored, float) else stored)


@pytest.mark.parametrize(
    "name",
    [f"1/{name}" for name in ("mastery", "probe", "censored", "retention", "simultaneous", "path")]
    + [f"2/{name}" for name in ("mastery", "retention", "path", "attributes", "novel", "split")],
)
def test_a_stored_record_opens_whole_and_has_its_stored_score(name):
    record = seqbench.load(HERE / name)
    assert contains(
        record.model_dump(), json.loads((HERE / name / "record.json").read_text()) | {"format": 3}
    )
    score = json.loads((HERE / name / "score.json").read_text())
    if record.family == "short-stream":  # whose matrix was in the record, but not in the score
        assert score.pop("accuracy_matrix") is None
    assert contains(seqbench.score(record), score)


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


def combination(out=None):
    scenario = tiny("Mastery-Color-Small-v1", width=16, height=16)
    options = {"network": "convnet", "optimiser": "sgd", "momentum": 0, "lr": 0.1, "capacity": 10}
    return seqbench.run(scenario, "replay+l2-init+redo", agent_options=options, out=out)


def test_a_stored_checkpoint_of_a_combination_is_resumed(tmp_path, caplog):
    with caplog.at_level("INFO", "seqbench"):
        resumed = combination(shutil.copytree(TWO / "unfinished", tmp_path / "run"))
    assert "Resuming in stage 2" in caplog.text
    unbroken = combination()
    losses = [run.observations.stages[-1].test.loss for run in (resumed, unbroken)]
    assert losses[0] == pytest.approx(losses[1], rel=0.01)
    for method in ("replay", "l2-init"):
        found, wanted = (run.agent.activity[method] for run in (resumed, unbroken))
        assert found == pytest.approx(wanted, rel=0.01)


def hidden_stream(out=None, callbacks=()):
    scenario = tiny(UNANNOUNCED, trials=200, tasks=3)
    options = {"optimiser": "sgd", "momentum": 0, "lr": 0.1}
    return seqbench.run(scenario, "jump-reset", agent_options=options, out=out, callbacks=callbacks)


def test_a_stored_checkpoint_of_a_stream_is_resumed(tmp_path, caplog):
    with caplog.at_level("INFO", "seqbench"):
        resumed = hidden_stream(shutil.copytree(TWO / "unfinished-stream", tmp_path / "run"))
    assert "Resuming in stage 1" in caplog.text
    found, wanted = (run.observations.online for run in (resumed, hidden_stream()))
    assert (found.trials, found.loss) == (wanted.trials, pytest.approx(wanted.loss, rel=0.01))


def test_a_stored_entry_is_valid_and_keeps_its_digest():
    opened = open_entry(ONE / "entry.json")
    validate(opened)
    stored = json.loads((ONE / "entry.json").read_text())
    stored["records"] = [each | {"format": 3} for each in stored["records"]]
    assert contains(opened.entry.model_dump(), stored)
    assert opened.digest[:16] == "4b3cf675d14c5ac4"
