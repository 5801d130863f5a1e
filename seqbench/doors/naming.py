"""The folder that a run gets below a study's, or below runs/."""

import re
from collections.abc import Mapping
from pathlib import Path

from seqbench.doors.agents import AgentMaker
from seqbench.doors.stating import digest
from seqbench.scenarios.scenario import Scenario


def scenario_folder(scenario: Scenario) -> str:
    own = getattr(scenario.rules, "data", None) is not None
    data = {"data": scenario.data.fingerprint[:8]} if own else {}
    return _named(scenario.id, {**scenario.options, **data})


def agent_folder(maker: AgentMaker) -> str:
    """An edited agent must not be shown the result of its older self."""
    code = {"code": maker.code} if maker.code else {}
    return _named(maker.name, {**maker.options, **code})


def run_folder(base: Path, scenario: str, agent: str, seed: int) -> Path:
    return base / scenario / agent / f"seed-{seed}"


def _named(name: str, options: Mapping[str, object]) -> str:
    """Readable, and different for different options even where their spelling is lost."""
    text = ",".join([name, *(f"{key}={value}" for key, value in sorted(options.items()))])
    safe = re.sub(r"[^\w.,=-]", "_", text, flags=re.ASCII)[:100]
    return safe if safe == text else f"{safe}-{digest(text)}"
