"""A table that gives each image file its class or its attributes: a CSV, or CelebA's list."""

import csv
import io
import re
import unicodedata
from collections import Counter, defaultdict
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

import numpy as np

from seqbench.data.sources.labelled import (
    SPLIT_NAMES,
    Label,
    is_yes_or_no,
    one_spelling,
    presence,
    spelled,
    split_in,
    whole_number,
)
from seqbench.errors import InputError
from seqbench.notices import log

SUFFIXES = (".csv", ".tsv", ".txt")
_MOST_BYTES = 2**29
_CLASS_HEADINGS = ("label", "labels", "class", "class_name", "classname", "category", "target")
_SPLIT_HEADINGS = ("split", "set", "subset", "partition", "usage")
_NUMBERED_SPLITS = {"0": "train", "1": "validation", "2": "test"}  # as CelebA has them
_MISSING = re.compile(r"|NaN|nan|#?[Nn]/[Aa]|#[A-Z/0]+[!?]")  # as pandas and spreadsheets write it
_SAMPLE = 200  # rows from which the separator and the column of file names are found


class Files:
    """Image files by each name that a table might give them: any end of the path, or its stem."""

    def __init__(self, files: list[Path], root: Path) -> None:
        self.all, self._root = files, root
        self._by_name: dict[str, list[Path]] = defaultdict(list)
        for file in files:
            parts = PurePosixPath(one_spelling(file.relative_to(root).as_posix())).parts
            for start in range(len(parts)):
                name = "/".join(parts[start:])
                for each in (name, name.rpartition(".")[0]):
                    self._by_name[each].append(file)

    def named(self, cell: str) -> list[Path]:
        """A cell's path may begin with folders of another machine."""
        parts = one_spelling(cell).replace("\\", "/").split("/")
        names = ("/".join(parts[start:]) for start in range(len(parts)))
        return next((self._by_name[name] for name in names if name in self._by_name), [])

    def split_of(self, file: Path) -> str | None:
        return next(filter(None, map(split_in, file.relative_to(self._root).parts[:-1])), None)


@dataclass(frozen=True)
class Table:
    path: Path
    files: list[Path]  # one for each row
    lines: list[int]
    splits: list[str | None]
    columns: dict[str, list[str]]  # by heading, without those of the file and the split
    unmatched: list[int]  # lines that name no image

    @property
    def has_classes(self) -> bool:
        return any(name.lower() in _CLASS_HEADINGS for name in self.columns)

    def partition(self) -> dict[Path, str | None]:
        """Of a table that has nothing but each image's split, with or without a heading."""
        splits = self.splits
        for cells in self.columns.values():
            splits = [_split(c, self.path, n) for c, n in zip(cells, self.lines, strict=True)]
        return dict(zip(self.files, splits, strict=True))

    def classes(self) -> list[Label]:
        named = [name for name in self.columns if name.lower() in _CLASS_HEADINGS]
        candidates = named or list(self.columns)
        if len(candidates) != 1:
            raise InputError(
                f"{self.path} has the columns {', '.join(self.columns):.200}. Name the one with "
                "the classes 'label'."
            )
        cells = [one_spelling(cell) for cell in self.columns[candidates[0]]]
        numbers = [*filter(None, map(whole_number, cells))]
        if len(numbers) == len(cells) and not re.fullmatch("[0-9]+", "".join(cells)):
            cells = numbers
        spellings: dict[str, tuple[int, str]] = {}
        for line, cell in zip(self.lines, cells, strict=True):
            if _MISSING.fullmatch(cell):
                raise InputError(
                    f"Line {line} of {self.path} has no class ({cell!r}). "
                    "Give one, or drop the row."
                )
            first, other = spellings.setdefault(_loosely(cell), (line, cell))
            if other != cell:
                raise InputError(
                    f"Lines {first} and {line} of {self.path} have the classes {other!r} and "
                    f"{cell!r}. Spell them alike if they are one class, or else rename one."
                )
        return [*cells]

    def attribute_names(self) -> list[str]:
        """The columns that are yes or no wherever they are filled in, or nearly so."""

        def is_attribute(cells: list[str]) -> bool:
            filled = Counter(filter(None, map(spelled, cells)))
            odd = sum(n for answer, n in filled.items() if not is_yes_or_no(answer))
            return odd < 0.2 * filled.total()

        names = [name for name, cells in self.columns.items() if is_attribute(cells)]
        return [name for name in names if name.lower() not in _CLASS_HEADINGS or len(names) > 1]

    def attributes(self, names: list[str]) -> list[Label]:
        found = []
        for name in names:
            answers = [spelled(cell) for cell in self.columns[name]]
            odd = next((row for row, each in enumerate(answers) if not is_yes_or_no(each)), None)
            line = "" if odd is None else f", in line {self.lines[odd]},"
            checked = answers if odd is None else answers[odd : odd + 1]
            found.append(presence(checked, f"The column {name!r} of {self.path}{line}"))
        if others := [name for name in self.columns if name not in names]:
            log.warning("Left out these columns, which are not yes or no: %s.", ", ".join(others))
        return list(np.stack(found, 1))


def _loosely(name: str) -> str:
    """Without what a slip in typing changes. Single letters may differ by their case alone."""
    name = unicodedata.normalize("NFKC", name).rstrip(".\0") or name
    return name.casefold() if name[1:] else name


def read_table(path: Path, files: Files) -> Table | None:
    """None if it names none of the files. Titles above the headings are passed over."""
    rows, at = _rows_and_file_column(path, files)
    if at is None:
        return None

    def images(row: list[str]) -> list[Path]:
        return files.named(row[at]) if len(row) > max(at, 1) else []

    first = next(n for n, (_, row) in enumerate(rows) if images(row))
    sample = [row for _, row in rows[first : first + _SAMPLE]]
    width, (start, headings) = len(sample[0]), _headings(rows[:first], sample, at)
    if repeated := [name for name, n in Counter(filter(None, headings)).items() if n > 1]:
        raise InputError(f"{path} has two columns named {repeated[0]!r}. Rename one.")
    split_at = next((n for n, name in enumerate(headings) if name.lower() in _SPLIT_HEADINGS), None)

    kept: dict[Path, tuple[int, list[str], str | None]] = {}
    unmatched = []
    for line, row in rows[start:]:
        if not (found := images(row)):
            unmatched.append(line)
            continue
        if any(row[width:]):
            raise InputError(f"Line {line} of {path} has more cells than the table has columns.")
        row = (row + [""] * width)[:width]
        split = split_in(path.stem) if split_at is None else _split(row[split_at], path, line)
        if len(found) > 1:
            found = [file for file in found if split and files.split_of(file) == split] or found
        if len(found) > 1:
            raise InputError(
                f"Line {line} of {path} could mean {found[0]} or {found[1]}. Give each image's "
                "path in the table, or a column named split."
            )
        earlier = kept.setdefault(found[0], (line, row, split or files.split_of(found[0])))
        if earlier[1] != row:
            raise InputError(f"Lines {earlier[0]} and {line} of {path} disagree on {row[at]}.")

    # Not by the rows' order, nor by that of paths, which differs from one system to another.
    order = sorted(kept, key=lambda file: [*map(one_spelling, file.parts)])
    lines, cells, splits = zip(*(kept[file] for file in order), strict=True)
    columns = {
        name: [row[n] for row in cells]
        for n, name in enumerate(headings)
        if name and n not in (at, split_at)
    }
    return Table(path, order, list(lines), list(splits), columns, unmatched)


Rows = list[tuple[int, list[str]]]  # each with its line
Hits = dict[tuple[Path, str], bool]  # a column's cells that name a file, and whether by no number


def _rows_and_file_column(path: Path, files: Files) -> tuple[Rows, int | None]:
    if path.stat().st_size > _MOST_BYTES:
        raise InputError(f"{path} is larger than the limit of {_MOST_BYTES // 2**20} MB.")
    try:
        text = path.read_text("utf-8-sig")
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text. Save it as CSV UTF-8.") from None
    best: tuple[tuple[int, int], str, dict[int, Hits]] = (0, 0), "", {}
    lines = text.splitlines()
    sample = "\n".join(lines[:: min(len(lines), len(files.all)) // _SAMPLE + 1])
    for separator in ",;\t| ":
        hits: dict[int, Hits] = defaultdict(dict)
        for line in sample.splitlines():
            for _, row in _rows(line, separator, path):
                for n, cell in enumerate(row if len(row) > 1 else ()):
                    if found := files.named(cell):
                        hits[n][found[0], cell] = not cell.isdecimal()
        if (merit := max(map(_merit, hits.values()), default=(0, 0))) > best[0]:
            best = merit, separator, hits
    merit, separator, hits = best
    fitting = [n for n in hits if _merit(hits[n]) == merit]
    if len({tuple(file for file, _ in hits[n]) for n in fitting}) > 1:
        raise InputError(f"Two columns of {path} could name the images. Give whole file names.")
    return (_rows(text, separator, path), fitting[0]) if fitting else ([], None)


def _merit(hits: Hits) -> tuple[int, int]:
    """Row numbers and labels may look like the stems of files that are named by number."""
    return sum(hits.values()), len(hits)


def _rows(text: str, separator: str, path: Path) -> Rows:
    if separator == " ":
        rows = list(enumerate((line.split() for line in text.splitlines()), 1))
    else:
        reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True)
        try:
            rows = [(reader.line_num, [cell.strip() for cell in row]) for row in reader]
        except csv.Error as error:
            raise InputError(f"Line {reader.line_num} of {path} is not CSV ({error}).") from None
    return [(line, row) for line, row in rows if any(row)]


def _headings(above: Rows, data: list[list[str]], at: int) -> tuple[int, list[str]]:
    """Where the data begin, and the row above them that looks most like headings.

    A row of units, or that of a missing image, may lie between the two.
    """
    first, values, candidates = data[0], {pair for row in data for pair in enumerate(row)}, []
    for n_rows, (_, row) in enumerate(above, 1):
        row = ["", *row] if at == 0 and len(row) == len(first) - 1 else row  # as CelebA has it
        others = [cell for n, cell in enumerate(row) if n != at]
        filled = sum(bool(cell) for n, cell in enumerate(first) if n != at)
        named = [cell for cell in others if cell and not is_yes_or_no(spelled(cell))]
        if len(row) == len(first) and 2 * len(named) >= max(filled, 1) and "." not in row[at]:
            is_known = any(cell.lower() in _CLASS_HEADINGS + _SPLIT_HEADINGS for cell in named)
            own = {cell for n, cell in enumerate(row) if n != at and (n, cell) not in values}
            n_names = sum(any(map(str.isalnum, cell)) for cell in own)
            candidates.append((is_known, n_names, n_rows, row))
    if candidates:
        *_, n_rows, row = max(candidates)
        return n_rows, [one_spelling(cell) for cell in row]
    return len(above), [f"column{n + 1}" if cell else "" for n, cell in enumerate(first)]


def _split(cell: str, path: Path, line: int) -> str:
    split = (SPLIT_NAMES | _NUMBERED_SPLITS).get(cell.lower())
    if split is None:
        raise InputError(f"Line {line} of {path} has the split {cell!r}. Use train, val or test.")
    return split
