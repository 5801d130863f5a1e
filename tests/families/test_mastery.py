import math

import numpy as np
import pytest
import torch

import seqbench
from seqbench import InputError
from tests.tiny import FAMILIES, MASTERY, RETENTION, SIMULTANEOUS, Means, Noisy, oracle, spy, tiny


def fingerprints(tensors):
    return {image.numpy().tobytes() for images in tensors for image in images}


@pytest.mark.parametrize("scenario_id", FAMILIES)
def test_no_held_out_image_is_ever_trained_on(scenario_id):
    _, agent = spy(tiny(scenario_id))
    trained = fingerprints(batch.images for stage in agent.batches for batch in stage)
    assert len(trained) >= 60
    assert len(fingerprints(agent.asked)) >= 130
    assert not trained & fingerprints(agent.asked)


@pytest.mark.parametrize(
    "scenario_id", [MASTERY, RETENTION, SIMULTANEOUS, "Mastery-Mixed-Small-v0"]
)
def test_a_trial_has_its_own_image_and_label(scenario_id):
    scenario = tiny(scenario_id)
    train, (_, agent) = scenario.data.splits["train"], spy(scenario)
    for batch in agent.batches[-1]:
        assert batch.images.is_contiguous()  # so that `.view` works
        assert torch.equal(batch.images, torch.tensor(train.pixels[batch.ids]) / 255)
        assert batch.labels.tolist() == train.labels[batch.ids, batch.tasks].tolist()


def test_a_stage_ends_when_all_tasks_exceed_the_criterion_at_the_same_check():
    scenario = tiny(stages=2, criterion=0.95, max_epochs=9, fixed_budget=60)
    old, new = scenario.plan(0).order[:2]
    # Three wrong of 60 is exactly 95%, which is not enough. Each task gets 30 trials an epoch.
    errors = {old: {30: 3, 60: 0, 90: 9, 120: 2}, new: {30: 20, 60: 6, 90: 2, 120: 1}}
    agent = oracle(scenario, lambda task, trials: errors.get(task, {}).get(trials, 35))
    score = seqbench.score(seqbench.run(scenario, agent))
    assert score["status"] == "complete"
    assert score["total_trials"] == 2 * 30 + 4 * 60
    assert score["trials_to_criterion"] == [[60], [60, 90]]
    assert score["fixed_budget_accuracy"] == [[1], [1, 0.9]]
    assert score["accuracy_before"] == [0.5] * 10
    assert score["accuracy_matrix"] == [[1] + [0.5] * 9, [68 / 70, 69 / 70] + [0.5] * 8]
    assert score["facilitation"] == pytest.approx(math.log(1.5) / math.log(2))
    assert score["savings"] == pytest.approx(-math.log(1.5) / 2 / math.log(2))
    assert score["savings_floor"] == 0


def test_values_on_the_floor_and_short_budgets_are_marked():
    scenario = tiny(criterion=0.95, fixed_budget=30)
    score = seqbench.score(seqbench.run(scenario, oracle(scenario, lambda *_: 0)))
    assert score["trials_to_criterion"] == [[30], [30, 30], [15, 15, 30]]
    assert score["fixed_budget_short"] == [[False], [False, False], [True, True, False]]
    assert score["fits"]["savings"] == {"points": 6, "on_floor": 6}
    assert score["savings"] == score["savings_floor"] < 0


def test_a_stage_that_reaches_its_cap_censors_the_run():
    scenario = tiny(criterion=0.95, max_epochs=3)
    third = scenario.plan(0).order[2]
    score = seqbench.score(seqbench.run(scenario, oracle(scenario, lambda t, _: 30 * (t == third))))
    assert (score["status"], score["stages_completed"]) == ("censored", 2)
    assert score["total_trials"] == 30 + 60 + 3 * 60
    assert score["trials_to_criterion"][2] == [15, 15, None]
    assert len(score["accuracy_matrix"]) == 2
    assert score["facilitation"] is score["savings"] is score["late_trials"] is None


def test_late_trials_are_the_geometric_mean_of_the_later_half():
    scenario = tiny(stages=4, criterion=0.95, max_epochs=9)
    needs = dict(zip(scenario.plan(0).order, (60, 90, 30, 120), strict=False))
    agent = oracle(scenario, lambda task, trials: 30 * (trials < needs.get(task, 0)))
    score = seqbench.score(seqbench.run(scenario, agent))
    assert (score["late_trials"], score["last_over_first"]) == pytest.approx((60, 2))


def test_a_later_task_gets_twice_the_steps_for_its_trials():
    scenario = tiny(stages=3, batch_size=10, criterion=0.05)
    order, (_, agent) = scenario.plan(0).order, spy(scenario)
    shares = [{int((b.tasks == order[k]).sum()) for b in agent.batches[k]} for k in range(3)]
    assert shares == [{10}, {5}, {5}]


def test_two_agents_with_one_seed_see_the_same_trials_and_another_seed_does_not():
    def ids(seed, base):
        return [
            b.ids.tolist() for stage in spy(tiny(RETENTION), seed, base)[1].batches for b in stage
        ]

    assert ids(3, Means) == ids(3, Noisy) != ids(4, Means)


def test_retention_shows_the_new_task_alone():
    record, agent = spy(tiny(RETENTION))
    order = record.observations.order
    assert agent.stages == [seqbench.Stage(k + 1, (order[k],), 120, k == 2) for k in range(3)]
    for task, batches in zip(order, agent.batches, strict=False):
        assert torch.cat([batch.tasks for batch in batches]).tolist() == [task] * 120


def test_simultaneous_batches_offer_each_image_once():
    class Frugal(Means):
        def learn(self, batch):
            assert "images" not in vars(batch)
            assert len(batch.distinct_images) == 20
            assert batch.tasks.tolist() == list(range(30)) * 20
            assert batch.image_index.tolist() == [row for row in range(20) for _ in range(30)]

    score = seqbench.score(seqbench.run(tiny("Simultaneous-All-Small-v0"), Frugal))
    assert (score["total_trials"], score["trials_per_task"]) == (1800, 60)
    assert (score["test_auc"], score["test_loss"]) == (0.5, pytest.approx(math.log(2)))


def test_simultaneous_accuracy_is_over_all_tasks():
    scenario = tiny(SIMULTANEOUS)
    score = seqbench.score(seqbench.run(scenario, oracle(scenario, lambda task, _: task)))
    assert score["average_accuracy"] == pytest.approx(1 - 4.5 / 70)


class Projecting(Noisy):
    """Has a fixed random part, which is not in its state."""

    def __init__(self, spec, seed):
        super().__init__(spec, seed)
        self.signs = torch.randn(spec.image_shape)

    def predict(self, images, tasks):
        return super().predict(images * self.signs, tasks)


@pytest.mark.parametrize("agent", [Projecting, "sequential"])
def test_the_probe_leaves_the_run_as_it_would_be(agent):
    small = {"stages": 2}
    plain, probed = (seqbench.run(tiny(probe=p, **small), agent) for p in (False, True))
    rates = seqbench.score(probed)["forgetting_rate"]
    assert [len(row) for row in rates] == [0, 1]
    probe, probed.observations.stages[1].probe = probed.observations.stages[1].probe, None
    assert probed.observations == plain.observations
    assert len(probe) == 31
    assert probe[0].correct == plain.observations.stages[0].checks[-1].validation.correct
    assert probe[0].loss != probe[-1].loss


def test_the_probe_measures_a_known_rate():
    scenario = tiny(probe=True, stages=2, criterion=0.5)
    new = scenario.plan(0).order[1]

    class Fading(oracle(scenario, lambda task, trials: round(30 - 30 * math.exp(-trials / 50)))):
        def learn(self, batch):
            self.trials += len(batch) * bool((batch.tasks == new).all())

        def state_dict(self):
            return {}

        def load_state_dict(self, state):
            pass

    score = seqbench.score(seqbench.run(scenario, Fading))
    assert score["forgetting_rate"][1][0] == pytest.approx(10 / 50, rel=0.03)
    assert score["half_life"][1][0] == pytest.approx(50 * math.log(2), rel=0.03)


def test_meta_testing_scores_the_adapted_predictor_on_images_it_was_not_told_about():
    scenario, supports = tiny(meta_test=True), []
    knowing = oracle(scenario, lambda *_: 0)

    class Adapting(Means):
        def adapted(self, support):
            supports.append(support)
            return knowing(seqbench.Spec((3, 24, 32), 30, 2, (), (), None), 0)

    record, agent = spy(scenario, base=Adapting)
    assert all(s.checks[0].validation.accuracy[-1] == 1 for s in record.observations.stages)
    assert set(supports[-1].tasks.tolist()) == set(record.observations.order[:3])
    splits = scenario.data.splits
    others = [torch.tensor(splits[name].pixels) / 255 for name in ("train", "validation", "test")]
    assert not fingerprints(support.images for support in supports) & fingerprints(others)
    assert supports[0].ids.min() >= 120
    assert record.options["meta_test"]
    assert len(agent.asked) == 2  # the test before training, which has no support


@pytest.mark.parametrize(("option", "lacking"), [("probe", "state_dict"), ("meta_test", "adapted")])
def test_an_option_that_the_agent_cannot_serve_is_refused_before_training(option, lacking):
    class Untrainable(Means):
        def learn(self, batch):
            pytest.fail("trained")

    with pytest.raises(InputError, match=lacking):
        seqbench.run(tiny(**{option: True}), Untrainable)


@pytest.mark.parametrize("scenario_id", [MASTERY, SIMULTANEOUS, "Path-Shift-Textures-Small-v0"])
def test_shown_replays_the_stage_and_is_counted(scenario_id):
    kept = []

    class Revisiting(Means):
        def end_stage(self, stage, shown):
            kept.append(shown)
            own, again = (torch.cat([b.images for b in each]) for each in (self.batches[-1], shown))
            assert torch.equal(own, again)
            last = shown.take([shown.n_trials - 1, 0])
            assert torch.equal(last.images, own[[-1, 0]])
            assert last.labels[0] == self.batches[-1][-1].labels[-1]

    record, _ = spy(tiny(scenario_id), base=Revisiting)
    assert all(stage.revisits == stage.trials + 2 for stage in record.observations.stages)
    with pytest.raises(InputError, match="after its `end_stage`"):
        kept[0].take([0])


def test_loss_accuracy_and_auc_by_hand():
    from seqbench.engine.answers import mark

    odds = np.array([1 / 3, 1, 1, 3])  # of "present": probabilities 1/4, 1/2, 1/2, 3/4
    logits = np.stack([np.zeros(4), np.log(odds)], -1).astype("f4")
    loss = pytest.approx(-math.log(3 / 4 * 1 / 2 * 1 / 2 * 3 / 4), abs=1e-5)
    assert mark(logits, np.array([0, 0, 1, 1]), with_auc=True) == (3, loss, 3.5 / 4)
    assert mark(logits, np.ones(4, int), with_auc=True)[2] is None
