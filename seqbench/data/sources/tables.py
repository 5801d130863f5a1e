"""A table whose rows name image files, with their splits and their other columns."""

from collections import Counter
from dataclasses import dataclass
from pathlib import Path

from seqbench.data.sources import table_text
from seqbench.data.sources.image_files import ImageIndex, in_fixed_order
from seqbench.data.sources.labelled import one_spelling, plain_heading
from seqbench.data.sources.split_columns import split_column
from seqbench.data.sources.split_names import is_only_about_splits, split_in
from seqbench.errors import InputError


@dataclass(frozen=True, eq=False)
class ImageTable:
    """The rows of a table that name images, with their splits and their other columns."""

    path: Path
    files: list[Path]  # one for each row
    lines: list[int]
    columns: dict[str, list[str]]  # by heading, without those of the file and the split
    splits: list[str]  # of each row, if a column gives them
    named_split: str | None  # of all rows, if the table has a name such as train.csv
    unmatched: list[int]  # the lines that name no image
    has_headings: bool = True
    is_by_number: bool = False  # whether plain numbers name the images, perhaps by coincidence

    @property
    def gives_splits(self) -> bool:
        """Whether a column or the file's name says which split the rows belong to."""
        return bool(self.splits or self.named_split)

    def place(self, row: int) -> str:
        """Return a row's place for error messages, such as "Line 5 of labels.csv"."""
        return _place(self.path, self.lines[row])


def _place(path: Path, line: int) -> str:
    unit = "Record" if path.suffix.lower() in table_text.JSON_SUFFIXES else "Line"
    return f"{unit} {line} of {path}"


def split_of_table(path: Path, root: Path) -> str | None:
    """Return the split in a table's name, or in that of its folder as in lists/test/files.txt."""
    is_list_folder = path.parent != root and is_only_about_splits(path.parent.name)
    is_inside = is_list_folder and root in path.parents
    return split_in(path.stem) or (split_in(path.parent.name) if is_inside else None)


def read_table(path: Path, images: ImageIndex, folder_splits: dict[Path, str]) -> ImageTable | None:
    """Read a table, or return None if it names none of the images.

    Args:
        path: The table's file. It may have a title above its headings.
        images: The images that it may name.
        folder_splits: The images' splits by their folders, to tell apart images of one name.
    """
    rows, at = table_text.rows_and_file_column(path, images)
    if at is None:
        return None
    matches = [images.named(row[at]) if len(row) > at else [] for _, row in rows]
    first = next((n for n, found in enumerate(matches) if found), None)
    if first is None:
        return None
    sample = [row for _, row in rows[first : first + table_text.SAMPLE]]
    width = max(len(sample[0]), Counter(map(len, sample)).most_common(1)[0][0])
    sample[0] = (sample[0] + [""] * width)[:width]
    start, given = table_text.headings(rows[:first], sample, at)
    headings = given or _default_headings(path, width)
    if repeated := [name for name, n in Counter(filter(None, headings)).items() if n > 1]:
        raise InputError(f"{path} has two columns named {repeated[0]!r}. Rename one.")

    numbers = [n for n in range(start, len(rows)) if matches[n]]
    lines = [rows[n][0] for n in numbers]
    cells = [(rows[n][1] + [""] * width)[:width] for n in numbers]
    for n in numbers:
        if any(rows[n][1][width:]):
            raise InputError(
                f"{_place(path, rows[n][0])} has more cells than the table has columns."
            )
    columns = {
        name: [row[n] for row in cells]
        for n, name in enumerate(headings)
        # An empty column is passed over, unless it should have given the splits.
        if name and n != at and (any(row[n] for row in cells) or plain_heading(name) == "split")
    }
    named_split = split_of_table(path, images.root)
    split_headings, splits = split_column(columns, lambda k: _place(path, lines[k]), named_split)

    kept: dict[Path, int] = {}
    for k, n in enumerate(numbers):
        split = splits[k] if splits else named_split
        found = _narrowed(matches[n], cells[k], split, folder_splits)
        if len(found) > 1:
            raise InputError(
                f"{_place(path, lines[k])} could mean {found[0]} or {found[1]}. Give each "
                "image's path in the table."
            )
        earlier = kept.setdefault(found[0], k)
        if earlier != k and any(own[earlier] != own[k] for own in columns.values()):
            raise InputError(
                f"Lines {lines[earlier]} and {lines[k]} of {path} disagree on {cells[k][at]}."
            )
    files = in_fixed_order(kept)
    order = [kept[file] for file in files]
    return ImageTable(
        path,
        files,
        lines=[lines[k] for k in order],
        columns={
            h: [own[k] for k in order] for h, own in columns.items() if h not in split_headings
        },
        splits=[splits[k] for k in order] if splits else [],
        named_split=named_split,
        unmatched=[rows[n][0] for n in range(start, len(rows)) if not matches[n]],
        has_headings=given is not None,
        is_by_number=all(table_text.is_number(row[at]) for row in cells),
    )


def _default_headings(path: Path, width: int) -> list[str]:
    """CelebA's list_eval_partition.txt has no headings, and its second column is the split."""
    if width == 2 and "partition" in path.stem.lower():
        return ["column1", "partition"]
    return [f"column{n + 1}" for n in range(width)]


def _narrowed(
    found: list[Path], row: list[str], split: str | None, folder_splits: dict[Path, str]
) -> list[Path]:
    """Choose among images of one name by the row's split, and by a class that is a folder."""
    if len(found) > 1 and split:
        same = [file for file in found if folder_splits.get(file) == split]
        # Validation images are often listed in a table, and left in the training folder.
        trained = [file for file in found if folder_splits.get(file) == "train"]
        found = same or (trained if split == "validation" else []) or found
    if len(found) > 1:
        cells = {plain_heading(cell) for cell in row}
        shared = set.intersection(*({*file.parts} for file in found))
        own = [
            file
            for file in found
            if any(plain_heading(one_spelling(p)) in cells for p in {*file.parts[:-1]} - shared)
        ]
        found = own or found
    return found


def read_cub_splits(path: Path, images: ImageIndex) -> ImageTable | None:
    """Read CUB-200's train_test_split.txt, whose rows are an id from images.txt and 1 or 0."""
    listing = read_table(path.with_name("images.txt"), images, {})
    if listing is None or "column1" not in listing.columns:
        return None
    rows = (line.split() for line in table_text.read_text(path).splitlines())
    flags = {row[0]: row[1] for row in rows if len(row) == 2}
    splits = [{"1": "train", "0": "test"}.get(flags.get(n, "")) for n in listing.columns["column1"]]
    if None in splits:
        raise InputError(f"{path} must give 1 or 0 to each id in {listing.path}.")
    return ImageTable(path, listing.files, listing.lines, {}, [*filter(None, splits)], None, [])
