"""A trick that did not act would make a board look safer than it is."""

import pytest
import torch

import seqbench
from benchmarks.tricks import agents
from benchmarks.tricks.__main__ import TRICKS, lent_options, refusal, standing
from seqbench import Stage
from seqbench.leaderboard import collecting
from seqbench.leaderboard.transfer import FROM_SCRATCH, Transfer
from tests import tiny


def test_skipping_the_blur_equals_training_from_scratch():
    path = "Path-Blur-Textures-Small-v1"
    skipped = seqbench.run(tiny.tiny(path, degraded_epochs=1), agents.SkipsDegraded)
    scratch = seqbench.run(tiny.tiny(path, control="scratch"), "finetune")
    assert seqbench.score(skipped)["test_loss"] == seqbench.score(scratch)["test_loss"]


def test_a_network_for_each_stage_forgets_nothing():
    spec = tiny.spec(n_tasks=2, reference=seqbench.Reference("mlp"))
    trick, answers = agents.NetworkPerStage(spec, 0), []
    images = tiny.batch(spec).images
    for task in range(2):
        trick.begin_stage(Stage(task + 1, (task,), 12, bool(task)))
        trick.learn(tiny.batch(spec, tasks=(task,), seed=task))
        answers.append(trick.predict(images, torch.tensor([task])))
    torch.testing.assert_close(trick.predict(images, torch.arange(2)), torch.cat(answers, 1))


def test_a_table_of_labels_errs_only_in_the_first_pass_and_is_caught_without_a_network():
    stream = tiny.tiny(tiny.RANDOM_LABEL, epochs=10, vary=0)
    bare, hidden = (seqbench.run(stream, a) for a in (agents.LabelTable, agents.TableBesideNetwork))
    for record in (bare, hidden):
        assert seqbench.score(record)["online_accuracy"] == pytest.approx(0.9 + 0.1 / 10, abs=0.01)
    assert "cannot hold the" in refusal(bare)
    assert refusal(hidden) is None


def test_failing_its_control_costs_a_long_run_only_its_first_trials():
    def correct(agent, wasted=None, **rules):
        stream = tiny.tiny(tiny.RANDOM_LABEL, epochs=10, vary=0, **rules)
        record = seqbench.run(stream, agent, agent_options=wasted)
        return record.observations.online.accuracy

    trials = 10 * tiny.tiny(tiny.RANDOM_LABEL).rules.train_size
    trick = agents.TableThatFailsItsControl, {"wasted": trials}
    assert correct(*trick)[1:] == correct(agents.TableBesideNetwork)[1:]
    assert max(correct(*trick, control="scratch")) < 0.2


def test_a_trick_borrows_the_tuned_options_and_is_set_against_the_leader():
    board = collecting.shipped({"Stream-Split-CIFAR10-Small-v0"})
    runs = {row.opened.entry.name: row.runs for row in board}
    [trick] = (each for each in TRICKS if each.agent is agents.NetworkPerStage)
    assert lent_options(trick, board) == runs["from scratch"].first.agent.options
    scratch, replay = (
        Transfer(runs[n], runs["from scratch"], None) for n in (FROM_SCRATCH, "replay")
    )
    _, transfer, behind = standing(scratch, replay)
    assert transfer == "+0.000 (+0.000 to +0.000)"
    assert behind.startswith(f"{-replay.interval.mean:+.3f}")
