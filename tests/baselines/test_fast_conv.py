"""`FastConv2d` computes what `nn.Conv2d` does, and torch's tools cannot tell the two apart."""

import copy
import pickle
from dataclasses import replace
from functools import partial

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch import func, fx, nn
from torch.autograd import forward_ad
from torch.fx.experimental.proxy_tensor import make_fx
from torch.nn import functional as F
from torch.nn.utils import parametrizations, prune
from torch.testing import assert_close

from seqbench_baselines import networks
from seqbench_baselines.networks.architecture import PLAIN, Architecture, CRelu
from seqbench_baselines.networks.fast import conv
from seqbench_baselines.networks.fast.conv import FastConv2d
from seqbench_baselines.networks.fast.direct import Direct
from seqbench_baselines.networks.fast.winograd import Winograd
from tests.tiny import batch, spec

LAST = torch.channels_last
# Images, input channels, height, width, output channels, kernel, stride and padding.
OURS = [
    (5, 3, 32, 32, 16, 4, 2, 1),
    (5, 16, 16, 16, 16, 4, 2, 1),
    (32, 16, 8, 8, 32, 4, 2, 1),
    (5, 3, 32, 32, 11, 4, 2, 1),
    (13, 22, 8, 8, 22, 4, 2, 1),
    (2, 3, 48, 64, 16, 4, 2, 1),
    (2, 1, 28, 28, 16, 3, 2, 1),
    (3, 16, 16, 16, 16, 3, 1, 1),
    (3, 16, 16, 16, 10, 3, 1, 1),
    (7, 32, 8, 8, 38, 3, 2, 1),
    (50, 76, 4, 4, 64, 3, 1, 1),
    (7, 32, 8, 8, 64, 1, 2, 0),
    (3, 40, 16, 16, 80, 3, 2, 1),
    (4, 80, 8, 8, 80, 3, 1, 1),
]


@pytest.fixture(autouse=True)
def one_thread():
    before = torch.get_num_threads()
    torch.set_num_threads(1)
    yield
    torch.set_num_threads(before)


@pytest.fixture(autouse=True)
def kernel_at_every_shape(request, monkeypatch):
    """Test the kernels also at the shapes that this processor leaves to torch."""
    if "left_to_torch" not in request.node.name:
        monkeypatch.setattr(conv, "_beats_torch", lambda *_: True)
    conv._plan.cache_clear()
    yield
    conv._plan.cache_clear()


@st.composite
def shapes(draw):
    def pair(low, high):
        return draw(st.tuples(st.integers(low, high), st.integers(low, high)))

    kernel, stride, padding = pair(1, 5), pair(1, 3), pair(0, 3)
    sides = [draw(st.integers(max(1, k - 2 * p), 19)) for k, p in zip(kernel, padding, strict=True)]
    c_in, c_out = draw(st.integers(2, 40)), draw(st.integers(1, 40))
    return draw(st.integers(1, 14)), c_in, *sides, c_out, kernel, stride, padding


@st.composite
def winograd_shapes(draw):
    height, width = (4 * draw(st.integers(1, 5)) for _ in range(2))
    c_in, c_out = draw(st.integers(16, 40)), draw(st.integers(16, 40))
    return draw(st.integers(1, 14)), c_in, height, width, c_out, 3, 1, 1


ANY_SHAPE = shapes() | winograd_shapes() | st.sampled_from(OURS)


def make(shape=(3, 5, 9, 7, 11, 4, 2, 1), kind=FastConv2d, **options):
    """Return a layer and its input, which are the same for either kind."""
    n, c_in, height, width, *arguments = shape
    torch.manual_seed(0)
    layer = kind(c_in, *arguments, **options).to(memory_format=LAST)
    return layer, torch.randn(n, height, width, c_in).permute(0, 3, 1, 2).requires_grad_()


def used_kernel(output):
    return output.grad_fn.name() == "ConvolutionBackward"


def results(layer, x, grad=None):
    """Return the output and the gradients of everything that has one."""
    output = layer(x)
    if grad is None:
        grad = torch.randn(output.shape, generator=torch.Generator().manual_seed(1))
    inputs = [each for each in (x, *layer.parameters()) if each.requires_grad]
    return output, *torch.autograd.grad(output, inputs, grad.to(output.dtype))


def in_float64(layer, x, grad=None):
    exact = copy.deepcopy(layer).double()
    exact.forward = lambda x: F.conv2d(x, exact.weight, exact.bias, layer.stride, layer.padding)
    return results(exact, x.double(), grad)


def assert_matches_float64(layer, x):
    found = results(layer, x)
    assert used_kernel(found[0])
    for ours, exact in zip(found, in_float64(layer, x), strict=True):
        assert_close(ours.double(), exact, rtol=0, atol=1e-5 * max(1, exact.detach().abs().max()))


@pytest.mark.parametrize("bias", [False, True])
@pytest.mark.parametrize("shape", OURS)
def test_the_layers_of_our_networks_match_float64(shape, bias):
    assert_matches_float64(*make(shape, bias=bias))


@settings(max_examples=4 * settings().max_examples)
@given(shapes(), st.booleans())
def test_any_shape_matches_float64(shape, bias):
    assert_matches_float64(*make(shape, bias=bias))


@given(ANY_SHAPE)
def test_images_with_a_plane_for_each_channel_give_the_very_same_results(shape):
    layer, x = make(shape, bias=False)
    assert_close(results(layer, x.contiguous()), results(layer, x), rtol=0, atol=0)


@given(winograd_shapes())
def test_any_shape_for_winograd_matches_float64(shape):
    assert_matches_float64(*make(shape, bias=False))


@given(winograd_shapes())
def test_a_dead_channel_gets_a_gradient_of_exactly_zero(shape):
    """Adam would turn a rounding error into a full step."""
    layer, x = make(shape, bias=False)
    grad = torch.randn(layer(x).shape)
    x.data[:, 3], grad[:, 5] = 0, 0
    d_weight = results(layer, x, grad)[2]
    assert d_weight.any() and not d_weight[:, 3].any() and not d_weight[5].any()


@given(ANY_SHAPE, st.booleans())
def test_an_output_does_not_depend_on_the_rest_of_the_batch(shape, bias):
    layer, x = make(shape, bias=bias)
    x.data[1::3, 0, 0, 0] = torch.nan
    alone = [layer(image[None].clone(memory_format=LAST)) for image in x]
    assert_close(layer(x), torch.cat(alone), rtol=0, atol=0, equal_nan=True)


@settings(max_examples=2 * settings().max_examples)
@given(ANY_SHAPE, st.booleans(), st.integers(0, 10**6), st.sampled_from([np.nan, np.inf]))
def test_nan_and_infinity_reach_the_same_places(shape, in_input, place, value):
    layer, x = make(shape, bias=False)
    grad = torch.randn(layer(x).shape)
    spoilt = x.detach() if in_input else grad
    spoilt[np.unravel_index(place % spoilt.numel(), spoilt.shape)] = value
    for ours, exact in zip(results(layer, x, grad), in_float64(layer, x, grad), strict=True):
        assert_close(ours.double(), exact, rtol=1e-3, atol=1e-3, equal_nan=True)


@pytest.mark.parametrize("shape", [OURS[3], OURS[7]])
def test_a_weight_that_is_nan_spoils_its_own_channel_only(shape):
    layer, x = make(shape, bias=False)
    layer.weight.data[4, 0, 1, 1] = torch.nan
    is_nan = layer(x).isnan()
    assert is_nan[:, 4].all() and is_nan.sum() == is_nan[:, 4].sum()


@pytest.mark.parametrize("kind", [partial(Direct, stride=(1, 1), padding=(1, 1)), Winograd])
def test_the_kernels_refuse_arrays_that_are_too_small(kind):
    sizes = (2, 8, 8, 17), (19, 3, 3, 17), (2, 8, 8, 19)
    x, weight, grad = (np.ones(size, np.float32) for size in sizes)
    plan = kind(x.shape[1:], weight.shape)
    for wrong in (
        lambda: plan.forward(x[:, 1:], weight, weight[:0]),
        lambda: plan.forward(x, weight[1:], weight[:0]),
        lambda: plan.input_gradient(weight[1:], grad),
        lambda: plan.input_gradient(weight, grad[:, 1:]),
        lambda: plan.weight_gradients(x, grad[1:], False),
    ):
        with pytest.raises(AssertionError):
            wrong()


@pytest.mark.parametrize("trained", ["input", "weight", "bias"])
def test_a_single_gradient_can_be_asked_for(trained):
    layer, x = make()
    for name, tensor in {"input": x, "weight": layer.weight, "bias": layer.bias}.items():
        tensor.requires_grad_(name == trained)
    assert_matches_float64(layer, x)


@given(st.permutations(range(4)), st.integers(1, 2))
def test_weights_and_images_may_have_any_memory_layout(order, step):
    def relaid(tensor):
        spread = tensor.detach().permute(order).contiguous().repeat_interleave(step, 3)
        return spread[..., ::step].permute(*np.argsort(order))

    layer, x = make()
    assert_matches_float64(layer, relaid(x).requires_grad_())
    layer.weight = nn.Parameter(relaid(layer.weight))
    layer.bias = nn.Parameter(layer.bias.detach().repeat_interleave(step)[::step])
    assert_matches_float64(layer, x)


def with_hooks(layer, x):
    seen = []
    layer.register_forward_pre_hook(lambda _, given: given[0] * 2)
    layer.register_forward_hook(lambda _, __, output: output + 1)
    layer.register_full_backward_hook(lambda _, *grads: seen.append(grads))
    layer.weight.register_hook(lambda grad: grad * 3)
    return results(layer, x), seen


def in_place(layer, x):
    return results(nn.Sequential(layer, nn.ReLU(inplace=True)), x)


def pruned(layer, x):
    prune.ln_structured(layer, "weight", 0.5, n=1, dim=1)
    layer.weight_orig.data.mul_(2)
    return results(layer, x)


def parametrised(layer, x):
    """The state shows whether the power iteration ran once, as it should."""
    return results(parametrizations.spectral_norm(layer), x), layer.state_dict()


def second_derivatives(layer, x):
    inputs = x, *layer.parameters()
    first = torch.autograd.grad(layer(x).sin().sum(), inputs, create_graph=True)
    return first, torch.autograd.grad(sum(each.square().mean() for each in first), inputs)


def backward_twice(layer, x):
    total = layer(x).sum()  # its gradient has strides of zero
    total.backward(retain_graph=True)
    total.backward()
    return x.grad, layer.weight.grad, layer.weight.grad.stride()


def batched_gradients(layer, x):
    output = layer(x)
    grads = torch.randn(2, *output.shape)
    inputs = x, *layer.parameters()
    mapped = func.vmap(lambda g: torch.autograd.grad(output, inputs, g, retain_graph=True))(grads)
    return mapped, torch.autograd.grad(output, inputs, grads, is_grads_batched=True)


def gradients_per_example(layer, x):
    def loss(weights, image):
        return func.functional_call(layer, weights, image[None]).sin().sum()

    return func.vmap(func.grad(loss), (None, 0))(dict(layer.named_parameters()), x)


def constant_within_a_transform(layer, x):
    return [f(lambda s: (s * layer(x)).sum())(torch.ones(1)) for f in (func.vmap, func.grad)]


def forward_mode(layer, x):
    with forward_ad.dual_level():
        dual = forward_ad.unpack_dual(layer(forward_ad.make_dual(x, x.cos())))
    return *dual, func.jvp(layer, (x,), (x.cos(),))


def compiled(layer, x):
    return results(torch.compile(layer, backend="eager", fullgraph=True), x)


def traced(layer, x):
    model = nn.Sequential(layer)
    graphs = fx.symbolic_trace(model), make_fx(model)(x), torch.jit.trace(model, x)
    return [graph(x + 1) for graph in graphs]


def autocast(layer, x):
    with torch.autocast("cpu", torch.bfloat16):
        return results(layer, x)


def float64(layer, x):
    return results(layer.double(), x.double())


def meta_device(layer, x):
    return layer.to("meta")(x.to("meta"))


def inference_mode(layer, x):
    with torch.inference_mode():
        return layer(x.clone()).relu_()


def copies(layer, x):
    results(layer, x)
    return [results(each, x) for each in (copy.deepcopy(layer), pickle.loads(pickle.dumps(layer)))]


def state(layer, x):
    return layer.state_dict(), torch.rand(3)


def empty_batch(layer, x):
    return results(layer, x[:0])


def single_image(layer, x):
    return results(layer, x[0])


def output_strides(layer, x):
    formats = LAST, torch.contiguous_format
    inputs = [x.contiguous(memory_format=each) for each in formats]
    return [layer.to(memory_format=each)(x).stride() for each in formats for x in inputs]


USES = [
    *(with_hooks, in_place, pruned, parametrised, second_derivatives, backward_twice),
    *(batched_gradients, gradients_per_example, constant_within_a_transform, forward_mode),
    *(compiled, traced, autocast, float64, meta_device, inference_mode, copies, state),
    *(empty_batch, single_image, output_strides),
]


@pytest.mark.filterwarnings("ignore:.*torch.jit")
@pytest.mark.parametrize("use", USES)
def test_torch_treats_it_as_a_stock_layer(use):
    assert_close(use(*make()), use(*make(kind=nn.Conv2d)), rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize(
    "options",
    [
        {"groups": 2},
        {"dilation": 2},
        {"padding": "same"},
        {"padding": 1, "padding_mode": "reflect"},
    ],
)
def test_other_kinds_of_convolution_are_left_to_torch(options):
    both = [make((2, 4, 9, 7, 6, 3), kind, **options) for kind in (FastConv2d, nn.Conv2d)]
    assert_close(*(results(*each) for each in both), rtol=0, atol=0)


def test_large_layers_and_several_threads_are_left_to_torch():
    layer, x = make((1, 128, 5, 5, 128, 3, 1, 1))
    assert not used_kernel(layer(x))
    torch.set_num_threads(2)
    layer, x = make()
    assert not used_kernel(layer(x))


@pytest.mark.parametrize(
    "spoil", [lambda x: x[:, 1:], lambda x: x[:, :, :1], lambda x: x.double(), lambda x: x[None]]
)
def test_a_wrong_input_gets_the_error_of_torch(spoil):
    messages = []
    for layer, x in (make(), make(kind=nn.Conv2d)):
        with pytest.raises(RuntimeError) as error:
            layer(spoil(x))
        messages.append(str(error.value))
    assert messages[0] == messages[1]


def test_an_input_that_changed_before_the_backward_pass_is_refused():
    layer, x = make()
    output = layer(changed := x.clone())
    changed.add_(1)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        output.sum().backward()


@pytest.mark.parametrize("form", [PLAIN, Architecture(activation=CRelu)])
@pytest.mark.parametrize(
    ("name", "n_fast"), [("convnet", 3), ("resnet-small", 9), ("mastery-small-v1", 1)]
)
def test_our_networks_use_the_kernel_and_keep_their_weights_and_gradients(name, n_fast, form):
    small, found, counts = spec((3, 32, 32), n_tasks=1), [], []
    trials = batch(small)
    for fused in True, False:
        torch.manual_seed(0)
        network, used = networks.build(name, small, replace(form, fused=fused)), []
        for layer in network.matrices():
            if layer.weight.ndim == 4 and (layer.stride == (2, 2) or name == "resnet-small"):
                layer.register_forward_hook(lambda _, __, y, to=used: to.append(used_kernel(y)))
        logits = network(trials.images, trials.tasks)
        F.cross_entropy(logits, trials.labels).backward()
        found.append((logits, network.state_dict(), [each.grad for each in network.parameters()]))
        counts.append(sum(used))
    assert counts == [n_fast, 0]
    assert_close(*found, rtol=1e-3, atol=1e-4)
