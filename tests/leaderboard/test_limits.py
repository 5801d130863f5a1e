"""The standard track's limits, and what an entry carries."""

import json
import math

import numpy as np
import pytest

import seqbench
from seqbench import InputError
from seqbench.leaderboard import boards, collecting, consistency, stored
from seqbench.leaderboard.entry import Refused
from seqbench.leaderboard.rules import open_valid
from seqbench.leaderboard.standard import passes_of
from tests.leaderboard.entries import EASY, NO_MEMORY, OPEN, write
from tests.tiny import MASTERY, PATH, SPLIT, tiny

TRIED = {"scenario": EASY, "agent": "sequential", "seeds": [1000], "measure": "online_accuracy"}
TRIED |= {"values": [0.5], "chosen": True}


def test_repeats_are_no_stored_examples(entry):
    assert open_valid(entry("thrice", "repeat", scenario=NO_MEMORY)).ranked


def declaring(passes):
    return {"name": "standard", "keeps_rules": True, "passes_per_trial": passes}


def test_counted_passes_need_no_declaration_and_outweigh_a_low_one(entry, tmp_path):
    entry("plain")
    entry("replay", "replay", track=declaring(1))  # its memory is empty in the first of four steps
    entry("thrice", "repeat")
    [board] = boards.boards(collecting.in_folder(tmp_path / "leaderboards"), [])
    passes = {row["name"]: row["passes_per_trial"] for row in board["rows"]}
    assert passes == {"plain": 1, "replay": 1.75, "thrice": 3}


@pytest.mark.parametrize("scenario", [MASTERY, PATH, SPLIT])
def test_the_plain_learner_counts_one_pass_in_every_family(scenario):
    assert passes_of([seqbench.run(tiny(scenario), "sequential")]) == 1


def test_passes_that_are_not_counted_must_be_declared_in_full(entry):
    file = entry("old", "replay")
    content = json.loads(file.read_text())
    for record in content["records"]:
        del record["agent"]["examples_passed"]
    for track, cause in ((content["track"], "--passes"), (declaring(1), r"1\.75 .* declares 1")):
        with pytest.raises(Refused, match=cause):
            open_valid(write(file, content | {"track": track}))
    open_valid(write(file, content | {"track": declaring(2)}))


@pytest.mark.parametrize(
    ("about", "message"),
    [
        ({"own": {"network": "convnet"}}, "its network is convnet"),
        ({"agent": "repeat+replay"}, "passes per trial, and the standard track permits 3"),
        ({"agent": "replay", "scenario": NO_MEMORY}, "permits none to be stored"),
        ({"rules": {"tasks": 1}}, "no track permits these options"),
        ({"reference": "joint"}, "belongs to the open track"),
        (
            {"reference": "joint", "track": OPEN, "rules": {"train_size": 60}},
            "may not change train_size",
        ),
        ({"tuning": [TRIED | {"seeds": [3]}]}, "tuned on seeds below 1000"),
        ({"tuning": [TRIED | {"agent_options": {"lr": 1}}]}, "not among those"),
        ({"tuning": [TRIED] * 2, "configurations_tried": 1}, "more than it declares"),
    ],
)
def test_a_trick_is_refused(entry, about, message):
    with pytest.raises(Refused, match=message):
        open_valid(entry("trick", **about))


def test_many_networks_under_the_references_name_are_refused(entry):
    file = entry("many", "replay")
    content = json.loads(file.read_text())
    open_valid(file)
    for record in content["records"]:
        record["agent"]["parameters"] *= 3
    with pytest.raises(Refused, match="it has 50,406 parameters, and mlp has 16,802"):
        open_valid(write(file, content))


def test_an_entry_carries_the_tuning_of_its_own_board(entry, cli, tmp_path):
    for seed in range(10):
        seqbench.run(EASY, "sequential", seed).save(f"runs/seed-{seed}")
    others = [TRIED | {"agent": "redo"}, TRIED | {"options": {"control": "scratch"}}]
    own = [TRIED, TRIED | {"agent_options": {"lr": 1.0}, "chosen": False}]
    write(tmp_path / "tuned/tuning.json", {"format": 1, "tried": own + others})
    assert cli("submit", "runs", "--name", "a", "--out", "a.json", "--tuning", "tuned")[0] == 0
    made = open_valid(tmp_path / "a.json").entry
    assert [each.agent_options for each in made.tuning] == [{}, {"lr": 1.0}]
    assert made.configurations_tried == 2


def test_tuned_options_are_found_by_name(entry, tmp_path, monkeypatch):
    entry("mine", own={"lr": 0.02}, tuning=[TRIED | {"agent_options": {"lr": 0.02}}])
    monkeypatch.setattr(stored, "ROOT", tmp_path)
    assert seqbench.tuned_options(EASY, "sequential") == {"lr": 0.02}
    with pytest.raises(InputError, match=r"baselines.*sequential"):
        seqbench.tuned_options(EASY, "redo")


def test_a_public_set_is_checked_against_its_pin_without_the_files(tmp_path):
    name = "Stream-Split-CIFAR10-Small-v0"
    blank = consistency._scenario(seqbench.make(name).registration, "{}", tmp_path)
    assert blank.facts.sizes == {"train": 10_000, "validation": 1_000, "test": 2_000}
    assert blank.facts.fingerprint.startswith("c7533ff4")
    assert [stage.n_trials for stage in blank.plan(0).stages] == [10_000] * 5


def test_the_scaled_loss_takes_its_temperature_from_the_validation_images():
    class Sure:
        """Right on 4 of 5 images, so the best margin gives that class a chance of 0.8."""

        def __init__(self, spec, seed):
            self.learn = lambda batch: None

        def predict(self, images, tasks):
            found = [known[x.tobytes()] for x in (images * 255).round().byte().numpy()]
            return 2 * math.log(36) * np.eye(10)[found][:, None]

    scenario = tiny("Path-Blur-Textures-Small-v1", control="scratch", epochs=1)
    known = {
        image.tobytes(): (label + (row % 5 == 0)) % 10
        for split in scenario.data.splits.values()
        for row, (image, (label,)) in enumerate(zip(split.pixels, split.labels, strict=True))
    }
    record = seqbench.run(scenario, Sure)
    score = seqbench.score(record)
    assert not [*consistency.faults(record)]
    assert score["test_loss"] == pytest.approx(math.log(36**2 + 9) - 0.8 * math.log(36**2))
    assert score["scaled_test_loss"] == pytest.approx(math.log(45) - 0.8 * math.log(36), abs=1e-3)
