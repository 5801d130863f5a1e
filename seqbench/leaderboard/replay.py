"""Replaying a record's observations through its scenario's own rules."""

import math
from collections.abc import Iterator
from functools import lru_cache
from pathlib import Path
from typing import Any

from seqbench.data.rendered import SCENE_CLASSES, scene_fingerprint
from seqbench.records.observations import StageLog, Tally
from seqbench.records.record import DataInfo, Record
from seqbench.scenarios.options import SceneOptions
from seqbench.scenarios.plan import Plan
from seqbench.scenarios.registry import PUBLIC_SETS, REGISTRY
from seqbench.scenarios.scenario import Scenario, make

_ROUNDING = 1e-5  # of a stored sum of losses


def where_data_is(scenario_id: str, data_dir: Path | None) -> dict[str, Path]:
    return {"data_dir": data_dir} if data_dir and REGISTRY[scenario_id].data in PUBLIC_SETS else {}


@lru_cache(16)
def _rules(name: str, options: tuple[tuple[str, object], ...]) -> tuple[Scenario, DataInfo]:
    scenario = make(name, **dict(options))
    if not isinstance(rules := scenario.rules, SceneOptions):
        return scenario, scenario.data_info()
    fingerprint = scene_fingerprint(rules.sizes, rules.width, rules.height, rules.data_seed)
    return scenario, DataInfo(
        fingerprint=fingerprint, sizes=rules.sizes, classes=list(SCENE_CLASSES)
    )


_plan = lru_cache(1000)(Scenario.plan)


@lru_cache(2**16)
def _spent(plan: Plan, stage: int, epoch: int) -> list[int]:
    """Each checked task's trials so far. Entries share their seeds, so this is asked often."""
    before = _spent(plan, stage, epoch - 1) if epoch > 1 else None
    return plan.epoch(stage, epoch).added_to(before, list(plan.checked(stage)))


def faults(record: Record, data_dir: Path | None = None) -> Iterator[str]:
    """How the record differs from any that its scenario could write. Take the first only."""
    options: dict[str, Any] = record.options | where_data_is(record.scenario, data_dir)
    scenario, data = _rules(record.scenario, tuple(options.items()))
    settings = scenario.settings
    if record.family != scenario.entry.family:
        yield f"its family is {scenario.entry.family}, not {record.family}"
    for name in sorted(record.settings.keys() | record.options.keys() | _scored_by(scenario)):
        if name not in settings or record.settings.get(name) != settings[name]:
            yield f"the setting {name!r} is not that of the scenario with these options"
    if record.data != data:
        yield "the data's fingerprint, sizes or classes are not those of the scenario"

    plan, seen = _plan(scenario, record.seed), record.observations
    if tuple(seen.order) != plan.order:
        yield f"the task order is not that of seed {record.seed}"
    n_stages = len(seen.stages)
    if n_stages > len(plan.stages) or (record.status == "complete" and n_stages < len(plan.stages)):
        yield f"it has {n_stages} stages, and the scenario {len(plan.stages)}"
    yield from _tally(seen.before, data.sizes["test"], plan, "the test before training")
    for number, stage in enumerate(seen.stages, 1):
        ending = "censored" if (number, record.status) == (n_stages, "censored") else "done"
        yield from _stage(plan, number, stage, ending, data.sizes)

    if record.agent.state_bytes is not None and len(record.agent.state_bytes) != n_stages:
        yield "the agent's state was not measured once in each stage"
    if record.seconds.agent > record.seconds.total + 1:
        yield "the agent took longer than the run"


def _scored_by(scenario: Scenario) -> set[str]:
    """Others may be absent, as in a record from before an option existed."""
    return scenario.settings.keys() & {"criterion", "stages", "epochs", "batch_size", "control"}


def _stage(
    plan: Plan, number: int, log: StageLog, ending: str, sizes: dict[str, int]
) -> Iterator[str]:
    if log.probe is not None:
        yield f"stage {number} has a probe, which its options do not ask for"
    for epoch, check in enumerate(log.checks, 1):
        where = f"epoch {epoch} of stage {number}"
        if plan.outcome(number, log.checks[: epoch - 1]) != "continue":
            yield f"stage {number} goes on after epoch {epoch - 1}, where the rules end it"
        if check.trials != (spent := _spent(plan, number, epoch)):
            yield f"{where} counts the trials {check.trials}, and the rules allocate {spent}"
        yield from _tally(check.validation, sizes["validation"], plan, f"the check of {where}")
        if plan.tests_at_checks(number):
            yield from _tally(check.test, sizes["test"], plan, f"the test of {where}")
        if check.test and (not plan.tests_at_checks(number) or len(check.test.correct) != 1):
            yield f"{where} has a test that the rules do not make"
    if plan.outcome(number, log.checks) != ending:
        yield f"stage {number} ends after epoch {len(log.checks)}, before the rules end it"
    yield from _tally(log.test, sizes["test"], plan, f"the test of stage {number}")


def _tally(tally: Tally | None, n: int, plan: Plan, what: str) -> Iterator[str]:
    if tally is None or tally.n != n or (tally.auc is not None) != plan.with_auc:
        yield f"{what} does not score the split's {n} images"
        return
    # A wrong answer gave the right class at most one half.
    for right, loss in zip(tally.correct, tally.loss, strict=True):
        if loss < (n - right) * math.log(2) - _ROUNDING:
            yield f"{what} is impossible: {n - right} wrong answers cost more loss than {loss}"
