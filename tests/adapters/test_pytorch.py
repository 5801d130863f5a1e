import pickle
from functools import partial

import pytest
import torch
from torch import nn
from torch.utils.data import DataLoader

import seqbench
from seqbench import InputError
from tests.tiny import MASTERY, PATH, RETENTION, SIMULTANEOUS, spec, spy, tiny

SHIFT = "Path-Shift-Textures-Small-v0"


@pytest.mark.parametrize("scenario_id", [RETENTION, SIMULTANEOUS, SHIFT])
def test_a_stage_dataset_holds_the_trials_of_a_run(scenario_id):
    scenario = tiny(scenario_id, **({"criterion": 0.99} if scenario_id == SIMULTANEOUS else {}))
    dataset, (_, agent) = seqbench.stage_dataset(scenario, 1, seed=4), spy(scenario, seed=4)
    loaded = [
        torch.cat(parts) for parts in zip(*DataLoader(dataset, 64, num_workers=2), strict=True)
    ]
    for found, name in zip(loaded, ("images", "labels", "tasks"), strict=True):
        shown = torch.cat([getattr(batch, name) for batch in agent.batches[0]])
        assert torch.equal(found, shown[: len(dataset)])
    assert dataset.targets == loaded[1].tolist()
    assert len(dataset) == (1200 if scenario_id == SIMULTANEOUS else 120)


def test_held_out_datasets_are_what_a_run_is_tested_on():
    dataset, (_, agent) = seqbench.stage_dataset(tiny(SHIFT), 1, "test"), spy(tiny(SHIFT))
    assert torch.equal(torch.stack([image for image, *_ in dataset]), torch.cat(agent.asked[:2]))
    newest = tiny().plan(0).order[2]
    assert seqbench.stage_dataset(tiny(), 3, "validation").tasks == [newest] * 60


def test_a_dataset_goes_to_a_spawned_worker_without_its_pixels():
    dataset = seqbench.stage_dataset(tiny(), 2)
    first = dataset[-1]
    sent = pickle.dumps(dataset)
    assert len(sent) < 20_000
    assert torch.equal(pickle.loads(sent)[-1][0], first[0])


@pytest.mark.parametrize("arguments", [(0,), (4,), (1, "valid")])
def test_a_bad_stage_or_split_is_refused(arguments):
    with pytest.raises(InputError, match=r"1 to 3|validation"):
        seqbench.stage_dataset(tiny(), *arguments)


def linear(spec):
    n_inputs = torch.Size(spec.image_shape).numel()
    return nn.Sequential(
        nn.Flatten(), nn.Dropout(), nn.Linear(n_inputs, spec.n_tasks * spec.n_classes)
    )


class Conditioned(nn.Module):
    def __init__(self, spec):
        super().__init__()
        self.colour, self.task = nn.Linear(3, spec.n_classes), nn.Embedding(30, spec.n_classes)

    def forward(self, images, tasks):
        return self.colour(images.mean((2, 3))) * self.task(tasks)


@pytest.mark.parametrize(
    ("module", "scenario"), [(linear, MASTERY), (linear, PATH), (Conditioned, MASTERY)]
)
def test_a_wrapped_module_keeps_the_contract(module, scenario):
    seqbench.check(seqbench.wrap(module), tiny(scenario))


def test_wrapped_agents_with_other_optimisers_are_other_runs(tmp_path):
    def run(lr):
        agent = seqbench.wrap(lambda: linear(spec()), partial(torch.optim.SGD, lr=lr))
        return seqbench.run(tiny(stages=1), agent, out=tmp_path)

    assert run(0.1).agent.settings["lr"] == 0.1
    with pytest.raises(InputError, match="different run"):
        run(0.2)


def test_each_run_trains_a_copy_of_a_built_module():
    module = nn.Sequential(nn.Flatten(), nn.Linear(3072, 10))
    before, agent = (
        module[1].weight.clone(),
        seqbench.wrap(module, torch.optim.SGD(module.parameters())),
    )
    first, second = (seqbench.run(tiny(PATH), agent).observations for _ in range(2))
    assert first == second
    assert first.stages[-1].test != first.before
    assert torch.equal(module[1].weight, before)
    with pytest.raises(InputError, match=r"shape \[50, 10\].*\[50, 60\]"):
        seqbench.run(tiny(width=32, height=32), agent)
    with pytest.raises(InputError, match="none of the module's parameters"):
        seqbench.wrap(nn.Linear(1, 1), torch.optim.SGD(module.parameters()))
