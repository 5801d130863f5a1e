import pytest
import torch

import seqbench
from seqbench import InputError
from seqbench.runner.agents import registered
from seqbench_baselines import Learner
from tests.tiny import FAMILIES, MASTERY, PATH, RETENTION, tiny

OURS = [name for name, point in registered().items() if point.value.startswith("seqbench_")]
BUSY = {  # options under which a few batches exercise all of the learner's state
    "ewc": {"samples": 3},
    "jump-reset": {"allow_unsuited": True},
    "maml": {"episode": 60},
    "redo": {"period": 3, "threshold": 0.9},
    "continual-backprop": {"maturity": 2, "rate": 0.02},
    "simultaneous": {"dropout": 0.5},
    "replay": {"capacity": 30},
}
NOT_ON_PATHS = {  # with the cause of the refusal
    **dict.fromkeys(["per-task", "modulated"], "only one"),
    **{"multi-head": "task code", "jump-reset": "only the images change", "snr": "batch norm"},
}
QUICK = ("sequential", "random", "replay", "continual-backprop")
EACH = [pytest.param(name, marks=() if name in QUICK else pytest.mark.system) for name in OURS]


@pytest.mark.parametrize("scenario_id", FAMILIES)
@pytest.mark.parametrize("agent", EACH)
def test_every_baseline_runs_on_every_family(agent, scenario_id):
    if scenario_id == PATH and agent in NOT_ON_PATHS:
        with pytest.raises(InputError, match=NOT_ON_PATHS[agent]):
            seqbench.run(tiny(scenario_id), agent)
        return
    record = seqbench.run(tiny(scenario_id), agent, agent_options=BUSY.get(agent))
    assert record.status == "complete"
    assert (record.observations.stages[-1].test == record.observations.before) == (
        agent == "random"
    )


@pytest.mark.parametrize("agent", EACH)
def test_every_baseline_keeps_the_contract(agent):
    home = RETENTION if agent in ("per-task", "ewc") else MASTERY
    seqbench.check(agent, tiny(home, width=16, height=16), agent_options=BUSY.get(agent))


@pytest.mark.parametrize("agent", [name for name in OURS if name != "random"])
def test_images_too_small_for_the_network_are_refused(agent):
    with pytest.raises(InputError, match=r"at least .* 8x8"):
        seqbench.run(tiny(width=8, height=8), agent)


@pytest.mark.parametrize("agent", ["sequential", "per-task", "maml", "finetune"])
def test_a_single_small_image_can_be_learned_from(agent):
    scenario = tiny(width=16, height=16, batch_size=1, epoch_size=6)
    assert (
        seqbench.run(
            scenario, agent, agent_options={"episode": 2} if agent == "maml" else {}
        ).status
        == "complete"
    )


def test_random_is_at_chance():
    score = seqbench.score(seqbench.run(tiny(RETENTION, stages=10, epochs=1), "random"))
    assert score["average_accuracy"] == pytest.approx(0.5, abs=0.06)


@pytest.mark.gpu
@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
@pytest.mark.parametrize("agent", OURS)
def test_every_baseline_keeps_the_contract_on_a_gpu(agent):
    seqbench.check(agent, tiny(), agent_options=BUSY.get(agent), device="cuda")


@pytest.mark.gpu
@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
@pytest.mark.parametrize("scenario_id", [MASTERY, PATH])
def test_an_epoch_never_waits_for_the_gpu(scenario_id):
    class Strict(Learner):
        calls = 0

        def learn(self, batch):
            super().learn(batch)
            self.calls += 1  # the second batch is fetched and learned in the strict mode
            torch.cuda.set_sync_debug_mode("error" if self.calls == 1 else "default")

    try:
        assert seqbench.run(tiny(scenario_id), Strict, device="cuda").status == "complete"
    finally:
        torch.cuda.set_sync_debug_mode("default")
