"""Reading labelled images from a folder, with its class folders and its tables."""

from collections import defaultdict
from functools import partial
from pathlib import Path

from seqbench.data.sources import OwnOptions
from seqbench.data.sources.class_folders import Layout, class_folders, splits_of_folders
from seqbench.data.sources.conversion import Collection, convert
from seqbench.data.sources.folder_labels import FOLDER, Labels, are_shards, choose_labels
from seqbench.data.sources.given_splits import splits_of_images
from seqbench.data.sources.image_files import ImageIndex, files_below, is_image, subfolders
from seqbench.data.sources.labelled import Found, Labelled, require_room
from seqbench.data.sources.split_names import HELD_OUT, split_in, without_split
from seqbench.data.sources.table_search import TableSearch
from seqbench.data.sources.tables import ImageTable
from seqbench.data.sources.tables_above import tables_above
from seqbench.errors import InputError
from seqbench.notices import log


class _Folder:
    """A folder's images, and what its subfolders say about them."""

    def __init__(self, root: Path) -> None:
        files = list(files_below(root))
        self.images = ImageIndex([file for file in files if is_image(file)], root)
        self.layout: Layout | None = None
        self.why_no_classes = ""
        try:
            self.layout = class_folders(root)
        except InputError as error:
            self.why_no_classes = str(error)
        self.splits = splits_of_folders(self.images.files, root)
        if self.layout and self.layout.splits:
            self.splits = self.layout.splits | self.splits
        self.search = TableSearch(files, self.images, self.splits, self.layout is not None)


def from_folder(root: Path, options: OwnOptions, attributes: bool) -> Found:
    """Read a folder's images, with labels and splits from its subfolders or its tables."""
    folder = _Folder(root)
    layout, search = folder.layout, folder.search
    with_labels = with_splits = search.inside()
    has_labels = any(table.columns for table in with_labels)
    needs_labels = layout is None or are_shards(layout)
    needs_labels |= options.label_column not in (None, FOLDER)
    above = partial(tables_above, folder.images, folder.splits)
    # A table in the folder above never stands in for one of the folder's own.
    if needs_labels and not has_labels and not search.own_tables():
        with_labels = with_splits = with_labels + above(needs_labels=True, only_lists=False)
    elif not (folder.splits or any(table.gives_splits for table in with_splits)):
        with_splits = with_splits + above(needs_labels=False, only_lists=bool(search.own_tables()))
    return _read(folder, layout, with_labels, with_splits, options, attributes)


def from_table(path: Path, options: OwnOptions, attributes: bool) -> Found:
    """Read the images that a table names, which are in or below its folder, or beside that."""
    path = path.absolute()
    for root in path.parents[:2]:
        folder = _Folder(root)
        if table := folder.search.read(path):
            break
    else:
        raise InputError(f"{path} names no image in its folder. Put the table beside the images.")
    others = [each for each in folder.search.paths if each != path]
    chosen = [table]
    if table.named_split:
        chosen += _other_splits(table, folder.search, others)
    with_splits = chosen
    if len(chosen) == 1 and not table.splits:
        beside = folder.search.inside(folder.search.about_splits(others))
        with_splits = chosen + [each for each in beside if each.splits or not table.named_split]
    if table.columns and options.label_column != FOLDER:
        return _read(folder, None, chosen, with_splits, options, attributes, is_named=True)
    with_labels = [each for each in folder.search.inside(others) if not each.named_split]
    return _read(
        folder, folder.layout, with_labels, with_splits, options, attributes, is_named=True
    )


def _other_splits(table: ImageTable, search: TableSearch, others: list[Path]) -> list[ImageTable]:
    """Return the tables that belong to one such as train1.txt: val1.txt and test1.txt."""
    stem = without_split(table.path.stem)
    others = [path for path in search.about_splits(others) if path.suffix == table.path.suffix]
    alike = [path for path in others if without_split(path.stem) == stem]
    found = [each for each in search.inside(alike) if each.named_split != table.named_split]
    known = {None, table.named_split, *(each.named_split for each in found)}
    rest = [path for path in others if split_in(path.stem) not in known]
    return found + search.inside(rest)


def _read(
    folder: _Folder,
    layout: Layout | None,
    with_labels: list[ImageTable],
    with_splits: list[ImageTable],
    options: OwnOptions,
    attributes: bool,
    is_named: bool = False,
) -> Found:
    """Label the images, put them into their splits, and convert them.

    Args:
        folder: The images.
        layout: The class folders, if they may give the labels.
        with_labels: The tables that may give the labels.
        with_splits: The tables that may give the splits.
        options: The user's options.
        attributes: Whether attributes are preferred to classes.
        is_named: Whether the user gave a table as `data`, so that it overrules the folders.
    """
    if layout is None and not any(table.columns for table in with_labels):
        unfit = folder.search.own_tables()
        cause = f"No row of {unfit[0]} has both the name of an image and a label. " if unfit else ""
        raise InputError(cause + folder.why_no_classes)
    has_folder_column = any(FOLDER in table.columns for table in with_labels)
    if options.label_column == FOLDER and not (layout or has_folder_column):
        raise InputError(folder.why_no_classes)
    labels = choose_labels(layout, with_labels, options.label_column, attributes)
    by_folder = layout.splits if layout and labels.are_from_folders else folder.splits
    tables_decide = is_named or not labels.are_from_folders
    splits = splits_of_images(list(labels.of_files), with_splits, by_folder, tables_decide)
    used = [*labels.tables, *(table for table in with_splits if table.gives_splits)]
    if len(set(splits.values())) < 2:
        folder.search.require_no_unread_splits(with_splits + with_labels)
    if layout and labels.are_from_folders:
        _require_no_unnamed_split(layout, set(splits.values()))
    _report_left_out(folder, labels, splits, list(dict.fromkeys(used)))

    require_room(len(splits), options.image_size)
    images = Collection(f"the images in {folder.images.root}", partial(iter, splits))
    [pixels] = convert([images], options)
    found: dict[str, Labelled] = defaultdict(list)
    for image, (file, split) in zip(pixels, splits.items(), strict=True):
        found[split].append((image, labels.of_files[file]))
    return Found(dict(found), labels.attributes, tuple(dict.fromkeys(each.path for each in used)))


def _require_no_unnamed_split(layout: Layout, given: set[str]) -> None:
    """Refuse to draw a test split at random if the folder beside `train` may be the user's own."""
    classes = set(layout.classes.values())
    for other in layout.other_folders if given.isdisjoint(("test", HELD_OUT)) else ():
        if classes.intersection(each.name for each in subfolders(other)):
            raise InputError(
                f"{other} has class folders, but its name does not say which split it is. "
                "Rename it to val or test, or move it away."
            )


def _report_left_out(
    folder: _Folder, labels: Labels, splits: dict[Path, str], tables: list[ImageTable]
) -> None:
    for table in tables:
        if table.unmatched:
            log.warning(
                "Left out %d rows of %s that name no image. The first is in line %d.",
                *(len(table.unmatched), table.path, table.unmatched[0]),
            )
    left_out = defaultdict(list)
    for file in folder.images.files:
        if file not in labels.of_files:
            left_out["have no label"].append(file)
        elif file not in splits:
            left_out["are in none of the given splits"].append(file)
    for reason, files in left_out.items():
        log.warning("Left out %d images that %s, such as %s.", len(files), reason, files[0])
