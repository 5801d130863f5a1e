"""Registering every scenario with Gymnasium, without importing torch."""

import gymnasium

from seqbench.scenarios.registry import scenario_ids


def register_ids() -> None:
    for scenario_id in scenario_ids():
        if (name := f"seqbench/{scenario_id}") not in gymnasium.registry:
            entry_point = "seqbench.doors.environments:make_env"
            gymnasium.register(name, entry_point, kwargs={"scenario": scenario_id})
