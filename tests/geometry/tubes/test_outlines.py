import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage
from skimage.measure import points_in_poly

from asmfw import Grid, area_and_centroid, ring_on, trace
from asmfw.geometry.tubes.outlines import distances_to_polygons

UP = np.array([0.0, 0.0, 1.0])
GRID = Grid((40, 40, 3), np.eye(4))
SQUARE = np.array([[0, 0, 5], [4, 0, 5], [4, 4, 5], [0, 4, 5]], float)


def test_the_centroid_is_of_the_area_and_not_of_the_vertices():
    ell = np.array([[0, 0], [1, 0], [2, 0], [2, 1], [1, 1], [1, 2], [0, 2]], float)
    area, centre = area_and_centroid(np.c_[ell, np.full(7, 3)])
    assert area == pytest.approx([0, 0, 3])
    assert centre == pytest.approx([5 / 6, 5 / 6, 3])


@pytest.mark.parametrize("order", [[0, 1, 2, 3], [2, 3, 0, 1], [3, 2, 1, 0]])
def test_a_ring_starts_behind_the_centre_and_runs_anticlockwise(order):
    expected = [[2, 4], [0, 4], [0, 2], [0, 0], [2, 0], [4, 0], [4, 2], [4, 4]]
    assert ring_on(SQUARE[order], UP, 8)[:, :2] == pytest.approx(np.array(expected))


def test_a_traced_disc_is_round_and_of_the_right_area():
    i, j = np.indices((40, 40))
    outline = trace(np.hypot(i - 19.3, j - 20.4) < 8, GRID, 2, 1)
    assert np.linalg.norm(area_and_centroid(outline)[0]) == pytest.approx(64 * np.pi, rel=0.015)
    assert np.linalg.norm(outline - [19.3, 20.4, 1], axis=1) == pytest.approx(8, abs=0.3)


@given(st.integers(0, 10_000))
def test_an_outline_holds_exactly_its_pixels(seed):
    pieces, _ = ndimage.label(np.random.default_rng(seed).random((40, 40)) < 0.35, np.ones((3, 3)))
    piece = pieces == np.bincount(pieces[pieces > 0]).argmax()
    pixels = np.indices(piece.shape).reshape(2, -1).T
    inside = points_in_poly(pixels, trace(piece, GRID, 2, 0)[:, :2]).reshape(piece.shape)
    assert np.array_equal(inside, ndimage.binary_fill_holes(piece))


def test_distances_are_to_edges_and_corners():
    points = np.array([[2, -1, 5], [2, 3.5, 5], [7, 8, 5]])
    assert distances_to_polygons(points, SQUARE) == pytest.approx([1, 0.5, 5])
