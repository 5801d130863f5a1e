"""`control=scratch` in mastery, retention and simultaneous training, for any agent."""

import gymnasium
import pytest
import torch

import seqbench
from seqbench.leaderboard.consistency import faults
from seqbench.records.groups import grouped
from seqbench.reports.tables import details
from tests.tiny import MASTERY, RETENTION, SIMULTANEOUS, Means, Noisy, oracle, shrunk, spy, tiny


def instances(scenario):
    """Return the record, and those instances of the agent that were trained."""
    made = []

    class Noting(Means):
        def __init__(self, spec, seed):
            super().__init__(spec, seed)
            self.stages, self.batches, self.again, self.taken = [], [], [], []
            made.append(self)

        def begin_stage(self, stage):
            self.stages.append(stage)

        def learn(self, batch):
            self.batches.append(batch)
            super().learn(batch)

        def end_stage(self, stage, shown):
            self.again += list(shown)
            self.taken.append(shown.take(range(shown.n_trials)))

    return seqbench.run(scenario, Noting), [each for each in made if each.batches]


def trials(batches, task=None):
    whole = seqbench.Batch.join(batches)
    every = zip(whole.ids.tolist(), whole.tasks.tolist(), whole.labels.tolist(), strict=True)
    return [trial for trial in every if task in (None, trial[1])]


@pytest.mark.parametrize(
    ("scenario_id", "stages"),
    [(MASTERY, [3, 2, 1]), (RETENTION, [1, 1, 1]), (SIMULTANEOUS, [1] * 10)],
)
def test_each_instance_gets_its_tasks_trials_and_no_others(scenario_id, stages):
    _, shared = spy(tiny(scenario_id))
    every = [batch for stage in shared.batches for batch in stage]
    record, agents = instances(tiny(scenario_id, control="scratch"))
    assert len(agents) == len(stages) and not [*faults(record)]
    for agent, task, count in zip(agents, record.observations.order, stages, strict=False):
        assert [(s.number, s.tasks) for s in agent.stages] == [
            (number + 1, (task,)) for number in range(count)
        ]
        for batches in (agent.batches, agent.again, agent.taken):
            assert trials(batches) == trials(every, task)


def test_nothing_is_forgotten_and_nothing_carries_over():
    matrices = [
        torch.tensor(seqbench.score(record)["accuracy_matrix"])[:, :3]
        for record in (
            seqbench.run(tiny(RETENTION, control=control), "sequential")
            for control in ("scratch", None)
        )
    ]
    alone, shared = matrices
    assert alone[0, 0] == shared[0, 0]  # the first task is learned from scratch in both
    assert (alone[1:, 0] == alone[0, 0]).all() and alone[2, 1] == alone[1, 1]
    assert alone[0, 2] == alone[1, 2] and not torch.equal(alone, shared)


def test_the_record_has_the_size_of_one_instance_and_the_counts_of_all():
    alone, shared = (seqbench.run(tiny(control=c), "replay").agent for c in ("scratch", None))
    assert (alone.network, alone.parameters) == (shared.network, shared.parameters)
    assert max(alone.state_bytes) <= max(shared.state_bytes)
    shown = 30 + 60 + 60
    assert alone.examples_passed == shown + alone.activity["replay"]["trials replayed"] > shown


def test_a_stopped_run_resumes_exactly(tmp_path):
    scenario = tiny(RETENTION, control="scratch")

    def stop(update):
        if (update.after, update.stage) == ("check", 3):
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        seqbench.run(scenario, Noisy, out=tmp_path, callbacks=[stop])
    updates = []
    resumed = seqbench.run(scenario, Noisy, out=tmp_path, callbacks=[updates.append])
    assert {update.stage for update in updates} == {3}
    assert resumed.observations == seqbench.run(scenario, Noisy).observations


def test_the_probe_finds_no_forgetting_and_each_instance_adapts_to_its_own_support():
    adapted_to = []

    class Adapting(Means):
        state_dict, load_state_dict = Noisy.state_dict, Noisy.load_state_dict

        def adapted(self, support):
            adapted_to.append((set(support.tasks.tolist()), self.sums.any((1, 2)).nonzero()[0]))
            return self

    record = seqbench.run(tiny(control="scratch", probe=True, meta_test=True), Adapting)
    assert adapted_to and all(tasks == set(trained.tolist()) for tasks, trained in adapted_to)
    probe = record.observations.stages[-1].probe
    assert len(probe) == 31 and all(tally == probe[0] for tally in probe)


def test_a_table_shows_the_trials_over_those_from_scratch():
    made = []
    for control, needed in ((None, 1), ("scratch", 31)):  # one epoch in a stage, or two
        scenario = tiny(stages=2, criterion=0.9, control=control)
        agent = oracle(scenario, lambda task, trials, n=needed: 0 if trials >= n else 60)
        made.append(seqbench.run(scenario, agent))
    made[1].agent = made[0].agent
    table = details(MASTERY, grouped(made))
    assert table.header[-1] == "ratio to training from scratch"
    assert any("0.50" in row[-1] for row in table.rows)


def test_an_environment_cannot_make_the_instances():
    with pytest.raises(seqbench.InputError, match="control"):
        gymnasium.make(f"seqbench/{MASTERY}", **shrunk(MASTERY, control="scratch"))
