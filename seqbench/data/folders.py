"""Labelled images from a folder of class folders."""

from collections.abc import Iterator
from pathlib import Path

from seqbench.data import pictures
from seqbench.data.labelled import SPLIT_NAMES, Labelled, one_spelling, require_room
from seqbench.errors import InputError
from seqbench.notices import log

_SUFFIXES = {".png", ".jpg", ".jpeg", ".jfif", ".bmp", ".gif", ".tif", ".tiff", ".webp", ".avif"}
_SUFFIXES |= {".ppm", ".pgm", ".pbm", ".pnm", ".jp2", ".tga", ".heic", ".heif"}


def _visible(folder: Path) -> list[Path]:
    clutter = (".", "__MACOSX", "__pycache__", "@eaDir")
    entries = (entry for entry in folder.iterdir() if not entry.name.startswith(clutter))
    return sorted(entries, key=lambda entry: one_spelling(entry.name))


def _image_files(folder: Path, above: tuple[Path, ...] = ()) -> Iterator[Path]:
    for entry in _visible(folder):
        if entry.is_dir():
            if entry.resolve() not in above:  # a link may lead back up
                yield from _image_files(entry, (*above, folder.resolve()))
        elif entry.suffix.lower() in _SUFFIXES:
            yield entry


def from_folder(root: Path, side: int) -> dict[str, Labelled]:
    folders = [entry for entry in _visible(root) if entry.is_dir()]
    parts = {SPLIT_NAMES.get(folder.name.lower()): folder for folder in folders}
    if "train" in parts and any(entry.is_dir() for entry in _visible(parts["train"])):
        for folder in sorted(set(folders) - {parts.get(name) for name in SPLIT_NAMES.values()}):
            log.warning("Left out %s. The splits are named train, val and test.", folder)
        return {name: _class_folders(folder, side) for name, folder in parts.items() if name}
    inner = [{entry.name for entry in _visible(folder) if entry.is_dir()} for folder in folders]
    if len(inner) > 1 and len(set.intersection(*inner)) > 1:
        raise InputError(
            f"The folders in {root} hold folders of the same names, so they may be splits and not "
            "classes. Name splits train, val and test, or put images directly in their classes."
        )
    return {"train": _class_folders(root, side)}


def _class_folders(root: Path, side: int) -> Labelled:
    files = {entry: list(_image_files(entry)) for entry in _visible(root) if entry.is_dir()}
    if not files:
        raise InputError(f"{root} has no class folders. Put each class's images in its own folder.")
    for folder, own in files.items():
        if not own:
            raise InputError(f"The class folder {folder} has no images. Add some, or remove it.")
    require_room(sum(map(len, files.values())), side)
    return [
        (pictures.from_file(file, side), one_spelling(folder.name))
        for folder, own in files.items()
        for file in own
    ]
