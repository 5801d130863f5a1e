"""Finding tables in the folder above the images, where CelebA and Food-101 keep theirs.

That folder may also hold other data sets with the same file names. So a table there is used only
if there is a sign that it belongs to these images.
"""

from contextlib import suppress
from pathlib import Path

from seqbench.data.sources import table_text
from seqbench.data.sources.image_files import ImageIndex, images_below, subfolders, visible
from seqbench.data.sources.split_names import is_only_about_splits, split_in, words
from seqbench.data.sources.table_search import has_telling_name, is_list_folder, is_table_format
from seqbench.data.sources.tables import ImageTable, read_table
from seqbench.errors import InputError

_IMAGE_WORDS = {"image", "images", "img", "imgs", "jpg", "jpeg", "png"}
_BYTES_PER_IMAGE = 2000  # a larger table cannot be mostly about these images


def tables_above(
    images: ImageIndex, folder_splits: dict[Path, str], needs_labels: bool, only_lists: bool
) -> list[ImageTable]:
    """Read the tables beside the images' folder, and in folders such as `meta` beside it.

    Args:
        images: The images, with their folder.
        folder_splits: The splits that folders give to the images.
        needs_labels: Whether nothing inside the folder gives the images labels.
        only_lists: Whether to read only lists of splits, such as train.txt.
    """
    root = images.root.resolve() if images.root.name in ("", "..") else images.root.absolute()
    found = []
    with suppress(PermissionError):
        siblings = [each for each in subfolders(root.parent) if each != root]
        is_part = _is_part_of_a_data_set(root, siblings)
        images = ImageIndex(images.files, images.root, tuple(each.name for each in siblings))
        # The images that test.csv lists are in the folder `test`, if there is one.
        elsewhere = {_split(each.name) for each in siblings} - {_split(root.name), None}
        folders = [root.parent, *(each for each in siblings if is_part and is_list_folder(each))]
        for path in (path for folder in folders for path in visible(folder)):
            is_list = is_only_about_splits(path.stem) or "partition" in path.stem.lower()
            if not (is_table_format(path) and path.is_file()) or _split(path.stem) in elsewhere:
                continue
            if only_lists and not is_list:
                continue
            if not (needs_labels or _may_give_splits(path, root, is_part, len(images.files))):
                continue
            try:
                table = read_table(path, images, folder_splits)
            except InputError:
                if (is_part and is_list) or (needs_labels and has_telling_name(path)):
                    raise
                continue
            if table and _is_about(table, images, is_part):
                found.append(table)
    return found


def _split(name: str) -> str | None:
    return split_in(name) if is_only_about_splits(name) else None


def _is_part_of_a_data_set(root: Path, siblings: list[Path]) -> bool:
    """Return whether a folder has a name such as `images`, or no folder beside it has images."""
    if _IMAGE_WORDS.intersection(words(root.name)) or is_only_about_splits(root.name):
        return True
    return not any(any(images_below(folder)) for folder in siblings)


def _may_give_splits(path: Path, root: Path, is_part: bool, n_images: int) -> bool:
    if path.stat().st_size > 10**6 + _BYTES_PER_IMAGE * n_images:
        return False
    with suppress(table_text.NotText):
        return is_part or f"{root.name}/" in table_text.read_text(path).replace("\\", "/")
    return False


def _is_about(table: ImageTable, images: ImageIndex, is_part: bool) -> bool:
    has_most_images = 2 * len(table.files) > len(images.files)
    if table.is_by_number and not is_part:
        return has_most_images and not table.unmatched
    return has_most_images or len(table.files) > len(table.unmatched)
