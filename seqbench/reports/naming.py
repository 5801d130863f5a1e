"""What figures and tables call each group, and the reader's choice of methods and their names.

A group's own labels identify it exactly, with digests. The names here are for print.
"""

import re
from collections import defaultdict
from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import replace
from string import ascii_uppercase

from seqbench.errors import InputError, unknown
from seqbench.records.groups import Group, Naming
from seqbench.text import labelled, printable

Methods = str | Iterable[str] | None
Names = Mapping[str, str] | None

_MOST_SETTINGS = 3  # that a label lists to tell two versions of an agent apart
_LONGEST_NAME = 100
_DIGEST = re.compile(r"[@#][0-9a-f]{8,}\b| [0-9a-f]{8}(?=>|$)|…[0-9a-f]{8}/")
_ONLY_A_DIGEST = re.compile(r"(?=.*\d)[0-9a-f]{8,}")


def _without_digests(text: str) -> str:
    return _DIGEST.sub("", text)


def words(options: Mapping[str, object]) -> tuple[str, ...]:
    """Return each option as a printable "name=value", without digests."""
    return tuple(_without_digests(printable(f"{k}={v}")) for k, v in sorted(options.items()))


def _short_names(groups: Sequence[Group]) -> dict[str, str]:
    """Shorten names such as replay+my_method.py:Clip to replay+Clip, unless two would be equal."""
    short = {
        name: re.sub(r"[^+:]+:(\w+\.(<locals>\.)?)*(?=\w)", "", name)
        for name in (group.first.agent.name for group in groups)
    }
    taken = [*short.values()]
    return {name: printable(s if taken.count(s) == 1 else name) for name, s in short.items()}


def _telling_settings(group: Group, groups: Sequence[Group]) -> dict[str, object]:
    """Return the settings in which versions of this agent differ, as after a changed default."""
    own = group.first.agent
    versions = [
        other.settings
        for other in (each.first.agent for each in groups)
        if (other.name, other.options, other.earlier_rule)
        == (own.name, own.options, own.earlier_rule)
    ]
    differing = [
        key
        for key in sorted({key for each in versions for key in each})
        if any(each.get(key) != versions[0].get(key) for each in versions)
        and not any(_is_digest(each.get(key)) for each in versions)
    ]
    if "optimiser" in differing:  # its defaults differ with it
        differing = [key for key in differing if key in ("optimiser", "lr")]
    shown = differing if len(differing) <= _MOST_SETTINGS else []
    telling = {key: own.settings[key] for key in shown if own.settings.get(key) is not None}
    return telling | ({"rule": own.earlier_rule} if group.is_outdated else {})


def _is_digest(value: object) -> bool:
    return isinstance(value, str) and bool(_ONLY_A_DIGEST.fullmatch(value))


def _letters(labels: Sequence[Hashable], exact: Sequence[str], word: str) -> list[tuple[str, ...]]:
    """Return for each label a word that tells it from equal labels with another meaning."""
    meanings = defaultdict(set)
    for label, meaning in zip(labels, exact, strict=True):
        meanings[label].add(meaning)
    found: list[tuple[str, ...]] = []
    for label, meaning in zip(labels, exact, strict=True):
        n, many = sorted(meanings[label]).index(meaning), len(meanings[label])
        letter = ascii_uppercase[n] if many <= len(ascii_uppercase) else n + 1
        found.append((f"({word} {letter})",) if many > 1 else ())
    return found


def namings(groups: Sequence[Group]) -> list[Naming]:
    """Return the names that `presented` gave the groups, or the shortest that tell them apart."""
    if len(given := [group.naming for group in groups if group.naming]) == len(groups):
        return given
    short = _short_names(groups)
    methods = [
        (short[g.first.agent.name], *words(g.first.agent.options | _telling_settings(g, groups)))
        for g in groups
    ]
    scenarios = [(g.first.scenario, *words(g.first.options)) for g in groups]
    variants = _letters(methods, [g.agent for g in groups], "variant")
    data = _letters(scenarios, [g.scenario for g in groups], "data")
    return [
        Naming(method[0], method[1:] + variant, scenario[1:] + own_data)
        for method, variant, scenario, own_data in zip(
            methods, variants, scenarios, data, strict=True
        )
    ]


def presented(groups: Sequence[Group], methods: Methods = None, names: Names = None) -> list[Group]:
    """Return the groups of the chosen methods in their order, each with its `naming` set."""
    named = [
        group if group.naming is naming else replace(group, naming=naming)
        for group, naming in zip(groups, namings(groups), strict=True)
    ]
    places = _places(named, methods)
    chosen = sorted(places, key=places.__getitem__) if places else named
    renamed = _renamed(named, chosen, names)
    if not (places or renamed):
        return named
    shown = [
        replace(g, naming=replace(renamed.get(g, _naming(g)), place=places.get(g))) for g in chosen
    ]
    meanings: dict[tuple[str, str], str] = {}
    for group in shown:
        other = meanings.setdefault((group.first.scenario, method(group)), group.agent)
        if other != group.agent:
            raise InputError(
                f"{other} and {group.agent} would both be shown as {method(group)!r}. Give them "
                "different names."
            )
    return shown


def _naming(group: Group) -> Naming:
    return namings([group])[0]


def place(group: Group) -> int:
    """Return the group's position among the methods, or 0 if the reader chose no order."""
    return (group.naming and group.naming.place) or 0


def method(group: Group) -> str:
    """Return the printed name of the group's method, with its options."""
    naming = _naming(group)
    return " ".join([naming.agent, *naming.options])


def scenario(group: Group) -> str:
    """Return the printed name of the group's scenario, with its options."""
    return " ".join([printable(group.first.scenario), *_naming(group).conditions])


def title(group: Group) -> str:
    """Return the printed names of the group's scenario and method."""
    return f"{scenario(group)}, {method(group)}"


def network(group: Group, among: Sequence[Group]) -> str:
    """Return a name for the group's network that tells it from the other groups' networks."""
    exact = [each.network or "an unknown network" for each in (group, *among)]
    short = [*map(_without_digests, exact)]
    return " ".join([short[0], *_letters(short, exact, "layers")[0]])


def _agent_names(group: Group) -> tuple[str, str]:
    return _naming(group).agent, group.first.agent.name


def _labels(group: Group) -> tuple[str, ...]:
    return method(group), group.agent, labelled(group.first.agent.name, group.first.agent.options)


def _printed_labels(groups: Sequence[Group]) -> dict[Group, str]:
    """Return the label that each group has in a figure of all the groups on its scenario."""
    by_scenario = defaultdict(list)
    for group in groups:
        by_scenario[group.first.scenario].append(group)
    return {
        group: label
        for own in by_scenario.values()
        for group, label in zip(own, told_apart(own)[0], strict=True)
    }


def _selected(groups: Sequence[Group], key: object) -> list[Group]:
    """Return the groups with this full label, or else with this agent or this printed label."""
    printed = _printed_labels(groups)
    for spellings in (_labels, _agent_names, lambda group: (printed[group],)):
        if isinstance(key, str) and (found := [g for g in groups if key in spellings(g)]):
            return found
    raise unknown("method", key, map(method, groups))


def _places(groups: Sequence[Group], methods: Methods) -> dict[Group, int]:
    if methods is None:
        return {}
    keys = (
        [*methods] if isinstance(methods, Iterable) and not isinstance(methods, str) else [methods]
    )
    if not keys:
        raise InputError("No method is chosen. Name at least one, or leave `methods` out.")
    places: dict[Group, int] = {}
    for number, key in enumerate(keys):
        places = dict.fromkeys(_selected(groups, key), number) | places
    return places


def _renamed(groups: Sequence[Group], chosen: Sequence[Group], names: Names) -> dict[Group, Naming]:
    if not isinstance(names, Mapping | None):
        raise InputError('Give names as a dict, such as {"finetune": "Fine-tuning"}.')
    by_agent: dict[Group, Naming] = {}
    by_label: dict[Group, Naming] = {}
    for key, name in (names or {}).items():
        selected = _selected(groups, key)
        if not isinstance(name, str) or not 0 < len(name.strip()) <= _LONGEST_NAME:
            raise InputError(f"The name of {key} must be text of 1 to {_LONGEST_NAME} characters.")
        name = printable(name.strip())
        if own := [group for group in chosen if key in _agent_names(group)]:
            several = len({*map(method, own)}) > 1  # which their options must still tell apart
            for group in own:
                options = _naming(group).options if several else ()
                by_agent[group] = replace(_naming(group), agent=name, options=options)
        else:
            by_label |= {g: replace(_naming(g), agent=name, options=()) for g in selected}
    return by_agent | by_label


def parse_names(pairs: Iterable[str], groups: Sequence[Group]) -> dict[str, str]:
    """Return the names given as METHOD=NAME, where either side may hold an equals sign."""
    printed = _printed_labels(presented(groups))
    known = {key for g, label in printed.items() for key in (label, *_labels(g), *_agent_names(g))}
    names = {}
    for pair in pairs:
        cuts = [sign.start() for sign in re.finditer("=", pair)]
        if not cuts:
            raise InputError(f"--name takes METHOD=NAME, not {pair!r}.")
        cut = max((each for each in cuts if pair[:each] in known), default=cuts[0])
        names[pair[:cut]] = pair[cut + 1 :]
    return names


def told_apart(groups: Sequence[Group]) -> tuple[list[str], str]:
    """Return a label for each group with only what differs, and a sentence on what all share."""
    every = namings(groups)
    in_all = [w for w in every[0].options if all(w in n.options for n in every)]
    options = in_all if len(every) > 1 else []
    conditions = [w for w in every[0].conditions if all(w in n.conditions for n in every)]
    labels = [
        " ".join(
            [
                naming.agent,
                *(word for word in naming.options if word not in options),
                *(word for word in naming.conditions if word not in conditions),
            ]
        )
        for naming in every
    ]
    shared = " ".join(options + conditions)
    return labels, f"All with {shared}." if shared else ""


def method_rows(groups: Sequence[Group]) -> list[tuple[str, str]]:
    """Return each group's row in a table of methods by scenarios, and the options for its cell.

    A method that was tuned for each scenario has one row, and each cell names its own options.
    An option in which two runs of the method on one scenario differ gives each value a row.
    """
    every, rivals = namings(groups), defaultdict(list)
    for group, own in zip(groups, every, strict=True):
        rivals[own.agent, own.conditions, group.first.scenario].append(set(own.options))
    swept: dict[Hashable, set[str]] = defaultdict(set)
    for (agent, conditions, _), settings in rivals.items():
        differing = set.union(*settings) - set.intersection(*settings)
        swept[agent, conditions] |= {word.partition("=")[0] for word in differing}

    rows = []
    for group, own in zip(groups, every, strict=True):
        # A word that is no option of the run, such as "(variant A)", marks another version.
        tuned = group.first.agent.options.keys() - swept[own.agent, own.conditions]
        fixed = tuple(word for word in own.options if word.partition("=")[0] not in tuned)
        rows.append((own.agent, own.conditions, fixed))
    shared: dict[Hashable, set[str]] = {}
    for row, own in zip(rows, every, strict=True):
        shared.setdefault(row, set(own.options)).intersection_update(own.options)

    labelled_by_row, in_cells = [], []
    for group, own, row in zip(groups, every, rows, strict=True):
        options = tuple(word for word in own.options if word in shared[row])
        labelled_by_row.append(replace(group, naming=replace(own, options=options)))
        in_cells.append(" ".join(word for word in own.options if word not in options))
    return [*zip(told_apart(labelled_by_row)[0], in_cells, strict=True)]


def keys(groups: Sequence[Group]) -> list[str]:
    """Return sentences that say which runs each lettered variant stands for."""
    found = []
    for group, naming in zip(groups, namings(groups), strict=True):
        if naming.options and naming.options[-1].startswith("(variant"):
            digests = {k: v for k, v in group.identity.parts.items() if k in ("code", "sources")}
            exact = labelled("", digests | {"agent_version": group.identity.version})
            found.append(f"{' '.join([naming.agent, *naming.options])} has{exact}.")
        if naming.conditions and naming.conditions[-1].startswith("(data"):
            found.append(f"{naming.conditions[-1][1:-1].replace('d', 'D', 1)} is {group.scenario}.")
    return [*dict.fromkeys(found)]
