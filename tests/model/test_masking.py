import numpy as np
import pytest

from asmfw import Constraints, Rings, Shape, Volume
from asmfw.model.masking import make_mask
from tests.solids import ellipsoid, solid


def mask_of(shape, inside):
    probability = Volume(inside.array.astype(np.float32), inside.grid)
    return make_mask(shape, probability, inside.grid, Constraints()).mask_on(inside.grid).array


def test_a_likely_piece_outside_the_shape_is_dropped():
    ball = solid(lambda x, y, z: x**2 + y**2 + z**2 < 80)
    with_island = Volume(ball.array | solid(lambda x, y, z: x > 15).array, ball.grid)
    assert np.array_equal(mask_of(ellipsoid(), with_island), ball.array)


def test_a_tubes_probability_counts_only_between_its_end_rings():
    square = np.array([[5.0, 0], [0, 5], [-5, 0], [0, -5]])
    tube = Shape(np.c_[np.tile(square, (2, 1)), np.repeat([-4, 6], 4)], Rings(2, 4))
    endless = solid(lambda x, y, z: x**2 + y**2 < 20)
    heights = endless.grid.to_world(np.argwhere(mask_of(tube, endless)))[:, 2]
    assert (heights.min(), heights.max()) == pytest.approx((-4, 6))
