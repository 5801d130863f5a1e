"""On the ResNet of the paths, each method changes just what it claims to."""

import copy
import math

import pytest
import torch
from torch import nn

import seqbench
from seqbench import Reference, Stage
from seqbench.adapters.diagnostics import effective_rank
from tests.tiny import PATH, batch, learner, spec, tiny

REFERENCE = Reference("resnet-small", schedule="cosine", restart=True)
SPEC = spec((3, 16, 16), n_tasks=1, n_classes=10, reference=REFERENCE)
STAGES = [Stage(k, (0,), 48, k == 3) for k in (1, 2, 3)]


def snapshot(agent):
    return copy.deepcopy(agent.network.state_dict())


def changes(agent):
    """For each stage, the tensors that beginning it changed: name -> (before, after)."""
    found = []
    for stage in STAGES:
        before = snapshot(agent)
        agent.begin_stage(stage)
        found.append(
            {k: (before[k], v) for k, v in snapshot(agent).items() if not v.equal(before[k])}
        )
        agent.learn(batch(SPEC))
    return found


def test_initialisation_is_pytorchs_default_with_zero_biases():
    for name, weight in learner("finetune", SPEC).network.named_parameters():
        if weight.ndim > 1:
            assert weight.abs().max().item() == pytest.approx(weight[0].numel() ** -0.5, rel=0.03)
        else:
            assert (weight == name.endswith("weight")).all()


def test_finetune_changes_nothing_between_stages_and_decays_each_rate():
    assert changes(learner("finetune", SPEC)) == [{}, {}, {}]
    agent, rates = learner("finetune", SPEC, degraded_lr=0.002, clean_lr=0.04), []
    for stage in STAGES[1:]:
        agent.begin_stage(stage)
        for _ in range(4):
            agent.learn(batch(SPEC))
            rates.append(agent.optimiser.param_groups[0]["lr"])
    cosine = [1, (2 + 2**0.5) / 4, 0.5, (2 - 2**0.5) / 4]
    assert rates == pytest.approx([peak * share for peak in (0.002, 0.04) for share in cosine])


@pytest.mark.parametrize(("before", "when"), [("first", [0]), ("clean", [2]), ("both", [0, 2])])
def test_bias_reset_adds_the_constant_to_every_batch_norm_bias(before, when):
    agent = learner("bias-reset", SPEC, constant=0.25, before=before)
    biases = {
        f"{n}.bias" for n, m in agent.network.named_modules() if isinstance(m, nn.BatchNorm2d)
    }
    assert len(biases) == 9
    for stage, changed in enumerate(changes(agent)):
        assert changed.keys() == (biases if stage in when else set())
        assert all(torch.equal(new, old + 0.25) for old, new in changed.values())


def test_reinit_ends_exactly_as_the_scratch_control_does():
    def stages(agent, **options):
        return seqbench.run(tiny(PATH, steps=3, **options), agent).observations.stages

    reinit = stages("reinit")
    assert reinit[-1].checks == stages("finetune", control="scratch")[0].checks
    assert reinit[0] == stages("finetune")[0]


def test_head_reset_draws_a_new_last_layer_at_each_change():
    first, *later = changes(learner("head-reset", SPEC))
    assert first == {}
    for changed in later:
        assert changed.keys() == {"head.weight", "head.bias"}
        old, new = changed["head.weight"]
        assert abs(torch.cosine_similarity(old.flatten(), new.flatten(), 0)) < 0.2
        assert not changed["head.bias"][1].any()


def test_shrink_perturb_mixes_every_weight_with_a_fresh_one():
    agent = learner("shrink-perturb", SPEC)
    first, *later = changes(agent)
    assert first == {}
    for changed in later:
        for name, _ in agent.network.named_parameters():
            old, new = changed[name]
            fresh = (new - 0.4 * old) / 0.1
            if old.ndim > 1:
                assert fresh.abs().max().item() == pytest.approx(old[0].numel() ** -0.5, rel=0.03)
                assert abs(torch.cosine_similarity(old.flatten(), fresh.flatten(), 0)) < 0.2
            else:
                assert torch.allclose(fresh, torch.tensor(1.0 * name.endswith("weight")), atol=1e-5)


def test_l2_init_adds_a_pull_towards_the_initial_weights():
    agents = learner("l2-init", SPEC), learner("finetune", SPEC)
    for agent in agents:
        for weight in agent.network.parameters():
            weight.data += 0.05
        agent.backward(batch(SPEC))
    for pulled, free in zip(*(agent.network.parameters() for agent in agents), strict=True):
        is_norm = free.ndim == 1 and len(free) != SPEC.n_classes
        pull = torch.full_like(free, 0 if is_norm else 0.01 * 0.05)
        torch.testing.assert_close(pulled.grad - free.grad, pull)


def differences_with_one_dead_unit(agent, steps):
    """Names and places at which the agent comes to differ from one that replaces no unit."""
    is_counting = agent.mechanisms[0].resets_step_counts  # that form of Adam rounds differently
    twin = learner("continual-backprop", SPEC, rate=0) if is_counting else learner("finetune", SPEC)
    for each in (agent, twin):
        each.network.blocks[1].norm1.bias.data[5] = -100
        each.begin_stage(STAGES[0])
        for _ in range(steps):
            each.learn(batch(SPEC))
    ours, theirs = snapshot(agent), snapshot(twin)
    return {k: (ours[k] != theirs[k]).nonzero() for k in ours if not ours[k].equal(theirs[k])}


def assert_only_the_dead_unit_is_new(agent, found):
    block = agent.network.blocks[1]
    assert found.keys() >= {"blocks.1.conv1.weight", "blocks.1.norm1.bias", "blocks.1.conv2.weight"}
    for name, places in found.items():
        assert name.startswith(("blocks.1.conv", "blocks.1.norm1"))
        assert (places[:, int("conv2" in name)] == 5).all()
    assert not block.conv2.weight[:, 5].any()
    assert (block.norm1.weight[5], block.norm1.bias[5]) == (1, 0)


def test_redo_recycles_dormant_units_at_its_period():
    options = {"period": 3, "batch_norm_threshold": 0.1}
    assert differences_with_one_dead_unit(learner("redo", SPEC, **options), steps=2) == {}
    agent = learner("redo", SPEC, **options)
    assert_only_the_dead_unit_is_new(agent, differences_with_one_dead_unit(agent, steps=3))


def test_redo_has_a_higher_threshold_behind_batch_norm():
    agent = learner("redo", SPEC, period=1)
    block = agent.network.blocks[0]
    # A unit's activity is about proportional to its scale.
    block.norm1.weight.data[:2] = torch.tensor([0.84, 0.96])
    agent.learn(batch(SPEC, 64))
    assert (block.conv2.weight == 0).all((0, 2, 3)).nonzero().flatten().tolist() == [0]


def test_continual_backprop_replaces_the_least_useful_mature_unit():
    def agent():
        made = learner("continual-backprop", SPEC, maturity=2, rate=1 / 64)
        made.mechanisms[0].age[2] -= (
            100  # so that only the middle block, of 32 units, is due after four steps
        )
        return made

    assert differences_with_one_dead_unit(agent(), steps=3) == {}
    due = agent()
    assert_only_the_dead_unit_is_new(due, differences_with_one_dead_unit(due, steps=4))
    assert due.mechanisms[0].age[1].tolist() == [4] * 5 + [0] + [4] * 26


def test_diagnostics_by_hand():
    agent = learner("finetune", SPEC)
    for name, weight in agent.network.named_parameters():
        weight.data.fill_(-1.0 if name.endswith("bias") else 0.0)
    agent.network.stem[1].bias.data[:4] = 1  # the only active units: 4 of 240, with 64 outputs each
    numbers = agent.diagnostics(batch(SPEC).images)
    widths = [16] * 3 + [32] * 3 + [64] * 3 + [10]
    assert numbers["bias_norm"] == pytest.approx(sum(map(math.sqrt, widths)))
    assert numbers["bias_mean"] == pytest.approx((8 - sum(widths)) / sum(widths))
    assert numbers["weight_norm"] == numbers["weight_mean"] == 0
    assert numbers["dormant_share"] == pytest.approx(236 / 240)
    assert numbers["active_share"] == pytest.approx(
        4 * 64 / (3 * 16 * 64 + 2 * 32 * 16 + 2 * 64 * 4)
    )
    assert effective_rank(torch.diag(torch.tensor([2.0, 1, 1, 0]))) == pytest.approx(2**1.5)


def test_diagnostics_reach_the_record():
    stages = seqbench.score(seqbench.run(tiny(PATH), "finetune"))["diagnostics"]
    assert [0 < numbers["active_share"] < 1 for numbers in stages] == [True, True]
