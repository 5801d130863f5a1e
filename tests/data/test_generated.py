"""Generated folders, archives and published files: each gives usable data or a clear refusal."""

import gzip
import io
import struct
import zipfile
from contextlib import suppress

import numpy as np
import psutil
import pytest
from hypothesis import given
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


def usable_or_refused(data="Custom", **options):
    with suppress(seqbench.InputError):
        found = seqbench.make(f"Path-Blur-{data}-Small-v0", **options).data
        assert len(set(found.classes)) == len(found.classes) > 1
        assert len({split.pixels.shape[1:] for split in found.splits.values()}) == 1
        for split in found.splits.values():
            assert split.pixels.dtype == np.uint8
            assert len(split.pixels) == len(split.labels) > 0
            assert set(split.labels[:, 0]) <= set(range(len(found.classes)))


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
def test_any_folder(tmp_path_factory, base, more):
    root = tmp_path_factory.mktemp("folder")
    sound = [([base, name], KINDS[0], (8, 8), None) for name in "abab"]
    for number, (parts, (mode, kind), size, damage) in enumerate(sound + more):
        content, path = io.BytesIO(), root.joinpath(*parts, f"{number}.{kind}")
        Image.new(mode, size, 30 * number).save(content, kind)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(damaged(content.getvalue(), damage))
    usable_or_refused(data=root, image_size=8)


ANY_ARRAY = arrays.arrays(
    arrays.scalar_dtypes() | arrays.unicode_string_dtypes(max_len=3),
    st.sampled_from([(), (0,), (6,), (6, 1), (6, 2), (6, 0, 0), (6, 2, 2), (6, 3, 2, 2)]),
)


@given(st.dictionaries(st.sampled_from(["x", "y", "x_test", "y_test"]), ANY_ARRAY), DAMAGE)
def test_any_archive(tmp_path_factory, changes, damage):
    content, path = io.BytesIO(), tmp_path_factory.getbasetemp() / "any.npz"
    sound = {"x": np.arange(24, dtype="u1").reshape(6, 2, 2), "y": np.arange(6) % 2}
    np.savez(content, **sound | {f"{key}_test": part for key, part in sound.items()} | changes)
    path.write_bytes(damaged(content.getvalue(), damage))
    usable_or_refused(data=path, image_size=8)


def write_mnist(folder, pack=bytes):
    for split in ("train", "t10k"):
        images = struct.pack(">4I", 0x803, 8, 28, 28) + bytes(8 * 28 * 28)
        (folder / f"{split}-images-idx3-ubyte").write_bytes(pack(images))
        labels = struct.pack(">2I", 0x801, 8) + bytes(range(8))
        (folder / f"{split}-labels-idx1-ubyte").write_bytes(pack(labels))
    return sorted(folder.iterdir())


@given(st.sampled_from([bytes, gzip.compress]), st.integers(0, 3), DAMAGE)
def test_any_damage_to_a_published_file(tmp_path_factory, pack, number, damage):
    file = write_mnist(tmp_path_factory.mktemp("mnist"), pack)[number]
    file.write_bytes(damaged(file.read_bytes(), damage))
    usable_or_refused("MNIST", data_dir=file.parent)


def test_a_published_file_is_unpacked_only_up_to_a_limit(tmp_path, monkeypatch):
    write_mnist(tmp_path, gzip.compress)
    monkeypatch.setattr(public_sets, "_MOST_BYTES", 5000)
    with pytest.raises(seqbench.InputError, match="larger than any published"):
        _ = seqbench.make("Path-Blur-MNIST-Small-v0", data_dir=tmp_path).data


def test_an_archive_too_large_for_memory_is_refused_before_it_is_unpacked(tmp_path, monkeypatch):
    np.savez_compressed(tmp_path / "a.npz", x=np.zeros((4, 1000, 1000), "u1"), y=np.arange(4) % 2)
    little = psutil.virtual_memory()._replace(total=10**6)
    monkeypatch.setattr(psutil, "virtual_memory", lambda: little)
    monkeypatch.setattr(zipfile.ZipFile, "open", lambda *_: pytest.fail("unpacked"))
    with pytest.raises(seqbench.InputError, match="GB of memory"):
        _ = seqbench.make("Path-Blur-Custom-Small-v0", data=tmp_path / "a.npz").data
