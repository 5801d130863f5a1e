import pytest

import seqbench
from tests.leaderboard.entries import EASY, NO_MEMORY, register_easy, write


@pytest.fixture
def entry(registry, tmp_path):
    """Writes an entry of real runs on a stream whose tasks are all the same."""
    register_easy(EASY, is_stationary=True)
    register_easy(NO_MEMORY, permits_memory=False)

    def make(name, agent="sequential", own=None, scenario=EASY, rules=None, control=None, **fields):
        def runs(options):
            made = seqbench.make(scenario, **options)
            return [seqbench.run(made, agent, seed, agent_options=own) for seed in range(10)]

        records = runs(rules or {}) + (runs(control) if control else [])
        content = {
            "format": 3,
            "name": name,
            "authors": [],
            "agent": records[0].agent.model_dump(include={"name", "options"}),
            "track": {"name": "standard", "keeps_rules": True},
            "records": [record.model_dump(exclude_none=True) for record in records],
        }
        return write(tmp_path / f"leaderboards/{name}.json", content | fields)

    return make
