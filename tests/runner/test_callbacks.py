import dataclasses
import random

import pytest
import torch

import seqbench
from seqbench import InputError
from tests.tiny import MASTERY, NOVEL, PATH, UNANNOUNCED, Noisy, flags, tiny


def test_a_callback_gets_each_check_and_stage():
    updates = []
    record = seqbench.run(tiny(PATH), "finetune", callbacks=[updates.append])
    assert [(u.after, u.stage, u.epoch, u.trials) for u in updates] == [
        *[("check", 1, 1, 120), ("check", 1, 2, 240), ("stage", 1, 2, 240)],
        *[("check", 2, 1, 360), ("check", 2, 2, 480), ("stage", 2, 2, 480)],
    ]
    last = record.observations.stages[-1]
    assert updates[-2].values["validation loss"] == last.checks[-1].validation.loss[0] / 60
    assert updates[-1].values["test accuracy"] == last.test.correct[1] / 70
    assert updates[-1].values["diagnostics/weight_norm"] == last.diagnostics["weight_norm"]


@pytest.mark.parametrize("scenario_id", [MASTERY, UNANNOUNCED])
def test_a_callback_changes_no_observation_and_sees_numbers_alone(scenario_id):
    def meddle(update):
        random.seed(0)
        torch.rand(3)
        assert {type(value) for value in update.values.values()} == {float}
        with pytest.raises(TypeError):
            update.values["online accuracy"] = 1
        with pytest.raises(dataclasses.FrozenInstanceError):
            update.trials = 0

    watched = seqbench.run(tiny(scenario_id), Noisy, callbacks=[meddle])
    assert watched.observations == seqbench.run(tiny(scenario_id), Noisy).observations


def test_a_failing_callback_keeps_the_checkpoint_and_the_run_goes_on(tmp_path):
    def fail(update):
        if update.stage == 3:
            raise ZeroDivisionError

    updates = []
    with pytest.raises(ZeroDivisionError):
        seqbench.run(tiny(NOVEL), Noisy, out=tmp_path, callbacks=[fail])
    record = seqbench.run(tiny(NOVEL), Noisy, out=tmp_path, callbacks=[updates.append])
    assert [(u.trials, u.values["online accuracy"]) for u in updates if u.after == "check"] == [
        (60 * (k + 1), record.observations.online.accuracy[k]) for k in (2, 3, 4)
    ]


@pytest.mark.parametrize("callbacks", [print, ["print"], "print"])
def test_what_is_no_list_of_functions_is_refused(callbacks):
    with pytest.raises(InputError, match="list of functions"):
        seqbench.run(tiny(), Noisy, callbacks=callbacks)


@pytest.mark.system
@pytest.mark.parametrize(("seeds", "last"), [("3", 3), ("0-1", 1)])
def test_tensorboard_reads_the_curve(cli, tmp_path, seeds, last):
    from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

    more = ("--seed", seeds, "--out", "a", "--tensorboard", "board")
    assert cli("run", NOVEL, "--agent", "sequential", *flags(NOVEL), *more)[0] == 0
    record = seqbench.load(tmp_path / "a" / (f"seed-{last}" if "-" in seeds else ""))
    events = EventAccumulator(str(tmp_path / f"board/seed-{last}")).Reload()
    curve = events.Scalars("online accuracy")
    assert [each.step for each in curve] == [60, 120, 180, 240, 300]
    assert [each.value for each in curve] == pytest.approx(record.observations.online.accuracy)
