"""A corrected baseline's runs are kept apart from today's. Unfinished ones go on as they began."""

import json
import shutil
from pathlib import Path

import pytest
import torch

import seqbench
from seqbench import InputError
from seqbench.records.groups import grouped
from seqbench.runner import harness
from tests.formats.test_formats import combination, hidden_stream
from tests.tiny import MASTERY, NOVEL, PATH, SPLIT, tiny

HERE = Path(__file__).parent


def as_of_0_2(record, folder):
    """Store the run as version 0.2 would have described it."""
    content = json.loads(record.model_dump_json(exclude_none=True))
    del content["agent"]["examples_passed"]
    content["agent"]["rule"], content["format"] = "authors", 2
    (folder / "record.json").write_text(json.dumps(content))
    return seqbench.load(folder)


def test_a_run_of_a_corrected_baseline_is_not_pooled_with_todays_or_taken_for_it(tmp_path):
    scenario = tiny(SPLIT, epochs=1)  # whose network has batch norm
    old = as_of_0_2(seqbench.run(scenario, "sequential", 0), tmp_path)
    groups = grouped([old, seqbench.run(scenario, "sequential", 1)])
    assert {g.agent: [*g.runs] for g in groups} == {"sequential": [1], "sequential rule=0.2": [0]}
    with pytest.raises(InputError, match=r"different run.*rule: 0\.2"):
        seqbench.run(scenario, "sequential", 0, out=tmp_path)


def test_a_run_of_an_unchanged_baseline_counts_as_todays(tmp_path):
    scenario = tiny(NOVEL, tasks=2)
    old = as_of_0_2(seqbench.run(scenario, "crelu", 0), tmp_path)
    [group] = grouped([old, seqbench.run(scenario, "crelu", 1)])
    assert [*group.runs] == [0, 1]
    assert seqbench.run(scenario, "crelu", 0, out=tmp_path) == old


def test_a_resumed_run_is_mixed_only_if_its_rule_has_changed(tmp_path):
    def copied(name):
        return shutil.copytree(HERE / name, tmp_path / name)

    options, out = {"precision": "fp32"}, copied("1/unfinished")
    scenario = tiny(width=16, height=16)
    harness.stop.set()  # so that it is also resumed from a checkpoint of today's format
    try:
        with pytest.raises(KeyboardInterrupt):
            seqbench.run(scenario, "sequential", agent_options=options, out=out)
    finally:
        harness.stop.clear()
    agent = seqbench.run(scenario, "sequential", agent_options=options, out=out).agent
    assert (agent.rule, agent.options) == ("mixed", {"precision": "fp32", "weight_decay": 1e-4})
    assert agent.examples_passed is None
    assert combination(copied("2/unfinished")).agent.rule == "0.3"
    assert hidden_stream(copied("2/unfinished-stream")).agent.rule == "0.3"


def test_an_old_checkpoint_is_still_refused_for_other_options(tmp_path):
    out = shutil.copytree(HERE / "1/unfinished", tmp_path / "run")
    for other in ({}, {"precision": "fp32", "weight_decay": 0.1}, {"precision": "fp32", "lr": 1}):
        with pytest.raises(InputError, match="different run"):
            seqbench.run(tiny(width=16, height=16), "sequential", agent_options=other, out=out)


@pytest.mark.parametrize(
    ("scenario_id", "name", "began_with", "options"),
    [
        (
            MASTERY,
            "l2-init",
            {"degraded_lr": 1e-3, "clean_lr": 1e-3, "weight_decay": 0.0},
            {"network": "resnet-small", "lr": 1e-3, "schedule": "cosine", "restart": True}
            | {"strength": 0.02},
        ),
        (
            PATH,
            "sequential",
            {"weight_decay": 1e-4},
            {"network": "mastery-small-v0", "lr": 1e-3, "schedule": "constant", "restart": False},
        ),
    ],
)
def test_an_agent_that_brought_its_own_network_goes_on_with_it(
    tmp_path, caplog, scenario_id, name, began_with, options
):
    def stop(update):
        if (update.after, update.stage) == ("stage", 2):
            raise KeyboardInterrupt

    scenario, whole = tiny(scenario_id), began_with | options
    with pytest.raises(KeyboardInterrupt):
        seqbench.run(scenario, name, agent_options=whole, out=tmp_path, callbacks=[stop])
    # As 0.2 stored it: the agent's settings said nothing of its network.
    content = torch.load(tmp_path / "checkpoint.pt")
    settings = content["identity"]["agent"]["settings"]
    settings |= {key: 0.01 if key == "strength" else None for key in options}
    torch.save(content | {"format": 2}, tmp_path / "checkpoint.pt")

    resumed = seqbench.run(scenario, name, out=tmp_path)
    assert (resumed.agent.options, resumed.agent.rule) == (whole, "mixed")
    assert "Starting again" not in caplog.text
    assert resumed.observations == seqbench.run(scenario, name, agent_options=whole).observations


def test_an_unfinished_run_of_a_pairing_that_is_now_refused_can_be_finished(tmp_path, caplog):
    def stop(update):
        if (update.after, update.stage) == ("stage", 2):
            raise KeyboardInterrupt

    scenario, allowed = tiny(NOVEL, tasks=3), {"allow_unsuited": True}
    with pytest.raises(InputError, match="allow_unsuited"):
        seqbench.run(scenario, "head-reset", out=tmp_path)
    with pytest.raises(KeyboardInterrupt):
        seqbench.run(scenario, "head-reset", agent_options=allowed, out=tmp_path, callbacks=[stop])
    content = torch.load(tmp_path / "checkpoint.pt")
    del content["identity"]["agent"]["settings"]["allow_unsuited"]
    torch.save(content | {"format": 2}, tmp_path / "checkpoint.pt")

    resumed = seqbench.run(scenario, "head-reset", out=tmp_path)
    assert resumed.agent.options == allowed and "Starting again" not in caplog.text
    whole = seqbench.run(scenario, "head-reset", agent_options=allowed)
    assert resumed.observations == whole.observations
