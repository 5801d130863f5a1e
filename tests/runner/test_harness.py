import errno
import io
import os
import random
import signal
import subprocess
import sys
from argparse import Namespace
from collections import Counter, defaultdict, deque
from enum import IntEnum
from functools import partial

import numpy as np
import pytest
import torch
from filelock import FileLock

import seqbench
from seqbench import InputError
from seqbench.runner import harness
from seqbench.runner.state import count_bytes, pack, unpack
from tests.tiny import MASTERY, RETENTION, ROOT, SIMULTANEOUS, Means, Noisy, shrunk, tiny


class Crash(Exception):
    pass


class Fragile(Noisy):
    """Crashes at the call that `fuse` counts down to."""

    fuse, learned = -1, 0

    def noise(self):
        Fragile.fuse -= 1
        if Fragile.fuse == 0:
            raise Crash
        return super().noise()

    def learn(self, batch):
        Fragile.learned += 1
        super().learn(batch)


@pytest.fixture
def crash(monkeypatch, tmp_path):
    monkeypatch.setattr(harness, "CHECKPOINT_SECONDS", 0)

    def at(call, scenario):
        Fragile.fuse = call
        with pytest.raises(Crash):
            seqbench.run(scenario, Fragile, out=tmp_path)

    return at


@pytest.mark.parametrize(
    ("scenario_id", "options", "calls"),
    [
        (MASTERY, {"probe": True, "validation_size": 10}, [1, 4, 3, 30, 64, 2, 3]),
        (RETENTION, {}, [5, 3, 4, 6, 2, 7]),
        (SIMULTANEOUS, {"criterion": 0.99}, [4, 4, 5]),
        ("Path-Shift-Textures-Small-v0", {"steps": 3}, [10, 7, 9, 9, 6]),
    ],
)
def test_a_run_broken_many_times_equals_an_unbroken_one(
    crash, tmp_path, scenario_id, options, calls
):
    scenario = tiny(scenario_id, **options)
    Fragile.learned = 0
    unbroken, batches = seqbench.run(scenario, Fragile), Fragile.learned
    for call in calls:
        crash(call, scenario)
    Fragile.learned = 0
    resumed = seqbench.run(scenario, Fragile, out=tmp_path)
    assert Fragile.learned < batches
    assert resumed.observations == unbroken.observations
    assert resumed.agent == unbroken.agent
    assert {file.name for file in tmp_path.iterdir()} - {".lock"} == {"record.json"}


@pytest.mark.system
def test_sequential_killed_mid_stage_resumes_exactly(tmp_path, caplog):
    script = f"""
import signal, seqbench, seqbench.runner.harness as harness
from seqbench_baselines import Learner
harness.CHECKPOINT_SECONDS = 0
calls, learn = iter(range(99)), Learner.learn
Learner.learn = lambda *a: signal.raise_signal(9) if next(calls) == 4 else learn(*a)
seqbench.run(seqbench.make({MASTERY!r}, **{shrunk(MASTERY)}), "sequential", out={str(tmp_path)!r})
"""
    assert subprocess.run([sys.executable, "-c", script]).returncode == -signal.SIGKILL
    with caplog.at_level("INFO", "seqbench"):
        resumed = seqbench.run(tiny(), "sequential", out=tmp_path)
    assert "Resuming in stage 2" in caplog.text
    assert resumed.observations == seqbench.run(tiny(), "sequential").observations


def test_a_finished_run_is_not_repeated(tmp_path):
    first = seqbench.run(tiny(), Fragile, out=tmp_path)
    Fragile.learned = 0
    assert seqbench.run(tiny(), Fragile, out=tmp_path) == first
    assert Fragile.learned == 0


@pytest.mark.parametrize("finished", [True, False])
def test_a_different_run_is_refused_the_folder(crash, tmp_path, finished):
    seqbench.run(tiny(), Fragile, out=tmp_path) if finished else crash(5, tiny())
    before = {file: file.read_bytes() for file in tmp_path.iterdir()}
    for cause, arguments in {
        "seed: 0, not 1": (tiny(), Fragile, 1),
        "options": (tiny(stages=2), Fragile),
        "agent": (tiny(), Noisy),
    }.items():
        with pytest.raises(InputError, match=f"different run .{cause}"):
            seqbench.run(*arguments, out=tmp_path)
    assert {file: file.read_bytes() for file in tmp_path.iterdir()} == before


Mode = IntEnum("Mode", "FAST SLOW")


@pytest.mark.parametrize(
    "values",
    [tuple(Mode), (Namespace(lr=1), Namespace(lr=2)), ({1}, {2}), (np.zeros(2), np.ones(2)),
     (torch.float16, torch.float32), ([0] * 5000, [0] * 4999 + [1]), ("/a/w.pt", "/b/w.pt")],
)  # fmt: skip
def test_options_of_any_kind_tell_runs_apart(tmp_path, values):
    def run(value):
        options = {"option": value}
        return seqbench.run(
            tiny(stages=1),
            lambda spec, seed, option: Means(spec, seed),
            agent_options=options,
            out=tmp_path,
        )

    assert run(values[0]) == run(values[0])
    with pytest.raises(InputError, match="different run"):
        run(values[1])


def test_a_folder_in_use_is_refused(tmp_path):
    with FileLock(tmp_path / ".lock"), pytest.raises(InputError, match="Another run is using"):
        seqbench.run(tiny(), Means, out=tmp_path)


def test_an_agent_without_state_starts_again_with_a_notice(tmp_path, caplog):
    class Stateless(Means, torch.nn.Module):  # a module's own state_dict is not the agent's
        broken = True

        def __init__(self, spec, seed):
            torch.nn.Module.__init__(self)
            super().__init__(spec, seed)

        def begin_stage(self, stage):
            if stage.number == 2 and Stateless.broken:
                raise Crash

    with pytest.raises(Crash):
        seqbench.run(tiny(), Stateless, out=tmp_path)
    Stateless.broken = False
    record = seqbench.run(tiny(), Stateless, out=tmp_path)
    assert record.observations == seqbench.run(tiny(), Means).observations
    assert "Starting again: the agent has no state_dict" in caplog.text


@pytest.mark.parametrize("damage", [lambda b: b[:999], lambda b: b[:50_000] + b"x" + b[50_001:]])
def test_a_damaged_checkpoint_is_refused(crash, tmp_path, damage):
    crash(5, tiny())
    file = tmp_path / "checkpoint.pt"
    file.write_bytes(damage(file.read_bytes()))
    with pytest.raises(InputError, match=r"checkpoint\.pt is damaged.*Delete it"):
        seqbench.run(tiny(), Fragile, out=tmp_path)


def test_a_checkpoint_of_a_newer_format_is_refused(tmp_path):
    torch.save({"format": 4}, tmp_path / "checkpoint.pt")
    with pytest.raises(InputError, match="Upgrade seqbench"):
        seqbench.run(tiny(), Noisy, out=tmp_path)


def test_a_full_disk_keeps_the_last_checkpoint(crash, tmp_path, monkeypatch):
    def full(_):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    crash(5, tiny())
    before = {file: file.read_bytes() for file in tmp_path.iterdir()}
    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(InputError, match="No space left"):
        seqbench.run(tiny(), Fragile, out=tmp_path)
    assert {file: file.read_bytes() for file in tmp_path.iterdir()} == before


@pytest.mark.parametrize("where", ["tensor", "buffer"])
def test_a_lack_of_memory_keeps_the_last_checkpoint(crash, tmp_path, monkeypatch, where):
    class FullBuffer(io.BytesIO):
        def write(self, content):
            if self.tell() > 100:
                raise MemoryError
            return super().write(content)

    crash(5, tiny())
    before = (tmp_path / "checkpoint.pt").read_bytes()
    with monkeypatch.context() as patch:
        if where == "tensor":
            patch.setattr(torch, "save", lambda *_: torch.empty(2**60, dtype=torch.uint8))
        else:
            patch.setattr("seqbench.runner.checkpoints.io", Namespace(BytesIO=FullBuffer))
        with pytest.raises(InputError, match="not enough memory"):
            seqbench.run(tiny(), Fragile, out=tmp_path)
    assert (tmp_path / "checkpoint.pt").read_bytes() == before
    resumed = seqbench.run(tiny(), Fragile, out=tmp_path)
    assert resumed.observations == seqbench.run(tiny(), Fragile).observations


def test_state_of_many_kinds_survives_a_safe_load(tmp_path):
    state = {"a": np.eye(2, dtype="f2")[::-1], 3: (np.int8(4), {5}), "q": deque([np.ones(0)], 7)}
    state |= {"c": Counter([3, 3]), "d": defaultdict(list, {np.int64(1): [2]}), "k": {(1, 2): 3}}
    torch.save(pack(state | {"big": 2**100}), tmp_path / "state")
    assert repr(unpack(torch.load(tmp_path / "state", weights_only=True))) == repr(
        state | {"big": 2**100}
    )
    with pytest.raises(InputError, match=r"\['x'\]\[0\] is a Random"):
        pack({"x": [random.Random()]})
    assert count_bytes({"w": torch.zeros(5), "m": [np.zeros(3, "u1"), 0.5]}) == 20 + 3 + 8


def test_checks_leave_training_alone_and_the_callers_generators_are_kept():
    def trained(validation_size):
        return seqbench.run(tiny(RETENTION, validation_size=validation_size), Noisy)

    torch.manual_seed(1)
    assert trained(10).observations.stages[-1].test == trained(60).observations.stages[-1].test
    assert torch.rand(()) == torch.rand((), generator=torch.Generator().manual_seed(1))


def test_an_agent_may_overwrite_what_it_is_given_and_reuse_its_output():
    class Vandal(Means):
        buffer = np.zeros((50, 10, 2), "f4")

        def learn(self, batch):
            super().learn(batch)
            for tensor in (batch.images, batch.tasks, batch.labels, batch.ids):
                tensor.zero_()

        def predict(self, images, tasks):
            output = self.buffer[: len(images), : len(tasks)]
            output[:] = super().predict(images, tasks)
            images.zero_(), tasks.zero_()
            return output

    assert seqbench.run(tiny(), Vandal).observations == seqbench.run(tiny(), Means).observations


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda x: x[:, 0], r"shape \[50, 2\].*\[50, 10, 2\]"),
        (lambda x: x * np.nan, "not finite"),
        (lambda x: x + 1e300, "not finite"),
        (lambda x: None, "NoneType"),
        (lambda x: {"logits": x}, "dict"),
    ],
)
def test_bad_predictions_are_refused(spoil, cause):
    class Bad(Means):
        def predict(self, images, tasks):
            return spoil(super().predict(images, tasks))

    with pytest.raises(InputError, match=cause):
        seqbench.run(tiny(), Bad)


@pytest.mark.parametrize(
    ("agent", "more", "cause"),
    [
        ("sequentail", {}, "Did you mean 'sequential'"),
        ("no.such.module:Agent", {}, "no module"),
        ("missing.py:Agent", {}, "no file missing.py"),
        (f"{ROOT}/examples/own_agent.py:TinyNett", {}, "Did you mean 'TinyNet'"),
        ("sequential", {"agent_options": {"lrr": 1}}, "Did you mean 'lr'"),
        ("sequential", {"agent_options": {"lr": -1}}, "lr=-1.*greater than 0"),
        ("modulated", {"agent_options": {"layer": 5}}, "layer=5"),
        ("random", {"device": "cuda:99"}, "no device cuda:99"),
        ("random", {"device": "gpu"}, "Unknown device"),
        ("random", {"seed": -1}, "seed must be"),
        (lambda: None, {}, r"must take \(spec, seed\)"),
        (lambda spec, seed: object(), {}, "no method learn"),
        (Means.__new__(Means), {}, "Pass its class"),
    ],
)
def test_bad_agents_and_arguments_are_refused(agent, more, cause):
    with pytest.raises(InputError, match=cause):
        seqbench.run(tiny(), agent, **more)


def test_every_way_to_name_an_agent_gives_one_record():
    from seqbench_baselines.presets import Modulated

    ways = [
        ("modulated", {"layer": 2}),
        ("seqbench_baselines.presets:Modulated", {"layer": "2"}),
        (partial(Modulated, layer=2), None),
    ]
    agents = [seqbench.run(tiny(stages=1), way, agent_options=given).agent for way, given in ways]
    assert agents[0] == agents[1] == agents[2]
    assert (agents[0].name, agents[0].options) == ("modulated", {"layer": 2})
    assert agents[0].settings["weight_decay"] is None  # that of the reference learner
    # The weights and Adam's two averages, plus the buffers and the names of all these.
    assert 0 < agents[0].state_bytes[0] - 3 * 4 * agents[0].parameters < 25_000
