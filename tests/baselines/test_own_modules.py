"""A user's network is trained as it is, however torch was used to build it."""

import copy
from dataclasses import replace

import pytest
import torch
from torch import nn
from torch.nn import functional as F
from torch.nn.utils import parametrizations, parametrize, prune

import seqbench
from seqbench_baselines import Learner, Mechanism
from tests import tiny
from tests.baselines import small_runs
from tests.baselines.small_runs import CLASSES, SIDE, own_setting, small_module
from tests.baselines.user_mechanisms.torch_hooks import Squashed

pytestmark = pytest.mark.filterwarnings("ignore:.*(weight_norm|torch.jit).* is (deprecated|not)")

SPEC = replace(
    tiny.spec((1, SIDE, SIDE), n_tasks=1, n_classes=CLASSES), reference=seqbench.Reference(lr=0.01)
)
BATCHES = [tiny.batch(SPEC, seed=seed) for seed in range(3)]
TASK = torch.tensor([0])


def trained(agent, stages=2):
    """Return the agent's answers after some stages of three steps."""
    for number in range(1, stages + 1):
        if hasattr(agent, "begin_stage"):
            agent.begin_stage(seqbench.Stage(number, (0,), None, number == stages))
        for batch in copy.deepcopy(BATCHES):
            agent.learn(batch)
        if hasattr(agent, "end_stage"):
            agent.end_stage(seqbench.Stage(number, (0,), None, number == stages), BATCHES)
    return agent.predict(BATCHES[0].images.clone(), TASK)


def with_first_layer(change):
    return lambda: small_module(first=change(nn.Linear(SIDE * SIDE, 12)))


def compiled_in_place():
    module = small_module()
    module.forward = torch.compile(module.forward, backend="eager")
    return module


WAYS = {
    "lazy": lambda: small_module(first=nn.LazyLinear(12)),
    "weight_norm": with_first_layer(parametrizations.weight_norm),
    "old weight_norm": with_first_layer(nn.utils.weight_norm),
    "spectral_norm": with_first_layer(parametrizations.spectral_norm),
    "old spectral_norm": with_first_layer(nn.utils.spectral_norm),
    "parametrize": with_first_layer(
        lambda layer: parametrize.register_parametrization(layer, "weight", Squashed())
    ),
    "pruned": with_first_layer(lambda layer: prune.l1_unstructured(layer, "weight", 0.5)),
    "scripted": lambda: torch.jit.script(small_module()),
    "compiled": lambda: torch.compile(small_module(), backend="eager"),
    "compiled in place": compiled_in_place,
}
COMPILED = ("scripted", "compiled", "compiled in place")
EVERY_WAY = [pytest.param(name, marks=[pytest.mark.system] * ("compiled" in name)) for name in WAYS]


@pytest.mark.parametrize("way", EVERY_WAY)
def test_l2_init_trains_any_module_as_a_plain_loop_does(way):
    learner = tiny.learner("l2-init", SPEC, network=WAYS[way], strength=3.0)
    module = WAYS[way]()
    module.eval()(BATCHES[0].images)
    module.train().load_state_dict(learner.network.own.module.state_dict())
    weights = [*module.parameters()]
    initial, optimiser = [w.detach().clone() for w in weights], torch.optim.Adam(weights, 0.01)
    for batch in BATCHES * 2:
        optimiser.zero_grad()
        penalty = sum((w - first).square().sum() for w, first in zip(weights, initial, strict=True))
        (F.cross_entropy(module(batch.images), batch.labels) + 1.5 * penalty).backward()
        optimiser.step()
    expected = module.eval()(BATCHES[0].images)
    torch.testing.assert_close(trained(learner)[:, 0], expected, rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize("way", EVERY_WAY)
def test_a_fresh_network_has_new_weights_in_every_layer(way):
    learner = Learner(SPEC, 0, mechanisms=[Mechanism], network=WAYS[way])
    assert len(learner.network.matrices()) == 2
    before = learner.mechanisms[0].fresh_network(1)
    trained(learner, stages=1)
    fresh, other = (learner.mechanisms[0].fresh_network(key) for key in (1, 2))
    for new, same, different in zip(
        before.weights(), fresh.weights(), other.weights(), strict=True
    ):
        assert torch.equal(new, same) and not torch.equal(new, different)


@pytest.mark.system
@pytest.mark.parametrize(
    ("method", "way"),
    [
        *(("shrink-perturb", way) for way in WAYS),
        *(("lwf", way) for way in WAYS if way not in COMPILED),
    ],
)
def test_methods_run_and_resume_on_any_module(way, method, tmp_path):
    setting = own_setting(WAYS[way])
    pieces = small_runs.play_in_pieces(setting, [method], tmp_path)
    small_runs.assert_same_run(pieces, small_runs.play(setting, [method]))


@pytest.mark.parametrize("way", [each for each in EVERY_WAY if each.values[0] in COMPILED])
def test_a_copy_of_compiled_code_cannot_be_restored(way):
    learner = tiny.learner("lwf", SPEC, network=WAYS[way])
    trained(learner)
    with pytest.raises(seqbench.CannotResume, match=r"Lwf\.teacher.* was made after setup"):
        tiny.learner("lwf", SPEC, network=WAYS[way]).load_state_dict(learner.state_dict())


def test_a_scripted_layers_mode_is_restored():
    saved, new = (Learner(SPEC, 0, network=WAYS["scripted"]) for _ in range(2))
    saved.network.matrices()[0].eval()
    new.load_state_dict(saved.state_dict())
    assert [layer.training for layer in new.network.matrices()] == [False, True]


@pytest.mark.parametrize("way", ["weight_norm", "pruned", "scripted"])
def test_units_that_cannot_be_written_to_are_not_replaced_in_vain(way):
    with pytest.raises(seqbench.InputError, match="units"):
        trained(tiny.learner("continual-backprop", SPEC, network=WAYS[way]))


@pytest.mark.system
@pytest.mark.parametrize("kind", ["wrap", "learner"])
def test_a_built_module_with_a_compiled_forward_trains_its_own_weights(kind):
    plain, compiled = small_module(), compiled_in_place()
    compiled.load_state_dict(plain.state_dict())
    got, expected = (
        trained(seqbench.wrap(each)(SPEC, 0) if kind == "wrap" else Learner(SPEC, 0, network=each))
        for each in (compiled, plain)
    )
    torch.testing.assert_close(got, expected)
    torch.testing.assert_close(compiled.state_dict(), plain.state_dict())


class Conditioned(nn.Module):
    def __init__(self):
        super().__init__()
        self.layers = small_module()

    def forward(self, images, tasks):
        return self.layers(images) * (tasks[:, None] + 2)


@pytest.mark.parametrize(
    "wrapper",
    [
        nn.DataParallel,
        torch.jit.script,
        pytest.param(lambda each: torch.compile(each, backend="eager"), marks=pytest.mark.system),
    ],
)
def test_a_wrapped_forward_still_gets_its_tasks(wrapper):
    got = trained(seqbench.wrap(lambda: wrapper(Conditioned()))(SPEC, 0))
    torch.testing.assert_close(got, trained(seqbench.wrap(Conditioned)(SPEC, 0)))


def frozen_backbone():
    module = small_module(nn.BatchNorm1d(12), first=nn.Linear(SIDE * SIDE, 12, bias=False))
    module[2].running_var.fill_(0.02)
    module[:3].requires_grad_(False).eval()
    return module


@pytest.mark.parametrize("method", ["sequential", "shrink-perturb"])
def test_a_frozen_backbone_keeps_its_weights_and_statistics(method):
    learner = tiny.learner(method, SPEC, network=frozen_backbone)
    module = learner.network.own.module
    before = copy.deepcopy(module)
    trained(learner)
    torch.testing.assert_close(module[:3].state_dict(), before[:3].state_dict(), rtol=0, atol=0)
    assert not torch.equal(module[-1].weight, before[-1].weight)


class Thaws(Mechanism):
    def begin_stage(self, network, optimiser, stage):
        if stage.number == 2:
            network.requires_grad_(True).train()


def test_a_backbone_is_trained_once_it_is_unfrozen(tmp_path):
    setting = own_setting(frozen_backbone)
    whole = small_runs.play(setting, [Thaws])
    small_runs.assert_close(whole, small_runs.play_plainly(setting, [Thaws]))
    small_runs.assert_same_run(small_runs.play_in_pieces(setting, [Thaws], tmp_path), whole)


class Standardise(nn.Module):
    def __init__(self, in_place):
        super().__init__()
        self.in_place = in_place

    def forward(self, images):
        return images.sub_(0.5).mul_(4) if self.in_place else (images - 0.5) * 4


@pytest.mark.parametrize("method", ["repeat", "lwf", "replay"])
def test_a_network_may_standardise_its_input_in_place(method):
    got, expected = (
        trained(tiny.learner(method, SPEC, network=make))
        for make in (
            lambda: nn.Sequential(Standardise(in_place=True), small_module()),
            lambda: nn.Sequential(Standardise(in_place=False), small_module()),
        )
    )
    assert torch.equal(got, expected)
