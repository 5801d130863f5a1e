"""Finding the runs of a study that have already finished, in folders or in packs."""

from collections import defaultdict
from pathlib import Path

from seqbench.engine.scenario import Scenario
from seqbench.errors import InputError
from seqbench.records.groups import Stored, packed_runs
from seqbench.records.identity import AgentIdentity
from seqbench.records.record import FILE_NAME, Record
from seqbench.runner.agents import AgentMaker


class Finished:
    """The finished runs below an output folder."""

    def __init__(self, out: Path) -> None:
        self._packed: dict[tuple[str, ...], list[Stored]] = defaultdict(list)
        for run in packed_runs(out):
            self._packed[_scenario_and_seed(run.folder)].append(run)

    def find(self, folder: Path, scenario: Scenario, maker: AgentMaker, seed: int) -> Stored | None:
        """Return the finished run that belongs in this folder, or None if there is none.

        Raises:
            InputError: If the folder holds a different run.
        """
        packed = self._packed[_scenario_and_seed(folder)]
        own = [run for run in packed if run.folder == folder]
        if (folder / FILE_NAME).exists():
            own = [Stored(folder)]
        # A pack may be in a subfolder, and may store the run under another folder name.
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
                f"{folder}{where} holds a different run, perhaps because the agent's defaults "
                "have changed. Delete it, or choose another --out."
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
    """Return whether the record is of this scenario. Own data is compared by content, not path."""
    stored, wanted = record.options, scenario.options
    if scenario.registration.source.kind == "own":
        stored = stored | {"data": record.data.fingerprint}
        wanted = wanted | {"data": scenario.data.fingerprint}
    return (record.scenario, stored) == (scenario.id, wanted)
