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
    ("scenario_id", "adding"),
    [(MASTERY, [0, 1, 2]), (RETENTION, [0, 1, 2]), (SIMULTANEOUS, [0] * 10)],
)
def test_each_instance_gets_its_tasks_trials_in_the_stage_that_adds_it(scenario_id, adding):
    _, shared = spy(tiny(scenario_id))
    record, agents = instances(tiny(scenario_id, control="scratch"))
    assert len(agents) == len(adding) and not [*faults(record)]
    for agent, task, stage in zip(agents, record.observations.order, adding, strict=False):
        assert [(s.number, s.tasks) for s in agent.stages] == [(1, (task,))]
        for batches in (agent.batches, agent.again, agent.taken):
            assert trials(batches) == trials(shared.batches[stage], task)


def needs_thirty_trials(scenario):
    """An agent that masters a task in 30 trials, and that `begin_stage` makes forget it."""
    return oracle(scenario, lambda task, trials: 0 if trials >= 30 else 60)


def epochs(record):
    return [len(stage.checks) for stage in record.observations.stages]


def test_a_mastered_task_does_not_prolong_the_later_stages():
    # In stage 3 the new task has 30 trials in an epoch, and each earlier task has 15.
    for control, expected in ((None, [1, 1, 2]), ("scratch", [1, 1, 1])):
        scenario = tiny(criterion=0.9, control=control)
        assert epochs(seqbench.run(scenario, needs_thirty_trials(scenario))) == expected


def test_an_instance_trains_again_if_it_falls_below_the_criterion(tmp_path, monkeypatch):
    monkeypatch.setattr("seqbench.runner.harness.CHECKPOINT_SECONDS", 0)
    scenario = tiny(criterion=0.9, max_epochs=5, control="scratch")

    class Forgetting(needs_thirty_trials(scenario)):
        def end_stage(self, stage, shown):
            self.trials[:] = 0

        def state_dict(self):
            return {"trials": self.trials}

        def load_state_dict(self, state):
            self.trials = state["trials"]

    def stop(update):
        if (update.after, update.stage, update.epoch) == ("check", 3, 2):
            raise KeyboardInterrupt

    # A stage's first validation finds the loss. Relearning takes one epoch at 30 trials, two at 15.
    assert epochs(seqbench.run(scenario, Forgetting)) == [1, 2, 3]
    with pytest.raises(KeyboardInterrupt):
        seqbench.run(scenario, Forgetting, out=tmp_path, callbacks=[stop])
    updates = []
    resumed = seqbench.run(scenario, Forgetting, out=tmp_path, callbacks=[updates.append])
    assert (updates[0].stage, updates[0].epoch, epochs(resumed)) == (3, 2, [1, 2, 3])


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
    shown = 30 + 30 + 30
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
