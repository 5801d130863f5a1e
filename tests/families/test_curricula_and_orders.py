"""Curricula, orders, batches and options: the arithmetic, with no images."""

import hashlib
import json
import re
from itertools import pairwise

import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

import seqbench
from seqbench import InputError, allocate
from seqbench.engine.plan import batch_slices
from seqbench.families.mastery.orders import task_order
from tests.tiny import MASTERY, PATH, RELEASED_IDS

CURRICULA = st.sampled_from(["baseline", "ratio:1.25", "ratio:1.5", "power:1.14", "power:2"])


@pytest.mark.parametrize(
    ("curriculum", "published"),
    [
        ("ratio:1.25", [10000, 12500, 22500]),
        ("ratio:1.25", [2741, 3427, 4284, 5355, 6693, 22500]),
        ("ratio:1.5", [9000, 13500, 22500]),
        ("ratio:1.5", [1706, 2559, 3839, 5758, 8638, 22500]),
        ("power:1.14", [7394, 11738, 25868]),
        ("power:1.14", [2611, 3215, 4146, 5755, 9137, 20136]),
        ("power:2", [3674, 8265, 33061]),
        ("power:2", [838, 1207, 1886, 3353, 7543, 30173]),
    ],
)
def test_published_allocations(curriculum, published):
    assert allocate(curriculum, len(published), 45_000) == published


def test_the_first_stage_and_ties():
    assert allocate("baseline", 1, 2000) == allocate("ratio:1.5", 1, 2000) == [1000]
    assert allocate("power:2", 1, 2000) == [2000]
    assert allocate("baseline", 4, 2000) == [334, 333, 333, 1000]


@given(CURRICULA, st.integers(2, 10), st.integers(1, 10**6))
def test_an_allocation_spends_the_epoch(curriculum, stage, size):
    shares = allocate(curriculum, stage, size)
    assert (len(shares), sum(shares)) == (stage, size)


@example("ratio:99.9")
@example("power:3")
@given(st.text(max_size=12) | st.from_regex(r"(ratio|power):[-0-9.e]{0,8}", fullmatch=True))
def test_any_curriculum_text_is_used_or_refused(text):
    try:
        assert sum(allocate(text, 10, 2000)) == 2000
    except InputError as error:
        assert "ratio:1.25" in str(error)
        assert not re.fullmatch(r"(ratio|power):[1-9][0-9]?(\.[0-9]*)?", text)


@given(st.sampled_from(["Color", "Shape", "Texture"]), st.integers(0, 200))
def test_ten_seeds_make_a_williams_square(dimension, square):
    rows = [task_order(dimension, 10 * square + row) for row in range(10)]
    first = 10 * ["Color", "Shape", "Texture"].index(dimension)
    for line in (*rows, *zip(*rows, strict=True)):
        assert sorted(line) == list(range(first, first + 10))
    assert len({pair for row in rows for pair in pairwise(row)}) == 90
    assert task_order(dimension, 10 * square + 10) != rows[0]


def test_mixed_orders_cycle_through_the_dimensions():
    orders = [task_order("Mixed", seed) for seed in range(6)]
    for order in orders:
        assert len(set(order)) == 10
        assert [task // 10 for task in order] == ([task // 10 for task in order[:3]] * 4)[:10]
    assert len({tuple(task // 10 for task in order[:3]) for order in orders}) == 6


@given(CURRICULA, st.integers(1, 10), st.integers(0, 2000))
def test_batches_are_balanced_and_no_image_occurs_twice(curriculum, stage, seed):
    plan = seqbench.make(MASTERY, curriculum=curriculum).plan(seed)
    epoch, shares = plan.epoch(stage, 1), np.array(allocate(curriculum, stage, 2000))
    counts = (epoch.tasks.reshape(-1, 50, 1) == plan.order[:stage]).sum(1)
    assert counts.sum(0).tolist() == shares.tolist()
    assert np.abs(counts - shares / len(counts)).max() < 1
    assert len(set(epoch.ids)) == shares.sum()
    assert len(set(epoch.ids) & set(plan.epoch(stage, 2).ids)) < 300
    assert stage == 1 or len(set(epoch.tasks[::50, 0])) > 1  # batches are shuffled


@given(st.integers(1, 5000), st.integers(1, 300))
def test_batches_cover_an_epoch_evenly(n, most):
    sizes = [part.stop - part.start for part in batch_slices(n, most)]
    assert sum(sizes) == n
    assert max(sizes) <= min(most, min(sizes) + 1)
    assert (len(sizes) - 1) * most < n


def test_the_defaults_and_trials_of_every_id_are_frozen():
    """A change here needs a new version of the id, and the old one must keep working."""
    later = ("order", "transform", "degraded_epochs", "variation")  # which are None by default

    def is_later(name, key, value):
        gained = key in later or (key == "control" and not name.startswith("Path"))
        return gained and value is None

    settings = {
        name: {k: v for k, v in known.items() if not is_later(name, k, v)}
        for name in RELEASED_IDS
        if (known := seqbench.make(name).settings)
    }
    assert (
        hashlib.sha256(json.dumps(settings, sort_keys=True).encode()).hexdigest()[:16]
        == "066b3434ca5de3d3"
    )
    epoch = seqbench.make(MASTERY).plan(0).epoch(3, 2)
    assert (epoch.ids[:3].tolist(), epoch.tasks[:6, 0].tolist()) == (
        [11303, 7633, 748],
        [5, 5, 5, 5, 5, 4],
    )


def test_the_paper_size_is_the_published_one():
    published = {"width": 160, "height": 120, "train_size": 45_000, "validation_size": 5_000}
    published |= {"epoch_size": 45_000, "batch_size": 1_500, "fixed_budget": 22_500}
    assert seqbench.make("Mastery-Shape-Paper-v0").settings.items() >= published.items()


def test_only_what_differs_is_an_option_and_spelling_does_not_count():
    scenario = seqbench.make(MASTERY, stages="10", curriculum=" Power:2.0", probe="true")
    assert scenario.options == {"curriculum": "power:2", "probe": True}


@pytest.mark.parametrize(
    ("scenario", "options", "cause"),
    [
        ("Mastery-Colour-Small-v0", {}, "Did you mean 'Mastery-Color-Small-v0'"),
        (MASTERY, {"stage": 3}, "Did you mean 'stages'"),
        (MASTERY, {"stages": 11}, "stages=11.*less than or equal to 10"),
        (MASTERY, {"criterion": 95}, "criterion=95.*less than 1"),
        (MASTERY, {"criterion": "nan"}, "finite"),
        (MASTERY, {"curriculum": "ratio:0"}, "ratio:1.25"),
        (MASTERY, {"curriculum": "power:9"}, "without trials"),
        (MASTERY, {"train_size": 100}, "no image occurs twice"),
        (MASTERY, {"width": 2048, "height": 2048, "batch_size": 24_000}, "GB of memory"),
        (PATH, {"steps": 1}, "steps=1"),
        (PATH, {"second": "blur"}, "must differ"),
        (PATH, {"diagonal": True}, "needs a second"),
        (PATH, {"control": "scrach"}, "'scratch' or 'equal'"),
    ],
)
def test_bad_ids_and_options_are_refused_with_their_cause(scenario, options, cause):
    with pytest.raises(InputError, match=cause):
        seqbench.make(scenario, **options)
