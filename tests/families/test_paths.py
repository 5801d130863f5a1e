import math

import pytest
import torch

import seqbench
from seqbench.data.transforms import blur
from tests.tiny import PATH, Means, oracle, spy, tiny

SHIFT = "Path-Shift-Textures-Small-v0"


@pytest.mark.parametrize(
    ("scenario", "options", "expected"),
    [
        (PATH, {}, [(1, 0, 0), (0, 0, 0)]),
        (SHIFT, {"steps": 5}, [(0, 0, s) for s in (1, 0.75, 0.5, 0.25, 0)]),
        (PATH, {"second": "shift", "steps": 3},
         [(1, 0, 1), (0.5, 0, 1), (0, 0, 1), (0, 0, 0.5), (0, 0, 0)]),
        (SHIFT, {"second": "blur"}, [(1, 0, 1), (1, 0, 0), (0, 0, 0)]),
        (PATH, {"second": "contrast", "diagonal": True, "steps": 3},
         [(1, 1, 0), (0.5, 0.5, 0), (0, 0, 0)]),
        (PATH, {"control": "scratch", "steps": 5}, [(0, 0, 0)]),
        (PATH, {"control": "equal", "steps": 3}, [(0, 0, 0)] * 3),
    ],
)  # fmt: skip
def test_severities(scenario, options, expected):
    found = [column.transform for column in tiny(scenario, **options).plan(0).tests()]
    assert [(each.blur, each.contrast, each.shift) for each in found] == expected


@pytest.mark.parametrize(
    ("options", "budgets"),
    [
        ({}, [240, 240]),
        ({"steps": 8}, [35, 35, 34, 34, 34, 34, 34, 240]),
        ({"steps": 3, "full_budget": True}, [240, 240, 240]),
        ({"control": "scratch"}, [240]),
        ({"control": "equal"}, [240, 240]),
    ],
)
def test_budgets_are_announced_and_spent(options, budgets):
    record, agent = spy(tiny(PATH, **options))
    assert [stage.n_trials for stage in agent.stages] == budgets
    assert [sum(map(len, batches)) for batches in agent.batches] == budgets
    assert [stage.is_last for stage in agent.stages] == [False] * (len(budgets) - 1) + [True]
    score = seqbench.score(record)
    assert score["total_trials"] == sum(budgets)
    assert [len(row) for row in score["accuracy_matrix"]] == [len(budgets)] * len(budgets)


def test_every_split_is_degraded():
    scenario = tiny(PATH, epochs=1)
    _, agent = spy(scenario)
    clean = {name: torch.tensor(split.pixels) / 255 for name, split in scenario.data.splits.items()}
    first = agent.batches[0][0]
    assert torch.equal(first.images, blur(clean["train"][first.ids], 1))
    tests = [blur(clean["test"], 1), clean["test"]]
    stages = [blur(clean["validation"], 1), *tests, clean["validation"], clean["test"], *tests]
    assert torch.equal(torch.cat(agent.asked), torch.cat(tests + stages))


def test_shifts_are_redrawn_in_training_and_frozen_when_held_out():
    _, agent = spy(tiny(SHIFT, steps=3, full_budget=True), seed=0)
    _, other = spy(tiny(SHIFT, steps=3, full_budget=True), seed=1)
    assert torch.equal(torch.cat(agent.asked), torch.cat(other.asked))
    showings = [batch.images[batch.ids == 7] for batch in agent.batches[1]]
    assert not torch.equal(*torch.cat(showings))


def test_a_path_and_its_control_show_the_clean_stage_alike():
    path, scratch = (spy(tiny(PATH, control=control))[1] for control in (None, "scratch"))
    assert [b.ids.tolist() for b in path.batches[-1]] == [
        b.ids.tolist() for b in scratch.batches[0]
    ]


def test_the_result_is_the_test_at_the_earliest_best_validation_check():
    scenario = tiny(PATH, control="scratch", epochs=4)
    # Errors beyond the 60 validation images show on the test split alone.
    errors = {120: 61, 240: 20, 360: 20, 480: 30}
    record = seqbench.run(scenario, oracle(scenario, lambda _, trials: errors.get(trials, 0)))
    record.observations.stages[0].checks[3].test.loss[0] = 0.0  # the test split decides nothing
    score = seqbench.score(record)
    assert (score["best_epoch"], score["test_accuracy"]) == (2, 50 / 70)
    assert score["test_loss"] == pytest.approx(math.log(math.e + 9) - 50 / 70)
    assert score["accuracy_matrix"] == [[40 / 70]]
    assert score["source_loss"] is None


@pytest.mark.filterwarnings("error::RuntimeWarning")
def test_logits_near_the_limit_of_float32_are_scored():
    class Huge(Means):
        def predict(self, images, tasks):
            return torch.tensor([3e38] + [-3e38] * 9).expand(len(images), 1, 10)

    record = seqbench.run(tiny(PATH.replace("v0", "v1"), degraded_epochs=1), Huge)
    score = seqbench.score(record)
    # Nine images in ten lose the whole margin, which the highest temperature divides by 8.
    assert (score["test_accuracy"], score["test_loss"]) == pytest.approx((0.1, 0.9 * 6e38))
    assert score["scaled_test_loss"] == pytest.approx(0.9 * 6e38 / 8)
