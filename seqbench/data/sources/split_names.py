"""Recognising the splits in the names of folders, files, arrays and table cells."""

import re

# A split such as "eval", whose name does not say whether it is for validation or for the test.
HELD_OUT = "held-out"

SPLIT_NAMES = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("val", "valid", "validation", "dev"), "validation"),
    **dict.fromkeys(("test", "testing"), "test"),
    **dict.fromkeys(("eval", "evaluation", "holdout", "heldout"), HELD_OUT),
}
_SPLIT_WORD = "|".join(sorted(SPLIT_NAMES, key=len, reverse=True))
_FILLER = "set|data|images?|imgs?|list|labels?|files?|ids?|idx|indices|names|annotations?"
_ABOUT_SPLITS = {"split", "splits", "partition", "partitions", "setid"}


def words(name: str) -> list[str]:
    """Return the words of a name such as `seg_train`, `TestSet` or `trainval`, in lower case."""
    found: list[str] = []
    for word in re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", name):
        joined = re.fullmatch(f"({_SPLIT_WORD})({_SPLIT_WORD}|{_FILLER}|split)?", word.lower())
        found += filter(None, joined.groups()) if joined else [word.lower()]
    return found


def _splits_in(name: str) -> set[str]:
    return {SPLIT_NAMES[word] for word in words(name) if word in SPLIT_NAMES}


def is_train_and_validation(name: str) -> bool:
    """Return whether a name such as `trainval` stands for both of these splits together."""
    return _splits_in(name) == {"train", "validation"}


def split_in(name: str) -> str | None:
    """Return the split that a name mentions, or None if it mentions none or several."""
    if is_train_and_validation(name):
        return "train"
    found = _splits_in(name)
    return found.pop() if len(found) == 1 else None


def mentions_splits(name: str) -> bool:
    """Return whether a name mentions a split, or has a word such as "partition"."""
    return bool(_splits_in(name) or _ABOUT_SPLITS.intersection(words(name)))


def is_only_about_splits(name: str) -> bool:
    """Return True for `train_images` or `splits`, and False for `test_tube` or `train_log`."""
    others = set(words(name)) - SPLIT_NAMES.keys() - _ABOUT_SPLITS
    return mentions_splits(name) and all(re.fullmatch(_FILLER, word) for word in others)


def without_split(name: str) -> str:
    """Return what `train1` and `test1` have in common, and `test2` has not."""
    return re.sub(_SPLIT_WORD, "", name.lower())


def split_of_cell(cell: str) -> str | None:
    """Return the split that a value in a table or an array names, or None."""
    plain = re.sub(r"[\W_]", "", cell.lower()).removesuffix("set")
    # FER-2013 has a public test set, which is used for validation, and a private one.
    more = {"publictest": "validation", "privatetest": "test", "trainval": "train"}
    return SPLIT_NAMES.get(plain) or more.get(plain)
