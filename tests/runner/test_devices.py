"""Runs on CUDA and MPS, with a stand-in for the GPU on the CPU."""

import re
import sys
import zipfile
from contextlib import ExitStack, nullcontext
from dataclasses import replace
from functools import cache, partial
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_map

import seqbench
import seqbench_baselines
from seqbench import InputError
from seqbench.data.transforms import blur
from seqbench.engine import events as on
from seqbench.runner import driver, harness
from seqbench.runner.state import leaves
from tests.tiny import (
    NOVEL,
    PERMUTED,
    RETENTION,
    SPLIT,
    Means,
    Noisy,
    batch,
    learner,
    spec,
    tiny,
)

CUDNN = torch.backends.cudnn


READS = {"item", "tolist", "numpy", "cpu", "__bool__", "__int__", "__float__", "__index__"}
READS |= {"__array__", "equal", "allclose", "nonzero", "unique", "masked_select", "bincount"}


def would_wait(function, args, kwargs):
    """Return whether a call would make the host wait for a real GPU."""
    name, given = function.__name__, [*leaves([args, kwargs])]
    if name in ("to", "tensor", "as_tensor"):  # an upload
        return any(isinstance(x, torch.device) for x in given) and not kwargs.get("non_blocking")
    if name in ("__getitem__", "__setitem__"):  # with a mask, or with indices on the host
        indices = args[1] if isinstance(args[1], tuple) else [args[1]]
        return any(
            isinstance(x, list | np.ndarray) or (torch.is_tensor(x) and x.dtype == torch.bool)
            for x in indices
        )
    return name in READS


class Gpu(TorchFunctionMode):
    """Makes "cuda" and "mps" names of the CPU. Its queued work passes on a clock of its own."""

    fault, queued, clock = None, 0, 0
    log = None  # if it is a list, tensors deny being on the CPU, and each wait is noted in it

    def __torch_function__(self, function, types, args=(), kwargs=None):
        if function is torch.device:
            return function(*args, **kwargs or {})
        if self.log is not None:
            if function == torch.Tensor.is_cpu.__get__:
                return False
            if would_wait(function, args, kwargs or {}):
                self.log.append(function.__name__)

        def on_cpu(value):
            if not (isinstance(value, torch.device) and value.type in ("cuda", "mps")):
                return value
            if self.fault:
                raise RuntimeError(self.fault)
            self.catch_up()  # as a copy from the host does
            return torch.device("cpu")

        args, kwargs = tree_map(on_cpu, (args, kwargs or {}))
        return function(*args, **kwargs)

    def wait(self, *_):
        if self.log is not None:
            self.log.append("synchronize")
        self.catch_up()

    def catch_up(self):
        self.clock, self.queued = self.clock + self.queued, 0


@pytest.fixture
def gpu(monkeypatch):
    made = Gpu()
    for module in (torch.cuda, torch.mps):
        monkeypatch.setattr(module, "synchronize", made.wait)
        monkeypatch.setattr(module, "get_rng_state", lambda *_: torch.zeros(16, dtype=torch.uint8))
        monkeypatch.setattr(module, "set_rng_state", lambda *_: None)
        monkeypatch.setattr(module, "manual_seed", lambda seed: None)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    monkeypatch.setattr(torch.cuda, "device", lambda device: nullcontext())
    monkeypatch.setattr(torch.cuda, "get_device_name", lambda device: "stand-in")
    monkeypatch.setattr(torch.backends.mps, "is_available", cache(lambda: True))  # as torch has it
    with made:
        yield made


def stopped(out, agent=Noisy, device="cpu", saved_on=None):
    """Leaves a checkpoint after one batch, whose tensors are marked as being on `saved_on`."""
    with ExitStack() as stack:
        patch = stack.enter_context(pytest.MonkeyPatch.context())
        if saved_on:
            patch.setattr(torch.serialization, "location_tag", lambda storage: saved_on)
        harness.stop.set()
        stack.callback(harness.stop.clear)
        with pytest.raises(KeyboardInterrupt):
            seqbench.run(tiny(), agent, device=device, out=out)


def raising(error):
    def function(*_, **__):
        raise error

    return function


def test_a_run_resumes_on_mps(gpu, tmp_path, monkeypatch):
    moved = []
    monkeypatch.setattr(torch.UntypedStorage, "mps", lambda self: moved.append(self) or self)
    stopped(tmp_path, device="mps", saved_on="mps:0")
    resumed = seqbench.run(tiny(), Noisy, device="mps", out=tmp_path)
    assert moved
    assert resumed.observations == seqbench.run(tiny(), Noisy, device="mps").observations


def test_a_full_gpu_is_no_damaged_checkpoint(gpu, tmp_path, monkeypatch):
    stopped(tmp_path, device="cuda", saved_on="cuda:0")
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda._utils, "_get_device_index", lambda *_: 0)
    full = torch.OutOfMemoryError("CUDA out of memory.")
    monkeypatch.setattr(torch.UntypedStorage, "to", raising(full))
    with pytest.raises(InputError, match=r"out of memory.*keep it"):
        seqbench.run(tiny(), Noisy, device="cuda", out=tmp_path)
    resumed = seqbench.run(tiny(), Noisy, out=tmp_path)
    assert resumed.observations == seqbench.run(tiny(), Noisy).observations


@pytest.mark.parametrize(
    ("owner", "name", "fail", "cause"),
    [
        (torch, "load", lambda *_, **__: torch.empty(2**60, dtype=torch.uint8), "memory.*keep it"),
        (zipfile, "ZipFile", raising(PermissionError(13, "In use")), "In use. Keep it"),
    ],
)
def test_nor_is_a_full_host_or_a_file_in_use(tmp_path, monkeypatch, owner, name, fail, cause):
    stopped(tmp_path)
    monkeypatch.setattr(owner, name, fail)
    with pytest.raises(InputError, match=cause):
        seqbench.run(tiny(), Noisy, out=tmp_path)


class OnMps(torch.Tensor):
    device, is_mps = torch.device("mps"), True

    def cpu(self):
        return self.as_subclass(torch.Tensor)


@pytest.mark.parametrize("kind", ["ReferenceNetwork", "ResNet"])
def test_nothing_is_channels_last_on_mps(kind):
    on_cpu, on_mps = (
        getattr(seqbench_baselines, kind)(replace(spec(), device=torch.device(name)))
        for name in ("cpu", "mps")
    )
    assert not all(weight.is_contiguous() for weight in on_cpu.parameters())
    assert all(weight.is_contiguous() for weight in on_mps.parameters())
    assert on_mps.standardise(batch(spec()).images.as_subclass(OnMps)).is_contiguous()


def test_blur_needs_no_antialiasing_on_mps(gpu, monkeypatch):
    def interpolate(images, *arguments, **options):
        assert not (images.is_mps and options["antialias"])
        return real(images, *arguments, **options)

    real, images = torch.nn.functional.interpolate, batch(spec()).images
    monkeypatch.setattr(torch.nn.functional, "interpolate", interpolate)
    assert torch.equal(blur(images.as_subclass(OnMps), 1.0), blur(images, 1.0))


def test_auto_passes_over_a_gpu_that_does_not_work(gpu, caplog):
    assert seqbench.run(tiny(stages=1), Noisy, device="auto").platform.device == "stand-in"
    gpu.fault = "The NVIDIA driver on your system is too old."
    assert seqbench.run(tiny(stages=1), Noisy, device="auto").platform.device == "cpu"
    assert "Not using cuda:0 (The NVIDIA driver" in caplog.text
    with pytest.raises(InputError, match=r"too old.*Update its driver"):
        seqbench.run(tiny(stages=1), Noisy, device="cuda")


@pytest.mark.filterwarnings("ignore:.*copying from a non-meta parameter")
@pytest.mark.parametrize("name", ["replay", "ewc", "l2-init", "continual-backprop"])
def test_a_mechanisms_tensors_follow_it_to_another_device(name):
    made = []

    def agent(spec, seed):
        made.append((spec, learner(name, spec, **({"samples": 2} if name == "ewc" else {}))))
        return made[0][1]

    seqbench.run(tiny(RETENTION, stages=1, epochs=1), agent)
    [(on_cpu, first)] = made
    second = learner(name, replace(on_cpu, device=torch.device("meta")))
    second.load_state_dict(first.state_dict())
    held = [vars(getattr(each, "memory", each)) for each in second.mechanisms]
    assert {each.device.type for each in leaves(held) if torch.is_tensor(each)} == {"meta"}


def test_an_agents_tensors_follow_it_to_another_device(gpu, tmp_path):
    class Holding(Noisy):
        def __init__(self, spec, seed):
            super().__init__(spec, seed)
            self.held = torch.ones(1, device="meta" if spec.device.type == "cuda" else "cpu")

        def state_dict(self):
            return super().state_dict() | {"held": [self.held]}

        def load_state_dict(self, state):
            raise LookupError(state["held"][0].device.type)

    stopped(tmp_path, Holding)
    with pytest.raises(LookupError, match="meta"):
        seqbench.run(tiny(), Holding, device="cuda", out=tmp_path)


def with_mechanism(device, **attributes):
    mechanisms = [seqbench_baselines.Mechanism]
    made = seqbench_baselines.Learner(replace(spec(), device=device), 0, mechanisms=mechanisms)
    vars(made.mechanisms[0]).update(attributes)
    return made


def test_what_a_mechanism_keeps_off_the_gpu_stays_off_it():
    meta = torch.device("meta")
    first, second = with_mechanism(meta, memory=[torch.ones(2)]), with_mechanism(meta)
    second.load_state_dict(first.state_dict())
    assert second.mechanisms[0].memory[0].tolist() == [1, 1]


def test_a_mechanisms_generator_of_another_device_is_seeded_from_its_state():
    class OfCuda(torch.Generator):
        device = torch.device("cuda")

        def get_state(self):
            return torch.full((16,), self.initial_seed(), dtype=torch.uint8)

    draws = []
    for seed in (1, 1, 2):
        first = with_mechanism(torch.device("cpu"), generator=OfCuda().manual_seed(seed))
        second = with_mechanism(torch.device("cpu"))
        second.load_state_dict(first.state_dict())
        draws.append(float(torch.rand((), generator=second.mechanisms[0].generator)))
    assert draws[0] == draws[1] != draws[2]


@pytest.mark.parametrize("play", [seqbench.run, seqbench.check])
def test_cudnn_is_deterministic_for_every_agent(gpu, monkeypatch, play):
    seen = set()

    class Watching(Noisy):
        def noise(self):
            seen.add((CUDNN.benchmark, CUDNN.deterministic))
            return 0

    monkeypatch.setattr(CUDNN, "benchmark", True)
    play(scenario=tiny(stages=1), agent=Watching, device="cuda")
    assert seen == {(False, True)}
    assert (CUDNN.benchmark, CUDNN.deterministic) == (True, False)


@pytest.mark.skipif(not hasattr(torch.backends, "fp32_precision"), reason="needs PyTorch 2.9")
@pytest.mark.parametrize("device", ["cuda", "cpu"])
@pytest.mark.parametrize("setting", ["everywhere", "convolutions", "older flag"])
def test_fp32_has_no_tf32_whatever_the_user_has_set(gpu, request, device, setting):
    backends = torch.backends
    conv, matmul = CUDNN.conv, backends.cuda.matmul
    if device == "cpu":
        conv, matmul = backends.mkldnn.conv, backends.mkldnn.matmul
    owner, name, value = {
        "everywhere": (backends, "fp32_precision", "tf32"),
        "convolutions": (conv, "fp32_precision", "tf32"),
        "older flag": (CUDNN, "allow_tf32", True),
    }[setting]
    request.addfinalizer(partial(setattr, owner, name, getattr(owner, name)))
    setattr(owner, name, value)
    before, seen = (conv.fp32_precision, matmul.fp32_precision), set()
    agent = learner("finetune", replace(spec(), device=torch.device(device)), precision="fp32")
    agent.network.head.register_forward_hook(
        lambda *_: seen.update([conv.fp32_precision, matmul.fp32_precision])
    )
    agent.learn(trials := batch(spec()))
    agent.predict(trials.images, trials.tasks[:1])
    assert seen and seen <= {"ieee", "none"}
    assert (conv.fp32_precision, matmul.fp32_precision) == before


def test_a_run_moved_from_the_cpu_to_mps_takes_the_same_next_step(gpu):
    def made(device):
        facts = spec((3, 8, 8), reference=seqbench.Reference("convnet"))
        return learner("sequential", replace(facts, device=torch.device(device)))

    first, moved = made("cpu"), made("mps")
    first.learn(batch(first.spec))
    moved.load_state_dict(first.state_dict())
    for agent in (first, moved):
        agent.learn(batch(first.spec, seed=1))
    torch.testing.assert_close(moved.network.weights(), first.network.weights())


def test_making_a_learner_leaves_the_users_process_alone(monkeypatch):
    monkeypatch.setattr("ctypes.CDLL", raising(AssertionError("mallopt")))
    torch.set_flush_denormal(True)
    try:
        learner("sequential", spec()).learn(batch(spec()))
        assert sys.float_info.min / 2 == 0
    finally:
        torch.set_flush_denormal(False)


@pytest.mark.parametrize("device", ["cuda", "mps"])
def test_queued_work_is_the_agents_time(gpu, tmp_path, monkeypatch, device):
    class Queueing(Noisy):
        def noise(self):
            gpu.queued += 1
            return 0

        def state_dict(self):
            gpu.wait()  # as saving its tensors would
            return super().state_dict()

    monkeypatch.setattr(driver, "time", SimpleNamespace(perf_counter=lambda: gpu.clock))
    record = seqbench.run(tiny(), Queueing, device=device)
    assert record.seconds.agent == gpu.clock > 0
    gpu.clock = 0
    monkeypatch.setattr(harness, "CHECKPOINT_SECONDS", 0)
    assert seqbench.run(tiny(), Queueing, device=device, out=tmp_path).seconds.agent == gpu.clock


def waits_within_steps(gpu, monkeypatch, scenario, agent):
    """Return the waits from the start of each epoch's first step to the end of its last."""
    handle, gpu.log = driver.Driver.handle, []

    def noting(self, event):
        if isinstance(event, on.Train) or (isinstance(event, on.Ask) and event.split == "train"):
            gpu.log.append("<")
            # The harness waits once after the last step, to count its time.
            handle(self, replace(event, run_waits_next=False) if type(event) is on.Train else event)
            gpu.log.append(">")
        else:
            gpu.log.append("|")
            handle(self, event)

    monkeypatch.setattr(driver.Driver, "handle", noting)
    seqbench.run(scenario, agent, device="cuda")
    epochs = re.findall(r"<[^|]*>", " ".join(gpu.log))
    assert epochs and all(each.count("<") >= 3 for each in epochs)
    return set(re.findall(r"\w+", " ".join(epochs)))


@pytest.mark.parametrize("agent", ["sequential", "replay"])
@pytest.mark.parametrize("scenario", [NOVEL, PERMUTED, SPLIT, RETENTION])
def test_no_step_waits_for_the_gpu(gpu, monkeypatch, scenario, agent):
    options = {"stages": 2} if scenario == RETENTION else {"tasks": 2, "epochs": 1}
    assert not waits_within_steps(gpu, monkeypatch, tiny(scenario, **options), agent)


def test_a_step_that_reads_its_loss_is_seen_to_wait(gpu, monkeypatch):
    assert waits_within_steps(gpu, monkeypatch, tiny(PERMUTED), "jump-reset") == {"__float__"}


def test_answers_that_stay_on_the_gpu_are_marked_as_on_the_cpu(gpu):
    class Reusing(Means):
        logits = torch.zeros(20, 1, 10)

        def predict(self, images, tasks):
            fresh = torch.from_numpy(super().predict(images, tasks)).float()
            return self.logits.copy_(fresh) if fresh.shape == self.logits.shape else fresh

    on_cpu = seqbench.run(tiny(NOVEL), Means)
    gpu.log = []
    assert seqbench.run(tiny(NOVEL), Reusing, device="cuda").observations == on_cpu.observations


def test_an_answer_on_the_gpu_that_is_not_finite_is_refused(gpu):
    class Diverging(Means):
        def predict(self, images, tasks):
            return torch.full((len(images), 1, 10), torch.nan if len(images) == 20 else 0)

    gpu.log = []
    with pytest.raises(InputError, match="not finite"):
        seqbench.run(tiny(NOVEL), Diverging, device="cuda")


def test_the_queued_work_of_a_stream_is_the_agents_time(gpu, monkeypatch):
    class Queueing(Noisy):
        def noise(self):
            gpu.queued += 1
            return 0

    monkeypatch.setattr(driver, "time", SimpleNamespace(perf_counter=lambda: gpu.clock))
    monkeypatch.setattr("seqbench.engine.machine._VALUES_AT_ONCE_ON_GPU", 0)  # several blocks
    record = seqbench.run(tiny(NOVEL, tasks=2, trials=300), Queueing, device="cuda")
    assert record.seconds.agent == gpu.clock > 0


def test_fresh_weights_are_drawn_on_the_gpu_from_their_key(gpu, monkeypatch):
    calls, devices = [], set()
    monkeypatch.setattr(torch.cuda, "manual_seed", calls.append)
    monkeypatch.setattr(torch.cuda, "set_rng_state", lambda *_: calls.append("restored"))

    class Noting(TorchFunctionMode):
        def __torch_function__(self, function, types, args=(), kwargs=None):
            if function is torch.empty:  # as a layer makes its weights
                devices.add(str(kwargs.get("device")))
            return function(*args, **kwargs or {})

    [mechanism] = with_mechanism(torch.device("cuda")).mechanisms
    assert not calls  # the first network is the same on every device
    with Noting():
        for key in (1, 2, 1):
            mechanism.fresh_network(key)
    assert devices == {"cuda"}
    assert calls[0] == calls[4] != calls[2] and calls[1::2] == ["restored"] * 3


@pytest.mark.parametrize(("device", "seeded"), [("cpu", []), ("cuda", ["manual_seed"])])
def test_a_run_seeds_no_other_gpu(gpu, monkeypatch, device, seeded):
    calls = []
    for name in ("manual_seed", "manual_seed_all"):
        monkeypatch.setattr(torch.cuda, name, lambda seed, name=name: calls.append(name))
    seqbench.run(tiny(stages=1), Noisy, device=device)
    assert calls == seeded


@pytest.mark.gpu
@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
@pytest.mark.parametrize(("first", "second"), [("cpu", "cuda"), ("cuda", "cpu")])
def test_a_run_moves_between_the_cpu_and_a_real_gpu(tmp_path, caplog, first, second):
    stopped(tmp_path, "replay+l2-init+continual-backprop", first)
    with caplog.at_level("INFO", "seqbench"):
        record = seqbench.run(
            tiny(), "replay+l2-init+continual-backprop", device=second, out=tmp_path
        )
    assert "Resuming in stage 1" in caplog.text
    assert record.status == "complete"
