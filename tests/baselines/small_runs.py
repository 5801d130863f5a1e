"""Runs of a few steps that keep every answer of the agent, and that can be interrupted."""

import functools
from dataclasses import dataclass, field, replace
from unittest import mock

import numpy as np
import torch
from torch import nn

import seqbench
from seqbench.engine import events
from seqbench.runner import harness
from seqbench.runner.driver import Driver
from seqbench_baselines import Learner, Mechanism
from seqbench_baselines.mechanism import overrides
from seqbench_baselines.networks import is_ours
from tests.baselines.plain_loop import PlainLoop

SEED = 1000
TOLERANCE = 2e-5  # for the rounding in which a fused Adam differs from torch's default
SIDE, CLASSES = 10, 4


@functools.cache
def scenario(kind):
    """Return three stages of two epochs, with one or two batches in an epoch."""
    if kind == "Novel":
        sizes = {"train_size": 40, "validation_size": 8, "test_size": 8, "patterns": CLASSES}
        name = "Stream-Novel-Patterns-Small-v0"
        return seqbench.make(name, tasks=3, epochs=2, trials=16, batch_size=8, **sizes)
    random = np.random.default_rng(0)
    shapes = random.random((CLASSES, SIDE, SIDE))
    labels = np.arange(40) % CLASSES
    data = [(0.6 * shapes[n] + 0.4 * random.random((SIDE, SIDE)), int(n)) for n in labels]
    name = "Stream-WarmStart-Custom-Small-v0"
    return seqbench.make(name, data=data, image_size=SIDE, tasks=3, epochs=2, batch_size=14)


ADAM = {"optimiser": "adam", "lr": 0.003, "schedule": "constant", "restart": False}
SGD = {"optimiser": "sgd", "lr": 0.1, "weight_decay": 5e-4, "schedule": "cosine", "restart": True}
SETTINGS = {  # the scenario, the network and its reference learner
    "mlp": ("WarmStart", "mlp", ADAM),
    "convnet": ("WarmStart", "convnet", SGD),
    "convnet-heads": ("Novel", "convnet-heads", ADAM),
    "resnet": ("WarmStart", "resnet-small", SGD | {"lr": 0.02}),
}


def own_setting(network):
    return "WarmStart", network, ADAM


def learner_options(setting, parts):
    """Return the scenario, and the options that the mechanisms leave to the learner."""
    kind, network, options = SETTINGS[setting] if isinstance(setting, str) else setting
    if any(overrides(each, "make_optimiser") for each in parts if not isinstance(each, str)):
        options = {key: value for key, value in options.items() if key != "optimiser"}
    return scenario(kind), {"network": network, **options}


def small_module(*middle, first=None):
    """Return a user's network for the scenarios with own data."""
    first = nn.Linear(SIDE * SIDE, 12) if first is None else first
    return nn.Sequential(nn.Flatten(), first, *middle, nn.ReLU(), nn.Linear(12, CLASSES))


@dataclass
class Trace:
    """What the agents of one run did, over all of its interruptions."""

    answers: list = field(default_factory=list)
    batches: int = 0
    agent: object = None
    record: object = None

    @property
    def results(self):
        """Return every answer, and the network's weights and statistics at the end."""
        return {"answers": self.answers, "network": dict(self.agent.network.state_dict())}


def play(setting, parts, *, out=None, stops=(), trace=None):
    """Run mechanisms until the end, or until the next of `stops`.

    A stop is ("within", n) after the first epoch of stage n, or ("stage", n) at its end.
    """
    scenario, options = learner_options(setting, parts)
    return _play(scenario, parts, {"agent_options": options, "out": out}, stops, trace or Trace())


def _play(scenario, agent, given, stops, trace):
    handle = Driver.handle

    def handle_and_note(driver, event):
        handle(driver, event)
        trace.agent = driver.agent
        trace.batches += isinstance(event, events.Train)
        if isinstance(event, events.Ask):
            trace.answers.append(event.logits.clone())
        if isinstance(event, events.BeginStage) and ("within", event.stage.number) in stops:
            harness.stop.set()

    def stop_after_stage(update):
        if (update.after, update.stage) in stops:
            harness.stop.set()

    with mock.patch.object(Driver, "handle", handle_and_note):
        try:
            trace.record = seqbench.run(
                scenario, agent, SEED, callbacks=[stop_after_stage], **given
            )
        except KeyboardInterrupt:
            if not harness.stop.is_set():
                raise
        finally:
            harness.stop.clear()
    return trace


def play_in_pieces(setting, parts, out, stops=(("within", 2), ("stage", 2))):
    trace = Trace()
    for number in range(len(stops)):
        assert play(setting, parts, out=out, stops=stops[number:], trace=trace).record is None
    return play(setting, parts, out=out, trace=trace)


def play_plainly(setting, kinds):
    """Run the plain loop, from the network with which the learner begins."""
    scenario, options = learner_options(setting, kinds)
    network = options.pop("network")

    class Architecture(Mechanism):
        def architecture(self):
            return {key: value for each in kinds for key, value in each().architecture().items()}

    def make(spec, seed):
        untrained = Learner(spec, seed, mechanisms=[Architecture], network=network)
        return PlainLoop(
            spec,
            untrained.network,
            [each() for each in kinds],
            untrained.mechanisms[0]._context,
            settings=replace(spec.reference, **options),
            refreshes_statistics=is_ours(network),
        )

    return _play(scenario, make, {}, (), Trace())


def assert_close(got, expected):
    torch.testing.assert_close(got.answers, expected.answers, rtol=TOLERANCE, atol=TOLERANCE)
    # Adam magnifies the rounding of a gradient that is nearly zero. This is a tenth of one step.
    torch.testing.assert_close(got.results, expected.results, rtol=TOLERANCE, atol=ADAM["lr"] / 10)


def assert_same_run(got, expected):
    assert got.batches == expected.batches, "the run started again"
    torch.testing.assert_close(got.results, expected.results, rtol=0, atol=0)
    assert got.record.observations == expected.record.observations
    assert got.agent.info() == expected.agent.info()
