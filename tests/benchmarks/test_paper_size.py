import pytest

import seqbench
from benchmarks import paper_size
from tests.tiny import MASTERY, tiny


def test_an_unfinished_run_gives_the_first_stages_of_the_whole_one(tmp_path):
    def stop_in_stage_3(update):
        if update.stage == 3:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        seqbench.run(tiny(), "sequential", 4, out=tmp_path, callbacks=[stop_in_stage_3])
    run = paper_size.from_checkpoint(tmp_path)
    whole = seqbench.run(tiny(), "sequential", 4)
    assert (run.scenario, run.agent, run.seed) == (MASTERY, "sequential", 4)
    assert run.observations.stages == whole.observations.stages[:2]


def test_the_stored_run_counts_the_newest_tasks_own_trials():
    # It first exceeded 95% in these epochs, of each of which it has 22,500 trials.
    assert paper_size.stored().newest[:3] == [22_500 * epoch for epoch in (2, 10, 4)]
