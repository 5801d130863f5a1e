"""Splits that the user gives always hold, wherever the data set keeps them."""

import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from seqbench import InputError
from tests.data.own import (
    CLASSES,
    IMAGES,
    NUMBERS,
    ROWS,
    SPLITS,
    N,
    assert_as_given,
    classes_read,
    filled,
    load,
    rows_read,
    write_images,
    write_table,
)

FOLDERS, FLAT, MASTERY = "{label}/{n}.png", "images/{n}.png", "Mastery-Custom-Small-v1"
LABELS = ("labels.csv", "file,label", "{n}.png,{label}")
LAYOUTS = {
    "split column": (FOLDERS, ("labels.csv", "file,label,split", FOLDERS + ",{label},{split}")),
    "only a split column": (FOLDERS, ("data.csv", "id;Subset", "{n};{split}")),
    "another heading": (FOLDERS, ("birds.csv", "path,data set", FOLDERS + ",{split}")),
    "no headings": (FOLDERS, ("index.txt", "", FOLDERS + " {split}")),
    "yes-or-no columns": (FOLDERS, ("a.csv", "id,is_valid,is_test", "{n},{is_val},{is_test}")),
    "one-hot": (FOLDERS, ("a.csv", "id,train,val,test", "{n},{is_train},{is_val},{is_test}")),
    "a table for each": (FOLDERS, ("{split}.csv", "file,label", FOLDERS + ",{label}")),
    "lists": (FOLDERS, ("{split}.txt", "", FOLDERS)),
    "lists with a heading": (FOLDERS, ("{split}_files.csv", "filename", "{n}.png")),
    "lists with numbers": (FOLDERS, ("{split}list.txt", "", FOLDERS + " {number}")),
    "lists of another format": (FOLDERS, ("euro-{split}.txt", "", "{n}.jpg")),
    "lists in a folder": (FOLDERS, ("splits/{split}.txt", "", FOLDERS)),
    "a folder for each list": (FOLDERS, ("splits/{split}/files.txt", "", FOLDERS)),
    "as Food-101": ("images/" + FOLDERS, ("meta/{split}.txt", "", "{label}/{n}")),
    "wrapped": ("a/b/" + FOLDERS, ("a/{split}.txt", "", FOLDERS)),
    "names that repeat": (
        "{label}/{split[1]}{k}.png",
        ("data.csv", "file,label,split", "{split[1]}{k}.png,{label},{split}"),
    ),
    "splits inside classes": ("{label}/{split}/{k}.png",),
    "splits in file names": ("{label}/{split}_{k}.png",),
    "flat, with lists": (FLAT, LABELS, ("{split}.txt", "", "{n}.png")),
    "flat, with a table of splits": (FLAT, LABELS, ("splits.csv", "id,split", "{n},{split}")),
    "flat, with folds": (FLAT, ("train.csv", *LABELS[1:]), ("folds.csv", "id,set", "{n},{split}")),
    "flat, with other facts": (FLAT, LABELS, ("info.csv", "id,age,set", "{n},{third},{split}")),
    "flat, with tables of both": (FLAT, LABELS, ("{split}.csv", *LABELS[1:])),
    "flat, with tables in a folder": (FLAT, ("annotations/{split}.csv", *LABELS[1:])),
    "a table in each split": (
        "{split}/{label[0]}{k}.png",
        ("{split}/metadata.csv", "file_name,label", "{label[0]}{k}.png,{label}"),
    ),
    "JSON lines": (
        "{split}/{n}.png",
        ("{split}/metadata.jsonl", "", '{{"file_name": "{n}.png", "label": "{label}"}}'),
    ),
}  # fmt: skip


def write(root, images, *tables):
    for name, heading, row in tables:
        write_table(root / name, heading, row)
    return write_images(root, images)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_the_splits_of_a_folder(tmp_path, layout):
    assert_as_given(load(write(tmp_path, *LAYOUTS[layout])))


@pytest.mark.parametrize("layout", ["split column", "lists", "a table for each"])
def test_the_splits_hold_for_mastery_and_on_v0(tmp_path, layout):
    write(tmp_path, *LAYOUTS[layout])
    assert rows_read(load(tmp_path, MASTERY), "test") == ROWS["test"]
    assert_as_given(load(tmp_path, "Path-Blur-Custom-Small-v0"))


@pytest.mark.parametrize(
    ("layout", "data"),
    [
        ("as Food-101", "images"),
        ("as Food-101", "meta/train.txt"),
        ("split column", "labels.csv"),
        ("a table for each", "train.csv"),
        ("lists", "train.txt"),
        ("flat, with lists", "labels.csv"),
        ("flat, with lists", "train.txt"),
        ("flat, with lists", "images"),
        ("flat, with a table of splits", "labels.csv"),
        ("flat, with other facts", "labels.csv"),
        ("flat, with folds", "train.csv"),
        ("flat, with tables in a folder", "images"),
        ("flat, with tables in a folder", "annotations/train.csv"),
    ],
)
def test_data_may_name_one_part_of_the_data_set(tmp_path, monkeypatch, layout, data):
    assert_as_given(load(write(tmp_path, *LAYOUTS[layout]) / data))
    monkeypatch.chdir(tmp_path)
    assert_as_given(load(data))


@pytest.mark.parametrize(
    "content",
    [
        {name: [filled(FOLDERS, n) for n in rows] for name, rows in ROWS.items()},
        {name: [[filled(FOLDERS, n), n % 2, "x"] for n in rows] for name, rows in ROWS.items()},
        {filled(FOLDERS, n): SPLITS[n] for n in range(N)},
        [{"image": filled(FOLDERS, n), "split": SPLITS[n]} for n in range(N)],
    ],
)
def test_splits_in_json(tmp_path, content):
    (tmp_path / "dataset.json").write_text(json.dumps(content))
    assert_as_given(load(write_images(tmp_path, FOLDERS)))


def test_lists_of_held_out_images_leave_the_rest_for_training(tmp_path):
    write(tmp_path, *LAYOUTS["lists"])
    (tmp_path / "train.txt").unlink()
    assert_as_given(load(tmp_path))
    write_table(tmp_path / "trainval.txt", "", FOLDERS, ROWS["train"] + ROWS["val"])
    assert_as_given(load(tmp_path))


def test_an_image_that_no_list_has_is_not_trained_on(tmp_path, caplog):
    write(tmp_path, *LAYOUTS["lists"])
    write_table(tmp_path / "train.txt", "", FOLDERS, ROWS["train"][1:])
    assert rows_read(load(tmp_path), "train") == ROWS["train"][1:]
    assert "Left out 1 images that are in none of the given splits" in caplog.text


def test_a_list_takes_validation_images_from_the_training_folder(tmp_path):
    write_images(tmp_path, "train/" + FOLDERS, ROWS["train"] + ROWS["val"])
    write_images(tmp_path, "test/" + FOLDERS, ROWS["test"])
    write_table(tmp_path / "val.txt", "", FOLDERS, ROWS["val"])
    assert_as_given(load(tmp_path))


@pytest.mark.parametrize(
    ("train", "validation", "test"),
    [("train/", "dev/", "eval/"), ("train/", "eval/", "test_images/"), ("", "val/", "test/")],
)
def test_other_names_of_split_folders(tmp_path, train, validation, test):
    for folder, rows in zip((train, validation, test), ROWS.values(), strict=True):
        write_images(tmp_path, folder + FOLDERS, rows)
    assert_as_given(load(tmp_path))


def test_a_table_labels_the_splits_that_have_no_class_folders(tmp_path):
    write_images(tmp_path, "Train/" + FOLDERS, ROWS["train"])
    write_images(tmp_path, "{split}/{n}.png", ROWS["val"] + ROWS["test"])
    write_table(tmp_path / "{split}.csv", "Width,ClassId,Path", "1,{number},{n}.png")
    assert_as_given(load(tmp_path))


def test_the_splits_of_cub(tmp_path):
    write_images(tmp_path, "images/{label}/bird_{n}.png")
    write_table(tmp_path / "images.txt", "", "{back} {label}/bird_{n}.png")
    write_table(tmp_path / "image_class_labels.txt", "", "{back} {number}")
    flags = (f"{N - 1 - n} {int(SPLITS[n] != 'test')}\n" for n in range(N))
    (tmp_path / "train_test_split.txt").write_text("".join(flags))
    assert rows_read(load(tmp_path), "test") == ROWS["test"]


def test_one_of_several_folds_is_chosen_by_its_training_list(tmp_path):
    write(tmp_path, "images/" + FOLDERS, ("labels/{split}1.txt", "", FOLDERS))
    for name, rows in zip(ROWS, np.split(np.arange(N), 3), strict=True):
        write_table(tmp_path / f"labels/{name}2.txt", "", FOLDERS, rows)
    with pytest.raises(InputError, match="training list that you want to use"):
        load(tmp_path)
    assert_as_given(load(tmp_path / "labels/train1.txt"))
    assert rows_read(load(tmp_path / "labels/train2.txt"), "test") == [*range(16, 24)]


def test_a_table_and_folders_that_contradict_each_other(tmp_path):
    write(tmp_path, "test/" + FOLDERS, LAYOUTS["split column"][1])
    for n in range(4):
        (target := tmp_path / filled("train/" + FOLDERS, n)).parent.mkdir(
            parents=True, exist_ok=True
        )
        (tmp_path / filled("test/" + FOLDERS, n)).rename(target)
    with pytest.raises(InputError, match=r"its folder is the test split. Set data to the table"):
        load(tmp_path)
    assert_as_given(load(tmp_path / "labels.csv"))


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("test.txt", b"other1.png\nother2.png", "names none of the images"),
        ("a.csv", b"id,split\nx,train\ny,test\nz,test", "names none of the images"),
        ("a.csv", b"id,split\n0.png,train\n1.png,tset", "Line 3 .* 'tset'"),
        ("a.csv", b"id,split\n0.png,0\n1.png,1\n2.png,1", "either could mean training"),
        ("a.csv", b"id,split\n0.png,train\n0.png,test\n1.png,test", "Lines 2 and 3 .* disagree"),
        ("a.csv", "id,split\n0.png,train".encode("utf-16"), "Save it as CSV UTF-8"),
        ("a.csv", b"id,split\n0.png,\n1.png,", "Line 2 .* has the split ''"),
        ("a.csv", b"", "is empty"),
        ("splits.json", b'{"train": ["0.png"', "not valid JSON"),
        ("train_list.mat", b"", "its format is not read"),
    ],
)
def test_splits_that_cannot_be_used_are_not_replaced_by_random_ones(tmp_path, name, content, cause):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(InputError, match=cause):
        load(write_images(tmp_path, FOLDERS))


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("train_log.csv", "epoch,loss\n1,0.5\n2,0.4\n"),
        ("train_history.csv", "epoch,loss\n1,0.5\n2,0.4\n"),
        ("classes.txt", "0 cat\n1 dog\n"),
        ("label_map.json", '{"cat": 0, "dog": 1}'),
        ("notes.txt", "We split the photos by hand.\nSee 3.png for a test.\n"),
        ("test_predictions.csv", "file,label\n0.png,dog\n1.png,dog\n"),
        ("cards.csv", "file,label,set\n0.png,cat,Jungle\n1.png,dog,Fossil\n"),
        ("../test.txt", "1\n2\n3\n"),
        ("../test.txt", "0.png\n1.png\n"),
        ("../test.txt", "other/cat/0.png\nother/dog/1.png\n"),
    ],
)
def test_other_files_give_no_splits(tmp_path, name, text):
    write_images(tmp_path / "other", FOLDERS, range(2))
    before = load(root := write_images(tmp_path / "own", FOLDERS))
    (root / name).write_text(text)
    assert load(root).fingerprint == before.fingerprint


@pytest.mark.parametrize(("other", "row"), [("", FOLDERS), ("other", "own/" + FOLDERS)])
def test_lists_above_the_folder_hold_if_they_can_only_be_its_own(tmp_path, other, row):
    write_images(tmp_path / other, "{n}.png", [0])
    write_table(tmp_path / "{split}.txt", "", row)
    assert_as_given(load(write_images(tmp_path / "own", FOLDERS)))


@pytest.mark.parametrize("heading", ["train", "val"])
def test_an_attribute_named_like_a_split_is_no_split(tmp_path, heading):
    write_table(tmp_path / "a.csv", f"file,cat,{heading}", "{n}.png,{is_cat},{is_test}")
    assert load(write_images(tmp_path, FLAT), MASTERY).tasks == ("cat", heading)


def test_a_class_folder_named_like_a_split_is_no_split(tmp_path):
    write_images(tmp_path, "zebra/{n}.png", range(0, N, 2))
    write_images(tmp_path, "test_tube/{n}.png", range(1, N, 2))
    assert classes_read(load(write_table(tmp_path / LABELS[0], *LABELS[1:]))) == [*CLASSES]


def by_split(images, labels):
    return {
        key.format(name): array[rows]
        for name, rows in ROWS.items()
        for key, array in ((images, IMAGES), (labels, NUMBERS))
    }


WHOLE = {"x": IMAGES, "y": NUMBERS}


@pytest.mark.parametrize(
    "arrays",
    [
        WHOLE | {"split": SPLITS},
        WHOLE | {"set": [[*ROWS].index(name) for name in SPLITS]},
        WHOLE | {f"{name}_idx": rows for name, rows in ROWS.items()},
        WHOLE | {f"{name}_mask": np.equal(SPLITS, name) for name in ("val", "test")},
        WHOLE | {f"is_{name}": np.equal(SPLITS, name) for name in ("val", "test")},
        WHOLE | by_split("x_{}", "y_{}") | {"test_idx": ROWS["test"]},
        by_split("{}X", "{}Y"),
        by_split("{}_set_x", "{}_labels"),
        {key.replace("val", "dev"): a for key, a in by_split("x_{}", "y_{}").items()},
        {f"arr_{n}": array for n, array in enumerate(by_split("x{}", "y{}").values())},
        {
            f"arr_{n}": a
            for n, (_, a) in enumerate(
                sorted(by_split("x{}", "y{}").items(), key=lambda p: p[0][0])
            )
        },
    ],
)
def test_the_splits_of_an_npz_file(tmp_path, arrays):
    np.savez(tmp_path / "data.npz", **arrays)
    assert_as_given(load(tmp_path / "data.npz"), NUMBERS)


@pytest.mark.parametrize(
    ("more", "cause"),
    [
        ({"x_unseen": IMAGES[:4], "y_unseen": NUMBERS[:4]}, "x_unseen .* may give a split"),
        ({"x_test": IMAGES[:4], "test_answers": NUMBERS[:4]}, "test_answers .* may give a split"),
        ({"train_idx": [0, 1, 2], "test_idx": [2, 3]}, "test_idx .* has the row 2"),
        ({"test_idx": [N]}, "from 0 to 23"),
    ],
)
def test_unclear_splits_of_an_npz_file_are_refused(tmp_path, more, cause):
    np.savez(tmp_path / "data.npz", **WHOLE, **more)
    with pytest.raises(InputError, match=cause):
        load(tmp_path / "data.npz")


@given(st.permutations(SPLITS).filter(lambda s: {*NUMBERS[np.equal(s, "train")]} == {0, 1}))
def test_the_items_of_a_dataset_may_name_any_splits(splits):
    data = load([{"image": IMAGES[n], "label": n % 2, "split": splits[n]} for n in range(N)])
    for name, given_as in (("train", "train"), ("validation", "val"), ("test", "test")):
        assert rows_read(data, name) == [n for n in range(N) if splits[n] == given_as]


def test_a_run_says_where_its_splits_came_from(tmp_path, caplog):
    load(write_images(tmp_path, FOLDERS))
    assert "You gave no splits. The validation and test images were drawn at random." in caplog.text
    write_table(tmp_path / "test.txt", "", FOLDERS, ROWS["test"])
    load(tmp_path)
    assert (
        "You gave 16 train, 8 test images. The validation images were drawn at random. "
        f"Tables used: {tmp_path / 'test.txt'}."
    ) in caplog.text


@given(st.lists(st.integers(1, 4), min_size=N, max_size=N), st.integers(0, 99))
def test_copies_of_an_image_are_never_drawn_into_two_splits(copies, data_seed):
    items = [(IMAGES[n], CLASSES[n]) for n in range(N) for _ in range(copies[n])]
    data = load(items, data_seed=data_seed)
    train, validation, test = (rows_read(data, name) for name in ("train", "validation", "test"))
    assert sorted([*set(train), *validation, *test]) == [*range(N)]
    assert all(train.count(n) == copies[n] for n in train)


@given(st.lists(st.integers(3, 6), min_size=2, max_size=4), st.integers(4, 9), st.integers(0, 99))
def test_a_class_with_three_images_is_in_every_split(counts, cap, data_seed):
    labels = np.repeat(np.arange(len(counts)), counts)
    sizes = {"train_size": cap, "validation_size": 4, "test_size": 4}
    data = load([*zip(IMAGES, labels, strict=False)], data_seed=data_seed, **sizes)
    for name, split in data.splits.items():
        assert set(split.labels[:, 0]) == set(labels)
        assert len(split) <= sizes[f"{name}_size"]
    every = [n for name in data.splits for n in rows_read(data, name)]
    assert len(set(every)) == len(every)
