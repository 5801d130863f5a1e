import hashlib

import numpy as np
import pytest
from scipy import signal

from seqbench.data.keyed import KeyedRandom
from seqbench.data.scenes import shading
from seqbench.data.scenes.descriptions import (
    MARGIN,
    RADIUS,
    SCENE_FRAME,
    SPACING,
    Scenes,
    describe_scenes,
    describe_singles,
)
from seqbench.data.scenes.features import COLORS, SHAPES
from seqbench.data.scenes.render import Renderer


@pytest.fixture(scope="module")
def scenes():
    return describe_scenes(10_000, 0, "train")


def single(features, centre=(128, 96)):
    n = len(features)
    arrays = np.array(features)[:, None], np.tile(centre, (n, 1, 1))
    return Scenes(SCENE_FRAME, np.ones(n, int), *arrays, np.full(n, 2), np.full(n, 100))


def test_four_or_five_objects_equally_often_with_no_feature_twice(scenes):
    assert np.bincount(scenes.count).tolist() == [0, 0, 0, 0, 5000, 5000]
    per_dimension = scenes.labels().reshape(-1, 3, 10).sum(2)
    assert (per_dimension == scenes.count[:, None]).all()


def test_every_feature_is_in_45_percent_of_scenes_and_dimensions_are_independent(scenes):
    labels = scenes.labels()
    assert np.abs(labels.mean(0) - 0.45).max() < 0.02
    assert np.abs(np.corrcoef(labels.T)[:10, 10:]).max() < 0.05


def test_labels_name_the_objects_that_are_drawn():
    features = np.array([[[1, 0, 9], [2, 5, 3], [7, 7, 7]]])  # the third place is unused
    scene = Scenes(SCENE_FRAME, np.array([2]), features, *[np.zeros(1)] * 3)
    assert np.flatnonzero(scene.labels()[0]).tolist() == [1, 2, 10, 15, 23, 29]


def test_objects_keep_their_distance(scenes):
    gaps = (scenes.centres[:, :, None] - scenes.centres[:, None]) / SPACING
    assert ((gaps**2).sum(-1) + np.eye(5) >= 1 - 1e-12).all()
    assert (scenes.centres >= MARGIN).all()
    assert (scenes.centres <= np.array(SCENE_FRAME) - MARGIN).all()


def test_every_object_keeps_70_visible_pixels_wherever_its_neighbours_stand():
    units = np.arange(-60, 61)
    masks = [shading.cast(shape, (units / RADIUS).astype("f4")).mask for shape in SHAPES]
    y, x = np.mgrid[-120:121, -120:121]
    nearer = (y >= 0) & ((x / SPACING[0]) ** 2 + (y / SPACING[1]) ** 2 >= 1)
    coverable = signal.fftconvolve(nearer * 1.0, np.any(masks, 0) * 1.0, "valid") > 0.5
    for mask in masks:
        assert (mask & ~coverable).sum() / 16 >= 70  # 16 square units make a pixel at 64x48
        assert np.abs(units[np.argwhere(mask)]).max() <= MARGIN  # never cut by the frame


def test_descriptions_are_frozen_and_a_small_set_starts_a_large_one(scenes):
    assert describe_scenes(1200, 0, "train").fingerprint() == scenes[:1200].fingerprint()
    assert scenes.fingerprint()[:16] == "4d774a50d813aa8d"
    assert describe_singles(1500, 0, 0).fingerprint()[:16] == "9164646285b65f80"


def test_a_stream_is_the_raw_output_of_pcg64():
    key = int.from_bytes(hashlib.sha256(b"7/deal/2").digest(), "little")
    words = np.random.PCG64(key).random_raw(5).tolist()
    assert KeyedRandom(7, "deal", 2).integers(-3, 4, 5).tolist() == [w % 7 - 3 for w in words]
    assert KeyedRandom(7, "deal", 2).permutations(5).tolist() == sorted(
        range(5), key=words.__getitem__
    )


def test_singles_are_balanced_and_no_picture_is_in_two_splits():
    parts = [describe_singles(20_000, 0, part) for part in range(3)]
    assert np.bincount(parts[0].features[:1500, 0, 2]).tolist() == [150] * 10
    looks = [set(map(tuple, np.c_[p.features[:, 0], p.light, p.exposure])) for p in parts]
    assert not (looks[0] & looks[1] or looks[0] & looks[2] or looks[1] & looks[2])


def test_a_matte_sphere_has_its_colour_and_casts_a_shadow_away_from_the_light():
    pictures = Renderer(SCENE_FRAME, 64, 48).draw(single([(c, 1, 1) for c in range(10)]))
    for picture, rgb in zip(pictures, COLORS.values(), strict=True):
        middle = picture[:, 24, 32].astype(float)
        assert middle / middle.max() == pytest.approx(np.array(rgb) / max(rgb), abs=0.03)
    assert pictures[0, 0, 27, 41] < pictures[0, 0, 27, 22] - 20


def test_all_shapes_and_textures_look_different():
    features = [(1, shape, texture) for shape in range(10) for texture in range(10)]
    pictures = Renderer(SCENE_FRAME, 64, 48).draw(single(features)).reshape(100, -1).astype("i2")
    for n, picture in enumerate(pictures[:-1]):
        assert (np.abs(pictures[n + 1 :] - picture) > 20).sum(1).min() > 40


def test_any_resolution_shows_the_same_scene(scenes):
    small = Renderer(SCENE_FRAME, 64, 48).draw(scenes[:2])
    large = Renderer(SCENE_FRAME, 256, 192).draw(scenes[:2])
    assert np.abs(large.reshape(2, 3, 48, 4, 64, 4).mean((3, 5)) - small).mean() < 4
    assert Renderer(SCENE_FRAME, 9, 31).draw(scenes[:2]).shape == (2, 3, 31, 9)


def test_the_pictures_are_frozen(scenes):
    """A change here needs a new `LOOK` and new scenario ids."""
    pictures = Renderer(SCENE_FRAME, 64, 48).draw(scenes[:20]).astype(float)
    edges = np.abs(np.diff(pictures)).mean()
    assert [*pictures.mean((0, 2, 3)), pictures.std(), edges] == pytest.approx(
        [130.69, 120.93, 121.57, 48.15, 12.08], abs=0.02
    )
