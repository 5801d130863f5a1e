"""Data as people really keep them are read, or refused with the cause. Never misread."""

import pickle
import unicodedata

import numpy as np
import pytest
import torch
from PIL import Image
from torchvision.datasets import ImageFolder

import seqbench
from seqbench import InputError
from seqbench.data.sources.public_classes import CLASSES
from tests.formats.test_released import write_public_sets

RGB = np.random.default_rng(0).integers(0, 256, (40, 16, 16, 3), np.uint8)
NAMES = np.array(["cat", "dog"])[np.arange(40) % 2]
CUSTOM = "Path-Blur-Custom-Small-v0"


def load(data, name=CUSTOM, **options):
    return seqbench.make(name, data=data, image_size=16, **options).data


def write(root, place, rows=range(40)):
    """`place` is a pattern of the split, the class and the image's number."""
    for n in rows:
        split = "train" if n < 30 else "test"
        path = root / place.format(split=split, label=NAMES[n], n=n, within=n % 30)
        path.parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(RGB[n]).save(path)
    return root


def assert_read_rightly(data, n_test=10):
    found = {
        image.transpose(1, 2, 0).tobytes(): (data.classes[label], name == "test")
        for name, split in data.splits.items()
        for image, (label,) in zip(split.pixels, split.labels, strict=True)
    }
    expected = [(NAMES[n], n >= 30) for n in range(40)]
    assert [found[image.tobytes()][: 2 if n_test else 1] for image in RGB] == [
        each[: 2 if n_test else 1] for each in expected
    ]


@pytest.mark.parametrize(
    "place",
    [
        "seg_{split}/seg_{split}/{label}/{n}.png",
        "{split}_set/{label}/{n}.png",
        "archive/data/{split}/{label}/{n}.png",
        "{split}/images/{label}/{n}.png",
        "{split}/{label}/images/{n}.png",
    ],
)
def test_nested_splits(tmp_path, place):
    assert_read_rightly(load(write(tmp_path, place)))


@pytest.mark.parametrize(
    ("place", "tables"),
    [
        ("{split}/{n}.png", {"labels.csv": ("id,label", "{n}.png,{label}", range(40))}),
        ("{split}/{n}.png", {"labels.csv": ("label;id", "{label};{n}", range(40))}),
        ("{split}/{within}.png", {"train.csv": ("id,class", "{within},{label}", range(30)),
                                  "test.csv": ("id,class", "{within},{label}", range(30, 40))}),
        ("images/{n}.png", {"data.csv": ("file,age,label,split", "{n}.png,{n},{label},{split}",
                                          range(40))}),
    ],
)  # fmt: skip
def test_flat_folders_take_their_labels_from_a_table(tmp_path, place, tables):
    for name, (header, row, rows) in tables.items():
        splits = ["train"] * 30 + ["test"] * 10
        lines = (row.format(n=n, within=n % 30, label=NAMES[n], split=splits[n]) for n in rows)
        (tmp_path / name).write_text("\n".join([header, *lines]))
    assert_read_rightly(load(write(tmp_path, place)))


def labelled(root, first, second, *more, header="id,label,split", changed=None):
    """A table of two classes, with `more` rows below its headings, and its first class changed."""
    labels = [changed or first, *[second, first] * 20]
    rows = (f"{n},{labels[n]},{'train' if n < 30 else 'test'}" for n in range(40))
    write(root, "images/{n}.png")
    (root / "labels.csv").write_text("\n".join([header, *more, *rows]), "utf-8")
    return root


@pytest.mark.parametrize("between", [",-,", ",(name),", "99,cat,train"])
def test_units_or_a_missing_image_are_not_taken_for_the_headings(tmp_path, between):
    assert_read_rightly(load(labelled(tmp_path, "cat", "dog", between)))


@pytest.mark.parametrize(
    ("written", "changed", "classes"),
    [
        (("2.0", "10.0"), "2", ("2", "10")),
        (("2E+00", "1.0E+01"), None, ("2", "10")),
        (("2", "10"), "\uff12", ("2", "10")),
        (("002", "010"), None, ("002", "010")),
        (("1.1", "1.10"), None, ("1.1", "1.10")),
        (("A", "a"), None, ("A", "a")),
    ],
)
def test_a_class_is_one_however_its_number_is_written(tmp_path, written, changed, classes):
    assert load(labelled(tmp_path, *written, changed=changed)).classes == classes


@pytest.mark.parametrize(
    ("changed", "cause"),
    [
        *((each, f"Line 2 .* {each!r}. Line .* 'cat'") for each in ("CAT", "cat.", "\uff43at")),
        *((each, "Line 2 .* has no class") for each in ("NaN", "n/a", "#DIV/0!")),
    ],
)
def test_a_slip_or_a_missing_value_does_not_become_a_class(tmp_path, changed, cause):
    with pytest.raises(InputError, match=cause):
        load(labelled(tmp_path, "cat", "dog", changed=changed))


@pytest.mark.parametrize("text", ["", "id,label", "id\n1.png\n2.png"])
def test_a_table_without_labels_is_named(tmp_path, text):
    (tmp_path / "labels.csv").write_text(text)
    with pytest.raises(InputError, match=r"No row of .*labels\.csv"):
        load(write(tmp_path, "images/{n}.png"))


def test_a_table_gives_the_same_data_where_macos_has_named_the_files(tmp_path):
    found, stems = set(), [f"{'éf'[n % 2]}{n}" for n in range(40)]
    for form in ("NFC", "NFD"):
        (root := tmp_path / form).mkdir()
        for stem, image in zip(stems, RGB, strict=True):
            Image.fromarray(image).save(root / unicodedata.normalize(form, f"{stem}.png"))
        rows = map("{}.png,{}\n".format, stems, NAMES)
        (root / "labels.csv").write_text("".join(rows), "utf-8")
        found.add(load(root).fingerprint)
    assert len(found) == 1


def test_a_run_begins_by_showing_what_was_read(cli, tmp_path):
    data = write(tmp_path / "own", "{split}/{label}/{n}.png")
    options = (f"--set={each}" for each in (f"data={data}", "epochs=1", "image_size=16"))
    status, _, messages = cli("run", CUSTOM, "--agent", "random", *options)
    assert status == 0
    assert messages.splitlines()[0] == (
        "Your data: 26 train, 4 validation, 10 test images. "
        "2 classes in training: cat (13), dog (13)."
    )


def test_tiny_imagenet(tmp_path, caplog):
    write(tmp_path, "train/{label}/images/{n}.png", range(30))
    write(tmp_path, "val/images/val_{n}.png", range(30, 40))
    Image.fromarray(RGB[0] // 2).save(
        write(tmp_path, "test/images/x.png", [0]) / "test/images/x.png"
    )
    lines = (f"val_{n}.png\t{NAMES[n]}\t0\t32\t44\t62\n" for n in range(30, 40))
    (tmp_path / "val/val_annotations.txt").write_text("".join(lines))
    data = load(tmp_path)
    assert_read_rightly(data, n_test=0)
    assert len(data.splits["validation"]) == 10
    assert "Left out 1 images that have no label" in caplog.text


@pytest.mark.parametrize(
    ("place", "table", "cause"),
    [
        ("{split}/{n}.png", None, "splits without class folders"),
        ("{split}_images/{n}.png", None, "splits without class folders"),
        ("{split}/{within}.png", "id,label\n1.png,cat\n2.png,dog", "could mean"),
        ("part_{split[1]}/{n}.png", "id,label\n0.png,cat\n1.png,dog", "different classes"),
        ("{split}/{n}.png", "id,a,b\n1.png,cat,x\n2.png,dog,x", "Set label_column"),
    ],
)
def test_an_ambiguous_layout_is_refused(tmp_path, place, table, cause):
    if table:
        (tmp_path / "labels.csv").write_text(table)
    with pytest.raises(InputError, match=cause):
        load(write(tmp_path, place))


def test_classes_may_be_named_like_splits(tmp_path):
    for n, name in enumerate(("freight_train", "test_tube", "zebra")):
        write(tmp_path, name + "/{n}.png", range(10 * n, 10 * n + 10))
    assert load(tmp_path).classes == ("freight_train", "test_tube", "zebra")


def test_arrays_that_are_not_used_are_named(tmp_path, caplog):
    np.savez(tmp_path / "data.npz", x=RGB, y=NAMES, masks=RGB, ages=np.arange(40))
    assert_read_rightly(load(tmp_path / "data.npz"), n_test=0)
    assert "Left out the arrays masks, ages" in caplog.text


def dots(*counts):
    """Tiny images that all differ, of classes with these many each."""
    labels = np.repeat(np.arange(len(counts)), counts)
    images = np.random.default_rng(0).integers(0, 256, (len(labels), 3, 2), np.uint8)
    return [*zip(images, labels, strict=True)]


@pytest.mark.parametrize(
    ("counts", "train_size"),
    [
        ((399, 1), 50),
        ((2000, 2000, 2), 300),
        ((9, 1), 99),
        pytest.param((20_000, 20_000, 6), 1500, marks=pytest.mark.system),
    ],
)
def test_every_class_is_trained_on(counts, train_size):
    data = load(dots(*counts), train_size=train_size)
    assert set(data.splits["train"].labels[:, 0]) == set(range(len(counts)))
    every = [image.tobytes() for split in data.splits.values() for image in split.pixels]
    assert len(set(every)) == len(every)


def test_a_class_that_cannot_be_kept_or_scored_is_named(caplog):
    with pytest.raises(InputError, match="too few for 4 classes"):
        load(dots(9, 9, 9, 9), train_size=3)
    load(dots(200, 1))
    assert "The test split has no image of 1 of the 2 classes, such as '1'" in caplog.text
    assert "Your data: 141 train, 30 validation, 30 test images. 2 classes" in caplog.text


def test_a_random_dataset_gives_the_same_data_every_time(caplog):
    class Cropped:
        def __len__(self):
            return 40

        def __getitem__(self, row):
            return RGB[row, int(torch.randint(4, ())) :][:12], NAMES[row]

    torch.manual_seed(1)
    first = load(Cropped()).fingerprint
    assert torch.rand(()) == torch.rand((), generator=torch.Generator().manual_seed(1))
    assert load(Cropped()).fingerprint == first
    assert "draws random numbers" in caplog.text


def test_dicts_pairs_of_datasets_and_their_class_names(tmp_path):
    items = [
        {"image": Image.fromarray(x), "label": str(y)} for x, y in zip(RGB, NAMES, strict=True)
    ]
    assert_read_rightly(load(items), n_test=0)
    assert_read_rightly(load({"train": items[:30], "test": items[30:]}))
    write(tmp_path, "{split}/{label}/{n}.png")
    train, test = ImageFolder(tmp_path / "train"), ImageFolder(tmp_path / "test")
    assert_read_rightly(load((train, test)))
    assert load(torch.utils.data.Subset(train, range(25))).classes == ("cat", "dog")


@pytest.mark.parametrize("name", ["MNIST", "FashionMNIST", "CIFAR10", "CIFAR100", "SVHN"])
def test_a_public_set_depends_on_its_content_alone(tmp_path, name):
    write_public_sets(tmp_path)
    for split in ("train", "test") if name == "CIFAR100" else ():
        x = np.random.default_rng(len(split)).integers(0, 256, (300, 3072), np.uint8)
        labels = {b"fine_labels": [n % 100 for n in range(300)], b"coarse_labels": [0] * 300}
        (tmp_path / split).write_bytes(pickle.dumps({b"data": x} | labels))

    def data(folder, **sizes):
        return seqbench.make(f"Path-Blur-{name}-Small-v1", data_dir=folder, **sizes).data

    whole = data(tmp_path, test_size=999).splits
    for part, split in whole.items():
        for n, (image, (label,)) in enumerate(zip(split.pixels, split.labels, strict=True)):
            spelled = CLASSES[name][label].replace("/", "_").title()
            folder = tmp_path / "pictures" / part.replace("validation", "train") / spelled
            folder.mkdir(parents=True, exist_ok=True)
            Image.fromarray(image.transpose(1, 2, 0).squeeze()).save(folder / f"{part}{n}.png")
    sizes = {"train_size": 110, "validation_size": 20, "test_size": 30}
    assert data(tmp_path / "pictures", **sizes).fingerprint == data(tmp_path, **sizes).fingerprint


def test_a_public_sets_files_are_own_data_too(tmp_path):
    write_public_sets(tmp_path)
    with pytest.raises(InputError, match="several public sets"):
        load(tmp_path)
    for file in {*tmp_path.iterdir()} - {*tmp_path.glob("*-ubyte")}:
        file.unlink()
    data = load(tmp_path, "Mastery-Custom-Small-v1")
    assert (data.tasks, data.facts.image_shape) == (tuple("0123456789"), (1, 16, 16))
