"""Deciding whether the labels of a folder's images come from its class folders or its tables."""

import re
from dataclasses import dataclass, field
from pathlib import Path

from seqbench.data.sources import table_labels
from seqbench.data.sources.class_folders import Layout
from seqbench.data.sources.image_files import in_fixed_order
from seqbench.data.sources.labelled import Label, whole_number
from seqbench.data.sources.table_labels import LabelColumn, class_columns, group_alike
from seqbench.data.sources.tables import ImageTable
from seqbench.errors import InputError

FOLDER = "folder"  # as label_column, it chooses the class folders
_SHARD = re.compile(r"(part|batch|shard|chunk|images?|imgs?|fold|set|data)[-_ ]?\d+$", re.I)


@dataclass(frozen=True)
class Labels:
    """The label of each image file, and where the labels came from."""

    of_files: dict[Path, Label]
    tables: list[ImageTable] = field(default_factory=list)  # those that gave labels
    attributes: tuple[str, ...] | None = None
    are_from_folders: bool = False


def are_shards(layout: Layout) -> bool:
    """Return whether the folders seem to be for storage: a single one, or part_1 and part_2."""
    names = set(layout.classes.values())
    return len(names) == 1 or all(map(_SHARD.search, names))


def choose_labels(
    layout: Layout | None, tables: list[ImageTable], label_column: str | None, attributes: bool
) -> Labels:
    """Return the labels. There must be class folders, or a table with a column for labels."""
    tables = [table for table in tables if table.columns]
    has_folder_column = any(FOLDER in table.columns for table in tables)
    if layout and label_column == FOLDER and not has_folder_column:
        return _from_folders(layout, tables, [])
    if label_column:
        return _from_columns(table_labels.named_columns(tables, label_column))
    if attributes and (own := [table for table in tables if table_labels.attribute_names(table)]):
        of_files, names = table_labels.read_attributes(own)
        return Labels(of_files, own, names)
    if layout is None:
        return _from_columns(table_labels.chosen_columns(tables))

    about_them = [table for table in tables if not layout.classes.keys().isdisjoint(table.files)]
    candidates = [column for table in about_them for column in class_columns(table)]
    agreeing = [each for each in candidates if group_alike(each.by_file(), layout.classes)]
    agreeing = [each for each in agreeing if not _is_constant(each)]
    others = [
        each
        for each in candidates
        if all(each.table is not column.table for column in agreeing)
        and not _is_constant(each)
        and (each.is_named or not agreeing)
    ]
    if not others:
        return _from_folders(layout, tables, agreeing)
    if are_shards(layout):
        return _from_columns(table_labels.chosen_columns(tables))
    headings = ", ".join(dict.fromkeys(each.heading for each in others))
    raise InputError(
        f"The folders and the table's columns ({headings:.200}) give the images different "
        f"classes. {_first_difference(others[0], layout)} Set label_column to the column with "
        f"the classes, or set label_column={FOLDER} to use the folders' names."
    )


def _first_difference(column: LabelColumn, layout: Layout) -> str:
    table, labels = column.table, column.by_file()
    by_folder: dict[str, tuple[str, str]] = {}
    by_label: dict[str, tuple[str, str]] = {}
    for row in sorted(range(len(table.files)), key=table.lines.__getitem__):
        file = table.files[row]
        if file in labels and file in layout.classes:
            folder, label = pair = layout.classes[file], labels[file]
            for other in (by_folder.setdefault(folder, pair), by_label.setdefault(label, pair)):
                if other != pair:
                    return (
                        f"{table.place(row)} has {label!r} for an image in {folder!r}, and an "
                        f"earlier line has {other[1]!r} for one in {other[0]!r}."
                    )
    return f"They are in {table.path}."


def _is_constant(column: LabelColumn) -> bool:
    """A column with one value says nothing about classes, unless its heading says that it does."""
    return not column.is_named and len(set(column.cells)) == 1


def _from_columns(columns: list[LabelColumn]) -> Labels:
    of_files: dict[Path, Label] = dict(table_labels.read_classes(columns))
    in_order = sorted(columns, key=lambda column: column.table.path)
    files = [file for column in in_order for file in column.table.files]
    return Labels({file: of_files[file] for file in files}, [each.table for each in in_order])


def _from_folders(layout: Layout, tables: list[ImageTable], agreeing: list[LabelColumn]) -> Labels:
    """Use the class folders. A table may add the classes of a split folder that has none.

    Args:
        layout: The class folders.
        tables: The tables that name some of the images.
        agreeing: Columns that group the images as the folders do, and so translate their labels.
    """
    classes: dict[Path, Label] = dict(layout.classes)
    folder_of = {whole_number(name) or name: name for name in set(layout.classes.values())}
    translated = {
        value: layout.classes[file]
        for column in agreeing
        for file, value in column.by_file().items()
        if file in layout.classes
    }
    folder_of |= translated
    unlabelled, used = layout.splits.keys() - layout.classes.keys(), []
    for table in (each for each in tables if not unlabelled.isdisjoint(each.files)):
        same = [each.heading for each in agreeing if each.heading in table.columns]
        column: LabelColumn | None
        if same and table.has_headings:
            column = LabelColumn(table, same[0], table.columns[same[0]])
        else:
            column = table_labels.column_with_classes(table, set(folder_of))
        column = column or next((each for each in class_columns(table) if each.is_named), None)
        given = column.by_file() if column else {}
        for file in in_fixed_order(unlabelled.intersection(given)):
            if given[file] not in folder_of:
                raise InputError(
                    f"{table.path} gives {file.name} the class {given[file]!r}, and no class "
                    "folder has that name. Use the folders' names in the table."
                )
            classes[file] = folder_of[given[file]]
        used += [table] if column else []
    return Labels(classes, used, are_from_folders=True)
