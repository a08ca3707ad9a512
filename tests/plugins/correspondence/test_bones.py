"""Long, thin, flat, holed and hollow phantoms, whose surfaces and correspondence are known."""

import numpy as np
import pytest

import asmfw
from asmfw import Case, InputError
from asmfw_datasets.bones import bone, labelled
from tests.solids import ellipsoid


def landmarks(cases, recipe="organ", **settings):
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


@pytest.mark.parametrize("kind", ["rib", "scapula", "vertebra"])
def test_bones_in_any_pose_are_covered_and_correspond(kind):
    truths = [bone(kind, n, turned=True) for n in range(3)]
    shapes = landmarks([labelled(it, f"b{n}") for n, it in enumerate(truths)])
    _, faces, weights = asmfw.closest_points(*truths[0].mesh, shapes[0].points)
    for shape, truth in zip(shapes, truths, strict=True):
        assert_covers(shape, truth)
        same = np.einsum("nc,ncx->nx", weights, truth.points[truth.topology.faces[faces]])
        assert np.linalg.norm(shape.points - same, axis=1).mean() < 4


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
    for shape, case in zip(landmarks(cohort), cohort, strict=True):
        label = case.read_label()
        assert shape.volume == pytest.approx(label.array.sum() * label.grid.voxel_volume, rel=0.05)


def test_the_longest_real_femur_keeps_its_length(data):
    cohort = asmfw.Cohort.open(data / "femur-meshes/all.csv", needs=("label",))
    cases = [case for case in cohort if case.id in ("z001_r", "z019_r")]
    shape = landmarks(cases, **{"correspondence.reference_case": "z001_r"})[1]
    vertices, faces = asmfw.io.read_mesh(cases[1].label)
    assert asmfw.Shape(vertices, asmfw.Surface(faces)).distance_to(shape.points).max() < 2
    axis = np.linalg.eigh(np.cov(vertices.T))[1][:, -1]
    assert np.ptp(shape.points @ axis) == pytest.approx(np.ptp(vertices @ axis), abs=2)
