"""Combining the splits that tables, folders and file names give to the images."""

from pathlib import Path

from seqbench.data.sources.split_names import HELD_OUT, is_train_and_validation, split_in
from seqbench.data.sources.tables import ImageTable
from seqbench.errors import InputError


def splits_of_images(
    files: list[Path], tables: list[ImageTable], folders: dict[Path, str], tables_decide: bool
) -> dict[Path, str]:
    """Return the split of each of `files`. An image that belongs to no split is left out.

    Args:
        files: The images that have labels.
        tables: Any tables. Those that give splits are used.
        folders: The splits that the images' folders give them.
        tables_decide: Whether a table may move an image out of a validation or test folder.
    """
    listed = _listed(tables, folders, tables_decide)
    if not (listed or folders):
        folders = splits_of_names(files)
    # Beside a list of the test images, all others are for training. Beside train.txt, none are.
    has_training_list = any(split == "train" for split in listed.values())
    rest = None if has_training_list else "train"
    splits = {file: listed.get(file) or folders.get(file) or rest for file in files}
    return {file: split for file, split in splits.items() if split}


def splits_of_names(files: list[Path]) -> dict[Path, str]:
    """Read names such as train_001.png and test_001.png, if every image has one."""
    splits = {}
    for file in files:
        if not (split := split_in(file.stem)):
            return {}
        splits[file] = split
    return splits if "train" in splits.values() else {}


def _listed(
    tables: list[ImageTable], folders: dict[Path, str], tables_decide: bool
) -> dict[Path, str]:
    found: dict[Path, tuple[str, ImageTable]] = {}
    pool: list[Path] = []
    for table in (each for each in tables if each.gives_splits):
        is_divided = table.named_split == "train" and any(each.splits for each in tables)
        if not table.splits and (is_divided or is_train_and_validation(table.path.stem)):
            pool += table.files  # another table may hold some of these out
            continue
        for row, file in enumerate(table.files):
            split = _split_of_row(table, row, folders.get(file), tables_decide)
            other, first = found.setdefault(file, (split, table))
            if other != split:
                raise InputError(
                    f"{first.path} puts {file.name} in the {other} split, and {table.path} puts "
                    f"it in the {split} split. Correct one, or set data to the table or the "
                    "training list that you want to use."
                )
    splits = {file: folders.get(file, "train") for file in pool}
    return splits | {file: split for file, (split, _) in found.items()}


def _split_of_row(table: ImageTable, row: int, folder: str | None, tables_decide: bool) -> str:
    split = table.splits[row] if table.splits else str(table.named_split)
    if folder is None or folder in ("train", split) or (tables_decide and table.splits):
        return split
    # People move some of the images that train.csv lists into a folder for validation.
    if split == "train" and (folder == "validation" or not table.splits):
        return folder
    if tables_decide or (split != "train" and HELD_OUT in (split, folder)):
        return split
    raise InputError(
        f"{table.place(row)} puts {table.files[row]} in the {split} split, and its folder is the "
        f"{folder} split. Set data to the table to use its splits, or move the table away."
    )
