"""Long, thin, flat, holed and hollow phantoms, whose surfaces and correspondence are known."""

import numpy as np
import pytest

import asmfw
from asmfw import Case, InputError
from asmfw_datasets.bones import bone, labelled
from tests.solids import ellipsoid


def landmarks(cases, recipe="shapes", **settings):
    method = asmfw.load_recipe(recipe, settings).correspondence
    return asmfw.Correspond(cases, method).update().correspondence.shapes


def as_meshes(shapes, folder):
    for n, shape in enumerate(shapes):
        asmfw.io.write_mesh(folder / f"{n}.ply", *shape.mesh)
    return [Case(f"b{n}", label=folder / f"{n}.ply") for n in range(len(shapes))]


def assert_covers(shape, truth):
    assert truth.distance_to(shape.points).max() < 2
    assert shape.distance_to(truth.points).max() < 3
    assert shape.volume == pytest.approx(truth.volume, rel=0.1)


@pytest.mark.parametrize(("recipe", "error"), [("organ", 4), ("shapes", 1.5)])
@pytest.mark.parametrize("kind", ["rib", "scapula", "vertebra"])
def test_bones_in_any_pose_are_covered_and_correspond(kind, recipe, error):
    truths = [bone(kind, n, turned=True) for n in range(3)]
    shapes = landmarks([labelled(it, f"b{n}") for n, it in enumerate(truths)], recipe)
    _, faces, weights = asmfw.closest_points(*truths[0].mesh, shapes[0].points)
    for shape, truth in zip(shapes, truths, strict=True):
        assert_covers(shape, truth)
        same = np.einsum("nc,ncx->nx", weights, truth.points[truth.topology.faces[faces]])
        assert np.linalg.norm(shape.points - same, axis=1).mean() < error


def test_a_long_bone_given_as_a_mesh_keeps_its_length(tmp_path):
    truths = [bone("tibia", n) for n in range(2)]
    for shape, truth in zip(landmarks(as_meshes(truths, tmp_path)), truths, strict=True):
        assert_covers(shape, truth)
        assert np.ptp(shape.points[:, 2]) == pytest.approx(np.ptp(truth.points[:, 2]), abs=2)


@pytest.mark.parametrize(("kind", "euler"), [("shell", 2), ("cup", 1), ("ring", 0)])
def test_a_hollow_shape_is_modelled_as_it_is(kind, euler):
    truths = [bone(kind, n) for n in range(2)]
    shapes = landmarks([labelled(it, f"b{n}", (1.5, 1.5, 3)) for n, it in enumerate(truths)])
    for shape, truth in zip(shapes, truths, strict=True):
        assert asmfw.pieces_of(shape)[1] == euler
        assert shape.volume == pytest.approx(truth.volume, rel=0.05)


def test_training_and_updating_name_the_case_that_landmarks_cannot_fit():
    balls = [labelled(ellipsoid((20, 22, 24 + n)), f"ball{n}", (2, 2, 2)) for n in range(3)]
    odd = labelled(bone("vertebra", 0), "odd")
    settings = {"correspondence.landmarks": 60, "correspondence.reference_case": "ball0"}
    with pytest.raises(InputError, match=r"do not fit 1 of 4 cases:\n  case odd: "):
        asmfw.train([*balls, odd], "spiegel-cssd", settings=settings)
    model = asmfw.train(balls, "spiegel-cssd", settings=settings)
    with pytest.raises(InputError, match=r"do not fit 1 of 1 cases:\n  case odd: "):
        asmfw.update(model, [odd])


def test_a_real_myocardium_keeps_its_volume(data):
    cohort = asmfw.Cohort.open(data / "heart-mr/three.csv", value=2)
    for shape, case in zip(landmarks(cohort, "organ"), cohort, strict=True):
        label = case.read_label()
        assert shape.volume == pytest.approx(label.array.sum() * label.grid.voxel_volume, rel=0.05)


def test_the_longest_real_femur_keeps_its_length(data):
    cohort = asmfw.Cohort.open(data / "femur-meshes/all.csv", needs=("label",))
    cases = [case for case in cohort if case.id in ("z001_r", "z019_r")]
    shape = landmarks(cases)[1]
    vertices, faces = asmfw.io.read_mesh(cases[1].label)
    assert asmfw.Shape(vertices, asmfw.Surface(faces)).distance_to(shape.points).max() < 2
    axis = np.linalg.eigh(np.cov(vertices.T))[1][:, -1]
    assert np.ptp(shape.points @ axis) == pytest.approx(np.ptp(vertices @ axis), abs=2)


def test_labels_without_scans_get_the_template_unless_a_recipe_is_named(tmp_path):
    cases = as_meshes([ellipsoid((20, 22, it)) for it in (26, 30)], tmp_path)
    settings = {"correspondence.landmarks": 100}
    usual = asmfw.train(cases, settings=settings | {"correspondence.functions": 30}).recipe
    assert (usual.name, usual.correspondence.name) == ("shapes", "group-template")
    named = asmfw.train(cases, "organ", settings=settings).recipe
    assert named.correspondence.name == "registration-cssd"


def test_the_template_is_the_mean_with_more_landmarks_where_it_curves(tmp_path):
    cases = as_meshes([ellipsoid((20, 20, it)) for it in (30, 60)], tmp_path)
    method = asmfw.load_recipe("shapes", {"correspondence.landmarks": 400}).correspondence
    state = asmfw.Correspond(cases, method).update().correspondence.state
    points = state["points"] - state["points"].mean(axis=0)
    length = np.ptp(points[:, 2])
    assert length / np.ptp(points[:, 0]) == pytest.approx(np.sqrt(30 * 60) / 20, rel=0.06)
    gaps = np.sort(np.linalg.norm(points - points[:, None], axis=2))[:, 1:5].mean(axis=1)
    heights = np.abs(points[:, 2]) / length
    assert gaps[heights > 0.45].mean() < 0.96 * gaps[heights < 0.15].mean()  # Even ones give 1.
