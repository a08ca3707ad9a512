import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.interpolate import make_interp_spline
from scipy.spatial.transform import Rotation

from asmfw import Constraints, Grid, Volume, align, transform
from tests.geometry.tubes.known import ALONG, HUMP, circle, radii, rings_of, tube

GRID = Grid((61, 61, 41), [[0.5, 0, 0, -15], [0, 0.5, 0, -15], [0, 0, 2, -10], [0, 0, 0, 1]])


def motion(degrees, shift=(3, -7, 11)):
    affine = np.eye(4)
    affine[:3, :3], affine[:3, 3] = Rotation.from_euler("xyz", degrees, True).as_matrix(), shift
    return affine


@pytest.mark.parametrize("mirror", [False, True])
def test_normals_point_outward_within_the_rings(mirror):
    shape = tube(x=20 * ALONG).mirrored() if mirror else tube(x=20 * ALONG)
    spokes = rings_of(shape) - rings_of(shape).mean(axis=1, keepdims=True)
    assert shape.normals == pytest.approx(spokes.reshape(-1, 3) / 10)
    assert shape.volume == pytest.approx(56 * 12 * 100 * np.sin(np.pi / 12))


@given(st.floats(-40, 40), st.floats(-180, 180), st.floats(0.3, 3), st.floats(0.3, 3))
def test_the_pose_recovers_a_turn_a_width_and_a_length(tilt, turn, width, length):
    shape = tube(10 + 4 * HUMP, x=6 * HUMP)
    affine = motion((tilt, 10, turn)) @ np.diag([width, width, length, 1])
    weights = np.random.default_rng(0).random(len(shape.points))
    found = shape.topology.pose(shape.points, transform(affine, shape.points), weights)
    assert found == pytest.approx(affine, abs=1e-8)


def test_tubes_that_lean_opposite_ways_are_not_twisted_or_shrunk():
    shapes = [tube(4, x=lean * ALONG) for lean in (60, -50, 40)]
    for shape in align(shapes)[0]:
        assert rings_of(shape)[7] == pytest.approx(circle(4, (0, 0, 0), 24), abs=1e-6)


@pytest.mark.parametrize(("start", "slices"), [(0, (5, 33)), (0.9, (5, 33)), (1.1, (6, 34))])
def test_the_mask_and_the_clip_keep_the_slices_that_the_end_rings_lie_in(start, slices):
    shape = tube(points=100).transformed(motion((0, 0, 0), (0, 0, start)))
    clipped = shape.topology.clip(Volume(np.ones(GRID.shape, bool), GRID), shape.points)
    for mask in (shape.mask(GRID), clipped):
        assert tuple(np.flatnonzero(mask.array.any(axis=(0, 1)))[[0, -1]]) == slices
    assert shape.mask(GRID).array.sum() * 0.5 == pytest.approx(np.pi * 100 * 58, rel=0.01)


def test_the_clip_follows_oblique_rings():
    shape = tube(length=30).transformed(motion((30, 0, 0), (0, 0, 10)))
    kept = shape.topology.clip(Volume(np.ones(GRID.shape, bool), GRID), shape.points).array
    voxels = GRID.to_world(np.moveaxis(np.indices(GRID.shape), 0, -1))
    heights = (voxels - (0, 0, 10)) @ [0, -0.5, 0.75**0.5]
    assert kept[(heights >= 0) & (heights <= 30)].all()
    assert not kept[(heights < -1) | (heights > 31)].any()


@pytest.mark.parametrize("mirror", [False, True])
def test_a_contour_in_a_rings_plane_pins_that_whole_ring(mirror):
    shape = tube().mirrored() if mirror else tube()
    drawn = np.roll(circle(7, (2, 1, 8), 240)[::-1], 37, axis=0)
    pinned, places = Constraints((drawn,)).pins(shape)
    expected = circle(7, (0, 0, 0), 24) * (-1 if mirror else 1, 1, 1) + (2, 1, 8)
    assert pinned.tolist() == list(range(48, 72))
    assert places == pytest.approx(expected, abs=1e-6)


@given(st.floats(1.5, 54.5), st.floats(0, 2 * np.pi))
def test_the_wall_passes_through_contours_and_points_between_rings(z, angle):
    shape = tube(x=10 * ALONG)
    drawn = circle(12, (4, 1, z), 24)
    click = np.array([[5 + 14 * np.cos(angle), 14 * np.sin(angle), 12 + (z + 16) % 32]])
    click[:, 2] += 10 * (abs(click[0, 2] - z) < 8) * np.sign(28 - z)
    constraints = Constraints((circle(9, (0, 0, 0), 24), drawn), click)
    held = constraints.hold(shape)
    assert held.points[:, 2] == pytest.approx(shape.points[:, 2])
    wall = make_interp_spline(56 * ALONG, rings_of(held), k=1)
    assert wall(0) == pytest.approx(constraints.contours[0])
    assert wall(z) == pytest.approx(drawn, abs=0.1)
    assert np.linalg.norm(wall(click[0, 2]) - click, axis=1).min() < 0.1
    assert constraints.hold(held).points == pytest.approx(held.points, abs=0.01)


def test_a_coronal_contour_pins_the_side_walls_and_not_the_caps():
    outline = np.array([[-13, 0, 0], [13, 0, 0], [13, 0, 56], [-13, 0, 56]], float)
    pinned, places = Constraints((outline,)).pins(tube())
    assert sorted(set(pinned // 24)) == list(range(1, 14))
    assert np.abs(places[:, :2]) == pytest.approx(np.tile([13, 0], (26, 1)))


def test_adjoining_contours_between_two_rings_do_not_lever_them_apart():
    held = Constraints((circle(11, (0, 0, 9.9)), circle(12, (0, 0, 10.1)))).hold(tube())
    assert radii(held)[2:4] == pytest.approx(11.5, abs=0.1)


def test_the_diameter_of_a_bent_pipe_is_taken_across_its_axis():
    # Axial cuts of a torus with radii 60 and 8, which leans 42 degrees at both ends.
    shape = tube(length=80, rings=30, points=50)
    rings = rings_of(shape).copy()
    rings[..., 2] -= 40
    y, across = 0.8 * rings[..., 1], 0.8 * rings[..., 0]
    rings[..., 0], rings[..., 1] = np.sqrt((60 + across) ** 2 - rings[..., 2] ** 2), y
    curve = shape.topology.diameters(rings.reshape(-1, 3))
    assert np.ptp(rings[0, :, 0]) > 21
    assert curve.diameters[5:-5] == pytest.approx(16, abs=0.1)
    assert curve.diameters == pytest.approx(16, abs=1)
    assert np.hypot(*curve.centres[10:-10, ::2].T) == pytest.approx(60, abs=0.2)
    assert curve.along[-1] == pytest.approx(120 * np.arcsin(40 / 60), rel=0.03)


def test_the_largest_diameter_is_the_long_axis_of_an_oval_sac_and_moves_with_it():
    shape = tube(10 + 6 * np.exp(-(((ALONG - ALONG[9]) / 0.3) ** 2)))
    shape = shape.transformed(motion((25, -10, 70)) @ np.diag([1.2, 1, 1, 1]))
    measures = shape.topology.measures(shape.points)
    assert measures["max_diameter_mm"] == pytest.approx(38.4, abs=0.01)
    place = [measures[f"max_diameter_{axis}"] for axis in "xyz"]
    assert place == pytest.approx(transform(motion((25, -10, 70)), (0, 0, 36)), abs=0.01)
