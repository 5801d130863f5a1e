"""The public data sets, from files or class folders that the user has or asks to download."""

import gzip
import hashlib
import io
import re
import tarfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path, PurePosixPath

import numpy as np

from seqbench.data.cache import cache_dir, cached_pixels
from seqbench.data.sources import PublicOptions
from seqbench.data.sources.class_folders import class_folders, has_split_folders
from seqbench.data.sources.downloads import fetch
from seqbench.data.sources.formats import read_cifar, read_idx, read_svhn
from seqbench.data.sources.labelled import Found, Labelled
from seqbench.data.sources.pictures import exactly, from_array
from seqbench.data.sources.public_classes import CLASSES
from seqbench.data.sources.subsets import sorted_by_content, subset
from seqbench.data.splits import Data, Split
from seqbench.errors import InputError, unknown
from seqbench.files import user_path
from seqbench.notices import log

_MAX_BYTES = 2**29  # unpacked; CIFAR-10's 60,000 images are 184 MB
_PUBLISHED_SIZES = {
    "MNIST": (60_000, 10_000),
    "FashionMNIST": (60_000, 10_000),
    "CIFAR10": (50_000, 10_000),
    "CIFAR100": (50_000, 10_000),
    "SVHN": (73_257, 26_032),
}
_FIRST_LABELS = {  # these two sets have the same file names and sizes
    "MNIST": [5, 0, 4, 1, 9, 2, 1, 3, 1, 4],
    "FashionMNIST": [9, 0, 0, 3, 0, 2, 7, 2, 5, 5],
}
_CIFAR = {  # the archive's name, the folder in it, and each split's files
    "CIFAR10": (
        "cifar-10-python",
        "cifar-10-batches-py",
        {"train": [f"data_batch_{i}" for i in range(1, 6)], "test": ["test_batch"]},
    ),
    "CIFAR100": ("cifar-100-python", "cifar-100-python", {"train": ["train"], "test": ["test"]}),
}
_SHAPES = {"MNIST": (1, 28, 28), "FashionMNIST": (1, 28, 28)}  # the others are (3, 32, 32)


def public_data(options: PublicOptions, name: str, by_content: bool) -> Data:
    """Read a public data set, and choose the subset that the options ask for."""
    root = user_path(options.data_dir) if options.data_dir else cache_dir() / "downloads"
    files = _Files(name, root, options.download)
    if pictures := files.class_folders():
        given = _from_class_folders(name, pictures)
        if not by_content:
            log.warning(
                "This id's subset follows the order of the published files, which class folders "
                "do not keep. Its results can be compared only with others' on class folders."
            )
    else:
        given = _published(files)
        other = _recognised(given)
        if other not in (None, name):
            raise InputError(f"The files in {root} are those of {other}. Use that set's id.")
        if name in _FIRST_LABELS and not other and len(given["train"]) == _PUBLISHED_SIZES[name][0]:
            raise InputError(
                f"The files in {root} are not those of {name}, although sets such as KMNIST use "
                "the same file names. To use them, give the folder as data to a Custom id."
            )
    found = (len(given["train"]), len(given["test"]))
    if found != _PUBLISHED_SIZES[name]:
        log.warning(
            "These %s files have %d training and %d test images, and the published set %d and %d. "
            "Results on them cannot be compared with others'.",
            *(name, *found, *_PUBLISHED_SIZES[name]),
        )
    if by_content or pictures:
        given = {split: sorted_by_content(each) for split, each in given.items()}
    return Data(subset(given, options.sizes, options.data_seed, CLASSES[name]), CLASSES[name])


def as_own(root: Path, side: int) -> Found | None:
    """Read a public set's published files as the user's own data, if the folder has them."""
    sets = (
        _Files(name, root, download=False) for name in ("FashionMNIST", "MNIST", *_CIFAR, "SVHN")
    )
    present = {path: files for files in sets if (path := files.first_published())}
    if len(present) > 1:
        raise InputError(
            f"{root} holds several public sets: {', '.join(map(str, present))}. Set data to a "
            "folder with the files of one."
        )
    for files in present.values():
        given = _published(files)
        known = _recognised(given) if files.name.endswith("MNIST") else files.name
        splits: dict[str, Labelled] = {
            split: [
                (from_array(image, 255, side), str(label))
                for image, (label,) in zip(each.pixels, each.labels, strict=True)
            ]
            for split, each in given.items()
        }
        return Found(splits, CLASSES[known] if known else None)
    return None


def _published(files: "_Files") -> dict[str, Split]:
    return (_cifar if files.name in _CIFAR else _svhn if files.name == "SVHN" else _mnist)(files)


def _recognised(given: dict[str, Split]) -> str | None:
    first = given["train"].labels[:10, 0].tolist()
    return next((name for name, start in _FIRST_LABELS.items() if first == start), None)


def _from_class_folders(name: str, root: Path) -> dict[str, Split]:
    """Read class folders that are named by the classes' names, in any spelling, or numbers."""

    def plain(text: str) -> str:
        return re.sub(r"[\W_]", "", text).lower()

    layout, shape = class_folders(root), _SHAPES.get(name, (3, 32, 32))
    numbers = {key: n for n, each in enumerate(CLASSES[name]) for key in (plain(each), str(n))}
    if set(layout.splits.values()) != {"train", "test"} or layout.splits.keys() - layout.classes:
        raise InputError(f"{root} must have the class folders of {name} below train and test.")
    for each in sorted(set(layout.classes.values())):
        if plain(each) not in numbers:
            raise unknown(f"class of {name} in {root}:", each, CLASSES[name], "Rename it.")
    given = {}
    for split in ("train", "test"):
        own = (file for file in layout.classes if layout.splits[file] == split)
        files = [(file, numbers[plain(layout.classes[file])]) for file in own]
        pixels = _decoded([file for file, _ in files], shape)
        given[split] = Split(pixels, np.array([label for _, label in files]))
    return given


def _decoded(files: list[Path], shape: tuple[int, int, int]) -> np.ndarray:
    """Decode images through the cache, since decoding takes far longer than hashing the files."""
    digest = hashlib.sha256(repr(shape).encode())
    for file in files:
        with _reading(file):
            digest.update(hashlib.sha256(file.read_bytes()).digest())

    def decode() -> Iterator[np.ndarray]:
        log.info("Decoding %s images into the cache.", f"{len(files):,}")
        return (exactly(file, shape)[None] for file in files)

    return cached_pixels(f"decoded-{digest.hexdigest()[:32]}", (len(files), *shape), decode)


class _Files:
    """A data set's files in a folder, in torchvision's layout or flat."""

    def __init__(self, name: str, root: Path, download: bool) -> None:
        self.name, self.root, self._download = name, root, download
        self._folders = [root / name / "raw", root / name, root / "raw", root]
        if name in _CIFAR:
            self._folders += [folder / _CIFAR[name][1] for folder in self._folders]

    def first_published(self) -> Path | None:
        """Return the first of the set's published files, if it is here."""
        if self.name in _CIFAR:
            archive, _, batches = _CIFAR[self.name]
            return self.look_for(batches["train"][0], *_archives(archive))
        if self.name == "SVHN":
            return self.look_for("train_32x32.mat", "train_32x32.mat.gz")
        return self.look_for(*_idx_names("train-images", 3))

    def class_folders(self) -> Path | None:
        """Return the folder that has the set as class folders, unless it has published files."""
        roots = (each for each in self._folders if each.is_dir() and not self.first_published())
        return next((each for each in roots if has_split_folders(each)), None)

    def look_for(self, *names: str) -> Path | None:
        paths = (folder / name for folder in self._folders for name in names)
        return next((path for path in paths if path.is_file()), None)

    def find(self, published: str, *other_names: str) -> Path:
        found = self.look_for(published, *other_names)
        if found is None and not self._download:
            raise InputError(
                f"{published} of {self.name} is not in {self.root}. Set data_dir to the folder "
                "that has it, or set download=true to fetch it."
            )
        return found or fetch(self.name, published, self._folders[0])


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
        content = (gzip.GzipFile(fileobj=file) if packed else file).read(_MAX_BYTES + 1)
    if len(content) > _MAX_BYTES:
        raise InputError(f"{path} is larger than any published file of its set. Replace it.")
    return content


def _archives(stem: str) -> list[str]:
    return [f"{stem}{suffix}" for suffix in (".tar.gz", ".tar", ".tgz")]


def _idx_names(stem: str, ndim: int) -> list[str]:
    plain, dotted = (f"{stem}{mark}idx{ndim}-ubyte" for mark in "-.")
    return [f"{plain}.gz", plain, dotted, f"{dotted}.gz"]


def _split(pixels: np.ndarray, labels: np.ndarray, n_classes: int = 10) -> Split:
    if pixels.dtype != np.uint8 or labels.shape != pixels.shape[:1]:
        raise ValueError(f"{len(labels)} labels for {len(pixels)} images of {pixels.dtype}")
    if labels.min() < 0 or labels.max() >= n_classes:
        raise ValueError(f"a label is not one of the {n_classes} classes")
    return Split(pixels, labels.astype(np.int64)[:, None])


def _mnist(files: _Files) -> dict[str, Split]:
    splits = {}
    for name, prefix in (("train", "train"), ("test", "t10k")):
        images = files.find(*_idx_names(f"{prefix}-images", 3))
        labels = files.find(*_idx_names(f"{prefix}-labels", 1))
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
    archive_name, _, names = _CIFAR[files.name]
    n_classes = len(CLASSES[files.name])

    def gather(read: Callable[[str], Split]) -> dict[str, Split]:
        parts = {name: list(map(read, batches)) for name, batches in names.items()}
        return {
            name: Split(
                np.concatenate([part.pixels for part in own]),
                np.concatenate([part.labels for part in own]),
            )
            for name, own in parts.items()
        }

    def unpacked(batch: str) -> Split:
        with _reading(path := files.find(batch)):
            return _split(*read_cifar(_content(path)), n_classes)

    if all(files.look_for(batch) for batches in names.values() for batch in batches):
        return gather(unpacked)
    path = files.find(*_archives(archive_name))
    with _reading(path), tarfile.open(fileobj=io.BytesIO(_content(path)), mode="r:") as archive:
        members = {
            PurePosixPath(member.name).name: archive.extractfile(member) for member in archive
        }
        contents = {name: member.read() for name, member in members.items() if member}
        return gather(lambda batch: _split(*read_cifar(contents[batch]), n_classes))
