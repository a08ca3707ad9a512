import numpy as np
import pytest

from asmfw import Surface, dice
from asmfw.conformance import phantom
from asmfw_datasets.bodies import Body

FORMS = ["ball", "tube", "pair", "ring"]


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("number", [1, 2])
def test_landmarks_label_and_image_agree(form, number):
    case = phantom(number, form)
    assert np.abs(case.body.distance(case.shape.points)).max() < 1e-9
    assert case.body.distance(case.shape.points + case.shape.normals).min() > 0.5
    assert not Surface(case.shape.topology.faces).folded(case.shape.points).any()
    assert dice(case.shape.mask(case.image.grid), case.label) > 0.95
    assert np.median(case.image.sample(case.shape.points)) == pytest.approx(50, abs=8)


def test_distance_on_a_sphere():
    sphere = Body("ball", np.full(3, 10.0), np.zeros((5, 4)), np.eye(4))
    points = np.array([[0, 0, 12.0], [3, 4, 0], [6, 0, 8]])
    assert sphere.distance(points) == pytest.approx([2, -5, 0], abs=1e-3)


def test_reordering_moves_no_voxel():
    case = phantom(0)
    other = case.reordered((2, 0, 1), (0,))
    points = case.shape.points
    assert np.linalg.det(other.image.grid.affine) * np.linalg.det(case.image.grid.affine) < 0
    assert other.image.sample(points) == pytest.approx(case.image.sample(points), abs=1e-2)
