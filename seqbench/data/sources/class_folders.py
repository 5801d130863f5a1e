"""Reading classes and splits from the names of folders."""

from collections import defaultdict
from dataclasses import dataclass, field
from pathlib import Path

from seqbench.data.sources.image_files import (
    holds_only_documents,
    images_below,
    inner,
    subfolders,
)
from seqbench.data.sources.labelled import one_spelling
from seqbench.data.sources.split_names import SPLIT_NAMES, is_only_about_splits, split_in
from seqbench.errors import InputError

_WRAPPER_NAMES = {"images", "image", "imgs", "img", "data", "photos", "pictures"}


@dataclass
class Layout:
    """What the folders say about the images in them."""

    classes: dict[Path, str] = field(default_factory=dict)  # of the images in class folders
    splits: dict[Path, str] = field(default_factory=dict)  # of the images in split folders
    other_folders: list[Path] = field(default_factory=list)  # beside the split folders


def class_folders(root: Path) -> Layout:
    """Read a folder of class folders, or of split folders that hold class folders."""
    root = inner(root)
    folders = _image_folders(root)
    parts, layout = _split_folders(folders), Layout()
    if "train" in parts and subfolders(parts["train"]):
        layout.other_folders = sorted(set(folders) - set(parts.values()))
        classes = _class_folders_in(_unwrapped(parts.pop("train")))
        _add_classes(layout, classes, "train")
    elif len(parts) > 1:  # a class may be named "train", but not beside one named "test"
        raise InputError(
            f"The folders {' and '.join(f.name for f in parts.values())} in {root} are splits "
            "without class folders, and no table there names their images. Add class folders, or "
            "a labels.csv with each image's file name and label."
        )
    else:
        parts = _held_out_beside_classes(folders)
        classes = [folder for folder in _class_folders_in(root) if folder not in parts.values()]
        _add_classes(layout, classes, None)
        _add_splits_inside(layout, classes, root)
    for split, folder in parts.items():
        if _has_class_folders(_unwrapped(folder)):
            _add_classes(layout, _image_folders(_unwrapped(folder)), split)
        elif images := list(images_below(folder)):  # a table may have their classes
            layout.splits |= dict.fromkeys(images, split)
        else:
            raise InputError(f"The folder {folder} has no images. Add some, or remove it.")
    return layout


def has_split_folders(root: Path) -> bool:
    """Return whether the folder has a subfolder for the training split."""
    return "train" in _split_folders(subfolders(root))


def splits_of_folders(files: list[Path], root: Path) -> dict[Path, str]:
    """Return the splits that folders give to images whose labels are in a table.

    A name such as `test_tube` is a split only if the folders beside it are named after splits too.
    """
    children: dict[Path, set[str]] = defaultdict(set)
    for folder in {file.parent for file in files}:
        for each in (folder, *folder.parents)[: len(folder.parts) - len(root.parts)]:
            children[each.parent].add(each.name)
    split_of: dict[Path, str | None] = {}
    for parent in sorted(children, key=lambda folder: len(folder.parts)):
        splits = {name: split_in(name) for name in children[parent]}
        are_splits = None not in splits.values() and len(set(splits.values())) > 1
        for name, split in splits.items():
            own = split if are_splits or is_only_about_splits(name) else None
            split_of[parent / name] = split_of.get(parent) or own
    return {file: split for file in files if (split := split_of.get(file.parent))}


def _image_folders(folder: Path) -> list[Path]:
    return [each for each in subfolders(folder) if not holds_only_documents(each)]


def _split_folders(folders: list[Path]) -> dict[str, Path]:
    """Return each split's folder. A name like seg_train counts only if it cannot be a class."""
    named = [(SPLIT_NAMES.get(folder.name.lower()), folder) for folder in folders]
    if "train" in dict(named):  # beside train, a folder such as test_images is a split too
        exact = dict(named)
        for n, (name, folder) in enumerate(named):
            loose = split_in(folder.name) if is_only_about_splits(folder.name) else None
            named[n] = name or (None if loose in exact else loose), folder
    else:
        named = [(split_in(folder.name), folder) for folder in folders]
        found = dict(named)
        is_nested = "train" in found and len(subfolders(_unwrapped(found["train"]))) > 1
        if len(found.keys() - {None}) < 2 or (None in found and not is_nested):
            return {}
    parts: dict[str, Path] = {}
    for name, folder in named:
        if name and parts.setdefault(name, folder) != folder:
            raise InputError(f"{parts[name]} and {folder} are both {name} splits. Keep one.")
    return parts


def _held_out_beside_classes(folders: list[Path]) -> dict[str, Path]:
    """Find the folder `test` in a layout such as cat, dog, test/cat and test/dog."""
    names, found = {folder.name for folder in folders}, {}
    for folder in folders if len(folders) > 2 else ():
        inside = {each.name for each in subfolders(_unwrapped(folder))}
        split = split_in(folder.name) if is_only_about_splits(folder.name) else None
        is_plain = folder.name.lower() in ("test", "val", "validation")
        if split and split != "train" and (is_plain or (inside and inside <= names)):
            found[split] = folder
    return found


def _unwrapped(split: Path) -> Path:
    """Go down to seg_train/seg_train, or to train/images where that holds the classes."""
    inside = _image_folders(split)
    if len(inside) == 1 and _is_wrapper(inside[0]) and subfolders(inside[0]):
        return inside[0]
    return split


def _is_wrapper(folder: Path) -> bool:
    split = split_in(folder.name)
    repeats_split = split is not None and split == split_in(folder.parent.name)
    return repeats_split or folder.name.lower() in _WRAPPER_NAMES


def _has_class_folders(folder: Path) -> bool:
    inside = _image_folders(folder)
    return len(inside) > 1 or (len(inside) == 1 and not _is_wrapper(inside[0]))


def _class_folders_in(folder: Path) -> list[Path]:
    if not _has_class_folders(folder):
        raise InputError(
            f"{folder} has no class folders. Put each class's images in its own folder, or add a "
            "labels.csv with each image's file name and label."
        )
    return _image_folders(folder)


def _add_classes(layout: Layout, folders: list[Path], split: str | None) -> None:
    for folder in folders:
        images = list(images_below(folder))
        if not images:
            raise InputError(f"The class folder {folder} has no images. Add some, or remove it.")
        layout.classes |= dict.fromkeys(images, one_spelling(folder.name))
        if split:
            layout.splits |= dict.fromkeys(images, split)


def _add_splits_inside(layout: Layout, classes: list[Path], root: Path) -> None:
    """Read a layout such as cat/train and cat/test, and refuse one that could be its reverse."""
    inside = [_image_folders(inner(folder)) for folder in classes]
    shared = set.intersection(*({each.name for each in own} for own in inside))
    if len(inside) > 1 and len(shared) > 1 and not all(map(is_only_about_splits, shared)):
        raise InputError(
            f"The folders in {root} hold folders of the same names, so they may be splits and not "
            "classes. Name splits train, val and test, or put images directly in their classes."
        )
    for folder in classes:
        if subfolders(folder):
            layout.splits |= splits_of_folders(list(images_below(folder)), folder)
