import copy

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.nn import functional as F

from seqbench_baselines import ReferenceNetwork, ResNet
from seqbench_baselines.networks.fast import relu_norm_pool
from seqbench_baselines.networks.fast.compiling import kernel
from seqbench_baselines.networks.fast.conv_pool import conv_pool
from tests.tiny import batch, learner, mastery_spec, spec

LAYERS = [None, 1, 2, 3, 4]


def plain(network, size, images, tasks):
    """The published network, written out with the same weights."""
    code = F.one_hot(tasks, 30) * (10.0 if size == "small" else 1.0)
    x = (images - 0.5) / 0.2
    for number, block in enumerate(network.blocks, 1):
        stem = (size, number) == ("small", 1)
        x = F.conv2d(x, block.conv.weight, block.conv.bias, stride=2 if stem else 1, padding=1)
        if number == network.modulate:
            x = x + (code @ network.modulation.weight.T)[:, :, None, None]
        if size == "paper":
            x = F.max_pool2d(block.norm(x.relu()), 2)
        else:
            x = block.norm((x if stem else F.max_pool2d(x, 2)).relu())
    weight = torch.cat([network.from_features.weight, network.from_code.weight], 1)
    x = torch.cat([x.permute(0, 2, 3, 1).flatten(1), code], 1)
    x = F.linear(x, weight, network.from_features.bias).relu()
    for layer in network.hidden:
        x = layer(x).relu()
    return network.output(x)


def gradient(network):
    return torch.cat([weight.grad.flatten() for weight in network.parameters()])


def test_published_parameter_counts():
    def count(network):
        return sum(weight.numel() for weight in network.parameters())

    assert count(ReferenceNetwork(spec((3, 120, 160), size="paper"))) == 3_145_618
    assert count(ResNet(spec((3, 32, 32), 1, 10, "paper"))) == 11_173_962  # ResNet-18 for CIFAR-10


@pytest.mark.parametrize("layer", LAYERS)
@pytest.mark.parametrize("size", ["small", "paper"])
def test_the_fast_path_computes_what_plain_fp32_does(size, layer, monkeypatch):
    monkeypatch.setattr(relu_norm_pool, "_CHUNK_VALUES", 40_000)  # several chunks in each layer
    if layer == 2:
        monkeypatch.setattr(relu_norm_pool, "_KEPT_VALUES", 0)  # as for a large batch
    torch.manual_seed(0)
    odd = mastery_spec((3, 30, 38), size=size)
    fast, trials = ReferenceNetwork(odd, modulate=layer), batch(odd, tasks=(2, 17, 29))
    for block in fast.blocks:
        block.norm.weight.data.normal_()  # a negative gain turns the maximum into a minimum
    slow = copy.deepcopy(fast).to(memory_format=torch.contiguous_format)
    outputs = fast(trials.images, trials.tasks), plain(slow, size, trials.images, trials.tasks)
    for output in outputs:
        F.cross_entropy(output, trials.labels).backward()
    torch.testing.assert_close(*outputs, rtol=1e-4, atol=1e-5)
    for ours, theirs in zip(fast.parameters(), slow.parameters(), strict=True):
        # By norm, since rounding may decide a near tie in a pool the other way.
        assert (ours.grad - theirs.grad).norm() <= 5e-3 * theirs.grad.norm() + 1e-6
    torch.testing.assert_close(fast.state_dict(), slow.state_dict())

    tasks = torch.tensor([17, 2])
    each = [plain(slow.eval(), size, trials.images, task.repeat(12)) for task in tasks]
    torch.testing.assert_close(fast.eval().every_task(trials.images, tasks), torch.stack(each, 1))


@pytest.mark.parametrize("size", ["small", "paper"])
def test_bf16_is_close_to_fp32(size):
    agents = [
        learner("sequential", mastery_spec(size=size), precision=precision)
        for precision in ("fp32", "bf16")
    ]
    trials = batch(spec(), 24)
    for agent in agents:
        agent.backward(trials)
    exact, rounded = (agent.predict(trials.images, torch.tensor([0])).float() for agent in agents)
    assert 0 < (exact - rounded).abs().max() < 0.01
    assert F.cosine_similarity(*(gradient(agent.network) for agent in agents), 0) > 0.95


@pytest.mark.parametrize(
    ("size", "native", "precision"),
    [("paper", True, "bf16"), ("paper", False, "fp32"), ("small", True, "fp32")],
)
def test_the_automatic_precision(monkeypatch, size, native, precision):
    monkeypatch.setattr(
        "seqbench_baselines.networks.fast.backend.has_native_bf16", lambda _: native
    )
    assert learner("sequential", mastery_spec(size=size)).precision == precision


def test_a_kernel_runs_where_it_cannot_be_kept():
    made = {}
    exec("def fill(x):\n    x[0] = 3", made)  # numba has no folder for a function without a file
    kernel()(made["fill"])(values := torch.zeros(1).numpy())
    assert values[0] == 3


@given(st.integers(1, 3), st.integers(2, 9), st.integers(2, 9), st.booleans())
def test_the_fused_convolution_on_any_shape_and_on_ties(n, height, width, coarse):
    generator = torch.Generator().manual_seed(n * height * width)
    shapes = (n, 16, height, width), (24, 16, 3, 3), (24,), (n, 24, height // 2, width // 2)
    *inputs, grad = (torch.randn(shape, generator=generator) for shape in shapes)
    inputs = [((x / 3).round() if coarse else x).requires_grad_() for x in inputs]
    results = [
        (output, *torch.autograd.grad(output, inputs, grad.relu()))
        for output in (conv_pool(*inputs), F.max_pool2d(F.conv2d(*inputs, padding=1), 2))
    ]
    torch.testing.assert_close(*results, rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize("layer", LAYERS)
def test_what_precedes_the_task_runs_once_per_image(layer):
    network, images = ReferenceNetwork(spec(), modulate=layer, fused=False), batch(spec(), 4).images
    convolved = [0] * 4
    for n, block in enumerate(network.blocks):
        block.conv.register_forward_hook(
            lambda _, __, output, n=n: convolved.__setitem__(n, convolved[n] + len(output))
        )
    network.eval().every_task(images, torch.arange(10))
    shared = layer or 4
    assert convolved == [4] * shared + [40] * (4 - shared)


def test_simultaneous_training_convolves_each_image_once_with_the_same_gradient():
    torch.manual_seed(0)
    once, images, tasks = (
        ReferenceNetwork(spec()),
        batch(spec(), 4).images,
        torch.arange(3).repeat(4),
    )
    repeated, sizes = copy.deepcopy(once), []
    once.blocks[3].register_forward_hook(lambda _, __, output: sizes.append(len(output)))
    once(images, tasks).square().sum().backward()
    repeated(images.repeat_interleave(3, 0), tasks).square().sum().backward()
    assert sizes == [4]
    torch.testing.assert_close(gradient(once), gradient(repeated), rtol=1e-3, atol=1e-5)
