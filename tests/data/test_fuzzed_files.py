"""Generated folders, archives and published files.

Sound ones must be read with the right content. Damaged ones give usable data or a clear refusal.
"""

import gzip
import io
import struct
import zipfile

import numpy as np
import psutil
import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays
from PIL import Image

import seqbench
from seqbench.data.sources import public_sets

KINDS = [("RGB", "png"), ("P", "gif"), ("1", "bmp"), ("LA", "png"), ("CMYK", "jpeg")]
KINDS += [("I;16", "png"), ("F", "tiff"), ("I", "tiff"), ("RGBA", "webp"), ("LAB", "tiff")]
NAMES = ["a", "b", "train", "Test", "val", "-1", "٣", "e\u0301", "é", ".a", "\udcff", "x.png", " "]
DAMAGE = st.none() | st.tuples(st.floats(0, 1), st.binary(max_size=3))


def damaged(content, damage):
    """Cut short, or with some bytes overwritten."""
    if damage is None:
        return content
    at, new = int(damage[0] ** 3 * len(content)), damage[1]  # mostly in the header
    return content[:at] + (new and new + content[at + len(new) :])


def load(name="Custom", *, may_refuse, **options):
    """Return the data, or None if it is refused and may be."""
    try:
        found = seqbench.make(f"Path-Blur-{name}-Small-v0", **options).data
    except seqbench.InputError:
        if may_refuse:
            return None
        raise
    assert len(set(found.classes)) == len(found.classes) > 1
    return found


def contents(data):
    """Return the first pixel and the class of each image."""
    return sorted(
        (int(image[0, 0, 0]), data.classes[label])
        for split in data.splits.values()
        for image, (label,) in zip(split.pixels, split.labels, strict=True)
    )


@given(
    st.sampled_from(["", "train"]),
    st.lists(
        st.tuples(
            st.lists(st.sampled_from(NAMES), max_size=3),
            st.sampled_from(KINDS),
            st.tuples(st.integers(1, 40), st.integers(1, 40)),
            DAMAGE,
        ),
        max_size=4,
    ),
)
@example("", [])
@example("train", [])
def test_any_folder(tmp_path_factory, base, more):
    root = tmp_path_factory.mktemp("folder") / "images"
    sound = [([base, name], ("L", "png"), (8, 8), None) for name in "abab"]
    for number, (parts, (mode, kind), size, damage) in enumerate(sound + more):
        content, path = io.BytesIO(), root.joinpath(*parts, f"{number}.{kind}")
        Image.new(mode, size, 30 * number + 1).save(content, kind)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(damaged(content.getvalue(), damage))
    if data := load(data=root, image_size=8, may_refuse=bool(more)):
        expected = {(1, "a"), (31, "b"), (61, "a"), (91, "b")}
        assert set(contents(data)) >= expected if more else set(contents(data)) == expected


@given(
    st.lists(
        st.sampled_from(["a", "b", "-1", "٣", "é", "x.png", "a b"]),
        min_size=2,
        max_size=3,
        unique=True,
    ),
    st.sampled_from([("RGB", "png"), ("L", "bmp"), ("LA", "png"), ("RGBA", "tiff"), ("P", "gif")]),
    st.tuples(st.integers(1, 40), st.integers(1, 40)),
)
def test_any_sound_folder_is_read(tmp_path_factory, names, kind, size):
    root, expected = tmp_path_factory.mktemp("sound"), [*enumerate(names * 3)]
    for level, name in expected:
        (root / name).mkdir(exist_ok=True)
        Image.new("L", size, level).convert(kind[0]).save(root / name / f"{level}.{kind[1]}")
    assert contents(load(data=root, image_size=8, may_refuse=False)) == expected


ANY_ARRAY = arrays.arrays(
    arrays.scalar_dtypes() | arrays.unicode_string_dtypes(max_len=3),
    st.sampled_from([(), (0,), (6,), (6, 1), (6, 2), (6, 0, 0), (6, 2, 2), (6, 3, 2, 2)]),
)


@given(st.dictionaries(st.sampled_from(["x", "y", "x_test", "y_test"]), ANY_ARRAY), DAMAGE)
@example({}, None)
def test_any_archive(tmp_path_factory, changes, damage):
    content, path = io.BytesIO(), tmp_path_factory.getbasetemp() / "any.npz"
    sound = {"x": np.arange(6, dtype="u1").repeat(4).reshape(6, 2, 2), "y": np.arange(6) % 2}
    np.savez(content, **sound | {f"{key}_test": part for key, part in sound.items()} | changes)
    path.write_bytes(damaged(content.getvalue(), damage))
    data = load(data=path, image_size=8, may_refuse=bool(changes or damage))
    if data and not (changes or damage):
        assert contents(data) == sorted([(n, str(n % 2)) for n in range(6)] * 2)


@given(
    st.sampled_from([("u1", 1), ("i8", 1), ("u2", 257), ("f2", 1), ("f4", 1 / 255), (">f8", 1)]),
    st.sampled_from([(2, 5), (1, 5, 2), (3, 5, 2), (5, 2, 1), (5, 2, 3)]),
    st.sampled_from(["u1", "i8", "f4", "U1", "S1"]),
)
def test_any_sound_archive_is_read(tmp_path_factory, kind, shape, label_kind):
    path, levels = tmp_path_factory.getbasetemp() / "sound.npz", range(5, 256, 50)
    images = np.stack([np.full(shape, level * kind[1], kind[0]) for level in levels])
    np.savez(path, x=images, y=(np.arange(6) % 2).astype(label_kind))
    data = load(data=path, image_size=8, may_refuse=False)
    assert contents(data) == [(level, str(n % 2)) for n, level in enumerate(levels)]


def write_mnist(folder, pack=bytes):
    for split in ("train", "t10k"):
        images = struct.pack(">4I", 0x803, 16, 28, 28) + bytes(16 * 28 * 28)
        (folder / f"{split}-images-idx3-ubyte").write_bytes(pack(images))
        labels = struct.pack(">2I", 0x801, 16) + bytes(range(8)) * 2
        (folder / f"{split}-labels-idx1-ubyte").write_bytes(pack(labels))
    return sorted(folder.iterdir())


@given(st.sampled_from([bytes, gzip.compress]), st.integers(0, 3), DAMAGE)
@example(bytes, 0, None)
@example(gzip.compress, 0, None)
def test_any_damage_to_a_published_file(tmp_path_factory, pack, number, damage):
    file = write_mnist(tmp_path_factory.mktemp("mnist"), pack)[number]
    file.write_bytes(damaged(file.read_bytes(), damage))
    data = load("MNIST", data_dir=file.parent, may_refuse=damage is not None)
    if damage is None:
        assert sorted(data.splits["test"].labels[:, 0]) == sorted([*range(8)] * 2)


def test_a_published_file_is_unpacked_only_up_to_a_limit(tmp_path, monkeypatch):
    write_mnist(tmp_path, gzip.compress)
    monkeypatch.setattr(public_sets, "_MAX_BYTES", 5000)
    with pytest.raises(seqbench.InputError, match="larger than any published"):
        _ = seqbench.make("Path-Blur-MNIST-Small-v0", data_dir=tmp_path).data


def test_an_archive_too_large_for_memory_is_refused_before_it_is_unpacked(tmp_path, monkeypatch):
    np.savez_compressed(tmp_path / "a.npz", x=np.zeros((4, 1000, 1000), "u1"), y=np.arange(4) % 2)
    little = psutil.virtual_memory()._replace(total=10**6)
    monkeypatch.setattr(psutil, "virtual_memory", lambda: little)
    monkeypatch.setattr(zipfile.ZipFile, "open", lambda *_: pytest.fail("unpacked"))
    with pytest.raises(seqbench.InputError, match="GB of memory"):
        _ = seqbench.make("Path-Blur-Custom-Small-v0", data=tmp_path / "a.npz").data
