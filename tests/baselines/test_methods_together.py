"""Twelve methods on each built-in network, alone and combined: they act, and resume exactly."""

import copy

import pytest
import torch

import seqbench
from seqbench import Reference
from tests.baselines.formulas import flat, stage, trials, weights
from tests.tiny import MASTERY, NOVEL, SPLIT, learner, spec, tiny

METHODS = [
    *("derpp", "er-ace", "si", "a-gem", "augment", "hare-tortoise", "normalize-project"),
    *("weight-clipping", "parseval", "fourier", "muon", "sam"),
]
EVERYTHING = "+".join(METHODS)
NETWORKS = ["mlp", "convnet-heads", "resnet-small", "mastery-small-v0"]
BUSY = {"hare-tortoise": {"period": 3}, "weight-clipping": {"kappa": 0.5}}
BUSY |= {name: {"capacity": 10} for name in ("derpp", "er-ace", "a-gem")}


def assert_acts_and_resumes(name, network, **options):
    facts = spec((1, 16, 16), n_tasks=2, n_classes=3, reference=Reference(network))

    def play(agent, moments):
        for moment in moments:
            number, step = divmod(moment, 3)
            if step == 0:
                agent.begin_stage(stage(number + 1))
            agent.learn(trials(moment, 6, (number,), facts=facts))
            if step == 2:
                agent.before_check()
                agent.end_stage(stage(number + 1), None)
        return agent

    unbroken, resumed = (learner(name, facts, **options) for _ in range(2))
    resumed.load_state_dict(copy.deepcopy(play(unbroken, range(4)).state_dict()))
    question = trials(facts=facts).images, torch.arange(2)
    answers = [play(agent, range(4, 6)).predict(*question) for agent in (unbroken, resumed)]
    assert torch.equal(*answers)
    assert torch.equal(flat(weights(unbroken)), flat(weights(resumed)))
    assert unbroken.info() == resumed.info()
    assert all(any(counts.values()) for counts in unbroken.info()["activity"].values())


@pytest.mark.parametrize(
    ("name", "network"),
    [(name, each) for name in METHODS for each in NETWORKS if (name, each) != ("augment", "mlp")],
)
def test_each_method_acts_and_resumes_on_each_network(name, network):
    assert_acts_and_resumes(name, network, **BUSY.get(name, {}))


@pytest.mark.parametrize("order", [1, -1])
@pytest.mark.parametrize("other", ["maml", "multi-head", "modulated", "lwf"])
@pytest.mark.system
def test_all_methods_act_and_resume_together(other, order):
    name = "+".join([*METHODS, other][::order])
    options = {"episode": 6} if other == "maml" else {}
    assert_acts_and_resumes(name, "mastery-small-v0", kappa=0.5, **options)


@pytest.mark.system
@pytest.mark.parametrize("scenario_id", [MASTERY, NOVEL, SPLIT])
def test_all_methods_together_keep_the_contract(scenario_id):
    seqbench.check(EVERYTHING, tiny(scenario_id), agent_options={"period": 3})
