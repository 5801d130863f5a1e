"""Finding the classes or the attributes among the columns of some tables."""

import re
import unicodedata
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from seqbench.data.sources.labelled import (
    Label,
    is_yes,
    is_yes_or_no,
    one_spelling,
    plain_heading,
    presence,
    spelled,
    whole_number,
)
from seqbench.data.sources.table_text import CLASS_HEADINGS
from seqbench.data.sources.tables import ImageTable
from seqbench.errors import InputError, unknown
from seqbench.notices import log

_MORE_CLASS_HEADINGS = re.compile("(label|class|category|target)_?(id|idx|index|name|)s?")
_NO_CLASS_HEADINGS = re.compile(
    "(image|img|file)?(width|height|size|channels|format|mode)|k?fold|licen[cs]e|index|unnamed0"
    "|(remark|note|comment)s?"
)
_MISSING = re.compile(r"|NaN|nan|NULL|#?[Nn]/[Aa]|#[A-Z/0]+[!?]")  # from pandas and spreadsheets


@dataclass(frozen=True)
class LabelColumn:
    """Cells that could be the classes of a table's images."""

    table: ImageTable
    heading: str
    cells: list[str]
    is_named: bool = False  # whether the heading says that these are the classes

    def by_file(self) -> dict[Path, str]:
        """Return the cells that are filled in, each in one spelling."""
        pairs = zip(self.table.files, self.cells, strict=True)
        return {file: whole_number(c) or c for file, c in pairs if not _MISSING.fullmatch(c)}


def group_alike(first: dict[Path, str], second: dict[Path, str]) -> bool:
    """Return whether two labellings put the images that they share into the same groups."""
    pairs = {(label, second[file]) for file, label in first.items() if file in second}
    return len(pairs) == len({a for a, _ in pairs}) == len({b for _, b in pairs})


def class_columns(table: ImageTable) -> list[LabelColumn]:
    """Return the columns with a heading such as `label`, or else all that could be classes."""
    columns = [LabelColumn(table, heading, cells) for heading, cells in table.columns.items()]
    for is_class_heading in (CLASS_HEADINGS.__contains__, _MORE_CLASS_HEADINGS.fullmatch):
        if named := [each for each in columns if is_class_heading(plain_heading(each.heading))]:
            return [LabelColumn(table, each.heading, each.cells, is_named=True) for each in named]
    answers = attribute_names(table)
    if len(answers) > 1:
        marks = np.array([[is_yes(spelled(c)) for c in table.columns[h]] for h in answers]).T
        if (marks.sum(1) == 1).all():  # one-hot
            cells = [answers[n] for n in marks.argmax(1)]
            return [LabelColumn(table, ", ".join(sorted(answers)), cells, is_named=True)]
        columns = [each for each in columns if each.heading not in answers]
    return [each for each in columns if _could_be_classes(each)]


def _could_be_classes(column: LabelColumn) -> bool:
    values = set(column.cells)
    is_unique = len(values) == len(column.cells) > 2
    are_fractions = all(re.fullmatch(r"-?\d*[.,]\d+", cell) for cell in values)
    is_measured = are_fractions and 2 * len(values) > len(column.cells)
    return not (
        is_unique or is_measured or _NO_CLASS_HEADINGS.fullmatch(plain_heading(column.heading))
    )


def named_columns(tables: list[ImageTable], label_column: str) -> list[LabelColumn]:
    """Return the column that the user named, from each table that has it."""
    found = []
    for table in tables:
        alike = [h for h in table.columns if plain_heading(h) == plain_heading(label_column)]
        for heading in [label_column] if label_column in alike else alike[:1]:
            found.append(LabelColumn(table, heading, table.columns[heading], is_named=True))
    if not found:
        headings = [heading for table in tables for heading in table.columns]
        raise unknown("label_column:", label_column, [*headings, "folder"])
    return found


def chosen_columns(tables: list[ImageTable]) -> list[LabelColumn]:
    """Choose the class column of each table that has one, or refuse if the choice is unclear."""
    options = {table: class_columns(table) for table in tables}
    options = {table: own for table, own in options.items() if own}
    if not options:
        raise _unclear(max(tables, key=lambda table: len(table.columns)))
    main = max(options, key=lambda table: (options[table][0].is_named, len(table.files)))
    if not all(group_alike(each.by_file(), options[main][0].by_file()) for each in options[main]):
        raise _unclear(main)

    def merit(column: LabelColumn) -> tuple[int, bool]:
        """Rank equivalent columns: prefer the one in most tables, then names to numbers."""
        n_tables = sum(column.heading in table.columns for table in tables)
        return n_tables, not all(map(whole_number, column.cells))

    best = max(options[main], key=merit)
    chosen = [best]
    for table in (each for each in tables if each is not main):
        is_alike = table.has_headings or table.columns.keys() == main.columns.keys()
        if is_alike and best.heading in table.columns:
            chosen.append(LabelColumn(table, best.heading, table.columns[best.heading]))
        elif column := column_with_classes(table, set(best.by_file().values())):
            chosen.append(column)
        elif table in options and options[table][0].is_named >= best.is_named:
            chosen.append(options[table][0])
    return chosen


def column_with_classes(table: ImageTable, classes: set[str]) -> LabelColumn | None:
    """Return the column of a table, such as test.csv, whose values are all known classes."""
    candidates = class_columns(table)
    if not any(each.is_named for each in candidates):
        candidates = [
            LabelColumn(table, heading, cells) for heading, cells in table.columns.items()
        ]
    known = {whole_number(name) or name for name in classes}
    fitting = [each for each in candidates if set(each.by_file().values()) <= known]
    if any(each.cells != fitting[0].cells for each in fitting):
        raise _unclear(table)
    return fitting[0] if fitting else None


def _unclear(table: ImageTable) -> InputError:
    answers = attribute_names(table)
    if len(answers) > 1 and not class_columns(table):
        marks = np.array([[is_yes(spelled(c)) for c in table.columns[h]] for h in answers]).sum(0)
        row = int(np.flatnonzero(marks != 1)[0])
        return InputError(
            f"{table.place(row)} has a yes in {marks[row]} of the columns "
            f"{', '.join(answers):.200}, but this scenario needs one class for each image. Give "
            "each row one yes, or set label_column to one of these columns."
        )
    return InputError(
        f"{table.path} has the columns {', '.join(table.columns):.200}. Set label_column to the "
        "one with the classes."
    )


def read_classes(columns: list[LabelColumn]) -> dict[Path, str]:
    """Return each image's class. A missing class or a likely slip in typing is refused."""
    rows = [
        (each.table, row, one_spelling(c)) for each in columns for row, c in enumerate(each.cells)
    ]
    cells = [cell for _, _, cell in rows]
    numbers = [*filter(None, map(whole_number, cells))]
    is_padded_alike = len(set(cells)) == len(set(numbers))
    if len(numbers) == len(cells) and not (
        is_padded_alike and re.fullmatch("[0-9]+", "".join(cells))
    ):
        cells = numbers
    found: dict[Path, tuple[ImageTable, str]] = {}
    spellings: dict[str, tuple[ImageTable, int, str]] = {}
    for (table, row, _), cell in zip(rows, cells, strict=True):
        if _MISSING.fullmatch(cell):
            raise InputError(
                f"{table.place(row)} has no class ({cell!r}). Give one, or drop the row."
            )
        first, first_row, other = spellings.setdefault(_loosely(cell), (table, row, cell))
        if other != cell:
            raise InputError(
                f"{first.place(first_row)} has the class {other!r}. {table.place(row)} has "
                f"{cell!r}. Spell them alike if they are one class, or else rename one."
            )
        earlier, label = found.setdefault(table.files[row], (table, cell))
        if label != cell:
            raise _two_tables(earlier, table, row)
    return {file: label for file, (_, label) in found.items()}


def _two_tables(first: ImageTable, second: ImageTable, row: int) -> InputError:
    return InputError(
        f"{first.path} and {second.path} give {second.files[row].name} different labels. Set "
        "data to the table that you want to use."
    )


def _loosely(name: str) -> str:
    """Remove what a slip in typing changes. Single letters may differ by their case alone."""
    name = " ".join(unicodedata.normalize("NFKC", name).split()).rstrip(".\0") or name
    return name.casefold() if len(name) > 1 else name


def attribute_names(table: ImageTable) -> list[str]:
    """Return the columns that are yes or no wherever they are filled in, or nearly so."""

    def is_attribute(cells: list[str]) -> bool:
        filled = Counter(filter(None, map(spelled, cells)))
        odd = sum(n for answer, n in filled.items() if not is_yes_or_no(answer))
        return odd < 0.2 * filled.total()

    names = [name for name, cells in table.columns.items() if is_attribute(cells)]
    return [name for name in names if plain_heading(name) not in CLASS_HEADINGS or len(names) > 1]


def read_attributes(tables: list[ImageTable]) -> tuple[dict[Path, Label], tuple[str, ...]]:
    """Return each image's attributes and their names, from tables that all have attributes."""
    names, found = attribute_names(tables[0]), dict[Path, tuple[ImageTable, np.ndarray]]()
    for table in tables:
        if set(attribute_names(table)) != set(names):
            raise InputError(
                f"{tables[0].path} and {table.path} have different attributes. Give both the "
                "same columns, or set data to one of them."
            )
        values = np.stack([_answers(table, name) for name in names], 1)
        for row, (file, own) in enumerate(zip(table.files, values, strict=True)):
            earlier, label = found.setdefault(file, (table, own))
            if label is not own and not np.array_equal(label, own):
                raise _two_tables(earlier, table, row)
    if others := [name for name in tables[0].columns if name not in names]:
        log.warning("Left out these columns, which are not yes or no: %s.", ", ".join(others))
    return {file: label for file, (_, label) in found.items()}, tuple(names)


def _answers(table: ImageTable, name: str) -> np.ndarray:
    answers = [spelled(cell) for cell in table.columns[name]]
    odd = next((row for row, each in enumerate(answers) if not is_yes_or_no(each)), None)
    line = "" if odd is None else f", in line {table.lines[odd]},"
    checked = answers if odd is None else answers[odd : odd + 1]
    return presence(checked, f"The column {name!r} of {table.path}{line}")
