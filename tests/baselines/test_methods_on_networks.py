"""Any method on any network, alone or combined."""

from dataclasses import replace

import pytest
import torch
import torchvision
from torch import nn

import seqbench
from seqbench import InputError
from seqbench.catalogue import registrations
from seqbench.records.groups import grouped
from seqbench.runner.agents import registered
from seqbench_baselines import Learner, Mechanism
from seqbench_baselines.networks import NETWORKS
from seqbench_baselines.networks.resnet import RESNET_LAYOUTS
from tests.baselines.test_every_baseline import BUSY
from tests.tiny import (
    FAMILIES,
    MASTERY,
    NOVEL,
    PATH,
    RETENTION,
    ROOT,
    SPLIT,
    batch,
    flags,
    learner,
    spec,
    tiny,
)

CLIP = f"{ROOT}/examples/own_mechanism.py:Clip"
METHODS = [
    n for n, p in registered().items() if p.module.split(".")[1] in ("presets", "mechanisms")
]
DEEP = [name for name in NETWORKS if name.startswith("resnet-18")]  # resnet-small's code, but slow
ANYWHERE = {"allow_unsuited": True}
EAGER = BUSY | {
    "snr": {"threshold": 1, "period": 2},
    "continual-backprop": {"maturity": 1, "rate": 0.1},
}


def least(scenario_id, **options):
    sizes = {"train_size": 20, "validation_size": 16, "test_size": 6, "batch_size": 5}
    sizes |= {
        "stages": 2,
        "tasks": 2,
        "epochs": 1,
        "epoch_size": 20,
        "criterion": 1e-9,
        "width": 16,
        "height": 16,
    }
    known = seqbench.make(scenario_id).settings
    return tiny(scenario_id, **{k: v for k, v in sizes.items() if k in known} | options)


@pytest.mark.parametrize(
    ("network", "scenario_id"),
    [
        pytest.param(network, name, marks=() if network == "convnet" else pytest.mark.system)
        for network in NETWORKS
        if network not in DEEP
        for name in (*FAMILIES, SPLIT)
        if network != "convnet-heads" or name in (PATH, RETENTION, SPLIT)  # one task at a time
    ],
)
def test_every_method_on_every_network_in_every_family(network, scenario_id):
    assert_methods_train(least(scenario_id), network, (*METHODS, CLIP))


@pytest.mark.system
@pytest.mark.parametrize("network", DEEP)
def test_resnet_18_at_full_width_in_every_family(network):
    for scenario_id in (*FAMILIES, SPLIT):
        assert_methods_train(least(scenario_id), network, ["sequential"])


@pytest.mark.system
def test_every_method_on_the_layers_of_resnet_18(monkeypatch):
    """A method sees the same layers, strides and shortcuts at an eighth of the width."""
    stem, blocks = RESNET_LAYOUTS["resnet-18"]
    narrow = tuple((filters // 8, stride) for filters, stride in blocks)
    monkeypatch.setitem(RESNET_LAYOUTS, "resnet-18", (stem, narrow))
    assert_methods_train(least(RETENTION), "resnet-18", (*METHODS, CLIP))


def assert_methods_train(scenario, network, methods):
    for method in methods:
        options = {"network": network, **EAGER.get(method, {}), **ANYWHERE}
        lacks_code = method == "multi-head" and not network.startswith("mastery")
        if lacks_code or (method == "augment" and network.startswith("mlp")):
            with pytest.raises(InputError, match="task code" if lacks_code else "no convolution"):
                seqbench.run(scenario, method, agent_options=options)
            continue
        record = seqbench.run(scenario, method, agent_options=options)
        assert (record.status, record.agent.network, record.agent.rule) == (
            "complete",
            network,
            "0.3",
        )
        last = record.observations.stages[-1]
        assert last.test != record.observations.before, method
        assert {"dead_share", "effective_rank", "weight_norm"} <= last.diagnostics.keys(), method


@pytest.mark.parametrize(
    ("scenario_id", "method", "reference"),
    [
        *((MASTERY, m, "mastery-small-v0") for m in ("l2-init", "continual-backprop")),
        *((PATH, m, "resnet-small") for m in ("replay", "ewc")),
    ],
)
def test_a_method_runs_on_the_scenarios_network(scenario_id, method, reference):
    record = seqbench.run(least(scenario_id), method, agent_options=EAGER.get(method))
    assert record.agent.network == reference
    assert all(record.agent.activity[method].values())


def test_l2_init_is_the_same_alone_and_in_a_combination_on_every_id():
    references = {(each.reference, each.size) for each in registrations().values()}
    for reference, size in {(replace(each, state_bytes=None), size) for each, size in references}:
        facts, trained = spec((3, 16, 16), 2, 2, size, reference), []
        for name in ("l2-init", "sequential+l2-init"):
            agent = learner(name, facts)
            for seed in range(2):
                agent.learn(batch(facts, 2, seed=seed))
            trained.append(agent)
        alone, combined = (each.info() for each in trained)
        assert alone == combined and alone["network"] == reference.network
        assert alone["activity"]["l2-init"]["summed penalty"] > 0
        assert all(map(torch.equal, *(each.network.parameters() for each in trained)))


def resnet(spec):
    return torchvision.models.ResNet(
        torchvision.models.resnet.BasicBlock, [1] * 4, spec.n_tasks * spec.n_classes
    )


def vit(spec):
    return torchvision.models.VisionTransformer(32, 8, 2, 2, 16, 32, num_classes=spec.n_classes)


@pytest.mark.parametrize("network", [resnet, vit])
@pytest.mark.parametrize("method", [CLIP, "continual-backprop", "head-reset+l2-init"])
def test_a_strangers_network(method, network):
    options = {"network": network} | ({"limit": 0.5} if method == CLIP else EAGER.get(method, {}))
    record = seqbench.run(least(PATH), method, agent_options=options)
    assert all(amount > 0 for each in record.agent.activity.values() for amount in each.values())
    assert record.agent.network.startswith("ResNet" if network is resnet else "VisionTransformer")
    assert 0 < record.observations.stages[-1].diagnostics["active_share"] < 1


def test_the_example_clips():
    agent = learner(CLIP, spec(reference=seqbench.Reference("mlp", lr=1.0)))
    agent.learn(seqbench.Batch(torch.rand(4, 3, 24, 32), *torch.zeros(3, 4, dtype=torch.int64)))
    largest = [layer.weight.abs().max().item() for layer in agent.network.matrices()]
    assert largest == pytest.approx([2 / 48, 2 / 10, 2 / 10])  # of 2,304, 100 and 100 inputs


@pytest.mark.system
def test_the_example_learns_where_the_head_begins_at_zero():
    record = seqbench.run(seqbench.make(NOVEL, tasks=3), CLIP, seed=1000)
    assert seqbench.score(record)["online_accuracy"] > 0.15  # chance is 0.1


COMBINED = {
    "replay+shrink-perturb": {"shrink-perturb.shrink": 0.6},
    "layer-norm+l2+lwf+redo": {"period": 3, "threshold": 0.9},
    f"crelu+continual-backprop+{CLIP}": {"maturity": 1, "rate": 0.1},
    "upgd+spectral+snr+fire": {"threshold": 1},
    "maml+modulated+ewc": {"episode": 10, "samples": 3},
    "per-task+l2-init+replay": {},
}


@pytest.mark.parametrize("name", COMBINED)
@pytest.mark.system
def test_a_combination_resumes_and_can_be_probed(name, tmp_path, monkeypatch):
    def run(**more):
        scenario = least(MASTERY, probe=more.pop("probe", False), probe_step=1)
        return seqbench.run(
            scenario, name, agent_options={"network": "convnet", **COMBINED[name]}, **more
        )

    whole, probed = run(), run(probe=True)
    for stage in probed.observations.stages:
        stage.probe = None
    assert probed.observations == whole.observations

    learn, calls = Learner.learn, iter(range(-4, 10**6))
    monkeypatch.setattr("seqbench.runner.harness.CHECKPOINT_SECONDS", 0)
    monkeypatch.setattr(Learner, "learn", lambda self, b: 1 / next(calls) and learn(self, b))
    with pytest.raises(ZeroDivisionError):
        run(out=tmp_path)
    resumed = run(out=tmp_path)
    assert (resumed.observations, resumed.agent) == (whole.observations, whole.agent)


def test_a_mechanisms_state_is_measured():
    class Hoard(Mechanism):
        def setup(self, network, optimiser):
            self.head, self.kept = network.find_head(), {"a": [torch.zeros(25_000)]}

    plain, hoard = (seqbench.run(least(PATH), a).agent.state_bytes[-1] for a in (Mechanism, Hoard))
    assert hoard - plain == pytest.approx(100_000, abs=400)


def test_two_mechanisms_have_their_own_random_streams_and_state():
    class First(Mechanism):
        def setup(self, network, optimiser):
            self.drawn = self.random(0).random()

    class Second(First):
        pass

    both, alone = (Learner(spec(), 0, mechanisms=each) for each in ([First, Second], [Second]))
    assert both.mechanisms[0].drawn != both.mechanisms[1].drawn == alone.mechanisms[0].drawn


def linear(spec):
    return nn.Sequential(nn.Flatten(), nn.Linear(3072, 10))


@pytest.mark.parametrize(
    ("name", "options", "cause"),
    [
        ("replay+replay", {}, "twice"),
        ("replay+random", {}, "only mechanisms combine"),
        ("per-task+ewc", ANYWHERE, "per-task keeps them apart"),
        ("upgd", {"optimiser": "sgd"}, "is an optimiser itself"),
        ("l2+l2-init", {"strength": 1}, "l2.strength or l2-init.strength"),
        ("l2+redo", {"redo.periode": 1}, "Did you mean 'redo.period'"),
        ("l2", {"network": "vgg"}, "Unknown network 'vgg'"),
        ("crelu", {"network": linear}, "only to ours"),
        ("redo", {"network": linear}, "no units that can be replaced"),
    ],
)
def test_a_pairing_that_cannot_work_is_refused_before_training(name, options, cause, monkeypatch):
    monkeypatch.delattr(Learner, "learn")
    with pytest.raises(InputError, match=cause):
        seqbench.run(least(PATH), name, agent_options=options)


def test_tables_name_mixed_networks_and_methods_that_did_nothing(cli, tmp_path):
    for options in (("sequential",), ("redo", "--agent-set", "network=mlp")):
        assert cli("run", RETENTION, *flags(RETENTION), "--agent", *options)[0] == 0
    assert cli("report", "runs")[0] == 0
    tables = (tmp_path / "report/tables.md").read_text()
    assert all(words in tables for words in ("mastery-small-v0", "mlp", "did nothing"))
    assert [g.idle for g in grouped(map(seqbench.load, tmp_path.glob("runs/*/*/*")))] == [
        ["redo"],
        [],
    ]


def test_diagnostics_of_any_network_by_hand():
    net = nn.Sequential(nn.Flatten(), nn.Linear(2, 4), nn.ReLU(), nn.Linear(4, 10))
    net[1].weight.data, net[1].bias.data = (
        torch.tensor([[3.0, 0], [0, 1], [0, 0.01], [-1, 0]]),
        torch.zeros(4),
    )
    numbers = seqbench.diagnose(net.train(), torch.eye(2).view(2, 1, 1, 2))
    shares = [numbers[f"{kind}_share"] for kind in ("active", "dormant", "dead")]
    assert (shares, net.training) == ([3 / 8, 2 / 4, 1 / 4], True)
    assert numbers["effective_rank"] == pytest.approx(0.75**-0.75 * 0.25**-0.25, rel=1e-4)
    assert (
        "dormant_share"
        in seqbench.run(least(PATH), seqbench.wrap(vit)).observations.stages[0].diagnostics
    )
