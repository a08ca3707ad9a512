import io
import pickle
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from scipy.spatial.transform import Rotation

from asmfw.errors import InputError
from asmfw.geometry.volume import Volume
from asmfw.model.segmentation import Segmentation
from asmfw.report.drawing import PENS
from asmfw.report.pictures import Picture, case_picture, save_picture
from tests.report.samples import HALF_AXES, centred_grid, ellipsoid_result, tube_result, world_of

RESULT = ellipsoid_result()


def lines(picture, pen):
    return [np.reshape(it.steps, (-1, 2)).cumsum(axis=0) for it in picture.lines if it.pen == pen]


def units_per_mm(picture, bar=0):
    label = [it.text for it in picture.labels if it.text.endswith(" mm")][bar]
    return np.ptp(lines(picture, "scale")[bar][:, 0]) / float(label.split()[0])


def grey(picture):
    return np.asarray(Image.open(io.BytesIO(picture.pixels)), dtype=float)


def assert_shows_the_ellipsoid(picture):
    sizes = np.array([np.ptp(line, axis=0) for line in lines(picture, "result")])
    expected = 2 * HALF_AXES[[[0, 1], [0, 2], [1, 2]]]
    np.testing.assert_allclose(sizes / units_per_mm(picture), expected, atol=3.5)
    slopes = []
    for view in np.hsplit(grey(picture), 3):
        middle = view[32:72, 32:72]
        slopes += [np.diff(middle, axis=1).mean(), np.diff(middle, axis=0).mean()]
    # Rightward and downward: left and back; left and feet; back and feet.
    np.testing.assert_allclose(np.array(slopes) / slopes[0], [1, 2, 1, -3, 2, -3], rtol=0.12)
    assert slopes[0] > 0
    assert [it.text for it in picture.labels if len(it.text) == 1] == list("RARSAS")


@given(st.permutations(range(3)), st.tuples(*[st.sampled_from([-1, 1])] * 3))
def test_any_voxel_order_hangs_the_same_way_with_true_aspect(order, signs):
    grid = centred_grid(np.eye(3)[:, order] * signs, spacing=(2.0, 2.5, 3.0))
    assert_shows_the_ellipsoid(case_picture(ellipsoid_result(grid)))


@pytest.mark.parametrize("dtype", [np.uint16, ">i2", np.float64])
def test_an_oblique_scan_of_any_type_is_cut_along_the_patients_axes(dtype):
    turn = Rotation.from_rotvec([0.3, -0.2, 0.5]).as_matrix()
    grid = centred_grid(turn, spacing=(2.0, 2.0, 3.0), side=170)
    assert_shows_the_ellipsoid(case_picture(ellipsoid_result(grid, dtype)))


def test_a_reference_on_another_grid_is_drawn_where_it_lies():
    grid = centred_grid(spacing=(1.0, 1.0, 1.0))
    inside = np.linalg.norm((world_of(grid) - (10, 0, 0)) / HALF_AXES, axis=-1) < 1
    picture = case_picture(RESULT, Volume(7 * inside.astype(np.uint8), grid))
    ours, theirs = (lines(picture, pen)[0] for pen in ("result", "reference"))
    shift = (theirs.min(axis=0) + theirs.max(axis=0) - ours.min(axis=0) - ours.max(axis=0)) / 2
    np.testing.assert_allclose(shift / units_per_mm(picture), [10, 0], atol=1)


def test_every_plane_cuts_a_structure_whose_centroid_is_outside_it():
    world = world_of(RESULT.grid)
    balls = sum(np.linalg.norm(world - at, axis=-1) < 12 for at in (25, -25)) > 0
    picture = case_picture(replace(RESULT, patch=Volume(balls, RESULT.grid).trimmed()))
    outlines = lines(picture, "result")
    assert [line[0, 0] // 400 for line in outlines] == [0, 1, 2]
    assert all(np.ptp(line[:, 0]) / units_per_mm(picture) > 21 for line in outlines)


def test_beyond_the_scan_is_black_and_not_smeared():
    image = RESULT.image.crop(np.s_[:55, :, :])  # It ends 17 mm left of the middle.
    axial = grey(case_picture(replace(RESULT, image=image)))[:, :104]
    assert axial[:, 76:96].max() < 12 < 60 < axial[:, 56:64].min()


def test_air_and_metal_do_not_flatten_soft_tissue():
    x = world_of(RESULT.grid)[..., 0]
    voxels = np.select([x < -40, x > 42, RESULT.mask.array > 0], [-1000, 3000, 100], 40)
    axial = grey(case_picture(replace(RESULT, image=Volume(voxels, RESULT.grid))))
    assert axial[52, 52] - axial[10, 52] > 35


@pytest.mark.parametrize("value", [0.0, np.nan])
def test_an_empty_mask_on_a_blank_scan_is_a_black_picture(value):
    blank = Volume(np.full(RESULT.grid.shape, value), RESULT.grid)
    nothing = Volume(np.zeros(RESULT.grid.shape, bool), RESULT.grid)
    picture = case_picture(replace(RESULT, patch=nothing.trimmed(), image=blank), nothing)
    assert not grey(picture).any()
    assert not lines(picture, "result") + lines(picture, "reference")


@pytest.mark.parametrize("upward", [True, False])
def test_a_bent_tube_is_straightened_head_up_beside_its_diameters(upward):
    result = tube_result(upward=upward)
    picture = case_picture(result)
    section, frontal, lateral, curve = lines(picture, "result")
    assert np.ptp(section[:, 1]) / units_per_mm(picture) == pytest.approx(36, abs=1.5)
    per_mm = units_per_mm(picture, bar=1)
    # Unstraightened, the bend would add 5 mm to the frontal view's width.
    assert np.ptp(frontal[:, 0]) / per_mm == pytest.approx(36, abs=2)
    assert np.ptp(lateral[:, 1]) / per_mm == pytest.approx(103, abs=3)
    peak = curve[curve[:, 0] == curve[:, 0].max(), 1].mean()
    assert (picture.height / 2 - peak) / per_mm == pytest.approx(25, abs=3)
    assert peak == pytest.approx(lateral[lateral[:, 0].argmax(), 1], abs=6 * per_mm)
    assert f"{result.measures['max_diameter_mm']:.1f}" in [it.text for it in picture.labels]


def test_a_picture_is_small_and_survives_storage():
    picture = case_picture(RESULT, RESULT.mask)
    assert len(picture.to_bytes()) < 5000
    assert Picture.from_bytes(picture.to_bytes()) == picture == pickle.loads(pickle.dumps(picture))


def test_the_png_has_both_outlines(tmp_path):
    moved = np.eye(4)
    moved[0, 3] = 6
    save_picture(RESULT, tmp_path / "case.png", RESULT.patch.transformed(moved))
    with Image.open(tmp_path / "case.png") as image:
        assert (image.format, image.size) == ("PNG", (1200, 400))
        counts = {f"#{bytes(rgb).hex()}": count for count, rgb in image.getcolors(10**6)}
    assert min(counts[PENS[pen][0]] for pen in ("result", "reference")) > 1000


def test_an_absent_structure_has_no_picture(tmp_path):
    absent = Segmentation("absent", RESULT.grid, "it was not found.")
    assert case_picture(absent) is None
    with pytest.raises(InputError, match="it was not found"):
        save_picture(absent, tmp_path / "case.png")
    assert not list(tmp_path.iterdir())
