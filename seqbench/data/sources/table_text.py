"""Cutting a table's text into rows, and finding its headings and the column of file names."""

import csv
import io
import json
import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from seqbench.data.sources.image_files import ImageIndex, is_image
from seqbench.data.sources.labelled import (
    is_yes_or_no,
    one_spelling,
    plain_heading,
    spelled,
    whole_number,
)
from seqbench.data.sources.split_columns import SPLIT_HEADINGS
from seqbench.data.sources.split_names import split_of_cell, words
from seqbench.errors import InputError

CLASS_HEADINGS = ("label", "labels", "class", "classname", "category", "target")
JSON_SUFFIXES = (".json", ".jsonl")
SUFFIXES = (".csv", ".tsv", ".txt", *JSON_SUFFIXES)
SPREADSHEETS = (".xlsx", ".xls", ".ods", ".parquet")  # which are not read
SAMPLE = 200  # rows from which the separator and the column of file names are found
_MAX_BYTES = 2**29
_FILE_WORD = re.compile("file(name)?|image|img|path|photo|picture|id|name")
_ROW_NUMBERS = {"", "index", "idx", "unnamed0", "row", "no", "nr"}

Rows = list[tuple[int, list[str]]]  # each row with its line number
# A column's cells that name an image, and for each whether it is more than a plain number.
Hits = dict[tuple[Path, str], bool]


class NotText(InputError):
    """A file could not be read at all, so it is not known whether it is about the images."""


def read_text(path: Path) -> str:
    """Return a table's text. Raise `NotText` if it is too large or is not UTF-8."""
    if path.stat().st_size > _MAX_BYTES:
        raise NotText(f"{path} is larger than the limit of {_MAX_BYTES // 2**20} MB.")
    try:
        return path.read_text("utf-8-sig")
    except UnicodeDecodeError:
        raise NotText(f"{path} is not UTF-8 text. Save it as CSV UTF-8.") from None


def is_number(cell: str) -> bool:
    """Return whether a cell could be a count or a label. A name such as 0007 is no number."""
    return whole_number(cell) is not None and not (cell.startswith("0") and cell[1:].isdecimal())


def rows_and_file_column(path: Path, images: ImageIndex) -> tuple[Rows, int | None]:
    """Return a table's rows, and the column that names the images if there is one."""
    text = read_text(path)
    if path.suffix.lower() in JSON_SUFFIXES:
        rows = _json_rows(text, path, images)
        return rows, _file_column(_hits(_sample(rows, images), images), rows, path, images)
    lines = _sample(text.splitlines(), images)
    best: tuple[tuple[int, int, int], str, dict[int, Hits]] = (0, 0, 0), "", {}
    for separator in ",;\t| ":
        rows = [row for line in lines for row in _rows(line, separator, path)]
        hits = _hits(rows, images)
        # A name after another computer's folders is found with any separator, in a single cell.
        n_divided = sum(len(row) > 1 and any(map(images.named, row)) for _, row in rows)
        if (merit := (*max(map(_merit, hits.values()), default=(0, 0)), n_divided)) > best[0]:
            best = merit, separator, hits
    _, separator, hits = best
    rows = _rows(text, separator, path) if hits else []
    return rows, _file_column(hits, rows, path, images)


def _sample(rows: list[Any], images: ImageIndex) -> list[Any]:
    return rows[:: min(len(rows), len(images.files)) // SAMPLE + 1]


def _hits(rows: Rows, images: ImageIndex) -> dict[int, Hits]:
    hits: dict[int, Hits] = defaultdict(dict)
    n_numbers = Counter[int]()
    for _, row in rows:
        for n, cell in enumerate(row):
            if found := images.named(cell):
                hits[n][found[0], cell] = not is_number(cell)
                n_numbers[n] += whole_number(cell) is not None
    # Numbers that repeat are labels, even if some images have the same names.
    return {n: own for n, own in hits.items() if n_numbers[n] <= 2.5 * len(own)}


def _merit(hits: Hits) -> tuple[int, int]:
    """Row numbers and labels may look like the stems of files that are named by number."""
    return sum(hits.values()), len(hits)


def _file_column(hits: dict[int, Hits], rows: Rows, path: Path, images: ImageIndex) -> int | None:
    best = max(map(_merit, hits.values()), default=(0, 0))
    fitting = [n for n in hits if _merit(hits[n]) == best]
    if fitting and not best[0]:
        fitting = _columns_of_ids(hits, rows, images)
    if len({tuple(file for file, _ in hits[n]) for n in fitting}) > 1:
        raise InputError(
            f"Two columns of {path} could name the images. Keep one, with whole file names."
        )
    return fitting[0] if fitting else None


def _columns_of_ids(hits: dict[int, Hits], rows: Rows, images: ImageIndex) -> list[int]:
    """Where only plain numbers name images, tell the images' ids from row numbers or ages."""
    rivals = [n for n in hits if 2 * len(hits[n]) >= max(map(len, hits.values()))]
    first = next(k for k, (_, row) in enumerate(rows) if any(map(images.named, row)))
    data = rows[first][1]
    above = [row for _, row in rows[:first] if len(row) == len(data) > max(rivals)]
    for row in above:
        if named := [n for n in rivals if any(map(_FILE_WORD.fullmatch, words(row[n])))]:
            return named
    if any(is_image(Path(cell)) for cell in data):  # the table is about other images
        return []
    for row in above[:1]:
        rivals = [n for n in rivals if plain_heading(row[n]) not in _ROW_NUMBERS] or rivals
    most = max(len(hits[n]) for n in rivals)
    return [n for n in rivals if len(hits[n]) == most]


def _rows(text: str, separator: str, path: Path) -> Rows:
    if separator == " ":
        rows = list(enumerate((line.split() for line in text.splitlines()), 1))
    else:
        reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True)
        try:
            rows = [(reader.line_num, [cell.strip() for cell in row]) for row in reader]
        except csv.Error as error:
            raise NotText(f"Line {reader.line_num} of {path} is not CSV ({error}).") from None
    return [(line, row) for line, row in rows if any(row)]


def _json_rows(text: str, path: Path, images: ImageIndex) -> Rows:
    """Read a list of records as a table, and any other JSON as lists of images by split."""
    try:
        if path.suffix.lower() == ".jsonl":
            content = [json.loads(line) for line in text.splitlines() if line.strip()]
        else:
            content = json.loads(text)
        if isinstance(content, list) and all(isinstance(each, dict) for each in content):
            keys = list(dict.fromkeys(key for record in content for key in record))
            rows = [keys, *([_cell(record.get(key)) for key in keys] for record in content)]
        else:
            listed = [*_listed(content, None, images)]
            width = 2 if any(split for _, split in listed) else 1
            listed = [row for row in listed if width == 1 or row[1]]
            rows = [row[:width] for row in (["file", "split"], *listed)]
    except (ValueError, RecursionError) as error:
        raise NotText(f"{path} is not valid JSON ({error}).") from None
    return list(enumerate(rows))


def _cell(value: Any) -> str:
    return "" if value is None else str(value).strip()


def _listed(content: Any, split: str | None, images: ImageIndex) -> Iterator[list[str]]:
    """Yield the images in {"train": [names]} or {name: "train"}, each with its split."""
    if isinstance(content, dict):
        for key, value in content.items():
            if isinstance(value, str) and split_of_cell(value) and images.named(key):
                yield [key, value]
            else:
                yield from _listed(value, split or (key if split_of_cell(key) else None), images)
    elif isinstance(content, list):
        for value in content:
            yield from _listed(value, split, images)
    elif isinstance(content, str) and not is_number(content) and images.named(content):
        yield [content, split or ""]


def headings(above: Rows, data: list[list[str]], at: int) -> tuple[int, list[str] | None]:
    """Return where the data begin, and the row above them that looks most like headings.

    A row of units, or that of a missing image, may lie between the headings and the data.

    Args:
        above: The rows above the first row that names an image.
        data: That row and some after it.
        at: The column of file names.
    """
    first, values, candidates = data[0], {pair for row in data for pair in enumerate(row)}, []
    for n_rows, (_, row) in enumerate(above, 1):
        row = ["", *row] if at == 0 and len(row) == len(first) - 1 else row  # as CelebA has it
        others = [cell for n, cell in enumerate(row) if n != at]
        filled = sum(bool(cell) for n, cell in enumerate(first) if n != at)
        named = [cell for cell in others if cell and not is_yes_or_no(spelled(cell))]
        if len(row) == len(first) and 2 * len(named) >= filled and "." not in row[at]:
            is_known = any(plain_heading(cell) in CLASS_HEADINGS + SPLIT_HEADINGS for cell in named)
            own = {cell for n, cell in enumerate(row) if n != at and (n, cell) not in values}
            n_names = sum(any(map(str.isalnum, cell)) for cell in own)
            candidates.append((is_known, n_names, n_rows, row))
    if not candidates:
        return len(above), None
    *_, n_rows, row = max(candidates)
    return n_rows, [one_spelling(cell) for cell in row]
