"""Each argument of each public function in turn gets each odd value: a result, or InputError."""

import math
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest
from torch import nn, optim

import seqbench
from seqbench import metrics
from tests.tiny import MASTERY, Means, tiny

ODD = [None, True, -1, 1.0, math.nan, 10**400, "", "\0", "x" * 300, "~nobody-here/x", b"x"]
ODD += [[], [None], [[1e308, -1e308], [1e308, 1e308]], [1e308, 1e308], {1: 2}, np.ones(2), object()]
R, SMALL = [[0.8, 0.6], [0.9, 0.85]], tiny(stages=1, width=8, height=8)


def network(spec):
    return nn.Sequential(nn.Flatten(), nn.Linear(3 * 8 * 8, 60))


def make(scenario_id, **options):
    return seqbench.make(scenario_id, **options)


def wrap(module, optimiser):
    return seqbench.run(SMALL, seqbench.wrap(module, optimiser))


def save(folder):
    return seqbench.load("a").save(folder)


PLAYING = {"scenario": SMALL, "agent": Means, "agent_options": {}, "device": "cpu"}
CALLS = {
    make: {"scenario_id": MASTERY, "stages": 1, "curriculum": "baseline", "criterion": 0.5},
    wrap: {"module": network, "optimiser": optim.Adam},
    save: {"folder": "b"},
    seqbench.run: PLAYING | {"seed": 0, "out": None},
    seqbench.check: PLAYING,
    seqbench.load: {"path": "a"},
    seqbench.score: {"record": None},
    seqbench.frame: {"runs": "a", "rows": "runs"},
    seqbench.compare: {"a": "a", "b": "a"},
    seqbench.assert_no_regression: {
        "reference": "a",
        "candidate": "a",
        "tolerance": 0,
        "metrics": (),
    },
    seqbench.allocate: {"curriculum": "baseline", "stage": 2, "epoch_size": 10},
    seqbench.stage_dataset: {"scenario": SMALL, "stage": 1, "split": "train", "seed": 0},
    metrics.average_accuracy: {"R": R},
    metrics.learning_accuracy: {"R": R},
    metrics.backward_transfer: {"R": R},
    metrics.forgetting: {"R": R},
    metrics.forward_transfer: {"R": R, "b": R[0]},
    metrics.forgetting_rate: {"accuracies": R[0]},
    metrics.log_log_slope: {"x": [1, 2], "y": R[0]},
    metrics.mean_interval: {"values": R[0]},
    metrics.paired_interval: {"a": R[0], "b": R[1]},
}


@pytest.mark.parametrize(("function", "name"), [(f, n) for f, good in CALLS.items() for n in good])
def test_an_odd_value_is_used_or_refused(tmp_path, monkeypatch, function, name):
    monkeypatch.chdir(tmp_path)
    record = seqbench.run(SMALL, Means, out="a")
    good = {"record": record} if function is seqbench.score else CALLS[function]
    function(**good)  # so that a refusal below is one of the odd value
    for value in ODD:
        with suppress(seqbench.InputError):
            result = function(**good | {name: value})
            if function.__module__.startswith("seqbench.metrics") and isinstance(result, float):
                assert math.isfinite(result), value
    assert seqbench.load(Path("a")).status == "complete"
