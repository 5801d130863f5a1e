import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from seqbench.data.keyed import KeyedRandom
from seqbench.data.transforms import blur, contrast, shift
from seqbench.families.paths.severity import CLEAN, Severity

IMAGES = torch.rand(3, 3, 20, 28, generator=torch.Generator().manual_seed(0))


def resizing(old, new):
    """The matrix of a triangle filter, widened when it shrinks."""
    distances = (np.arange(new)[:, None] + 0.5) * old / new - (np.arange(old) + 0.5)
    weights = np.maximum(1 - np.abs(distances) / max(old / new, 1), 0)
    return weights / weights.sum(1, keepdims=True)


@pytest.mark.parametrize(
    ("severity", "rows", "columns"), [(1, 5, 7), (0.6, 11, 15), (0.25, 16, 23)]
)
def test_blur_is_two_triangle_filters(severity, rows, columns):
    down, across = (
        resizing(n, side) @ resizing(side, n) for side, n in ((20, rows), (28, columns))
    )
    assert np.allclose(blur(IMAGES, severity), down @ IMAGES.numpy() @ across.T, atol=1e-5)


def test_contrast_shrinks_about_the_mean_luminance():
    red_and_blue = torch.tensor([[[[1.0, 0]], [[0, 0]], [[0, 1.0]]]])
    grey = 0.9 * (0.299 + 0.114) / 2
    expected = [grey + 0.1, grey, grey, grey, grey, grey + 0.1]
    assert contrast(red_and_blue, 1).flatten().tolist() == pytest.approx(expected)
    one_channel = torch.tensor([[[[0.0, 1.0]]]])
    assert contrast(one_channel, 0.5).flatten().tolist() == pytest.approx([0.225, 0.775])


@given(st.lists(st.tuples(st.integers(-20, 20), st.integers(-28, 28)), min_size=3, max_size=3))
def test_shift_moves_whole_pixels_and_fills_with_zeros(offsets):
    padded = np.pad(IMAGES.numpy(), [(0, 0), (0, 0), (20, 20), (28, 28)])
    expected = [padded[n, :, 20 - y : 40 - y, 28 - x : 56 - x] for n, (y, x) in enumerate(offsets)]
    assert np.array_equal(shift(IMAGES, torch.tensor(offsets)), expected)


def test_offsets_are_uniform_within_the_severity_times_the_side():
    offsets = Severity(shift=0.25).draws(KeyedRandom(0), 11_000, 20, 28)[:, :2]
    assert offsets.min(0).tolist() == [-5, -7]
    assert offsets.max(0).tolist() == [5, 7]
    assert np.abs(np.bincount(offsets[:, 0] + 5) - 1000).max() < 120


def test_severity_zero_is_exactly_the_identity():
    assert torch.equal(CLEAN(IMAGES, CLEAN.draws(KeyedRandom(0), 3, 20, 28)), IMAGES)


def test_the_order_is_blur_contrast_shift():
    offsets = torch.tensor([[3, -4]] * 3)
    expected = shift(contrast(blur(IMAGES, 1), 0.5), offsets)
    assert torch.equal(Severity(1, 0.5, 1)(IMAGES, offsets), expected)
