"""The score of one run."""

import json
from typing import Any, NoReturn
from weakref import WeakValueDictionary

from seqbench.catalogue import find_family, registrations
from seqbench.errors import InputError
from seqbench.family import Family, Scores
from seqbench.notices import say_once
from seqbench.records.record import Record
from seqbench.text import printable


class _Absent(Family):
    """Stands in for a family that is not installed, with the plain scores and figures."""

    def plan(self, scenario: Any, seed: int) -> NoReturn:
        raise AssertionError("Its ids are not registered.")


_ABSENT = _Absent()
_validated: WeakValueDictionary[int, Record] = WeakValueDictionary()


class _PlainScores(dict[str, Any]):
    def __missing__(self, key: str) -> NoReturn:
        raise _MissingScore(f"There is no score {key!r}. {self['incomplete']}")


class _MissingScore(InputError, KeyError):
    __str__ = InputError.__str__


def own_family(record: Record) -> Family | None:
    """Return the family that made the record, or None if its package is not installed."""
    known = registrations().get(record.scenario)
    if known and (known.family.name, known.package) == (record.family, record.package):
        return known.family
    return find_family(record.family, record.package)


def family_of(record: Record) -> Family:
    """Return the record's family, or raise `InputError` if that finds the record damaged."""
    family = own_family(record)
    if family and id(record) not in _validated:
        try:
            family.validate(record)
        except ValueError as error:
            run = f"{record.scenario}, {record.agent.name}, seed {record.seed}"
            raise InputError(
                printable(
                    f"The record of {run} is damaged ({error}). Restore it, or repeat the run."
                )
            ) from None
        _validated[id(record)] = record
    return family or _ABSENT


def absence(record: Record) -> str | None:
    """Return a notice if the record's family is not installed, and otherwise None."""
    if own_family(record):
        return None
    advice = "Install it, or name its file with --import."
    needed = f"{record.package}. {advice}" if record.package else "a later seqbench. Upgrade it."
    return printable(f"The {record.family} family's own scores need {needed}")


def score(record: Record) -> Scores:
    """Return a run's metrics as plain JSON values. docs/metrics.md lists the keys."""
    if not isinstance(record, Record):
        raise InputError(f"score takes a record, not a {type(record).__name__}. Use load(folder).")
    family, seen, stages = family_of(record), record.observations, record.observations.stages
    assert seen.before
    is_matrix = all(stage.columns is None for stage in stages)
    scores = {
        "scenario": record.scenario,
        "options": record.options,
        "agent": record.agent.name,
        "agent_options": record.agent.options,
        "seed": record.seed,
        "status": record.status,
        "stages_completed": len(record.tests),
        "total_trials": sum(stage.trials for stage in stages),
        "revisits": sum(stage.revisits for stage in stages),
        "order": list(seen.order),
        "accuracy_before": seen.before.accuracy,
        "accuracy_matrix": [test.accuracy for test in record.tests] if is_matrix else None,
        "diagnostics": [stage.diagnostics for stage in stages],
    }
    own = family.score(record)
    scores |= _as_json(own, record) if record.package else own
    if lacking := [each.key for each in family.measures if each.key not in scores]:
        raise InputError(f"The {record.family} family's score lacks its measure {lacking[0]}.")
    if notice := absence(record):
        say_once(notice)
        return _PlainScores(scores, incomplete=notice)
    return scores


def _as_json(scores: Any, record: Record) -> Scores:
    """Return the scores with Python's numbers for NumPy's, and None for what is not finite."""
    try:
        text = json.dumps(dict(scores), default=lambda value: value.tolist())
    except (AttributeError, TypeError, ValueError):
        raise InputError(f"The {record.family} family's score must be a dict of numbers.") from None
    return json.loads(text, parse_constant=lambda _: None)
