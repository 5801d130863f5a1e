"""What makes an entry valid. Nothing here runs the entrant's code."""

import json
import math
from collections import Counter, defaultdict
from functools import lru_cache
from pathlib import Path

from seqbench.catalogue import registrations
from seqbench.engine.scenario import Scenario
from seqbench.leaderboard.consistency import faults, scenario_of
from seqbench.leaderboard.entry import SEEDS, Entry, Opened, Refused, Standard, open_entry
from seqbench.metrics.aggregate import is_control
from seqbench.metrics.scoring import absence, family_of
from seqbench.records.identity import AgentIdentity
from seqbench.records.record import Record
from seqbench.text import labelled, printable

MOST_PASSES = 3
REFERENCE = "sequential"  # the agent that is nothing but an id's reference learner


@lru_cache(16)
def state_cap(scenario: Scenario) -> int:
    """Four times the reference learner's state, plus 500 images at a byte for each value."""
    state = scenario.registration.reference.state_bytes or _measured_state(scenario)
    return 4 * state + 500 * math.prod(scenario.facts.image_shape)


def _measured_state(scenario: Scenario) -> int:
    """After a step, so that the optimiser has its moments."""
    import torch

    from seqbench.engine.batches import BatchMaker
    from seqbench.runner.agents import find_agent
    from seqbench.runner.state import count_bytes

    batches, plan = BatchMaker(scenario, torch.device("cpu")), scenario.plan(0)
    learner = find_agent(REFERENCE, reference=batches.spec.reference)(batches.spec, 0)
    learner.learn(batches.batch(plan.epoch(1, 1).take(slice(2)), None))
    return count_bytes(learner.state_dict())


def open_valid(path: Path, data_dir: Path | None = None) -> Opened:
    try:
        opened = open_entry(path)
        validate(opened, data_dir)
    except Refused as error:
        raise Refused(f"{path} is refused. {error}") from None
    return opened


def validate(opened: Opened, data_dir: Path | None = None) -> None:
    """Raises `Refused` with the first rule that is broken."""
    entry, records = opened.entry, opened.records
    if isinstance(entry.track, Standard) and entry.track.passes_per_trial > MOST_PASSES:
        raise Refused(
            f"The standard track permits {MOST_PASSES} passes per trial. Enter the open track."
        )
    for record in records:
        _require(record, _scenario_fault(record, entry))
    _require_seeds(records)
    _require_one_method(entry, records)
    for record in records:
        _require(
            record, next(faults(record, data_dir), None) or state_fault(record, entry, data_dir)
        )
    if any(len(group.runs) < len(SEEDS) for group in opened.groups):
        raise Refused("The agent's options are written differently between the runs.")


def _require(record: Record, fault: str | None) -> None:
    if fault:
        run = labelled(record.scenario, record.options)[:200]
        raise Refused(f"{run}, seed {record.seed}: {printable(fault)}.")


def _scenario_fault(record: Record, entry: Entry) -> str | None:
    known = registrations().get(record.scenario)
    if known is None and record.package and (notice := absence(record)):
        return notice.removesuffix(".")
    if known is None or known.source.kind == "own":
        return "this is no frozen scenario, so it has no board"
    is_open = record.options == known.family.open_track
    if is_open and isinstance(entry.track, Standard):
        options = ", ".join(record.options)
        return f"the standard track does not permit the option {options}. Enter the open track"
    if record.options and not is_open and record.options != known.family.control:
        return "no track permits these options. Run the id at its defaults"
    return None


def state_fault(record: Record, entry: Entry, data_dir: Path | None) -> str | None:
    if not isinstance(entry.track, Standard):
        return None
    if not record.agent.state_bytes:
        return (
            "the standard track measures the agent's state, and it shows none. Give it "
            "state_dict() and load_state_dict(state), or enter the open track"
        )
    size, cap = max(record.agent.state_bytes), state_cap(scenario_of(record, data_dir))
    if size > cap:
        return f"a state of {size:,} bytes is above the cap of {cap:,}. Enter the open track"
    return None


def _require_seeds(records: list[Record]) -> None:
    counts: dict[str, Counter[int]] = defaultdict(Counter)
    for record in records:
        control = labelled(record.scenario, family_of(record).control or {})
        for run in (record.scenario, control):
            counts[run].update(())
        counts[control if is_control(record) else record.scenario][record.seed] += 1
    lines = []
    for run, seen in sorted(counts.items()):
        for what, seeds in (
            ("missing", [seed for seed in SEEDS if seed not in seen]),
            ("repeated", [seed for seed in sorted(seen) if seen[seed] > 1]),
            ("other", [seed for seed in sorted(seen) if seed not in SEEDS]),
        ):
            if seeds:
                lines.append(f"  {run}: {what} seeds {', '.join(map(str, seeds))}")
    if lines:
        raise Refused("\n".join(["An entry needs one run on each of seeds 0 to 9.", *lines]))


def _require_one_method(entry: Entry, records: list[Record]) -> None:
    named = labelled(entry.agent.name, entry.agent.options)
    for record in records:
        agent = record.agent
        if (agent.name, agent.options) != (entry.agent.name, entry.agent.options):
            _require(record, f"its agent is {labelled(agent.name, agent.options)}, not {named}")
        # A baseline's defaults follow its rule, which differs between versions of a scenario.
        own, first = (
            AgentIdentity.of(each)
            for each in (agent, next(r.agent for r in records if r.agent.rule == agent.rule))
        )
        if own != own.with_settings({**first.settings, **agent.options}):
            _require(record, "the agent's settings differ between the runs")
        if own.with_settings({}) != AgentIdentity.of(records[0].agent).with_settings({}):
            _require(record, "the runs have mixed versions of the agent's file or other code")
    for library in ("seqbench", "torch", "numpy"):
        found = sorted({record.platform.versions.get(library, "none") for record in records})
        if len(found) > 1:
            raise Refused(
                f"The runs have mixed versions of {library}: {printable(', '.join(found))}. "
                "Repeat them with one."
            )
    rules = {(r.scenario, json.dumps(r.options)) for r in records if not is_control(r)}
    if len(rules) > len({scenario for scenario, _ in rules}):
        raise Refused(
            "Some of a scenario's runs have an open-track option and some not. Enter them apart."
        )
