"""Long streams as Avalanche benchmarks."""

import pytest
import torch

import seqbench
from seqbench import InputError
from seqbench.avalanche import benchmark, streams
from tests.tiny import NOVEL, RANDOM_LABEL, SPLIT, UNANNOUNCED, spy, tiny


def test_an_experience_is_made_when_it_is_asked_for(monkeypatch):
    made, plain = [], streams.experience
    monkeypatch.setattr(streams, "experience", lambda k, *rest: made.append(k) or plain(k, *rest))
    stream = benchmark(tiny(NOVEL, tasks=10_000)).train_stream
    assert (len(stream), made) == (10_000, [])
    last = stream[-1]
    assert (last.current_experience, last.task_label, len(last.dataset)) == (9_999, 9_999, 60)
    assert len(made) <= 3


@pytest.mark.parametrize("scenario_id", [NOVEL, UNANNOUNCED])
def test_the_experiences_are_the_stages_that_an_agent_is_told_of(scenario_id):
    _, agent = spy(tiny(scenario_id), seed=2)
    made = benchmark(tiny(scenario_id), seed=2)
    assert len(made.test_stream) == len(agent.stages) and not hasattr(made, "valid_stream")
    for experience, batches in zip(made.train_stream, agent.batches, strict=True):
        images, labels, tasks = torch.utils.data.default_collate([*experience.dataset])
        for own, name in ((images, "images"), (labels, "labels"), (tasks, "tasks")):
            assert torch.equal(own, torch.cat([getattr(batch, name) for batch in batches]))


def test_split_is_a_class_incremental_benchmark():
    made = benchmark(tiny(SPLIT))
    assert made.n_classes_per_exp == [2] * 5 and sorted(made.classes_order) == [*range(10)]
    third = made.train_stream[2]
    assert (len(third.dataset), len(third.previous_classes), len(third.future_classes)) == (
        24,
        4,
        4,
    )
    assert made.test_stream[2].classes_in_this_experience == third.classes_in_this_experience
    assert not hasattr(benchmark(tiny(RANDOM_LABEL)), "test_stream")


@pytest.mark.parametrize("scenario_id", [NOVEL, UNANNOUNCED])
def test_naive_is_our_plain_learner(scenario_id):
    naive, plain = (seqbench.run(tiny(scenario_id), a) for a in ("avalanche-naive", "sequential"))
    assert naive.observations.online.loss == pytest.approx(plain.observations.online.loss, 1e-6)


def test_a_strategy_that_needs_boundaries_is_refused_where_there_are_none():
    with pytest.raises(InputError, match="ReplayPlugin acts when an experience ends"):
        seqbench.run(tiny(UNANNOUNCED), "avalanche-replay")
