"""The folder that a run gets below a study's, or below runs/."""

import os
import re
from collections.abc import Mapping
from pathlib import Path

from seqbench.engine.scenario import Scenario
from seqbench.migrations.folders import holds_run_of_0_1
from seqbench.runner.agents import AgentMaker
from seqbench.usercode.values import digest

# Windows allows 260 characters for a whole path, which has two such names in it.
_LONGEST_NAME = 50 if os.name == "nt" else 100


def scenario_folder(scenario: Scenario) -> str:
    is_own = scenario.registration.source.kind == "own"
    data = {"data": scenario.data.fingerprint[:8]} if is_own else {}
    return _named(scenario.id, {**scenario.options, **data})


def run_folder(parent: Path, maker: AgentMaker, seed: int) -> Path:
    """Below its scenario's folder. An edited agent is not shown the result of its older self."""
    code = {"code": maker.identity.code} if maker.identity.code else {}
    folder = parent / _named(maker.name, {**maker.options, **code}) / f"seed-{seed}"
    if not maker.identity.sources or holds_run_of_0_1(folder):
        return folder
    name = _named(maker.name, {**maker.options, **code, "sources": maker.identity.sources})
    return parent / name / f"seed-{seed}"


def _named(name: str, options: Mapping[str, object]) -> str:
    """Readable, and different for different options even where their spelling is lost."""
    text = ",".join([name, *(f"{key}={value}" for key, value in sorted(options.items()))])
    safe = re.sub(r"[^\w.,=-]", "_", text, flags=re.ASCII)[:_LONGEST_NAME]
    return safe if safe == text else f"{safe}-{digest(text)}"
