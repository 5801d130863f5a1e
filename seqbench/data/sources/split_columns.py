"""Finding the column that gives each image its split, in a table, an .npz file or a Dataset."""

from collections import Counter
from collections.abc import Callable

from seqbench.data.sources.labelled import is_yes, is_yes_or_no, plain_heading, spelled
from seqbench.data.sources.split_names import SPLIT_NAMES, split_of_cell
from seqbench.errors import InputError

SPLIT_HEADINGS = ("split", "splits", "set", "subset", "partition", "usage")
_NUMBERED = {"0": "train", "1": "validation", "2": "test"}  # as in CelebA


def split_column(
    columns: dict[str, list[str]], place: Callable[[int], str], otherwise: str | None = None
) -> tuple[list[str], list[str]]:
    """Return the headings that give the splits and each row's split, or two empty lists.

    Args:
        columns: The cells below each heading.
        place: Names a row in an error message, as in "Line 5 of labels.csv".
        otherwise: The split of the rows that a column such as `is_valid` does not mark.
    """
    found = {
        heading: _named_splits(cells, place)
        for heading, cells in columns.items()
        if _holds_splits(heading, cells)
    }
    for heading, splits in found.items():
        first = next(iter(found))
        if splits != found[first]:
            raise InputError(
                f"{place(0)} and the rows after it have different splits in the columns "
                f"{first!r} and {heading!r}. Keep one of these columns."
            )
    if found:
        return list(found), next(iter(found.values()))
    return _marked_splits(columns, place, otherwise)


def _holds_splits(heading: str, cells: list[str]) -> bool:
    counts = Counter(cells)
    splits = {cell: split_of_cell(cell) for cell in counts}
    n_named = sum(n for cell, n in counts.items() if splits[cell])
    if plain_heading(heading) in ("split", "splits", "partition"):
        return True
    if plain_heading(heading) in SPLIT_HEADINGS:  # "set" and "usage" have other meanings too
        return 2 * n_named > len(cells) or set(map(spelled, counts)) <= _NUMBERED.keys()
    named = set(splits.values()) - {None}
    return "train" in named and len(named) > 1 and n_named >= 0.8 * len(cells)


def _named_splits(cells: list[str], place: Callable[[int], str]) -> list[str]:
    counts, meanings = Counter(cells), {}
    for cell in counts:
        split = split_of_cell(cell) or _NUMBERED.get(spelled(cell))
        if split is None:
            raise InputError(
                f"{place(cells.index(cell))} has the split {cell!r}. Use train, val or test."
            )
        meanings[cell] = split
    numbers = Counter(map(spelled, cells))
    if numbers.keys() == {"0", "1"} and numbers["1"] > numbers["0"]:
        raise InputError(
            f"{place(0)} and the rows after it have the splits 0 and 1, and either could mean "
            "training. Write train, val or test in their place."
        )
    return [meanings[cell] for cell in cells]


def _marked_splits(
    columns: dict[str, list[str]], place: Callable[[int], str], otherwise: str | None
) -> tuple[list[str], list[str]]:
    """Read yes-or-no columns such as `is_train`, `is_valid`, or the pair `train` and `test`."""
    marks: dict[str, tuple[str, list[bool]]] = {}
    for heading, cells in columns.items():
        name = plain_heading(heading).removeprefix("is").removesuffix("image")
        if name in SPLIT_NAMES and all(is_yes_or_no(spelled(cell)) for cell in set(cells)):
            marks[heading] = SPLIT_NAMES[name], [is_yes(spelled(cell)) for cell in cells]
    if len(marks) == 1:
        [(heading, (_, marked))] = marks.items()
        name, is_mostly_yes = plain_heading(heading), 2 * sum(marked) > len(marked)
        is_vehicle = name == "train" and not is_mostly_yes
        is_quality = name == "isvalid" and is_mostly_yes
        if is_vehicle or is_quality or not name.startswith(("is", "train", "test")):
            return [], []
    marked_splits = {split for split, _ in marks.values()}
    free = (each for each in (otherwise, "train", "test") if each and each not in marked_splits)
    unmarked, splits = next(free, None), []
    for row, answers in enumerate(zip(*(marked for _, marked in marks.values()), strict=True)):
        own = [split for (split, _), yes in zip(marks.values(), answers, strict=True) if yes]
        if not own and unmarked:
            own = [unmarked]
        if len(own) != 1:
            raise InputError(
                f"{place(row)} must have a yes in exactly one of the columns {', '.join(marks)}."
            )
        splits.append(own[0])
    return list(marks), splits
