from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import rosen, rosen_der
from scipy.spatial.transform import Rotation

import asmfw
from asmfw import Case, InputError, LinearModel, Volume, align, serial_map, unit
from asmfw.model.cases import TrainingCase
from asmfw.plugin.recipe_file import load_recipe
from asmfw_datasets.boxes import boxes, bump_tip
from asmfw_plugins.correspondence._mdl_cost import description_length
from asmfw_plugins.correspondence._mdl_descent import Objective, descend
from asmfw_plugins.correspondence._mdl_sphere import chart_of, even_sphere
from asmfw_plugins.correspondence.mdl_thodberg import MDLThodberg

BOXES = boxes(7, spacing=1.5)
X, Y, Z = np.indices((41, 41, 41)) - 20


def fit(cases, *, parts=1, **settings):
    labels = [TrainingCase(case, parts) for case in cases]
    method = MDLThodberg(**{"landmarks": 700} | settings)
    return method.fit(labels, serial_map, np.random.default_rng(0)).shapes


def variances(shapes):
    return LinearModel.from_shapes(align(shapes)[0]).variances


def case_of(name, voxels):
    return Case(id=name, label=Volume.from_array(voxels.astype(np.uint8), spacing=(1, 1, 1)))


def blob(seed, count=300, roughness=0.15):
    rng, sphere = np.random.default_rng(seed), even_sphere(count)
    waves = np.sin(sphere.points @ rng.normal(0, 3, (3, 4)) + rng.uniform(0, 6, 4)).sum(axis=1)
    radii = np.exp(roughness * waves)[:, None] * rng.uniform(5, 30, 3)
    return sphere.with_points(sphere.points * radii)


@pytest.fixture(scope="module")
def box_shapes():
    return fit(BOXES)


@given(st.integers(0, 10**6))
def test_any_surface_covers_the_sphere_once_without_a_fold(seed):
    surface = blob(seed, roughness=0.4)
    chart = chart_of(surface)
    a, b, c = chart.u[chart.faces].transpose(1, 0, 2)
    volumes = np.linalg.det(chart.u[chart.faces])
    solid_angles = 2 * np.arctan2(volumes, 1 + (a * b + b * c + c * a).sum(axis=1))
    assert volumes.min() > 0 and solid_angles.sum() == pytest.approx(4 * np.pi)
    assert chart.at(chart.u)[0] == pytest.approx(surface.points)


def test_a_sphere_is_mapped_to_itself():
    sphere = even_sphere(500)
    u = chart_of(sphere).u
    moved = asmfw.transform(asmfw.similarity(u, sphere.points), u)
    assert np.linalg.norm(moved - sphere.points, axis=1).max() < 0.05


@pytest.mark.parametrize("cut", [1e-4, 1.0])
def test_the_cost_is_thodbergs_whatever_the_poses(cut):
    # Two unit shapes, stretched along x or along y: one eigenvalue, |a - b|² / 2.
    octahedron = np.r_[np.eye(3), -np.eye(3)]
    a, b = octahedron * [2, 1, 1] / np.sqrt(12), octahedron * [1, 2, 1] / np.sqrt(12)
    value = 4 / 12 / 2
    expected = 1 + np.log(value / cut) if value > cut else value / cut
    posed = 7 * Rotation.from_rotvec([1.0, -2, 0.5]).apply(b) + 30
    assert description_length(np.array([a, posed]), octahedron, cut)[0] == pytest.approx(expected)


@pytest.mark.parametrize("cut", [1e-4, 0.03, 10.0])
@pytest.mark.parametrize("rows", [slice(1), slice(1, None)], ids=["rotations", "kernels"])
def test_the_gradient_agrees_with_finite_differences(cut, rows):
    objective = Objective([chart_of(blob(n)) for n in range(4)], even_sphere(400), cut, 0.1)
    rng = np.random.default_rng(0)
    warps = rng.normal(0, 0.05, objective.zero.shape)
    for _ in range(3):
        way = objective.zero.copy()
        way[:, rows] = rng.normal(size=way[:, rows].shape)
        way -= way.mean(axis=0)
        ahead, behind = (objective(warps + step * way)[0] for step in (1e-7, -1e-7))
        slope = np.vdot(objective(warps)[1], way)
        assert slope == pytest.approx((ahead - behind) / 2e-7, rel=1e-4, abs=1e-6)


def test_a_warp_that_folds_is_never_taken():
    objective = Objective([chart_of(blob(n)) for n in range(2)], even_sphere(400), 1e-5, 1.0)
    assert objective(np.random.default_rng(0).normal(0, 3, objective.zero.shape))[0] == np.inf

    def walled(x):
        return (rosen(x) if x.max() < 1.05 else np.inf), rosen_der(x)

    assert descend(walled, np.zeros(3), 100) == pytest.approx(1, abs=1e-4)


def test_a_sliding_bump_is_one_mode(box_shapes):
    start, found = variances(fit(BOXES, iterations=0)), variances(box_shapes)
    assert start[0] < 0.8 * start.sum() and found[0] > 0.98 * found.sum()
    tip = box_shapes[3].points[:, 2].argmax()
    tips = np.array([bump_tip(position) for position in np.linspace(-1, 1, 7)])
    errors = np.linalg.norm([shape.points[tip] for shape in box_shapes] - tips, axis=1)
    assert errors.mean() < 3.5  # A landmark that stood still would be 8 mm off.


def test_landmarks_cover_every_surface_and_do_not_collapse(box_shapes):
    for shape, case in zip(box_shapes, BOXES, strict=True):
        surface = asmfw.isosurface(asmfw.smooth_field(TrainingCase(case).mask()))
        assert len(shape.points) == 700 and not shape.topology.folded(shape.points).any()
        assert shape.volume == pytest.approx(surface.volume, rel=0.03)
        assert surface.distance_to(shape.points).max() < 0.5
        assert shape.distance_to(surface.points).max() < 2
        a, b, c = shape.points[shape.topology.faces].transpose(1, 0, 2)
        areas = np.linalg.norm(np.cross(b - a, c - a), axis=1)
        assert areas.min() / areas.mean() > 0.15 and areas.max() / areas.mean() < 3


def test_a_case_in_any_pose_gets_the_same_landmarks():
    solid = ((X - 0.03 * Z**2) / 9) ** 2 + ((Y - 0.002 * Z**3) / (6 + Z / 6)) ** 2 + (Z / 17) ** 2
    case, pose = case_of("a", solid < 1), np.eye(4)
    pose[:3] = np.c_[1.5 * Rotation.from_rotvec(2.5 * unit(np.ones(3))).as_matrix(), [40, -7, 90]]
    moved = replace(case, id="b", label=case.label.transformed(pose))
    first, second = fit([case, moved], iterations=30)
    assert np.linalg.norm(first.transformed(pose).points - second.points, axis=1).mean() < 0.5


def test_the_same_labels_give_the_same_landmarks():
    first, second = (fit(BOXES[:2], iterations=9) for _ in range(2))
    assert all(np.array_equal(a.points, b.points) for a, b in zip(first, second, strict=True))


def test_a_ring_is_refused_by_name_with_the_remedy():
    ring = case_of("ring", np.hypot(np.hypot(X, Y) - 13, Z) < 5)
    with pytest.raises(InputError, match=r"^case ring: .*hole.*registration-cssd"):
        asmfw.train([BOXES[0], ring], recipe="spiegel-mdl")


def test_several_parts_are_refused_by_name_with_the_remedy():
    pair = case_of("pair", (np.abs(X) - 10) ** 2 + Y**2 + Z**2 < 49)
    with pytest.raises(InputError, match=r"^case pair: .*several parts.*registration-cssd"):
        fit([pair], parts=2)


def test_the_recipe_differs_from_registrations_only_in_correspondence():
    mdl, cssd = load_recipe("spiegel-mdl"), load_recipe("spiegel-cssd")
    assert mdl.correspondence == MDLThodberg(landmarks=2562) and mdl.stages == cssd.stages


def test_real_hippocampi_become_more_compact(data):
    cases = list(asmfw.Cohort.open(data / "hippocampus-mr/train.csv"))[:6]
    start, shapes = fit(cases, iterations=0), fit(cases, iterations=60)
    assert variances(shapes).sum() < 0.7 * variances(start).sum()
    assert not any(shape.topology.folded(shape.points).any() for shape in shapes)
