"""The user's own order, transformation and attributes."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

import seqbench
from seqbench import InputError
from seqbench.families.mastery.orders import williams_row
from seqbench.records.groups import grouped
from tests.tiny import MASTERY, PATH, RETENTION, Means, flags, spy, tiny

CUSTOM = "Mastery-Custom-Small-v1"
N = 400
RANDOM = np.random.default_rng(0)
ATTRIBUTES = np.stack([np.arange(N) % 20 == 0, RANDOM.random(N) < 0.5, np.arange(N) % 10 > 0], 1)
NAMES = ["Rare_Hat", "Even", "Common"]  # in 5%, half and 90% of the images
IMAGES = RANDOM.integers(0, 100, (N, 16, 16, 3), np.uint8)
IMAGES[:, :8] += 150 * ATTRIBUTES[:, None, None].astype(np.uint8)  # a channel for each
SMALL = {"image_size": 16, "epoch_size": 200, "batch_size": 50, "max_epochs": 3}


@pytest.mark.parametrize("scenario", [MASTERY, RETENTION])
@pytest.mark.parametrize("order", ["red,cube,maze", " Red, cube ,MAZE,", ["red", "cube", "maze"]])
def test_an_order_names_the_stages(scenario, order):
    made = tiny(scenario, order=order)
    assert made.options["order"] == ["red", "cube", "maze"]
    record, agent = spy(made, seed=5)
    assert [stage.tasks[-1] for stage in agent.stages] == record.observations.order == [1, 10, 24]
    assert seqbench.make(scenario, **made.options).settings == made.settings


def test_an_order_may_be_longer_than_ten():
    names = "gray red blue green brown purple cube sphere polka-dots metal_weave rug maze"
    scenario = seqbench.make(MASTERY, order=names.split())
    assert [stage.tasks[-1] for stage in scenario.plan(0).stages][8:] == [26, 25, 27, 24]
    assert seqbench.make(MASTERY, order=names.split(), stages=2).options == {
        "order": ["gray", "red"],
        "stages": 2,
    }


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"order": "red,cub"}, "Did you mean 'cube'"),
        ({"order": "red,Red"}, "red twice"),
        ({"order": "red", "stages": 2}, "1 tasks for 2 stages"),
        ({"order": ","}, "at least 1"),
    ],
)
def test_a_bad_order_is_refused(options, cause):
    with pytest.raises(InputError, match=cause):
        seqbench.make(MASTERY, **options)


@given(st.integers(1, 45), st.integers(0, 50))
def test_any_number_of_tasks_makes_a_latin_square(n, square):
    rows = [williams_row(n, "any", n * square + row) for row in range(n)]
    assert all(sorted(line) == list(range(n)) for line in (*rows, *zip(*rows, strict=True)))


def test_an_own_transformation_replaces_the_ids():
    scenario = tiny(PATH, steps=3, transform=lambda images, s: images * (1 - 0.8 * s))
    clean = torch.tensor(scenario.data.splits["train"].pixels) / 255
    _, agent = spy(scenario)
    for (batch, *_), factor in zip(agent.batches, (0.2, 0.6, 1), strict=True):
        torch.testing.assert_close(batch.images, factor * clean[batch.ids])
    assert agent.asked[0].max() <= 0.2 + 1e-6


def test_a_random_transformation_repeats_and_leaves_the_agent_alone():
    def noise(images, severity):
        return images + severity * torch.randn_like(images)

    first, second, other = (spy(tiny(PATH, transform=noise), seed)[1] for seed in (0, 0, 1))
    assert torch.equal(first.batches[0][1].images, second.batches[0][1].images)
    assert torch.equal(first.asked[0], other.asked[0])  # held-out images are the same in every run
    seen = torch.cat([batch.images[batch.ids == 7] for batch in first.batches[0]])
    assert not torch.equal(*seen)
    assert (seen.min(), seen.max()) == (0, 1)


def test_an_edited_transformation_is_another_scenario(cli, tmp_path):
    for factor in ("0.5", "0.7"):
        (tmp_path / "dim.py").write_text(f"def dim(images, s):\n    return images * {factor}")
        assert cli("run", PATH, "--agent", "random", *flags(PATH, transform="dim.py:dim"))[0] == 0
    assert len(grouped(map(seqbench.load, tmp_path.glob("runs/*/*/seed-0")))) == 2


@pytest.mark.parametrize(
    ("function", "cause"),
    [
        (lambda x, s: x[:, 0], "shape"),
        (lambda x, s: x / 0, "finite"),
        (lambda x, s: x.numpy(), "tensor"),
        (lambda x, s: 255 * x, "scale of 0 to 1"),
        ("blur", "Give a function"),
        ("absent.py:f", "no file"),
    ],
)
def test_a_bad_transformation_is_refused(function, cause):
    with pytest.raises(InputError, match=cause):
        seqbench.run(tiny(PATH, transform=function), Means)


@pytest.fixture(scope="module")
def images(tmp_path_factory):
    folder = tmp_path_factory.mktemp("own") / "img"
    folder.mkdir()
    for n, image in enumerate(IMAGES):
        Image.fromarray(image).save(folder / f"{n:06}.png")
    return folder


@pytest.fixture(scope="module")
def npz(tmp_path_factory):
    path = tmp_path_factory.mktemp("npz") / "own.npz"
    np.savez(path, images=IMAGES, attributes=ATTRIBUTES, names=NAMES)
    return path


def table(separator=",", answers=("0", "1"), header=("file", *NAMES), name="{:06}.png"):
    rows = [
        [name.format(n), *(answers[a] for a in row)] for n, row in enumerate(ATTRIBUTES.astype(int))
    ]
    return "".join(separator.join(row) + "\n" for row in ([header, *rows] if header else rows))


def reversed_rows(text):
    header, *rows = text.splitlines(keepends=True)
    return "".join([header, *rows[::-1]])


@pytest.fixture
def beside(images, tmp_path):
    def write(text, name="attributes.csv", encoding="utf-8"):
        (tmp_path / "img").exists() or (tmp_path / "img").symlink_to(images)
        (tmp_path / name).write_bytes(text.encode(encoding))
        return tmp_path

    return write


FORMS = {
    "plain": table(),
    "byte-order mark": "\ufeff" + table(),
    "semicolons": table(";", ("0,0", "1,0")),
    "tabs and Windows line ends": table("\t").replace("\n", "\r\n"),
    "NumPy's savetxt": table(" ", (f"{0:.18e}", f"{1:.18e}")),
    "units": table().replace("\n", "\n,-,-,-\n", 1),
    "yes and no": table(", ", ("no", "Yes")),
    "true and false": table(",", ("FALSE", "TRUE")),
    "title": "My attributes, 2026\n\n" + table(),
    "padded title": "My attributes;;;\n;;;\n" + table(";") + ";;;\n",
    "CelebA": f"{N}\n" + table("  ", ("-1", " 1"), NAMES),
    "no suffix": table(name="{:06}"),
    "paths": table(name="C:\\photos\\img\\{:06}.png"),
    "another order": reversed_rows(table()),
    "pandas' index": "".join(
        f"{n - 1 if n else ''},{line}\n" for n, line in enumerate(table().splitlines())
    ),
}


@pytest.mark.parametrize("form", FORMS)
def test_a_table_reads_as_the_arrays_do(beside, npz, form):
    data = seqbench.make(CUSTOM, data=beside(FORMS[form]), **SMALL).data
    assert data.tasks == tuple(NAMES)
    assert data.fingerprint == seqbench.make(CUSTOM, data=npz, **SMALL).data.fingerprint
    for split in data.splits.values():  # each image still has its own attributes
        assert np.array_equal(split.pixels[:, :, 0, 0] >= 150, split.labels)


def test_data_may_name_the_table_or_the_images_beside_it(beside):
    root = beside(FORMS["CelebA"], "list_attr_celeba.txt")
    beside("".join(f"{n:06}.png 95 71 {n}\n" for n in range(N)), "list_bbox_celeba.txt")
    beside(
        "".join(f"{n:06}.png {max(0, n // 100 - 1)}\n" for n in range(N)), "list_eval_partition.txt"
    )
    for place in (root, root / "img", root / "list_attr_celeba.txt"):
        data = seqbench.make(CUSTOM, data=place, **SMALL).data
        assert (data.tasks, [*data.facts.sizes.values()]) == (tuple(NAMES), [200, 100, 100])


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (table().replace("000003.png,0", "000003.png,maybe"), "'Rare_Hat'.*line 5.*'maybe'"),
        (table().replace("000003.png,0", "000003.png,"), "'Rare_Hat'.*line 5.*''"),
        (table().replace("000003.png,0", "000003.png,-1"), "both 0 and -1"),
        (table().replace("000003.png,0", "000003.png,0,0"), "Line 5 .* more cells"),
        (table() + "000003.png,1,1,1\n", "Lines 5 and 402 .* disagree"),
        (table(header=("file", "a", "b", "a")), "two columns named 'a'"),
        (table(name="other{}.png"), "no table there names|has no class folders|1 class"),
    ],
)
def test_a_bad_table_is_refused_with_its_cause(beside, text, cause):
    with pytest.raises(InputError, match=cause):
        _ = seqbench.make(CUSTOM, data=beside(text), **SMALL).data


def test_a_table_that_is_not_utf_8_is_refused(beside):
    with pytest.raises(InputError, match="Save it as CSV UTF-8"):
        _ = seqbench.make(CUSTOM, data=beside(table(), encoding="utf-16"), **SMALL).data


@pytest.mark.parametrize("answer", [0, 1])
def test_a_constant_agent_scores_one_half_and_is_censored(beside, answer):
    class Constant(Means):
        def predict(self, images, tasks):
            return np.tile([0, 2 * answer - 1], (len(images), len(tasks), 1))

    scenario = seqbench.make(CUSTOM, data=beside(table()), order="rare hat,common", **SMALL)
    record = seqbench.run(scenario, Constant)
    [stage] = record.observations.stages
    assert record.status == "censored"
    assert [check.validation.accuracy for check in stage.checks] == [[0.5]] * 3
    assert (stage.test.accuracy, stage.test.sizes) == ([0.5, 0.5], [6, 12])  # of 60 test images


def test_trials_are_balanced_and_the_attributes_can_be_mastered(npz):
    options = SMALL | {"criterion": 0.05, "meta_test": False, "probe": False}
    _, agent = spy(seqbench.make(CUSTOM, data=npz, **options))
    tasks, labels = (
        torch.cat([getattr(b, k) for b in agent.batches[2]]) for k in ("tasks", "labels")
    )
    assert [float(labels[tasks == task].float().mean()) for task in range(3)] == [0.5] * 3
    record = seqbench.run(
        seqbench.make(CUSTOM, data=npz, **SMALL | {"max_epochs": 40}), "sequential"
    )
    assert (record.status, record.data.tasks, len(record.tests)) == ("complete", NAMES, 3)


def test_classes_become_a_task_each_and_a_useless_attribute_is_left_out(caplog):
    labels = np.array(["ant", "bee", "cat", "dog"])[np.arange(N) % 4]
    scenario = seqbench.make(CUSTOM, data=[*zip(IMAGES, labels, strict=True)], **SMALL)
    assert scenario.data.tasks == ("ant", "bee", "cat", "dog")
    assert scenario.data.splits["test"].labels.sum(0).tolist() == [15] * 4
    items = [*zip(IMAGES, ATTRIBUTES & [True, False, True], strict=True)]
    assert sorted(seqbench.make(CUSTOM, data=items, **SMALL).plan(0).order) == [0, 2]
    assert "attribute2, so that task is left out" in caplog.text
    with pytest.raises(InputError, match="same answer for attribute2"):
        seqbench.make(CUSTOM, data=items, order="attribute2", **SMALL).plan(0)


def test_the_probe_and_meta_testing_work_on_own_attributes(npz):
    options = SMALL | {"criterion": 0.05, "stages": 2, "probe_step": 4, "support_size": 40}
    scenario = seqbench.make(CUSTOM, data=npz, probe=True, meta_test=True, **options)
    assert len(seqbench.run(scenario, "maml").observations.stages[1].probe) == 31
