"""MNIST, Fashion-MNIST, CIFAR-10 and SVHN, from files that the user has or asks to download."""

import gzip
import io
import tarfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path, PurePosixPath

import numpy as np

from seqbench.data.cache import cache_dir
from seqbench.data.downloads import fetch
from seqbench.data.formats import read_cifar, read_idx, read_svhn
from seqbench.data.splits import Data, Split
from seqbench.data.subsets import subset
from seqbench.errors import InputError
from seqbench.files import user_path
from seqbench.notices import log

_MOST_BYTES = 2**29  # unpacked; CIFAR-10's 60,000 images are 184 MB
_DIGITS = tuple("0123456789")
_CLASSES = {
    "MNIST": _DIGITS,
    "SVHN": _DIGITS,
    "FashionMNIST": ("T-shirt/top", "trouser", "pullover", "dress", "coat",
                     "sandal", "shirt", "sneaker", "bag", "ankle boot"),
    "CIFAR10": ("airplane", "automobile", "bird", "cat", "deer",
                "dog", "frog", "horse", "ship", "truck"),
}  # fmt: skip
_PUBLISHED_SIZES = {
    "MNIST": (60_000, 10_000),
    "FashionMNIST": (60_000, 10_000),
    "CIFAR10": (50_000, 10_000),
    "SVHN": (73_257, 26_032),
}
_FIRST_LABELS = {  # these two sets have the same file names and sizes
    "MNIST": [5, 0, 4, 1, 9, 2, 1, 3, 1, 4],
    "FashionMNIST": [9, 0, 0, 3, 0, 2, 7, 2, 5, 5],
}
_CIFAR_ARCHIVES = ("cifar-10-python.tar.gz", "cifar-10-python.tar", "cifar-10-python.tgz")
_CIFAR_BATCHES = {"train": [f"data_batch_{i}" for i in range(1, 6)], "test": ["test_batch"]}


def public_data(
    name: str, data_dir: Path | None, download: bool, sizes: dict[str, int], data_seed: int
) -> Data:
    files = _Files(name, user_path(data_dir) if data_dir else cache_dir() / "downloads", download)
    read = {"CIFAR10": _cifar, "SVHN": _svhn}.get(name, _mnist)
    given = read(files)
    for other, start in _FIRST_LABELS.items():
        if other != name and given["train"].labels[:10, 0].tolist() == start:
            raise InputError(f"The files in {files.root} are those of {other}. Use that set's id.")
    found = (len(given["train"]), len(given["test"]))
    if found != _PUBLISHED_SIZES[name]:
        log.warning(
            "These %s files have %d training and %d test images, and the published set %d and %d. "
            "Results on them cannot be compared with others'.",
            *(name, *found, *_PUBLISHED_SIZES[name]),
        )
    return subset(given, _CLASSES[name], sizes, data_seed)


class _Files:
    """A data set's files in a folder, in torchvision's layout or flat."""

    def __init__(self, name: str, root: Path, download: bool) -> None:
        self._name, self.root, self._download = name, root, download
        self._folders = [root / name / "raw", root / name, root / "raw", root]
        if name == "CIFAR10":
            self._folders += [folder / "cifar-10-batches-py" for folder in self._folders]

    def look_for(self, *names: str) -> Path | None:
        paths = (folder / name for folder in self._folders for name in names)
        return next((path for path in paths if path.is_file()), None)

    def find(self, published: str, *other_names: str) -> Path:
        found = self.look_for(published, *other_names)
        if found is None and not self._download:
            raise InputError(
                f"{published} of {self._name} is not in {self.root}. Set data_dir to the folder "
                "that has it, or set download=true to fetch it."
            )
        return found or fetch(self._name, published, self._folders[0])


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except Exception as error:  # gzip, tar, pickle and SciPy each have their own
        raise InputError(
            f"{path} is cut short or damaged ({error}). Replace it, or delete it and set "
            "download=true."
        ) from None


def _content(path: Path) -> bytes:
    with path.open("rb") as file:
        packed = file.peek(2)[:2] == b"\x1f\x8b"  # names can mislead
        content = (gzip.GzipFile(fileobj=file) if packed else file).read(_MOST_BYTES + 1)
    if len(content) > _MOST_BYTES:
        raise InputError(f"{path} is larger than any published file of its set. Replace it.")
    return content


def _split(pixels: np.ndarray, labels: np.ndarray) -> Split:
    if pixels.dtype != np.uint8 or labels.shape != pixels.shape[:1]:
        raise ValueError(f"{len(labels)} labels for {len(pixels)} images of {pixels.dtype}")
    if labels.min() < 0 or labels.max() > 9:
        raise ValueError("a label is not one of the ten classes")
    return Split(pixels, labels.astype(np.int64)[:, None])


def _mnist(files: _Files) -> dict[str, Split]:
    def find(stem: str, ndim: int) -> Path:
        plain, dotted = (f"{stem}{mark}idx{ndim}-ubyte" for mark in "-.")
        return files.find(f"{plain}.gz", plain, dotted, f"{dotted}.gz")

    splits = {}
    for name, prefix in (("train", "train"), ("test", "t10k")):
        images, labels = find(f"{prefix}-images", 3), find(f"{prefix}-labels", 1)
        with _reading(images):
            pixels = read_idx(_content(images), 3).reshape(-1, 1, 28, 28)
        with _reading(labels):
            splits[name] = _split(pixels, read_idx(_content(labels), 1))
    return splits


def _svhn(files: _Files) -> dict[str, Split]:
    splits = {}
    for name in ("train", "test"):
        path = files.find(f"{name}_32x32.mat", f"{name}_32x32.mat.gz")
        with _reading(path):
            splits[name] = _split(*read_svhn(_content(path)))
    return splits


def _cifar(files: _Files) -> dict[str, Split]:
    def gather(read: Callable[[str], Split]) -> dict[str, Split]:
        parts = {name: list(map(read, batches)) for name, batches in _CIFAR_BATCHES.items()}
        return {
            name: Split(
                np.concatenate([part.pixels for part in own]),
                np.concatenate([part.labels for part in own]),
            )
            for name, own in parts.items()
        }

    def unpacked(batch: str) -> Split:
        with _reading(path := files.find(batch)):
            return _split(*read_cifar(_content(path)))

    if all(files.look_for(batch) for batches in _CIFAR_BATCHES.values() for batch in batches):
        return gather(unpacked)
    path = files.find(*_CIFAR_ARCHIVES)
    with _reading(path), tarfile.open(fileobj=io.BytesIO(_content(path)), mode="r:") as archive:
        members = {
            PurePosixPath(member.name).name: archive.extractfile(member) for member in archive
        }
        contents = {name: member.read() for name, member in members.items() if member}
        return gather(lambda batch: _split(*read_cifar(contents[batch])))
