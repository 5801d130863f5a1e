"""Every image gets the class that the user meant, from folders, tables, arrays and Datasets."""

import numpy as np
import pytest
from torch.utils.data import ChainDataset, ConcatDataset, IterableDataset, Subset
from torchvision.datasets import ImageFolder

import seqbench
from seqbench import InputError
from tests.data.own import (
    CLASSES,
    IMAGES,
    NUMBERS,
    ROWS,
    N,
    assert_as_given,
    attributes_read,
    classes_read,
    load,
    write_images,
    write_table,
)

MASTERY = "Mastery-Custom-Small-v1"
SOURCES = [*"aaaaaaaabbbbbbbbcccccccc"]


@pytest.mark.parametrize(
    ("heading", "row"),
    [
        ("file,cat,dog", "{n}.png,{is_cat},{is_dog}"),
        ("file,dog,age,cat", "{n}.png,{is_dog}.0,{third},{is_cat}.0"),
        (",Filename,Label,ClassName", "{back},{n}.png,{number},{label}"),
        ("file,Class Name,camera", "{n}.png,{label},{source}"),
        ("file,species", "{n}.png,{label}"),
        ("file,species,Remarks", "{n}.png,{label},seen by {source}"),
        ("file,species_id,species,width", "{n}.png,{number},{label},{third}"),
    ],
)
@pytest.mark.parametrize("images", ["scans/{n}.png", "part_{third}/{n}.png", "{label}/{n}.png"])
def test_the_class_column_is_found(tmp_path, images, heading, row):
    write_table(tmp_path / "table.csv", heading, row)
    assert classes_read(load(write_images(tmp_path, images))) == [*CLASSES]


def test_tables_of_the_splits_agree_on_their_classes(tmp_path):
    write_table(tmp_path / "train.csv", "id,Label,ClassName", "{n},{number},{label}", ROWS["train"])
    write_table(tmp_path / "val.csv", "Label,id", "{number}.0,{n}", ROWS["val"])
    write_table(tmp_path / "test.csv", "id,Label", "{n},0{number}", ROWS["test"])
    assert_as_given(load(write_images(tmp_path, "images/{n}.png")), NUMBERS)


@pytest.mark.parametrize("images", ["images/{n}.png", "site_{split[1]}/{n}.png"])
def test_the_user_names_one_of_several_columns(tmp_path, images):
    write_table(tmp_path / "table.csv", "file,Pet Kind,camera", "{n}.png,{label},{source}")
    write_images(tmp_path, images)
    with pytest.raises(InputError, match=r"Pet Kind, camera.*Set label_column"):
        load(tmp_path)
    assert classes_read(load(tmp_path, label_column="pet_kind")) == [*CLASSES]
    assert classes_read(load(tmp_path / "table.csv", label_column="camera")) == SOURCES
    assert load(tmp_path, MASTERY, label_column="camera").tasks == ("a", "b", "c")
    with pytest.raises(InputError, match="Did you mean 'camera'"):
        load(tmp_path, label_column="camra")


def test_the_user_chooses_between_the_folders_and_a_column(tmp_path):
    write_table(tmp_path / "table.csv", "file,species", "{n}.png,{label}")
    with pytest.raises(
        InputError, match=r"\(species\) give .* Line 3 .* 'dog' for an image in 'a'"
    ):
        load(write_images(tmp_path, "{source}/{n}.png"))
    assert classes_read(load(tmp_path, label_column="species")) == [*CLASSES]
    assert classes_read(load(tmp_path, label_column="folder")) == SOURCES


def test_each_label_column_makes_a_run_of_its_own(cli, tmp_path):
    write_table(tmp_path / "own/table.csv", "file,kind,camera", "{n}.png,{label},{source}")
    write_images(tmp_path / "own", "{n}.png")
    for column in ("kind", "camera"):
        options = ("data=own", "image_size=8", "epochs=1", f"label_column={column}")
        flags = (f"--set={each}" for each in options)
        assert cli("run", "Path-Blur-Custom-Small-v0", "--agent", "random", *flags)[0] == 0
    records = [seqbench.load(folder) for folder in tmp_path.glob("runs/*/*/seed-0")]
    assert sorted(record.data.classes for record in records) == [["a", "b", "c"], ["cat", "dog"]]
    assert not any("label_column" in record.settings for record in records)


def test_attributes_on_a_path_need_a_label_column(tmp_path):
    write_table(tmp_path / "table.csv", "file,cat,held", "{n}.png,{is_cat},{is_test}")
    with pytest.raises(InputError, match=r"Line 3 .* a yes in 0 of the columns cat, held"):
        load(write_images(tmp_path, "{n}.png"))
    assert classes_read(load(tmp_path, label_column="cat")) == [str(1 - n) for n in NUMBERS]


def test_label_column_names_an_array_or_a_key(tmp_path):
    np.savez(tmp_path / "a.npz", x=IMAGES, y=NUMBERS, camera=SOURCES, classes=["cat", "dog"])
    items = [{"image": IMAGES[n], "label": CLASSES[n], "camera": SOURCES[n]} for n in range(N)]
    for data in (tmp_path / "a.npz", items):
        assert classes_read(load(data)) == [*CLASSES]
        assert classes_read(load(data, label_column="camera")) == SOURCES
        with pytest.raises(InputError, match="Did you mean 'camera'"):
            load(data, label_column="camra")


@pytest.mark.parametrize(
    ("images", "heading", "row"),
    [
        ("{n:04}.png", "file,label", "{n},{label}"),
        ("{n:04}.png", "file,label", "{n}.0,{label}"),
        ("{n:04}.png", "file,label", "{n}.png,{label}"),
        ("{n:04}.png", ",image_id,label", "{back},{n},{label}"),
        ("{n:04}.png", ",photo number,label", "{back},{n:04},{label}"),
        ("{n}.png", "age,id,label", "{back},{n},{label}"),
        ("IMG_{n}.PNG", "file,label", "img_{n}.png,{label}"),
    ],
)
def test_file_names_that_a_spreadsheet_or_windows_changed(tmp_path, images, heading, row):
    write_table(tmp_path / "old.csv", "file,label", images + ",{source}")
    write_table(tmp_path / "own/labels.csv", heading, row)
    assert classes_read(load(write_images(tmp_path / "own", images))) == [*CLASSES]


def test_attributes_whose_file_names_lost_their_zeros(tmp_path):
    write_table(tmp_path / "old.csv", "file,cat,held", "{n:04}.png,{is_dog},{is_test}")
    write_table(tmp_path / "own/new.csv", "file,cat,held", "{n},{is_cat},{is_test}")
    data = load(write_images(tmp_path / "own", "{n:04}.png"), MASTERY)
    assert attributes_read(data) == [[1 - n % 2, int(n in ROWS["test"])] for n in range(N)]


@pytest.mark.parametrize("row", ["{n},other{n}.png,{label}", "x,other{n},{label}"])
def test_a_table_above_never_replaces_the_folders_own(tmp_path, row):
    write_table(tmp_path / "old.csv", "file,label", "{n:04}.png,{source}")
    write_table(tmp_path / "own/new.csv", ",file,label", row)
    with pytest.raises(InputError, match=r"No row of .*new\.csv"):
        load(write_images(tmp_path / "own", "{n:04}.png"))


def test_a_table_above_about_another_folder_is_not_used(tmp_path):
    write_images(tmp_path, "{split}/{label[0]}{k}.png")
    write_table(
        tmp_path / "labels.csv", "file,label", "test/{label[0]}{k}.png,{label}", ROWS["test"]
    )
    write_table(tmp_path / "test.csv", "file,label", "{label[0]}{k}.png,{label}", ROWS["test"])
    with pytest.raises(InputError, match="has no class folders"):
        load(tmp_path / "train")


def test_the_row_of_a_missing_image_gets_no_other_image(tmp_path, caplog):
    table = write_table(tmp_path / "a.csv", "file,label\ndog/0.png,dog", "{label}/{n}.png,{label}")
    write_images(tmp_path, "{label}/{n}.png")
    assert classes_read(load(table)) == [*CLASSES]
    assert "Left out 1 rows" in caplog.text


def test_each_part_may_have_its_own_table(tmp_path):
    for part in range(3):
        rows = range(8 * part, 8 * part + 8)
        write_table(tmp_path / f"batch{part}/labels.csv", "id,label", "{n},{label}", rows)
    assert classes_read(load(write_images(tmp_path, "batch{third}/{n}.png"))) == [*CLASSES]


def test_two_tables_with_different_labels_are_refused(tmp_path):
    write_table(tmp_path / "a.csv", "file,label", "{n}.png,{label}")
    write_table(tmp_path / "b.csv", "file,label", "{n}.png,{source}")
    with pytest.raises(InputError, match=r"a\.csv and .*b\.csv give 0\.png different labels"):
        load(write_images(tmp_path, "{n}.png"))


@pytest.fixture
def two_folders(tmp_path):
    """The classes a and b in one ImageFolder, and b and c in another."""
    write_images(tmp_path / "first", "{source}/{n}.png", range(12))
    write_images(tmp_path / "second", "{source}/{n}.png", range(12, N))
    return ImageFolder(tmp_path / "first"), ImageFolder(tmp_path / "second")


class Streamed(IterableDataset):
    def __init__(self, folder):
        self.folder, self.classes = folder, folder.classes

    def __iter__(self):
        return iter(self.folder)


@pytest.mark.parametrize(
    "join",
    [
        lambda a, b: a + b,
        lambda a, b: Subset(a, range(5)) + b + Subset(a, range(5, 12)),
        lambda a, b: Subset(Subset(b + a, range(N)[::-1]), range(-N, 0)),
        lambda a, b: ChainDataset([Streamed(a), Streamed(b)]),
        lambda a, b: (a + Subset(b, range(2, 10)), Subset(b, [0, 1, 10, 11])),
    ],
)
def test_datasets_are_joined_by_the_names_of_their_classes(two_folders, join):
    assert classes_read(load(join(*two_folders))) == SOURCES


def test_a_subset_of_joined_datasets_keeps_its_order():
    items, rows = [*zip(IMAGES, NUMBERS, strict=True)], [7 * n % N for n in range(N)]
    joined = Subset(ConcatDataset([items[:10], items[10:]]), rows)
    in_order = "Path-Blur-Custom-Small-v0"  # whose splits depend on the order
    assert (
        load(joined, in_order).fingerprint == load([items[n] for n in rows], in_order).fingerprint
    )


def test_a_test_folder_that_lacks_a_class_keeps_its_classes(tmp_path):
    write_images(tmp_path / "train", "{source}/{n}.png", range(20))
    write_images(tmp_path / "test", "{source}/{n}.png", range(20, N))
    data = load((ImageFolder(tmp_path / "train"), ImageFolder(tmp_path / "test")))
    assert classes_read(data) == SOURCES


def test_bare_numbers_cannot_join_different_lists_of_classes(two_folders):
    with pytest.raises(InputError, match="number their classes differently"):
        load(two_folders[0] + two_folders[1] + Subset([(IMAGES[0], 0)], [0]))


def named(rows, labels, classes):
    items = type("Items", (list,), {"classes": classes})
    return items((IMAGES[n], labels[n]) for n in rows)


def test_the_digits_of_mnist_are_those_of_other_sets():
    first = named(range(12), NUMBERS, ["0 - zero", "1 - one"])
    assert len(load((first, named(range(12, N), NUMBERS, ["0", "1"]))).classes) == 2


def test_a_test_split_without_labels_is_left_out(caplog):
    train = named(range(20), NUMBERS, ["cat", "dog"])
    data = load({"train": train, "test": named(range(20, N), [-1] * N, ["cat", "dog"])})
    assert classes_read(data) == [*CLASSES[:20]]
    assert "Left out 4 images with the label -1" in caplog.text
