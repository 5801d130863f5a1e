"""Finding the tables that belong to a folder of images."""

import re
from contextlib import suppress
from pathlib import Path

from seqbench.data.sources import table_text
from seqbench.data.sources.image_files import ImageIndex, inner, is_image
from seqbench.data.sources.labelled import plain_heading
from seqbench.data.sources.split_names import (
    is_only_about_splits,
    mentions_splits,
    split_in,
    split_of_cell,
    words,
)
from seqbench.data.sources.tables import ImageTable, read_cub_splits, read_table
from seqbench.errors import InputError
from seqbench.notices import log

_NOT_LABELS = {"readme", "license", "licence", "submission", "samplesubmission"}
_OUTPUTS = {"log", "prediction", "predictions", "preds", "results"}  # as in test_results.csv
_LABEL_WORDS = {"label", "labels", "attr", "attributes", "annotations", "metadata", "classes"}
_LIST_FOLDERS = {"meta", "labels", "lists", "annotations", "metadata", "imagesets"}
_UNREAD = {*table_text.SPREADSHEETS, ".mat", ".npy", ".npz", ".pkl"}


class TableSearch:
    """Reads the tables in a folder and below it.

    Args:
        files: Every file below the folder.
        images: The images among them.
        folder_splits: The splits that folders give to the images.
        has_class_folders: Whether the images have classes without any table.
    """

    def __init__(
        self,
        files: list[Path],
        images: ImageIndex,
        folder_splits: dict[Path, str],
        has_class_folders: bool,
    ) -> None:
        self._images, self._folder_splits = images, folder_splits
        self._has_class_folders = has_class_folders
        self._below: dict[Path, ImageIndex] = {}
        root = images.root
        self._tops = {root, inner(root), *(p for p in inner(root).parents if root in p.parents)}
        self._files = [file for file in files if not (is_image(file) or _is_unrelated(file))]
        self.paths = [file for file in self._files if self._may_be_table(file)]

    def inside(self, paths: list[Path] | None = None) -> list[ImageTable]:
        """Read the tables in the folder and below it that name some of the images."""
        found = []
        for path in self.paths if paths is None else paths:
            try:
                table = self.read(path)
            except InputError as error:
                if self._is_needed(path, error):
                    raise
                log.warning("Left out a file that could not be read as a table. %s", error)
                continue
            if table and not self._is_coincidence(table):
                found.append(table)
        return found

    def read(self, path: Path) -> ImageTable | None:
        """Read one file as a table, or return None if it names none of the images."""
        images = self._images_for(path)
        if path.name == "train_test_split.txt" and path.with_name("images.txt").is_file():
            return read_cub_splits(path, images)
        return read_table(path, images, self._folder_splits)

    def require_no_unread_splits(self, tables: list[ImageTable]) -> None:
        """Refuse to draw splits at random if a file that could not be used seems to give them."""
        used = {table.path for table in tables}
        for path in self._files:
            if path in used or self._images.has_stem(path.stem):
                continue
            if path.suffix.lower() in _UNREAD and is_only_about_splits(path.stem):
                raise InputError(
                    f"{path} seems to give the splits, but its format is not read. Save them as "
                    "a CSV with the columns file and split, or move the file away."
                )
            if path in self.paths and (is_only_about_splits(path.stem) or _has_split_cells(path)):
                raise InputError(
                    f"{path} seems to give the splits, but it names none of the images. Give "
                    "their file names in it, or move it away."
                )
            if path in self.paths and path.suffix.lower() == ".csv" and not path.stat().st_size:
                raise InputError(f"The table {path} is empty. Save it again, or remove it.")
            if path.suffix.lower() in table_text.SPREADSHEETS and path.parent in self._tops:
                log.warning("%s is not read. If it has labels or splits, save it as CSV.", path)

    def about_splits(self, paths: list[Path]) -> list[Path]:
        """Return the files that mention splits in their paths or in most of their lines."""
        root = self._images.root
        return [
            path
            for path in paths
            if any(map(mentions_splits, path.relative_to(root).parts)) or _has_split_cells(path)
        ]

    def own_tables(self) -> list[Path]:
        """Return the files that are surely meant as tables, unlike notes.txt."""
        return [
            p for p in self.paths if p.suffix.lower() in (".csv", ".tsv") or has_telling_name(p)
        ]

    def _images_for(self, path: Path) -> ImageIndex:
        """Return the images that a table may name: those of the nearest folder that has any."""
        for folder in path.parents:
            if folder in self._tops or self._images.root not in folder.parents:
                break
            if folder not in self._below:
                depth = len(folder.parts)
                own = [file for file in self._images.files if file.parts[:depth] == folder.parts]
                self._below[folder] = ImageIndex(own, folder)
            if self._below[folder].files:
                return self._below[folder]
        return self._images

    def _may_be_table(self, path: Path) -> bool:
        """Leave out the notes that some data sets have for each image or in each class folder."""
        if not is_table_format(path):
            return False
        if path.parent in self._tops and has_telling_name(path):
            return True
        is_in_place = path.parent in self._tops or is_only_about_splits(path.parent.name)
        is_in_place |= is_list_folder(path.parent) and path.suffix.lower() == ".csv"
        return (is_in_place or has_telling_name(path)) and not self._images.has_stem(path.stem)

    def _is_needed(self, path: Path, error: InputError) -> bool:
        """Return whether an error in a file must stop the run, since the file may matter."""
        if mentions_splits(path.stem):
            return True
        if isinstance(error, table_text.NotText):
            return path.suffix.lower() in (".csv", ".tsv") or (
                not self._has_class_folders and path.suffix.lower() == ".txt"
            )
        if not self._has_class_folders:
            return path.parent in self._tops or path.suffix.lower() != ".json"
        return _has_split_cells(path)

    def _is_coincidence(self, table: ImageTable) -> bool:
        """The numbers in a list of classes or of epochs can equal the names of a few images."""
        is_about_splits = table.splits or is_only_about_splits(table.path.stem)
        is_small = 2 * len(table.files) < len(self._images_for(table.path).files)
        is_bare = not (table.columns or table.gives_splits)
        return is_bare or (
            self._has_class_folders and table.is_by_number and is_small and not is_about_splits
        )


def is_table_format(path: Path) -> bool:
    """Return whether a file has a table's extension, and no name such as README or train_log."""
    return path.suffix.lower() in table_text.SUFFIXES and not _is_unrelated(path)


def _is_unrelated(path: Path) -> bool:
    unrelated = _NOT_LABELS | _OUTPUTS if mentions_splits(path.stem) else _NOT_LABELS
    return not unrelated.isdisjoint(words(path.stem))


def has_telling_name(path: Path) -> bool:
    """Return whether a file's name suggests that it has labels or splits."""
    return mentions_splits(path.stem) or bool(_LABEL_WORDS.intersection(words(path.stem)))


def is_list_folder(folder: Path) -> bool:
    """Return whether a folder's name, such as `meta` or `splits`, suggests that it has tables."""
    is_named = is_only_about_splits(folder.name) and not split_in(folder.name)  # as `splits` is
    return is_named or folder.name.lower() in _LIST_FOLDERS


def _has_split_cells(path: Path) -> bool:
    """Return whether most lines of a file have a cell such as `train`."""
    with suppress(table_text.NotText):
        lines = table_text.read_text(path).splitlines()
        rows = [re.split(r"[,;:|\s]+", line) for line in lines]
        has_heading = any(plain_heading(cell) == "split" for row in rows[:1] for cell in row)
        n_named = sum(any(map(split_of_cell, row)) for row in rows)
        is_csv = path.suffix.lower() in (".csv", ".tsv")
        return (has_heading and is_csv) or (len(rows) > 3 and 2 * n_named > len(rows))
    return False
