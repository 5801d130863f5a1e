"""Listing the image files in a folder, and finding them by the names that a table uses."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from functools import cached_property
from pathlib import Path

from seqbench.data.sources.labelled import one_spelling, whole_number

SUFFIXES = {".png", ".jpg", ".jpeg", ".jfif", ".bmp", ".gif", ".tif", ".tiff", ".webp", ".avif"}
SUFFIXES |= {".ppm", ".pgm", ".pbm", ".pnm", ".jp2", ".tga", ".heic", ".heif"}


def visible(folder: Path) -> list[Path]:
    """Return a folder's entries in a fixed order, without hidden files and system files."""
    clutter = (".", "~$", "__MACOSX", "__pycache__", "@eaDir")
    entries = (entry for entry in folder.iterdir() if not entry.name.startswith(clutter))
    return sorted(entries, key=lambda entry: one_spelling(entry.name))


def subfolders(folder: Path) -> list[Path]:
    """Return the visible folders in a folder."""
    return [entry for entry in visible(folder) if entry.is_dir()]


def files_below(folder: Path, above: tuple[Path, ...] = ()) -> Iterator[Path]:
    """Yield the visible files at any depth. `above` has the folders already entered."""
    for entry in visible(folder):
        if not entry.is_dir():
            yield entry
        elif entry.resolve() not in above:  # a link may lead back up
            yield from files_below(entry, (*above, folder.resolve()))


def is_image(file: Path) -> bool:
    """Return whether a file has the extension of an image."""
    return file.suffix.lower() in SUFFIXES


def images_below(folder: Path) -> Iterator[Path]:
    """Yield the image files at any depth."""
    return filter(is_image, files_below(folder))


def images_in(folder: Path) -> list[Path]:
    """Return the image files directly in a folder."""
    return list(filter(is_image, visible(folder)))


def inner(folder: Path) -> Path:
    """Go down through folders that only wrap one other folder, as unpacked archives do."""
    for _ in range(5):
        inside = [each for each in subfolders(folder) if not holds_only_documents(each)]
        if len(inside) != 1 or images_in(folder) or not subfolders(inside[0]):
            break
        folder = inside[0]
    return folder


def holds_only_documents(folder: Path) -> bool:
    """Return whether a folder such as `meta` or `splits` has tables or notes, and no images."""
    documents = {".csv", ".tsv", ".txt", ".json", ".jsonl", ".xml", ".md", ".mat", ".xlsx"}
    has_documents = False
    for file in files_below(folder):
        if is_image(file):
            return False
        has_documents |= file.suffix.lower() in documents
    return has_documents


def in_fixed_order(files: Iterable[Path]) -> list[Path]:
    """Sort files in a way that is the same on every operating system."""
    return sorted(files, key=lambda file: [*map(one_spelling, file.parts)])


class ImageIndex:
    """The images below a folder, by each name that a table might give them.

    Args:
        files: The images.
        root: The folder.
        other_folders: Names of folders beside `root`, whose images a table may name instead.
    """

    def __init__(self, files: list[Path], root: Path, other_folders: tuple[str, ...] = ()) -> None:
        self.files, self.root, self._other_folders = files, root, other_folders

    def named(self, cell: str) -> list[Path]:
        """Return the images that a cell could mean.

        A cell is any end of an image's path, with or without the extension. It may begin with
        the folders of another computer. If no image has exactly that name, then its case, its
        extension and the leading zeros of a number may differ.
        """
        parts = one_spelling(cell).replace("\\", "/").split("/")
        for start in range(len(parts)):
            name = "/".join(parts[start:])
            found = self._exact.get(name) or self._loose.get(_loosely(name), [])
            if found and start and parts[start - 1] in self._folder_names:
                # If dog/5.png is missing, its row must not get cat/5.png.
                return [file for file in found if parts[start - 1] in self._parts[file]]
            if found:
                return found
        return []

    def has_stem(self, stem: str) -> bool:
        """Return whether an image has this name, with or without its extension."""
        return one_spelling(stem) in self._exact

    @cached_property
    def _parts(self) -> dict[Path, list[str]]:
        top = self.root.absolute().name
        return {
            file: [*map(one_spelling, (top, *file.parts[len(self.root.parts) :]))]
            for file in self.files
        }

    @cached_property
    def _folder_names(self) -> set[str]:
        own = {name for parts in self._parts.values() for name in parts[:-1]}
        return own.union(self._other_folders)

    @cached_property
    def _exact(self) -> dict[str, list[Path]]:
        return self._index(lambda name: (name, name.rpartition(".")[0]))

    @cached_property
    def _loose(self) -> dict[str, list[Path]]:
        return self._index(lambda name: (_loosely(name),))

    def _index(self, keys: Callable[[str], tuple[str, ...]]) -> dict[str, list[Path]]:
        index = defaultdict(list)
        for file, parts in self._parts.items():
            for start in range(1, len(parts)):
                for key in keys("/".join(parts[start:])):
                    index[key].append(file)
        return dict(index)


def _loosely(name: str) -> str:
    """Remove from a file's name what spreadsheets, Windows and image converters change."""
    folders, _, last = name.casefold().rpartition("/")
    stem, dot, suffix = last.rpartition(".")
    last = stem if dot + suffix in SUFFIXES else last
    return f"{folders}/{whole_number(last) or last}"
