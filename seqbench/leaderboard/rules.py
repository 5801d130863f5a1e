"""What makes an entry valid. Nothing here runs the entrant's code."""

import json
from collections import Counter, defaultdict
from pathlib import Path

from seqbench.leaderboard.entry import SEEDS, Entry, Opened, Refused, Standard, open_entry
from seqbench.leaderboard.replay import faults
from seqbench.records.record import Record
from seqbench.scenarios.registry import OWN_SET, REGISTRY
from seqbench.text import labelled, printable

MOST_PASSES = 3
_SCRATCH = {"control": "scratch"}

# The bytes of the reference agent's state and of one image, by data and size.
_SCENES = {"small": (1_636_889, 3 * 48 * 64), "paper": (37_749_067, 3 * 120 * 160)}
_COLOUR = {"small": (939_647, 3 * 32 * 32), "paper": (134_126_784, 3 * 32 * 32)}
_GREY = {"small": (936_191, 28 * 28), "paper": (134_112_960, 28 * 28)}
_REFERENCE = {"Scenes": _SCENES, "MNIST": _GREY, "FashionMNIST": _GREY}


def state_cap(scenario_id: str) -> int:
    """Four times the reference agent's state, plus 500 images at a byte for each value."""
    known = REGISTRY[scenario_id]
    state, image = _REFERENCE.get(known.data, _COLOUR)[known.size]
    return 4 * state + 500 * image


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
        _require(record, next(faults(record, data_dir), None) or state_fault(record, entry))
    if any(len(group.runs) < len(SEEDS) for group in opened.groups):
        raise Refused("The agent's options are written differently between the runs.")


def _require(record: Record, fault: str | None) -> None:
    if fault:
        run = labelled(record.scenario, record.options)[:200]
        raise Refused(f"{run}, seed {record.seed}: {printable(fault)}.")


def _scenario_fault(record: Record, entry: Entry) -> str | None:
    known = REGISTRY.get(record.scenario)
    if known is None or known.data == OWN_SET:
        return "this is no frozen scenario, so it has no board"
    meta_tested = (
        record.options == {"meta_test": True} and "meta_test" in known.options.model_fields
    )
    if meta_tested and isinstance(entry.track, Standard):
        return "the standard track does not permit the option meta_test. Enter the open track"
    if record.options and not meta_tested and (record.options, known.family) != (_SCRATCH, "path"):
        return "no track permits these options. Run the id at its defaults"
    return None


def state_fault(record: Record, entry: Entry) -> str | None:
    if not isinstance(entry.track, Standard):
        return None
    if not record.agent.state_bytes:
        return (
            "the standard track measures the agent's state, and it shows none. Give it "
            "state_dict() and load_state_dict(state), or enter the open track"
        )
    size, cap = max(record.agent.state_bytes), state_cap(record.scenario)
    if size > cap:
        return f"a state of {size:,} bytes is above the cap of {cap:,}. Enter the open track"
    return None


def _require_seeds(records: list[Record]) -> None:
    counts: dict[tuple[str, bool], Counter[int]] = defaultdict(Counter)
    for record in records:
        counts[record.scenario, record.options == _SCRATCH][record.seed] += 1
        if REGISTRY[record.scenario].family == "path":
            counts[record.scenario, record.options != _SCRATCH].update(())
    lines = []
    for (scenario, is_control), seen in sorted(counts.items()):
        for what, seeds in (
            ("missing", [seed for seed in SEEDS if seed not in seen]),
            ("repeated", [seed for seed in sorted(seen) if seen[seed] > 1]),
            ("other", [seed for seed in sorted(seen) if seed not in SEEDS]),
        ):
            if seeds:
                run = labelled(scenario, _SCRATCH if is_control else {})
                lines.append(f"  {run}: {what} seeds {', '.join(map(str, seeds))}")
    if lines:
        raise Refused("\n".join(["An entry needs one run on each of seeds 0 to 9.", *lines]))


def _require_one_method(entry: Entry, records: list[Record]) -> None:
    named = labelled(entry.agent.name, entry.agent.options)
    for record in records:
        agent = record.agent
        if (agent.name, agent.options) != (entry.agent.name, entry.agent.options):
            _require(record, f"its agent is {labelled(agent.name, agent.options)}, not {named}")
        if agent.settings != records[0].agent.settings | agent.options:
            _require(record, "the agent's settings differ between the runs")
        if agent.code != records[0].agent.code:
            _require(record, "the runs have mixed versions of the agent's file")
    for library in ("seqbench", "torch", "numpy"):
        found = sorted({record.platform.versions.get(library, "none") for record in records})
        if len(found) > 1:
            raise Refused(
                f"The runs have mixed versions of {library}: {printable(', '.join(found))}. "
                "Repeat them with one."
            )
    rules = {(r.scenario, json.dumps(r.options)) for r in records if r.options != _SCRATCH}
    if len(rules) > len({scenario for scenario, _ in rules}):
        raise Refused("Some of a scenario's runs are meta-tested and some not. Enter them apart.")
