"""Boxes that differ only in where a bump sits: the classic test of a correspondence method.

With landmarks that travel with the bump, one linear mode describes them all.
"""

import numpy as np

from asmfw import Array, Case, Grid, Volume

_HALF_SIZES = np.array([40.0, 22.0, 14.0])
_ROUNDING = 5.0
_BUMP_HEIGHT, _BUMP_WIDTH, _TRAVEL = 10.0, 6.0, 14.0


def box(position: float, *, spacing: float = 1.0) -> Case:
    """The label of a box whose bump is at `position`, from -1 to 1 along the top."""
    reach = _HALF_SIZES + 3
    grid = Grid.around(np.array([-reach, reach + np.array([0, 0, _BUMP_HEIGHT])]), spacing)
    points = grid.to_world(np.moveaxis(np.indices(grid.shape), 0, -1))
    offsets = points[..., :2] - bump_tip(position)[:2]
    bump = _BUMP_HEIGHT * np.exp(-(offsets**2).sum(axis=-1) / (2 * _BUMP_WIDTH**2))
    points[..., 2] -= np.clip(points[..., 2], 0, bump)
    beyond = np.maximum(np.abs(points) - (_HALF_SIZES - _ROUNDING), 0)
    label = np.linalg.norm(beyond, axis=-1) < _ROUNDING
    return Case(id=f"box_{position + 1:.3f}", label=Volume(label.astype(np.uint8), grid))


def boxes(count: int, *, spacing: float = 1.0) -> list[Case]:
    """Boxes with their bumps at ``np.linspace(-1, 1, count)``."""
    return [box(position, spacing=spacing) for position in np.linspace(-1, 1, count)]


def bump_tip(position: float) -> Array:
    """A point whose true correspondence is known."""
    return np.array([_TRAVEL * position, 0.0, _HALF_SIZES[2] + _BUMP_HEIGHT])
