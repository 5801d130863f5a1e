"""What the checks and tests of a short stream score, and what its figures are called."""

import numpy as np
import pytest

import seqbench
from seqbench import InputError, StreamTask
from seqbench.leaderboard.consistency import faults
from seqbench.records.groups import grouped
from seqbench.reports import tables
from seqbench.reports.summary import across_seeds, summary
from tests.tiny import NOVEL, SPLIT, WARM_START, Means, tiny


def shades(options):
    """Six classes, of which class c is a flat image of brightness 40 c."""
    labels = np.arange(60) % 6
    split = seqbench.Split(np.tile(40 * labels[:, None, None, None], (4, 4)).astype("u1"), labels)
    return seqbench.Data(dict.fromkeys(options.sizes, split), "abcdef")


def disjoint_pairs(request):
    rows = np.flatnonzero(request.labels // 2 == request.number - 1)
    return StreamTask(rows, labels=request.labels[rows] % 2)


def thresholds(request):
    """Every task has all the images, with labels of its own."""
    return StreamTask(labels=request.labels >= request.number)


def play(kind, answer, own_outputs):
    class Fixed(Means):
        def predict(self, images, tasks):
            classes = (images.mean((1, 2, 3)).numpy() * 255 / 40).round()[:, None]
            return 2 * np.eye(2)[answer(classes, tasks.numpy()).astype(int)] - 1

    family = seqbench.ShortStream(kind, own_outputs=own_outputs, n_classes=2)
    seqbench.register("Stream-Shades-v0", family, seqbench.Source(shades), defaults={"tasks": 3})
    return seqbench.run("Stream-Shades-v0", Fixed)


@pytest.mark.parametrize(
    ("kind", "answer", "own_outputs", "expected"),
    [
        (disjoint_pairs, lambda c, task: (c // 2 == task) * (c % 2), True, [1, 1, 1]),
        (disjoint_pairs, lambda c, task: (task > 0) * (c % 2), True, [1 / 2, 3 / 4, 5 / 6]),
        (thresholds, lambda c, task: c > task, True, [1, 1, 1]),
        # Right about task 3, this errs on two classes of task 1 and on one of task 2.
        (thresholds, lambda c, task: c >= 3, False, [4 / 6, 9 / 12, 15 / 18]),
    ],
)
def test_a_check_scores_each_task_with_its_own_outputs_and_labels(
    registry, kind, answer, own_outputs, expected
):
    record = play(kind, answer, own_outputs)
    stages = seqbench.frame(record, "stages")
    assert [*stages.validation_accuracy] == pytest.approx(expected)
    assert [*stages.test_accuracy] == pytest.approx(expected)  # the splits have the same images
    assert [*stages.validation_loss] == pytest.approx([*stages.test_loss])
    assert seqbench.score(record)["final_accuracy"] == pytest.approx(expected[-1])
    assert not [*faults(record)]


def test_a_run_of_0_2_that_validated_each_image_once_can_still_be_entered(registry, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr("seqbench.families.streams.plan.StreamPlan._fit_one_column", lambda *_: True)
        record = play(thresholds, lambda c, task: c >= 3, False)
    assert "does not score" in next(faults(record))
    record.platform.versions["seqbench"] = "0.2.0"
    assert not [*faults(record)]


def test_tasks_that_are_all_alike_are_checked_once():
    record = seqbench.run(tiny(WARM_START), Means)
    assert [stage.checks[-1].validation.n for stage in record.observations.stages] == [60, 60]


class LastClass(Means):
    """Always answers one class of the task that it learned last."""

    answer = 0

    def learn(self, batch):
        self.answer = int(batch.labels[0])

    def predict(self, images, tasks):
        return np.eye(10)[np.full((len(images), 1), self.answer)] - 1


def test_the_current_tasks_accuracy_is_never_called_the_test_accuracy():
    updates = []
    record = seqbench.run(tiny(SPLIT), LastClass, callbacks=[updates.append])
    so_far = pytest.approx([1 / 2, 1 / 4, 1 / 6, 1 / 8, 1 / 10])
    stages = seqbench.frame(record, "stages")
    assert ([*stages.validation_accuracy], [*stages.test_accuracy]) == (so_far, so_far)
    assert [*stages.current_task_test_accuracy] == [0.5] * 5
    values = [update.values for update in updates if update.after == "stage"]
    assert [each["test accuracy"] for each in values] == so_far
    assert [each["current task test accuracy"] for each in values] == [0.5] * 5

    groups = grouped([record])
    texts = summary(record), across_seeds(groups[0]), str(seqbench.compare(record, record))
    for text in texts:
        assert "mean current-task accuracy" in text and "test accuracy" not in text
    assert "test accuracy" not in tables.details(SPLIT, groups).text()
    assert "final accuracy 0.100" in texts[0] and "current-task accuracy 0.500" in texts[0]
    assert texts[0].splitlines()[7].split()[2:] == ["10.0%", *["0.0%"] * 4, "50.0%"]


def test_a_stage_whose_test_lacks_earlier_tasks_has_no_figure_for_all(registry):
    family = seqbench.ShortStream(lambda request: StreamTask())
    seqbench.register("Stream-Many-v0", family, seqbench.Source(shades), defaults={"tasks": 20})
    stages = seqbench.frame(record := seqbench.run("Stream-Many-v0", Means), "stages")
    assert seqbench.score(record)["forgetting"] is seqbench.score(record)["accuracy_matrix"] is None
    assert [*stages.stage[stages.test_accuracy.notna()]] == [1, *range(2, 21, 2)]


def test_too_many_outputs_are_refused_before_an_agent_is_made():
    with pytest.raises(InputError, match=r"need 10,000,000.* Lower tasks to 20,000"):
        seqbench.run(tiny(NOVEL, tasks=100_000, patterns=100), lambda *_: pytest.fail("It is made"))
    assert len(tiny(NOVEL, tasks=20_000, patterns=100).plan(0).stages) == 20_000
