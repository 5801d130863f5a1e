"""Store what an unfinished mastery run at Paper size has observed, since it has no record yet.

seqbench run Mastery-Color-Paper-v0 --agent sequential --threads 1 --out runs/paper
python -m benchmarks.paper_size runs/paper
"""

import argparse
from pathlib import Path

import torch

from seqbench.families.mastery.scores import trials_to_criterion
from seqbench.files import write_text
from seqbench.records.observations import Model, Observations
from seqbench.records.record import CHECKPOINT_NAME, Platform
from seqbench.runner.state import unpack

STORED = Path(__file__).with_suffix(".json")
CRITERION = 0.95


class Unfinished(Model):
    scenario: str
    agent: str
    seed: int
    platform: Platform
    seconds: float
    observations: Observations

    @property
    def newest(self) -> list[int]:
        """The newest task's trials to criterion, for each stage in which it reached it."""
        found = (trials_to_criterion(each, CRITERION)[-1] for each in self.observations.stages)
        return [trials for trials in found if trials]


def stored() -> Unfinished:
    return Unfinished.model_validate_json(STORED.read_bytes())


def from_checkpoint(folder: Path) -> Unfinished:
    content = torch.load(folder / CHECKPOINT_NAME, "cpu", weights_only=True)
    identity, progress = content["identity"], unpack(content["progress"])
    return Unfinished(
        scenario=identity["scenario"],
        agent=identity["agent"]["name"],
        seed=identity["seed"],
        platform=Platform(**progress["platform"]),
        seconds=progress["total_seconds"],
        observations=Observations.model_validate_json(progress["observations"]),
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    run = from_checkpoint(parser.parse_args().folder)
    write_text(STORED, run.model_dump_json(exclude_none=True) + "\n")
