import unicodedata

import numpy as np
import pytest
import torch
from PIL import Image
from torch.utils.data import Dataset, TensorDataset

import seqbench
from seqbench import InputError
from seqbench.data.sources import OwnOptions
from seqbench.data.sources.conversion import Collection, convert

RGB = np.random.default_rng(0).integers(0, 256, (20, 16, 16, 3), np.uint8)
GREY = RGB[..., 0]
LABELS = np.arange(20) // 10


def load(data):
    return seqbench.make("Path-Blur-Custom-Small-v0", data=data, image_size=16).data


def write(root, names=("cat", "dog"), rows=range(20), suffix=".png"):
    for row in rows:
        folder = root / names[LABELS[row]]
        folder.mkdir(parents=True, exist_ok=True)
        Image.fromarray(RGB[row]).save(folder / f"{row:02}{suffix}")
    return root


def test_every_image_lands_in_one_split_with_its_label(tmp_path):
    data = load(write(tmp_path))
    found = [
        (image.transpose(1, 2, 0).tobytes(), label)
        for split in data.splits.values()
        for image, (label,) in zip(split.pixels, split.labels, strict=True)
    ]
    assert sorted(found) == sorted(zip(map(np.ndarray.tobytes, RGB), LABELS, strict=True))
    assert data.classes == ("cat", "dog")
    assert all(set(split.labels[:, 0]) == {0, 1} for split in data.splits.values())


def test_a_messy_folder_gives_the_same_data_as_a_clean_one(tmp_path):
    names = ("café", "zèbre")
    clean = load(write(tmp_path / "clean", names))
    decomposed = [unicodedata.normalize("NFD", name) for name in names]
    messy = write(tmp_path / "messy", decomposed, range(0, 20, 2), ".BMP")
    write(messy, decomposed, range(1, 20, 2), ".TIFF")
    for stray in (".DS_Store", "notes.txt", "__MACOSX/x.png", ".ipynb_checkpoints/x.png"):
        for folder in (messy, messy / decomposed[0]):
            (folder / stray).parent.mkdir(exist_ok=True)
            (folder / stray).write_text("junk")
    (messy / decomposed[1] / "._10.png").write_text("junk")
    assert (load(messy).fingerprint, load(messy).classes) == (clean.fingerprint, names)


def test_given_splits_are_kept(tmp_path):
    write(tmp_path / "Train", rows=range(2, 18))
    write(tmp_path / "test", rows=[0, 19])
    test = load(tmp_path).splits["test"]
    assert sorted(test.pixels.sum((1, 2, 3))) == sorted(RGB[[0, 19]].sum((1, 2, 3)))


def test_splits_under_other_names_are_never_taken_for_classes_or_replaced(tmp_path):
    write(tmp_path / "seen")
    write(tmp_path / "unseen")
    with pytest.raises(InputError, match="may be splits"):
        load(tmp_path)
    (tmp_path / "seen").rename(tmp_path / "train")
    with pytest.raises(InputError, match=r"unseen has class folders.*Rename it"):
        load(tmp_path)


def test_kinds_of_image_file(tmp_path):
    def read(image, **options):
        image.save(tmp_path / "x.png", **options)
        files = Collection("the file", lambda: [tmp_path / "x.png"])
        return convert([files], OwnOptions(image_size=16))[0][0].transpose(1, 2, 0)

    grey = np.stack([GREY[0]] * 3, -1)
    assert np.array_equal(read(Image.fromarray(GREY[0])), grey)
    assert np.array_equal(read(Image.fromarray(GREY[0].astype(np.uint16) * 257)), grey)
    assert np.array_equal(read(Image.fromarray(RGB[0]).convert("RGBA")), RGB[0])
    assert (read(Image.new("RGBA", (40, 23), (9, 9, 9, 0))) == 255).all()
    assert np.array_equal(read(Image.fromarray(np.pad(RGB[0], [(0, 0), (4, 4), (0, 0)]))), RGB[0])
    exif = Image.Exif()
    exif[274] = 6  # to be turned a quarter clockwise
    assert np.array_equal(read(Image.fromarray(np.rot90(RGB[0])), exif=exif), RGB[0])


class NoTargets(Dataset):
    def __len__(self):
        return 20

    def __getitem__(self, row):
        return Image.fromarray(RGB[row]), ["ant", "bee"][LABELS[row]]


@pytest.mark.parametrize(
    "source",
    [
        {"images": RGB, "labels": LABELS},
        {"X": RGB.transpose(0, 3, 1, 2) / 255, "y": LABELS[:, None] * 8 + 2},  # 2 comes before 10
        {"x_train": RGB.astype("f4"), "y_train": np.array(["a", "b"])[LABELS]},
        {"images": RGB.astype("u2") * 257, "labels": np.eye(2)[LABELS]},
        {"images": RGB.astype(int), "labels": LABELS - 1.0},
        {"images": RGB.astype("u2"), "labels": LABELS},
        NoTargets(),
        TensorDataset(torch.tensor(RGB).permute(0, 3, 1, 2) / 255, torch.tensor(LABELS) + 1),
    ],
)
def test_arrays_and_datasets_give_the_same_data_as_a_folder(tmp_path, source):
    if isinstance(source, dict):
        np.savez(tmp_path / "data.npz", **source)
        source = tmp_path / "data.npz"
    assert load(source).fingerprint == load(write(tmp_path / "folder")).fingerprint


def test_a_dark_float_image_is_scaled_like_the_rest():
    images = np.r_[GREY[:19], np.ones((1, 16, 16))]
    assert load(list(zip(images, LABELS, strict=True))).fingerprint == (
        load(list(zip(images.astype("u1"), LABELS, strict=True))).fingerprint
    )


def test_copies_across_given_splits_are_kept_with_a_notice(caplog):
    items = list(zip(GREY, LABELS, strict=True))
    assert load((items[2:18], items[:2] + items[18:], items[8:12])).facts.sizes["test"] == 4
    assert "4 of the validation and test images also occur" in caplog.text


def test_an_unreadable_image_and_an_empty_class_are_named(tmp_path):
    write(tmp_path)
    file = tmp_path / "dog/15.png"
    file.write_bytes(file.read_bytes()[:200])
    with pytest.raises(InputError, match=r"dog/15\.png.*Replace it"):
        load(tmp_path)
    (tmp_path / "emu").mkdir()
    with pytest.raises(InputError, match="emu has no images"):
        load(tmp_path)


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        (None, "needs your images"),
        ("no/such/folder", "There is no no/such"),
        (__file__, "as an .npz"),
        ([], "no images"),
        ([(GREY[0], 1)] * 5, "at least two"),
        ([(GREY[0], 0), (GREY[1], 1)], "too few"),
        ([(image, label) for image in GREY for label in (0, 1)], "also occurs in another class"),
        ([(GREY[0] / 100 - 1, 0)], "normalisation"),
        ([(GREY[0] * np.nan, 0)], "nan"),
        ([(GREY[0], 0.5)], "label 0.5"),
        ([(GREY[0].ravel(), 0)], r"shape is \[256\]"),
        ([GREY[0]], "not a pair"),
    ],
)
def test_bad_data_is_refused_with_its_cause(source, cause):
    with pytest.raises(InputError, match=cause):
        load(source)


def test_data_that_is_nearly_all_copies_is_still_split_and_the_overlap_is_named(caplog):
    items = [(np.full((8, 8), (n % 4 + 1) / 8), n % 4) for n in range(200)]
    data = seqbench.make("Stream-Split-Custom-Small-v0", data=items, image_size=8, tasks=2).data
    assert [len(np.unique(split.labels)) for split in data.splits.values()] == [4, 4, 4]
    assert "also occur in the training split" in caplog.text
