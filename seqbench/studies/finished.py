"""Which of a study's runs are already there, in folders or in packs."""

from collections import defaultdict
from pathlib import Path

from seqbench.engine.scenario import Scenario
from seqbench.errors import InputError
from seqbench.records.groups import Stored, packed_runs
from seqbench.records.identity import AgentIdentity
from seqbench.records.record import FILE_NAME, Record
from seqbench.runner.agents import AgentMaker


class Finished:
    def __init__(self, out: Path) -> None:
        self._packed: dict[tuple[str, ...], list[Stored]] = defaultdict(list)
        for run in packed_runs(out):
            self._packed[_scenario_and_seed(run.folder)].append(run)

    def find(self, folder: Path, scenario: Scenario, maker: AgentMaker, seed: int) -> Stored | None:
        """The run that belongs in this folder. Another run in its place is refused."""
        packed = self._packed[_scenario_and_seed(folder)]
        own = [run for run in packed if run.folder == folder]
        if (folder / FILE_NAME).exists():
            own = [Stored(folder)]
        # A pack may lie further down, and may have the run's folder under another name.
        for run in own or (each for each in packed if _is_named_alike(each.record, maker)):
            record = run.record
            stored = AgentIdentity.of(record.agent)
            # `wrap` adds settings once its agent is built.
            wanted = maker.identity.with_settings({**stored.settings, **maker.settings})
            if record.seed == seed and _is_of(scenario, record) and not wanted.difference(stored):
                wanted.notice_if_unchecked(stored, folder.parent)
                return run
        if own:
            where = f", in {own[0].packed.pack}," if own[0].packed else ""
            raise InputError(
                f"{folder}{where} holds a different run, as after a change to the agent's "
                "defaults. Delete it, or choose another --out."
            )
        return None


def _scenario_and_seed(folder: Path) -> tuple[str, ...]:
    return folder.parts[-3::2] if len(folder.parts) > 2 else folder.parts[-1:]


def _is_named_alike(record: Record, maker: AgentMaker) -> bool:
    agent = record.agent
    return (agent.name, agent.options, agent.code) == (
        maker.name,
        maker.options,
        maker.identity.code,
    )


def _is_of(scenario: Scenario, record: Record) -> bool:
    """The user's own data is known by its content, wherever it lies now."""
    stored, wanted = record.options, scenario.options
    if scenario.registration.source.kind == "own":
        stored = stored | {"data": record.data.fingerprint}
        wanted = wanted | {"data": scenario.data.fingerprint}
    return (record.scenario, stored) == (scenario.id, wanted)
