"""The names of the folders in which runs are stored."""

import os
import re
from collections.abc import Mapping
from pathlib import Path

from seqbench.engine.scenario import Scenario
from seqbench.migrations.folders import holds_run_of_0_1
from seqbench.runner.agents import AgentMaker
from seqbench.usercode.values import digest

# Windows allows 260 characters for a whole path, which has two such names in it.
_MAX_NAME_LENGTH = 50 if os.name == "nt" else 100


def scenario_folder(scenario: Scenario) -> str:
    """Return the folder name of a scenario, which includes its options."""
    is_own = scenario.registration.source.kind == "own"
    data = {"data": scenario.data.fingerprint[:8]} if is_own else {}
    return _folder_name(scenario.id, {**scenario.options, **data})


def run_folder(parent: Path, maker: AgentMaker, seed: int) -> Path:
    """Return a run's folder below `parent`. An agent whose code was edited gets a new folder."""
    code = {"code": maker.identity.code} if maker.identity.code else {}
    folder = parent / _folder_name(maker.name, {**maker.options, **code}) / f"seed-{seed}"
    if not maker.identity.sources or holds_run_of_0_1(folder):
        return folder
    name = _folder_name(maker.name, {**maker.options, **code, "sources": maker.identity.sources})
    return parent / name / f"seed-{seed}"


def _folder_name(name: str, options: Mapping[str, object]) -> str:
    """Return a readable name. If characters are replaced or cut, a digest keeps it unique."""
    text = ",".join([name, *(f"{key}={value}" for key, value in sorted(options.items()))])
    safe = re.sub(r"[^\w.,=-]", "_", text, flags=re.ASCII)[:_MAX_NAME_LENGTH]
    return safe if safe == text else f"{safe}-{digest(text)}"
