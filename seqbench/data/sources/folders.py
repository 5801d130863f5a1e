"""Labelled images from a folder: of class folders, or of images that a table describes."""

from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

from seqbench.data.sources import pictures, tables
from seqbench.data.sources.labelled import (
    SPLIT_NAMES,
    Found,
    Labelled,
    one_spelling,
    require_room,
    split_in,
)
from seqbench.data.sources.tables import Files, Table, read_table
from seqbench.errors import InputError
from seqbench.notices import log

_SUFFIXES = {".png", ".jpg", ".jpeg", ".jfif", ".bmp", ".gif", ".tif", ".tiff", ".webp", ".avif"}
_SUFFIXES |= {".ppm", ".pgm", ".pbm", ".pnm", ".jp2", ".tga", ".heic", ".heif"}
_NO_CLASSES = {"images", "image", "imgs", "img", "data", "photos", "pictures"}
_NOT_LABELS = ("readme", "license", "sample_submission", "samplesubmission")

Layout = dict[str, dict[str, list[Path]]]  # the files of each class of each split


def _visible(folder: Path) -> list[Path]:
    clutter = (".", "~$", "__MACOSX", "__pycache__", "@eaDir")
    entries = (entry for entry in folder.iterdir() if not entry.name.startswith(clutter))
    return sorted(entries, key=lambda entry: one_spelling(entry.name))


def _subfolders(folder: Path) -> list[Path]:
    return [entry for entry in _visible(folder) if entry.is_dir()]


def _image_files(folder: Path, above: tuple[Path, ...] = ()) -> Iterator[Path]:
    for entry in _visible(folder):
        if entry.is_dir():
            if entry.resolve() not in above:  # a link may lead back up
                yield from _image_files(entry, (*above, folder.resolve()))
        elif entry.suffix.lower() in _SUFFIXES:
            yield entry


def _loose(folder: Path) -> list[Path]:
    return [entry for entry in _visible(folder) if entry.suffix.lower() in _SUFFIXES]


def _inner(folder: Path) -> Path:
    """Below the folders that only wrap one other, as unpacked archives do."""
    for _ in range(5):
        inside = _subfolders(folder)
        if len(inside) != 1 or _loose(folder) or not _subfolders(inside[0]):
            break
        folder = inside[0]
    return folder


def from_folder(root: Path, side: int, attributes: bool) -> Found:
    """Attributes come from a table. Classes come from class folders, and else from a table."""
    layout, refusal = None, None
    try:
        layout = class_folders(root)
    except InputError as error:
        refusal = error
    files = Files(list(_image_files(root)), root)
    places = [root, _inner(root)] if layout else [root, _inner(root), root.absolute().parent]
    found = next(filter(None, (_tables_in(each, files, bool(layout)) for each in places)), [])
    if found and (layout is None or (attributes and any(t.attribute_names() for t in found))):
        return _described(found, files, side, attributes)
    if layout is None:
        assert refusal
        if unfit := _table_paths(root):
            cause = f"No row of {unfit[0]} has both the name of an image and a label."
            raise InputError(f"{refusal} {cause}")
        raise refusal
    for table in found:
        _require_agreement(table, layout)
    require_room(sum(len(own) for split in layout.values() for own in split.values()), side)
    return Found(
        {
            name: [(pictures.from_file(f, side), c) for c, own in classes.items() for f in own]
            for name, classes in layout.items()
        }
    )


def _require_agreement(table: Table, layout: Layout) -> None:
    """Folders such as part_1 and part_2 are no classes if a table groups their images otherwise."""
    if not table.has_classes:
        log.warning("The classes are the folders' names, and %s is not used.", table.path)
        return
    folder = {f: name for split in layout.values() for name, own in split.items() for f in own}
    labels = zip(table.files, table.classes(), strict=True)
    pairs = {(folder[file], str(label)) for file, label in labels if file in folder}
    if any(len({pair[side] for pair in pairs}) < len(pairs) for side in (0, 1)):
        raise InputError(
            f"The folders and {table.path} give the images different classes. Set data to the "
            "table, or move it away to use the folders."
        )


def from_table(path: Path, side: int, attributes: bool) -> Found:
    """The images are in or below the table's folder, or beside that folder."""
    for root in path.absolute().parents[:2]:
        files = Files(list(_image_files(root)), root)
        if table := read_table(path, files):
            beside = (
                each for each in _visible(path.parent) if _is_partition(each) and each != path
            )
            parts = filter(None, (read_table(each, files) for each in beside))
            return _described([table, *parts], files, side, attributes)
    raise InputError(f"{path} names no image in its folder. Put the table beside the images.")


def class_folders(root: Path) -> Layout:
    root = _inner(root)
    folders = _subfolders(root)
    parts = _split_folders(folders)
    if "train" in parts and _subfolders(parts["train"]):
        layout = {name: _classes(_unwrapped(folder), root) for name, folder in parts.items()}
        for folder in sorted(set(folders) - set(parts.values())):
            log.warning("Left out %s. The splits are named train, val and test.", folder)
        return layout
    if len(parts) > 1:  # a class may be named "train", but not beside one named "test"
        raise InputError(
            f"The folders {' and '.join(f.name for f in parts.values())} in {root} are splits "
            "without class folders, and no table there names their images. Add class folders, or "
            "a labels.csv with each image's file name and label."
        )
    inner = [{entry.name for entry in _subfolders(_inner(folder))} for folder in folders]
    if len(inner) > 1 and len(set.intersection(*inner)) > 1:
        raise InputError(
            f"The folders in {root} hold folders of the same names, so they may be splits and not "
            "classes. Name splits train, val and test, or put images directly in their classes."
        )
    return {"train": _classes(root, root)}


def has_split_folders(root: Path) -> bool:
    return "train" in _split_folders(_subfolders(root))


def _split_folders(folders: list[Path]) -> dict[str, Path]:
    """Names such as seg_train count only where they could not be classes, as test_tube could."""
    named = [(SPLIT_NAMES.get(folder.name.lower()), folder) for folder in folders]
    if "train" not in dict(named):
        named = [(split_in(folder.name), folder) for folder in folders]
        found = dict(named)
        is_nested = "train" in found and len(_subfolders(_unwrapped(found["train"]))) > 1
        if len(found.keys() - {None}) < 2 or (None in found and not is_nested):
            return {}
    parts: dict[str, Path] = {}
    for name, folder in named:
        if name and parts.setdefault(name, folder) != folder:
            raise InputError(f"{parts[name]} and {folder} are both {name} splits. Keep one.")
    return parts


def _unwrapped(split: Path) -> Path:
    """seg_train/seg_train, or train/images where that holds the classes."""
    inside = _subfolders(split)
    if len(inside) == 1 and (split_in(inside[0].name) or inside[0].name.lower() in _NO_CLASSES):
        return inside[0] if _subfolders(inside[0]) else split
    return split


def _classes(folder: Path, root: Path) -> dict[str, list[Path]]:
    files = {entry: list(_image_files(entry)) for entry in _subfolders(folder)}
    if not files or (len(files) == 1 and next(iter(files)).name.lower() in _NO_CLASSES):
        return _listed_classes(folder, root)
    for entry, own in files.items():
        if not own:
            raise InputError(f"The class folder {entry} has no images. Add some, or remove it.")
    if loose := _loose(folder):
        log.warning("Left out %d images in %s, which are in no class folder.", len(loose), folder)
    return {one_spelling(entry.name): own for entry, own in files.items()}


def _listed_classes(folder: Path, root: Path) -> dict[str, list[Path]]:
    """Tiny ImageNet's validation split: `images`, and a list of their classes and boxes."""
    listing = folder / f"{folder.name}_annotations.txt"
    table = listing.is_file() and read_table(listing, Files(list(_image_files(folder)), folder))
    if table:
        classes = defaultdict(list)
        for file, name in zip(table.files, next(iter(table.columns.values())), strict=True):
            classes[name].append(file)
        return classes
    if folder != root and split_in(folder.name) == "test" and any(_image_files(folder)):
        return {}  # as competitions give it, without labels
    raise InputError(
        f"{folder} has no class folders. Put each class's images in its own folder, or add a "
        "labels.csv with each image's file name and label."
    )


def _table_paths(folder: Path) -> list[Path]:
    return [
        entry
        for entry in _visible(folder)
        if entry.suffix.lower() in tables.SUFFIXES
        and entry.is_file()
        and not entry.name.lower().startswith(_NOT_LABELS)
    ]


def _tables_in(folder: Path, files: Files, has_classes: bool) -> list[Table]:
    found: list[Table] = []
    for path in _table_paths(folder) if files.all else ():
        try:
            found += filter(None, [read_table(path, files)])
        except InputError as error:
            if not has_classes:
                raise
            log.warning("The classes are the folders' names. %s", error)
    return found


def _is_partition(path: Path) -> bool:
    return "partition" in path.stem.lower() and path.suffix.lower() in tables.SUFFIXES


def _described(found: list[Table], files: Files, side: int, attributes: bool) -> Found:
    parts = [table for table in found if _is_partition(table.path)]
    found = [table for table in found if table not in parts and table.columns]
    if attributes and any(table.attribute_names() for table in found):
        found = [table for table in found if table.attribute_names()]
    else:
        attributes = False
    listed = [file for table in found for file in table.files]
    if not found or len(set(listed)) < len(listed):
        names = ", ".join(table.path.name for table in found or parts)
        raise InputError(f"Cannot tell which of {names} has the labels. Set data to that table.")

    names_of = {tuple(table.attribute_names()) for table in found} if attributes else {()}
    if len(names_of) > 1:
        raise InputError(f"{found[0].path} and the tables beside it have different attributes.")
    headings = names_of.pop()
    given = {file: split for table in parts for file, split in table.partition().items()}
    require_room(len(listed), side)
    splits: dict[str, Labelled] = defaultdict(list)
    for table in found:
        labels = table.attributes(list(headings)) if attributes else table.classes()
        for file, label, split in zip(table.files, labels, table.splits, strict=True):
            own = given.get(file) or split or "train"
            splits[own].append((pictures.from_file(file, side), label))
        if table.unmatched:
            log.warning(
                "Left out %d rows of %s that name no image, first in line %d.",
                *(len(table.unmatched), table.path, table.unmatched[0]),
            )
    if unlisted := sorted(set(files.all) - set(listed)):
        log.warning("Left out %d images that no table has, such as %s.", len(unlisted), unlisted[0])
    return Found(dict(splits), headings or None)
