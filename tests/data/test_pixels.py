"""The user's pixel values arrive as they were meant, whatever their range and channels."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from torch.nn.functional import interpolate
from torch.utils.data import TensorDataset

from seqbench import InputError
from tests.data.own import IMAGES, NUMBERS, N, load

GREY = IMAGES[..., 0]
RANDOM = np.random.default_rng(1)


def assert_pixels(data, expected):
    """`expected` is [N, H, W] or [N, H, W, 3] in 0..255. The order of the images is free."""
    found = np.concatenate([split.pixels for split in data.splits.values()]).transpose(0, 2, 3, 1)
    expected = np.reshape(expected, (N, 1, -1)).astype(float)
    errors = abs(expected - found.reshape(1, N, -1)).max(2)
    assert errors.min(1).max() <= 1


def items(images):
    return list(zip(images, NUMBERS, strict=True))


def saved(root, images, suffix):
    for n, image in enumerate(images):
        (root / str(n % 2)).mkdir(exist_ok=True)
        Image.fromarray(image).save(root / f"{n % 2}/{n}.{suffix}")
    return root


@given(
    st.integers(0, 99), st.integers(3, 20), st.booleans(), st.sampled_from([1, 255]), st.booleans()
)
def test_resized_images_that_overshoot_are_clipped(seed, side, is_binary, white, is_bright):
    small = torch.rand(N, 3, side, side, generator=torch.Generator().manual_seed(seed))
    small = small.round() if is_binary else small
    small = 0.3 + 0.7 * small if is_bright else small
    images = interpolate(small, (8, 8), mode="bicubic")
    data = load(TensorDataset(white * images, torch.tensor(NUMBERS)))
    assert_pixels(data, 255 * images.clamp(0, 1).permute(0, 2, 3, 1).numpy())


@pytest.mark.parametrize(
    ("mean", "deviation"), [(0.5, 0.5), (0.485, 0.229), (0.1307, 0.3081), (0.5, 1), (0.45, 1 / 255)]
)
@pytest.mark.parametrize("power", [1, 8])  # even, or dark like handwritten digits
def test_normalised_images_are_refused(mean, deviation, power):
    with pytest.raises(InputError, match="leave out any normalisation"):
        load(items(((GREY / 255) ** power - mean) / deviation))


@pytest.mark.parametrize("white", [1023, 4095, 16383, 65535])
def test_images_with_more_than_eight_bits(tmp_path, white):
    images = np.rint(GREY * (white / 255)).astype("u2")
    for data in (items(images), items(images.astype("f4")), saved(tmp_path, images, "png")):
        assert_pixels(load(data), GREY)


def test_a_small_scale_such_as_0_to_16():
    assert_pixels(load(items(np.rint(GREY / 255 * 16))), np.rint(GREY / 255 * 16) * 255 / 16)


@pytest.mark.parametrize("kind", ["f4", "i4"])
def test_a_dark_file_is_scaled_like_the_others(tmp_path, kind):
    images = np.r_[GREY[:-1], GREY[-1:] // 128]
    assert_pixels(load(saved(tmp_path, images.astype(kind), "tiff")), images)


def test_a_dark_split_is_scaled_like_the_others():
    images = np.r_[GREY[:20], GREY[20:] // 4]
    pairs = items(images.astype("u2") * 16)
    assert_pixels(load((pairs[:20], pairs[20:])), images)


def test_joined_datasets_may_have_different_scales():
    images, labels = torch.tensor(GREY).float(), torch.tensor(NUMBERS)
    first, second = (
        TensorDataset(images[:9] / 255, labels[:9]),
        TensorDataset(images[9:], labels[9:]),
    )
    assert_pixels(load(first + second), GREY)


def test_dark_eight_bit_images_stay_dark_with_a_notice(caplog):
    assert_pixels(load(items(GREY // 16)), GREY // 16)
    assert "no pixel is brighter than 15" in caplog.text


def with_fourth(colours, fourth):
    return np.concatenate([colours, np.broadcast_to(fourth, (N, 8, 8))[..., None]], 3).astype("u1")


@pytest.mark.parametrize(
    "band",
    [GREY // 4, GREY[::-1], GREY * (GREY < 20), 0],
    ids=["infrared", "full range", "sparse depth", "padding"],
)
def test_a_fourth_channel_that_is_a_measurement_leaves_the_colours_alone(band, caplog):
    images = with_fourth(IMAGES, band)
    for each in (images, images.transpose(0, 3, 1, 2) / 255):
        assert_pixels(load(items(each)), IMAGES)
    assert "is not transparency" in caplog.text


def test_four_bands_in_an_image_file(tmp_path):
    assert_pixels(load(saved(tmp_path, with_fourth(IMAGES, GREY[::-1]), "tiff")), IMAGES)


MASK = RANDOM.random((N, 8, 8)) < 0.5
ON_WHITE = np.where(MASK[..., None], IMAGES, 255)


def test_transparent_arrays_and_files_are_laid_on_white(tmp_path):
    assert_pixels(load(items(with_fourth(IMAGES * MASK[..., None], 255 * MASK))), ON_WHITE)
    assert_pixels(load(saved(tmp_path, with_fourth(IMAGES, 255 * MASK), "png")), ON_WHITE)
    assert_pixels(load(items(with_fourth(0 * IMAGES, GREY))), 255 - GREY)  # drawn in alpha alone


def test_the_user_decides_on_a_fourth_channel_that_could_be_either():
    images = items(with_fourth(IMAGES, 255 * MASK))
    with pytest.raises(InputError, match="Set fourth_channel=alpha"):
        load(images)
    assert_pixels(load(images, fourth_channel="alpha"), ON_WHITE)
    assert_pixels(load(images, fourth_channel="ignore"), IMAGES)
