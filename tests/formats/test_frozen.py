"""The ids that came after 0.1 are frozen too. A change to any of this needs a new version."""

import dataclasses
import json
from pathlib import Path

import pytest

import seqbench
from tests.formats.test_released import digest
from tests.tiny import RELEASED_IDS, STREAMS, spy, tiny

STORED = [json.loads(path.read_text()) for path in Path(__file__).parent.glob("*/frozen.json")]
SHOWN = [*STREAMS, "Mastery-Color-Small-v1", "Mastery-Shape-Small-v2", "Path-Shift-Shapes-Small-v1"]


def rules(name):
    scenario = seqbench.make(name)
    settings = {key: value for key, value in scenario.settings.items() if value is not None}
    reference = dataclasses.asdict(scenario.registration.reference)
    if reference["sgd_momentum"] == 0.9:  # which it was before it became a field
        del reference["sgd_momentum"]
    return digest([settings, reference | {"released_rules": False}])  # a field of version 0.2


def shown(name):
    """The labels and ids exactly, and the pixels by a sum that rounding does not change."""
    _, agent = spy(tiny(name, **{"degraded_epochs": 1} if name.startswith("Path") else {}), seed=3)
    batches = [batch for stage in agent.batches for batch in stage]
    exact = digest([[b.ids.tolist(), b.tasks.tolist(), b.labels.tolist()] for b in batches])
    return [exact, sum(float(batch.images[:, :, :14, 9:].square().sum()) for batch in batches)]


def test_each_id_keeps_its_defaults_and_its_reference_learner():
    stored = {name: known for each in STORED for name, known in each["rules"].items()}
    assert {name: rules(name) for name in stored} == stored
    assert stored.keys() == set(seqbench.scenario_ids()) - set(RELEASED_IDS)


@pytest.mark.parametrize("name", SHOWN)
def test_an_id_shows_the_same_trials(name):
    [(exact, pixels)] = (each["shown"][name] for each in STORED if name in each["shown"])
    assert shown(name) == [exact, pytest.approx(pixels, rel=5e-4)]
