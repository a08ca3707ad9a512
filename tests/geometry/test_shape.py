import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial import Delaunay
from scipy.spatial.transform import Rotation

import asmfw
from asmfw import Constraints, Grid, Volume
from tests.solids import ellipsoid, solid, voxel_centres


def test_a_sphere_has_its_closed_forms():
    sphere = ellipsoid(centre=(5, -3, 200), landmarks=3000)
    assert sphere.volume == pytest.approx(4000 * np.pi / 3, rel=0.005)
    assert sphere.centroid == pytest.approx([5, -3, 200], abs=0.01)
    assert sphere.radius == pytest.approx(10, rel=1e-3)
    assert sphere.normals == pytest.approx((sphere.points - sphere.centroid) / 10, abs=0.03)


def test_a_mirror_image_still_faces_outward():
    mirrored = ellipsoid(centre=(40, 0, 0)).mirrored()
    assert mirrored.volume > 0
    assert (np.einsum("nx,nx->n", mirrored.normals, mirrored.points - (-40, 0, 0)) > 0).all()


@given(st.integers(0, 1000), st.booleans())
def test_rasterising_agrees_with_qhull_on_any_grid(seed, left_handed):
    shape = ellipsoid((9, 5, 13), landmarks=60)
    direction = Rotation.random(random_state=seed).as_matrix() * (-1 if left_handed else 1)
    spacing = np.array([1.0, 1.3, 2.0])
    origin = -direction @ (spacing * (8, 7, 3))  # Cuts the shape short on some sides.
    grid = Volume.from_array(
        np.empty((18, 14, 9)), spacing=spacing, origin=origin, direction=direction
    ).grid
    expected = Delaunay(shape.points).find_simplex(voxel_centres(grid)) >= 0
    assert np.array_equal(shape.mask(grid).array, expected)


def test_a_mesh_whose_vertices_lie_on_rays_is_watertight():
    mask = solid(lambda x, y, z: np.maximum(np.abs(x), np.maximum(np.abs(y), np.abs(z))) <= 4, 8)
    mesh = asmfw.isosurface(Volume(mask.array.astype(np.float32), mask.grid))
    assert np.array_equal(mesh.mask(mask.grid).array, mask.array)


def test_distances_are_exact_on_long_thin_triangles():
    needle = ellipsoid((2, 2, 150), landmarks=300)
    rng = np.random.default_rng(0)
    weights = rng.dirichlet(np.ones(3), len(needle.topology.faces))
    on_it = np.einsum("fc,fcx->fx", weights, needle.points[needle.topology.faces])
    assert needle.distance_to(on_it).max() < 1e-4


def test_distances_to_a_sphere():
    points = np.random.default_rng(0).normal(0, 12, (200, 3))
    expected = np.abs(np.linalg.norm(points, axis=1) - 10)
    assert ellipsoid(landmarks=4000).distance_to(points) == pytest.approx(expected, abs=0.03)


SOLIDS = {
    "ball": (lambda x, y, z: x**2 + y**2 + z**2 < 144, 2, 4 / 3 * np.pi * 12**3),
    "ring": (lambda x, y, z: (np.hypot(x, y) - 12) ** 2 + z**2 < 30, 0, 2 * np.pi**2 * 12 * 30),
    "pair": (lambda x, y, z: (np.abs(x) - 10) ** 2 + y**2 + z**2 < 64, 4, 8 / 3 * np.pi * 8**3),
    "cut by the border": (lambda x, y, z: x**2 + y**2 < 100, 2, np.pi * 100 * 41),
}


@pytest.mark.parametrize("name", SOLIDS)
def test_an_even_surface_keeps_topology_and_volume(name):
    inside, euler, volume = SOLIDS[name]
    shape = asmfw.even_surface(asmfw.smooth_field(solid(inside)), 700)
    faces = shape.topology.faces
    edges = np.linalg.norm(shape.points[faces] - shape.points[np.roll(faces, 1, axis=1)], axis=2)
    assert (len(shape.points), len(shape.points) - len(faces) // 2) == (700, euler)
    assert shape.volume == pytest.approx(volume, rel=0.09)
    assert not shape.topology.folded(shape.points).any()
    assert edges.std() < 0.25 * edges.mean()


def test_a_plate_one_voxel_thick_survives_smoothing():
    mask = solid(lambda x, y, z: (x**2 + y**2 + z**2 < 40) | ((z == 0) & (np.hypot(x, y) < 15)))
    assert asmfw.smooth_field(mask).sample([[13, 0, 0]]) > 0.5


def test_a_fold_is_found_and_mended():
    sphere = ellipsoid()
    points = sphere.points.copy()
    points[300] = Rotation.from_rotvec([0, 0, 0.35]).apply(points[300])
    assert sphere.topology.folded(points).any()
    mended = sphere.topology.unfolded(points, like=sphere.points)
    assert not sphere.topology.folded(mended).any()
    assert np.count_nonzero(np.abs(mended - sphere.points).max(axis=1) > 1e-9) < 30


def test_close_clicks_each_get_a_landmark():
    clicks = np.array([[12.0, 0, 0], [12.0, 0.1, 0]])
    assert Constraints(points=clicks).hold(ellipsoid()).distance_to(clicks).max() < 1e-6


def test_a_grid_round_points_holds_them():
    points = np.random.default_rng(1).normal(0, 30, (20, 3))
    assert Grid.around(points, 7.0).contains(points).all()


def test_the_gap_between_two_parts_is_not_part_of_the_radius():
    left, right = (ellipsoid(centre=(x, 0, 0)) for x in (-50, 50))
    faces = np.r_[left.topology.faces, right.topology.faces + len(left.points)]
    pair = asmfw.Shape(np.r_[left.points, right.points], asmfw.Surface(faces))
    assert pair.radius == pytest.approx(10, rel=1e-3)
