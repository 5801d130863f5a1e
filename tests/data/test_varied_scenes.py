import math
from dataclasses import fields, replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import ndimage

import seqbench
from seqbench.data.scenes import shading
from seqbench.data.scenes.descriptions import SCENE_FRAME, Scenes, describe_scenes
from seqbench.data.scenes.features import COLORS, SHAPES, TEXTURES
from seqbench.data.scenes.render import Renderer
from seqbench.data.scenes.render_varied import BODY_REACH, VariedRenderer
from seqbench.data.scenes.solids import Camera
from seqbench.data.scenes.stamping import stamp
from seqbench.data.scenes.variation import MOST_VARIATION, VariedScenes, describe_varied_scenes
from tests.tiny import FAMILIES, tiny

SMALL = VariedRenderer(SCENE_FRAME, 64, 48)
LARGE = VariedRenderer(SCENE_FRAME, 256, 192)  # a pixel is a layout unit, and a solid's unit is 38
PLAIN_VIEW = {"elevation": 32, "roll": 0, "light": -53, "mirrored": 0, "floor": 100}


@pytest.fixture(scope="module")
def scenes():
    return describe_varied_scenes(10_000, 1, 0, "train")


def one(shape, color="red", texture="rubber", turn=0, size=100, tint=(100, 100, 100), **view):
    """A scene of one object in the middle, by default seen as the fixed camera sees it."""
    features = [[[list(COLORS).index(color), SHAPES.index(shape), TEXTURES.index(texture)]]]
    layout = Scenes(SCENE_FRAME, *map(np.array, ([1], features, [[[128, 96]]], [2], [100])))
    values = PLAIN_VIEW | view | {"turn": [turn], "size": [size], "tint": tint}
    return VariedScenes(layout, **{name: np.array([value]) for name, value in values.items()})


def outline(scene):
    """The pixels of a red object on the gray floor."""
    red, green, _ = LARGE.draw(scene)[0].astype(int)
    return red > 1.8 * green


def width_and_height(mask):
    return mask.any(0).sum(), mask.any(1).sum()


def test_varied_scenes_have_the_objects_and_labels_of_the_fixed_ones(scenes):
    fixed = describe_scenes(10_000, 0, "train")
    assert scenes.layout.fingerprint() == fixed.fingerprint() != scenes.fingerprint()
    assert (scenes.labels() == fixed.labels()).all()


def test_the_ranges_are_those_of_the_manual(scenes):
    ranges = {f.name: getattr(scenes, f.name) for f in fields(scenes)[1:]}
    assert {name: (each.min(), each.max()) for name, each in ranges.items()} == {
        **{"turn": (-20, 20), "size": (90, 100), "elevation": (28, 36), "roll": (-6, 6)},
        **{"light": (-65, -25), "mirrored": (0, 1), "tint": (92, 108), "floor": (70, 130)},
    }
    half = describe_varied_scenes(1000, 0.5, 0, "train")
    assert (half.turn.max(), half.size.min(), half.floor.max()) == (10, 95, 115)


def test_the_view_says_nothing_about_the_labels(scenes):
    views = np.column_stack([getattr(scenes, field.name) for field in fields(scenes)[1:]])
    # Chance correlations over 10,000 scenes have a standard deviation of 0.01.
    assert np.abs(np.corrcoef(scenes.labels().T, views.T)[:30, 30:]).max() < 0.045


@settings(max_examples=4, deadline=None, derandomize=True)
@given(st.integers(1, 1200), st.floats(0.01, MOST_VARIATION), st.integers(0, 2**40))
@pytest.mark.system
def test_a_small_set_starts_a_large_one_and_other_splits_differ(n, variation, data_seed):
    large = describe_varied_scenes(1300, variation, data_seed, "train")
    small = describe_varied_scenes(n, variation, data_seed, "train")
    assert small.fingerprint() == large[:n].fingerprint()
    other = describe_varied_scenes(1000, variation, data_seed, "test")
    assert (other.mirrored != large.mirrored[:1000]).mean() == pytest.approx(0.5, abs=0.1)


def test_every_part_of_a_view_changes_the_picture_and_the_fingerprint():
    scene = one("cube")
    for name in (field.name for field in fields(scene)[1:]):
        changed = replace(scene, **{name: getattr(scene, name) + 10})
        assert changed.fingerprint() != scene.fingerprint(), name
        assert np.abs(SMALL.draw(changed).astype(int) - SMALL.draw(scene)).max() > 8, name


@pytest.mark.parametrize("shape", SHAPES)
def test_the_plain_view_is_that_of_the_fixed_camera(shape):
    scene = one(shape, "yellow", "polka dots")
    difference = SMALL.draw(scene).astype(int) - Renderer(SCENE_FRAME, 64, 48).draw(scene.layout)
    assert np.abs(difference[..., 14:34, 22:42]).mean() < 5


@pytest.mark.parametrize(("turn", "elevation"), [(-20, 28), (0, 32), (20, 36)])
def test_a_turned_cube_has_the_outline_that_geometry_gives(turn, elevation):
    # Its side is 1.4 units, and its fixed pose is 20 degrees from facing the camera.
    angle, above, side = math.radians(20 + turn), math.radians(elevation), 1.4 * 38
    across = side * (abs(math.cos(angle)) + abs(math.sin(angle)))
    expected = across, side * math.cos(above) + across * math.sin(above)
    seen = width_and_height(outline(one("cube", turn=turn, elevation=elevation)))
    assert seen == pytest.approx(expected, abs=2.5)


def test_size_roll_and_mirroring_move_the_outline_as_they_say():
    assert outline(one("sphere", size=90)).sum() == pytest.approx(
        math.pi * (0.9 * 0.72 * 38) ** 2, rel=0.04
    )
    upright = outline(one("ellipsoid"))
    assert (outline(one("ellipsoid", mirrored=1)) != upright[:, ::-1]).sum() < 5
    clockwise = ndimage.rotate(upright * 1.0, -9, reshape=False, order=1) > 0.5
    assert (outline(one("ellipsoid", roll=9)) != clockwise).sum() < 0.03 * upright.sum()


def test_the_shadow_falls_away_from_the_light_however_the_object_is_turned():
    for turn in (-20, 20):
        row = SMALL.draw(one("sphere", turn=turn))[0, 0, 27]
        assert row[41] < row[22] - 20
        row = SMALL.draw(one("sphere", turn=turn, mirrored=1))[0, 0, 27]
        assert row[22] < row[41] - 20


def test_the_tint_colours_everything_and_the_floor_level_only_the_floor():
    plain, tinted, dark = (
        SMALL.draw(one("sphere", "brown", **view))[0].astype(float)
        for view in ({}, {"tint": (92, 100, 96)}, {"floor": 70})
    )
    assert np.abs(tinted - plain * np.array([0.92, 1, 0.96])[:, None, None]).max() <= 1
    assert dark[:, 2, 2] == pytest.approx(0.7 * plain[:, 2, 2], abs=1)
    assert (dark[:, 24, 32] == plain[:, 24, 32]).all()


def test_no_tint_brings_a_colour_nearer_to_another_than_to_itself():
    most = describe_varied_scenes(1000, MOST_VARIATION, 0, "train")
    colors = np.array(list(COLORS.values()), float)
    tinted = np.minimum(colors[:, None] * most.tint / 100, 255)
    nearest = np.linalg.norm(tinted[:, :, None] - colors, axis=-1).argmin(-1)
    assert (nearest == np.arange(10)[:, None]).all()


@pytest.mark.parametrize("shape", SHAPES)
def test_the_sprite_holds_the_whole_solid_at_the_most_variation(shape):
    grid = np.linspace(-BODY_REACH, BODY_REACH, 40, dtype="f4")
    for camera in (Camera(elevation, turn) for elevation in (27, 37) for turn in (-25, 25)):
        mask = shading.cast(shape, grid, camera).mask
        assert mask.sum() == mask[1:-1, 1:-1].sum() > 100


@settings(max_examples=30, deadline=None, derandomize=True)
@given(st.floats(-5, 25), st.floats(-5, 25), st.floats(2, 12), st.floats(-3.2, 3.2))
def test_stamping_agrees_with_scipy_also_across_the_edges(x, y, half_side, angle):
    sprite = np.pad(np.random.default_rng(0).random((8, 8, 3), "f4"), [(1, 1), (1, 1), (0, 0)])
    color, canvas = np.array([200, 100, 0], "f4"), np.full((16, 20, 3), 50, "f4")
    axes = np.array([[math.cos(angle), math.sin(angle)], [-math.sin(angle), math.cos(angle)]])
    stamp(canvas, sprite, color, np.array([x, y]), half_side, axes)

    rows, columns = np.mgrid[:16, :20] + 0.5
    u, v = np.tensordot(axes, [columns - x, rows - y], 1) * 5 / half_side + 4.5
    tint, white, coverage = (
        ndimage.map_coordinates(sprite[..., layer], [v, u], order=1)[..., None]
        for layer in range(3)
    )
    assert canvas == pytest.approx(50 * (1 - coverage) + tint * color + 255 * white, abs=0.01)


def test_a_picture_depends_neither_on_its_neighbours_nor_on_the_resolution(scenes):
    small = SMALL.draw(scenes[:6])
    assert (SMALL.draw(scenes[4:5]) == small[4]).all()
    large = LARGE.draw(scenes[:1])
    assert np.abs(large.reshape(3, 48, 4, 64, 4).mean((2, 4)) - small[0]).mean() < 2
    assert VariedRenderer(SCENE_FRAME, 9, 31).draw(scenes[:2]).shape == (2, 3, 31, 9)


def test_the_varied_scenes_are_frozen(scenes):
    """A change here needs a new `LOOK`, since cached sets and stored runs name these pictures."""
    assert scenes.fingerprint()[:16] == "c80207359ac65235"
    pictures = SMALL.draw(scenes[:6]).astype(float)
    edges = np.abs(np.diff(pictures)).mean()
    assert [*pictures.mean((0, 2, 3)), pictures.std(), edges] == pytest.approx(
        [144.93, 133.16, 132.07, 52.41, 10.98], abs=0.02
    )


@pytest.mark.parametrize("scenario_id", FAMILIES[:3])
def test_the_option_changes_the_pictures_and_keeps_the_labels(scenario_id):
    sizes = dict.fromkeys(("train_size", "validation_size", "test_size", "epoch_size"), 4)
    fixed, varied = (tiny(scenario_id, variation=amount, **sizes) for amount in (0, 1))
    assert varied.facts.fingerprint == varied.data.fingerprint != fixed.data.fingerprint
    assert (varied.labels("train") == fixed.labels("train")).all()
    expected = VariedRenderer(SCENE_FRAME, 32, 24).draw(describe_varied_scenes(4, 1, 0, "test"))
    assert (varied.data.splits["test"].pixels == expected).all()


@pytest.mark.system
def test_the_sheet_shows_the_scenes_that_the_scenario_trains_on(scenes):
    scenario = seqbench.make("Mastery-Shape-Small-v1", variation=1)
    shown = scenario.family.sheet(scenario).axes[0].images[0].get_array()
    assert (shown == SMALL.draw(scenes[:1])[0].transpose(1, 2, 0)).all()


def test_no_variation_is_no_option_and_too_much_is_refused():
    for nothing in (0, "0", None, "none"):
        assert seqbench.make("Mastery-Shape-Small-v1", variation=nothing).options == {}
    for bad in (-1, 1.3, "nan", "much"):
        with pytest.raises(seqbench.InputError, match="variation"):
            seqbench.make("Mastery-Shape-Small-v1", variation=bad)
