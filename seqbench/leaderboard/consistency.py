"""Checking that a record is one that its scenario could have produced."""

import json
import math
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import lru_cache
from itertools import pairwise
from pathlib import Path

import numpy as np

from seqbench.catalogue import Registration, registrations
from seqbench.engine.plan import Column, Plan, batch_slices, column_rows, described
from seqbench.engine.scenario import Scenario
from seqbench.migrations.rules import validated_each_image_once
from seqbench.records.observations import TEMPERATURES, Online, StageLog, Tally
from seqbench.records.record import DataInfo, Record
from seqbench.registry import make

_ROUNDING = 1e-5  # of a stored sum of losses


def where_data_is(scenario_id: str, data_dir: Path | None) -> dict[str, Path]:
    """Return the option `data_dir` if it is given and the scenario has it, or else no options."""
    takes_it = "data_dir" in registrations()[scenario_id].options.model_fields
    return {"data_dir": data_dir} if data_dir and takes_it else {}


def scenario_of(record: Record, data_dir: Path | None) -> Scenario:
    """Return the record's scenario. For pinned public data, it needs none of the data's files."""
    return _scenario(registrations()[record.scenario], json.dumps(record.options), data_dir)


@lru_cache(16)
def _scenario(known: Registration, options: str, data_dir: Path | None) -> Scenario:
    scenario = make(known.id, **json.loads(options) | where_data_is(known.id, data_dir))
    if blank := known.source.pinned and known.source.pinned(scenario.rules):
        source = replace(known.source, load=lambda _: blank)
        return replace(scenario, registration=replace(known, source=source))
    return scenario


_plan = lru_cache(200)(Scenario.plan)


@lru_cache(2**16)
def _trials_so_far(plan: Plan, stage: int, epoch: int) -> list[int]:
    """Return each validated task's trials up to this epoch. Entries share seeds, so cache it."""
    before = _trials_so_far(plan, stage, epoch - 1) if epoch > 1 else None
    return plan.epoch(stage, epoch).added_to(before, list(plan.checked(stage)))


def faults(record: Record, data_dir: Path | None = None) -> Iterator[str]:
    """Yield the ways in which the record differs from any that its scenario could produce.

    Take only the first, because each check assumes that the earlier ones passed.
    """
    scenario = scenario_of(record, data_dir)
    settings, data = scenario.settings, DataInfo.of(scenario.facts)
    if record.family != scenario.family.name:
        yield f"its family is {scenario.family.name}, not {record.family}"
    if record.package != scenario.registration.package:
        yield f"its family is not from {record.package or 'seqbench'}"
    # An option that an id gained after the run is None by default, and may be absent.
    for name in sorted(record.settings.keys() | record.options.keys() | settings.keys()):
        if name not in settings or record.settings.get(name) != settings[name]:
            yield f"the setting {name!r} is not that of the scenario with these options"
    if record.data != data:
        yield "the data's fingerprint, sizes or classes are not those of the scenario"

    plan, seen = _plan(scenario, record.seed), record.observations
    if tuple(seen.order) != plan.order:
        yield f"the task order is not that of seed {record.seed}"
    tests = plan.tests()
    if seen.columns != described(tests):
        yield "the tests' columns are not those of the scenario"
    n_stages = len(seen.stages)
    if n_stages > len(plan.stages) or (record.status == "complete" and n_stages < len(plan.stages)):
        yield f"it has {n_stages} stages, but the scenario has {len(plan.stages)}"
    yield from _tally_faults(
        seen.before, tests, "test", data.sizes, plan, "the test before training"
    )
    once = validated_each_image_once(record.platform.versions.get("seqbench", ""))
    for number, stage in enumerate(seen.stages, 1):
        ending = "censored" if (number, record.status) == (n_stages, "censored") else "done"
        yield from _stage_faults(plan, number, stage, ending, data.sizes, once)
        own, what = plan.tests_after(number), f"the test of stage {number}"
        if stage.columns != (None if own is None else described(own)):
            yield f"{what} has other columns than the scenario's"
        yield from _tally_faults(
            stage.test, tests if own is None else own, "test", data.sizes, plan, what
        )
    yield from _online_faults(seen.online, plan, scenario.rules.batch_size)

    if record.agent.state_bytes is not None and len(record.agent.state_bytes) != n_stages:
        yield "the agent's state was not measured once in each stage"
    if record.seconds.agent > record.seconds.total + 1:
        yield "the agent took longer than the run"


def _stage_faults(
    plan: Plan,
    number: int,
    log: StageLog,
    ending: str,
    sizes: dict[str, int],
    each_image_once: bool,
) -> Iterator[str]:
    if log.tasks != list(plan.checked(number)):
        yield f"stage {number} validates other tasks than the rules do"
    scored = {"validation": plan.validates, "test": plan.tests_at_checks(number)}
    columns = {
        split: [
            _joined(plan.check_parts(split, number, task), split, sizes[split], each_image_once)
            for task in log.tasks
            if is_scored
        ]
        for split, is_scored in scored.items()
    }
    if (log.probe is not None) != bool(plan.probe(number)):
        yield f"stage {number} has a probe where its options ask for none, or the reverse"
    for epoch, check in enumerate(log.checks, 1):
        where = f"epoch {epoch} of stage {number}"
        if plan.outcome(number, log.checks[: epoch - 1]) != "continue":
            yield f"stage {number} goes on after epoch {epoch - 1}, where the rules end it"
        if check.trials != (spent := _trials_so_far(plan, number, epoch)):
            yield f"{where} counts the trials {check.trials}, and the rules allocate {spent}"
        split, what = "validation", f"the validation of {where}"
        yield from _tally_faults(check.validation, columns[split], split, sizes, plan, what)
        if plan.tests_at_checks(number):
            yield from _tally_faults(
                check.test, columns["test"], "test", sizes, plan, f"the test of {where}"
            )
            for tally in filter(None, (check.validation, check.test)):
                yield from _temperature_faults(tally, plan, where)
        elif check.test:
            yield f"{where} has a test that the rules do not make"
    if plan.outcome(number, log.checks) != ending:
        yield f"stage {number} ends after epoch {len(log.checks)}, before the rules end it"


def _joined(parts: list[Column], split: str, n_images: int, each_image_once: bool) -> Column:
    """Return a column with as many images as these parts of a check have together."""
    if len(parts) == 1:
        return parts[0]
    rows = np.concatenate([column_rows(part, n_images, split) for part in parts])
    return Column(rows=np.unique(rows) if each_image_once else rows)


def _tally_faults(
    tally: Tally | None,
    columns: Sequence[Column],
    split: str,
    sizes: dict[str, int],
    plan: Plan,
    what: str,
) -> Iterator[str]:
    n = sizes[split]
    counts = [n if each.rows is None else len(column_rows(each, n, split)) for each in columns]
    with_auc = plan.with_auc and bool(columns)
    if tally is None or tally.sizes != counts or (tally.auc is not None) != with_auc:
        yield f"{what} does not score the split's {max(counts, default=0)} images"
        return
    yield from _loss_faults(tally, counts, what)


def _online_faults(online: Online | None, plan: Plan, batch_size: int) -> Iterator[str]:
    counts = _segment_sizes(plan, batch_size) if plan.online else None
    if (online and online.trials) != counts:
        yield "its online predictions do not match the trials of the scenario's tasks"
    elif online:
        yield from _loss_faults(online, online.trials, "the online accuracy")


@lru_cache(1000)
def _segment_sizes(plan: Plan, batch_size: int) -> list[int]:
    """Return the number of trials in each segment."""
    counts = Counter[int]()
    for stage in range(1, len(plan.stages) + 1):
        ends = (sum(_trials_so_far(plan, stage, e + 1)) for e in range(plan.most_epochs(stage)))
        for start, end in pairwise([0, *ends]):
            for part in batch_slices(end - start, batch_size):
                counts[plan.segment(stage, start + part.start)] += part.stop - part.start
    return [*counts.values()]


def _loss_faults(tally: Tally | Online, counts: list[int], what: str) -> Iterator[str]:
    """A wrong answer gives the right class a probability of at most ½, so it costs ln 2 or more."""
    for right, loss, count in zip(tally.correct, tally.loss, counts, strict=True):
        if loss < (count - right) * math.log(2) * (1 - _ROUNDING) - _ROUNDING:
            yield f"{what} is impossible: {count - right} wrong answers cost more loss than {loss}"


def _temperature_faults(tally: Tally, plan: Plan, where: str) -> Iterator[str]:
    if (tally.scaled is not None) != plan.with_temperatures:
        yield f"{where} has losses at other temperatures where the rules have none, or the reverse"
    for plain, scaled in zip(tally.loss, tally.scaled or (), strict=False):
        if abs(scaled[TEMPERATURES.index(1)] - plain) > 0.01:
            yield f"{where} has another loss at temperature 1"
