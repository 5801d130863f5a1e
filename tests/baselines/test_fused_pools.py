"""The two kernels that pool fall back to torch's operators wherever they could not do the same."""

import pytest
import torch
from torch import func, nn
from torch.nn import functional as F
from torch.testing import assert_close

from seqbench_baselines.networks.fast.conv_pool import conv_pool
from seqbench_baselines.networks.fast.relu_norm_pool import conv_relu_norm_pool


def norm_like(x):
    norm = nn.BatchNorm2d(24, dtype=x.dtype)
    with torch.no_grad():
        norm.weight.copy_(torch.linspace(-1, 1, 24))  # a negative scale makes it pool the minimum
    return norm


def stock_conv_pool(x, weight, bias):
    return F.max_pool2d(F.conv2d(x, weight, bias, padding=1), 2)


def norm_pool(x, weight, bias):
    return conv_relu_norm_pool(x, weight, bias, norm_like(x), nn.Identity())


def stock_norm_pool(x, weight, bias):
    return F.max_pool2d(norm_like(x)(F.conv2d(x, weight, bias, padding=1).relu()), 2)


PAIRS = [(conv_pool, stock_conv_pool), (norm_pool, stock_norm_pool)]


def inputs(channels=16):
    torch.manual_seed(0)
    made = torch.randn(3, channels, 5, 6), torch.randn(24, channels, 3, 3) / 12, torch.randn(24) / 4
    return [each.requires_grad_() for each in made]


def second_derivatives(function):
    given = inputs()
    first = torch.autograd.grad(function(*given).sin().sum(), given, create_graph=True)
    return first, torch.autograd.grad(sum(each.square().mean() for each in first), given)


def tied_inputs_with_a_hook(function):
    """The image depends on the weight, and neither path nor hook may be counted twice."""
    x, weight, bias = inputs()
    weight.register_hook(lambda grad: 2 * grad)
    loss = function(x + weight.sum(), weight, bias).sin().mean()
    return torch.autograd.grad(loss, weight, create_graph=True)


def batched_gradients(function):
    output = function(*(given := inputs()))
    return torch.autograd.grad(output, given, torch.randn(2, *output.shape), is_grads_batched=True)


def transformed(function):
    return func.grad(lambda *given: function(*given).sin().sum(), (0, 1, 2))(*inputs())


def float64(function):
    return function(*(each.double() for each in inputs()))


def odd_channels(function):
    return function(*inputs(5))


def not_a_number(function):
    x, weight, bias = inputs()
    x.data[1, 3, 2, 2] = torch.nan
    return function(x, weight, bias)


USES = [second_derivatives, tied_inputs_with_a_hook, batched_gradients, transformed]


@pytest.mark.parametrize("use", [*USES, float64, odd_channels, not_a_number])
@pytest.mark.parametrize(("fused", "stock"), PAIRS)
def test_a_fused_function_acts_as_the_stock_layers_do(fused, stock, use):
    assert_close(use(fused), use(stock), rtol=1e-3, atol=1e-4, equal_nan=True)


@pytest.mark.parametrize(("fused", "stock"), PAIRS)
def test_gradients_under_autocast_can_be_differentiated(fused, stock):
    found = []
    for function in fused, stock:
        with torch.autocast("cpu", torch.bfloat16):
            loss = function(*(given := inputs())).float().sin().sum()
        [first] = torch.autograd.grad(loss, given[1], create_graph=True)
        found.append(torch.autograd.grad(first.square().sum(), given[1])[0].flatten())
    assert F.cosine_similarity(*found, 0) > 0.95


@pytest.mark.parametrize("fused", [conv_pool, norm_pool])
def test_an_image_too_small_to_pool_gets_the_error_of_torch(fused):
    x, weight, bias = inputs()
    with pytest.raises(RuntimeError, match="too small"):
        fused(x[:, :, :1], weight, bias)
