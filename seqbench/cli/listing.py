"""The scenario ids on one screen, however many there are."""

import textwrap
from collections import defaultdict
from collections.abc import Iterable

from seqbench.catalogue import Registration

_WIDTH, _MOST_LINES = 100, 14

Pattern = tuple[tuple[str, ...], ...]  # the choices for each word of an id


def patterns(ids: Iterable[str]) -> list[str]:
    """Such as Name-{A,B}-v0, which together stand for exactly these ids."""
    found: list[Pattern] = [tuple((word,) for word in each.split("-")) for each in ids]
    for place in range(1, max(map(len, found), default=0) - 1):
        merged: dict[object, list[Pattern]] = defaultdict(list)
        for each in found:
            merged[each[:place], each[place + 1 :] if place < len(each) - 1 else each].append(each)
        found = [
            (
                *first[:place],
                tuple(w for each in (first, *rest) for w in each[place]),
                *first[place + 1 :],
            )
            if rest
            else first
            for first, *rest in merged.values()
        ]
    return ["-".join(f"{{{','.join(w)}}}" if w[1:] else w[0] for w in each) for each in found]


def scenarios(known: Iterable[Registration]) -> list[str]:
    """Families that would not fit are given by their count of ids."""
    ids = defaultdict(list)
    for each in known:
        ids[each.family.name].append(each.id)
    lines: list[str] = []
    counted = []
    for name, own in ids.items():
        shown = patterns(own)
        if len(lines + shown) <= _MOST_LINES and max(map(len, shown)) <= _WIDTH + 20:
            lines += shown
        else:
            counted.append(f"{name} ({len(own):,} ids)")
    return lines + wrapped(counted, 2)


def wrapped(names: Iterable[str], most_lines: int) -> list[str]:
    return textwrap.wrap(", ".join(names), _WIDTH, max_lines=most_lines, break_on_hyphens=False)
