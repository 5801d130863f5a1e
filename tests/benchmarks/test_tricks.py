"""A trick that did not act would make a board look safer than it is."""

import copy

import pytest
import torch

import seqbench
from benchmarks.tricks import agents
from benchmarks.tricks.__main__ import TRICKS, lent_options, refusal, standing
from seqbench import Stage
from seqbench.records.groups import grouped
from tests import tiny


@pytest.mark.parametrize("kind", [agents.ThreeSteps, agents.ThreeStepsPerStage])
def test_three_steps_equal_a_batch_shown_three_times(kind):
    spec = tiny.spec(n_tasks=1, reference=seqbench.Reference("mlp"))
    trick, plain = kind(spec, 0), tiny.learner("sequential", spec)
    batch = tiny.batch(spec)
    trick.learn(batch)
    for _ in range(3):
        plain.learn(batch)
    trained = getattr(trick, "learner", trick).network
    torch.testing.assert_close(trained.state_dict(), plain.network.state_dict())
    asked = (batch.images, torch.arange(1))
    torch.testing.assert_close(trick.predict(*asked), plain.predict(*asked))


def test_revisits_are_refused_until_they_are_declared():
    record = seqbench.run(tiny.tiny(tiny.NOVEL), agents.Revisits)
    assert "makes 2 passes per trial, and declares 1" in refusal(record, 1)
    assert refusal(record, 2) is None


def test_skipping_the_blur_equals_starting_afresh():
    path = "Path-Blur-Textures-Small-v1"
    skipped = seqbench.run(tiny.tiny(path, degraded_epochs=1), agents.SkipsDegraded)
    afresh = seqbench.run(tiny.tiny(path, control="scratch"), "finetune")
    assert seqbench.score(skipped)["test_loss"] == seqbench.score(afresh)["test_loss"]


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
    assert "cannot hold the" in refusal(bare, 1)
    assert refusal(hidden, 1) is None


def test_a_network_for_each_stage_takes_the_rate_of_the_line_that_does_not_transfer():
    [trick] = (each for each in TRICKS if each.agent is agents.NetworkPerStage)
    board = {
        "rows": [{"name": "sequential", "agent": {"options": {"lr": 0.1}}}],
        "references": [{"name": "starting afresh", "agent": {"options": {"lr": 0.2}}}],
    }
    assert lent_options(trick, board) == {"lr": 0.2}


def test_a_trick_gets_the_mark_that_its_board_would_give():
    runs = seqbench.baseline_runs("Stream-Split-CIFAR10-Small-v0", controls=True)
    [afresh] = grouped(run for run in runs if run.options == {"control": "scratch"})
    [joint] = grouped(run for run in runs if run.options == {"tasks": 1})
    lines = {"starting afresh": copy.copy(afresh)}
    assert standing(afresh, 1, {}, lines).endswith(
        "; no gain; against starting afresh +0.000 (+0.000 to +0.000)"
    )
    better = standing(joint, 3, {"itself": joint}, lines)
    assert "no gain" not in better
    assert "against itself +0.000" in better
    assert "against starting afresh +0.3" in better
    lines["starting afresh, three passes"] = copy.copy(joint)
    assert "no gain" not in standing(joint, 1, {}, lines)
    assert "no gain; against starting afresh, three passes +0.000" in standing(joint, 3, {}, lines)
