"""Round tubes along known curves, with flat ends: as masks, and as an arch in a scan."""

from typing import Literal

import numpy as np
from numpy.typing import ArrayLike
from scipy.spatial import cKDTree
from scipy.spatial.transform import Rotation

from asmfw import Array, Case, Grid, Volume

Course = Literal["tilted", "helical", "U-shaped"]


def course(form: Course, length: float = 200.0, turn: ArrayLike = (0, 0, 0)) -> Array:
    """Points (n, 3) a quarter of a millimetre apart, turned by a rotation vector.

    The line leans by 40 degrees. The helix has a radius of 25 mm, and rises 15 mm a radian. The
    U stands like an arch, with its limbs 50 mm apart.
    """
    s = np.linspace(-length / 2, length / 2, round(4 * length) + 1)
    if form == "tilted":
        points = np.outer(s, Rotation.from_euler("yz", [40, 25], degrees=True).apply([0, 0, 1]))
    elif form == "helical":
        angle = s / np.hypot(25, 15)
        points = np.c_[25 * np.cos(angle), 25 * np.sin(angle), 15 * angle]
    else:
        angle = np.clip(s / 25, -np.pi / 2, np.pi / 2)
        points = np.c_[0 * s, 25 * np.sin(angle), 25 * np.cos(angle) - np.abs(s - 25 * angle)]
    return Rotation.from_rotvec(turn).apply(points)


def pipe(axis: Array, radius: ArrayLike, spacing: ArrayLike, shift: ArrayLike = 0.3) -> Volume:
    """The voxels within `radius` mm of the axis: one number, or one for each of its points.

    The lattice is moved by `shift` voxels.
    """
    radii, steps = np.broadcast_to(radius, len(axis)), np.broadcast_to(spacing, 3)
    first = np.floor((axis.min(axis=0) - radii.max()) / steps) - 2 + shift
    shape = np.ceil((axis.max(axis=0) + radii.max()) / steps - first).astype(int) + 3
    affine = np.diag([*steps, 1.0])
    affine[:3, 3] = first * steps
    return pipe_on(Grid(tuple(shape), affine), axis, radii)


def pipe_on(grid: Grid, axis: Array, radius: ArrayLike) -> Volume:
    radii = np.broadcast_to(radius, len(axis))
    points = grid.to_world(np.indices(grid.shape).reshape(3, -1).T)
    reach = radii.max() + 0.1
    distances, nearest = cKDTree(axis).query(points, distance_upper_bound=reach)
    inside = distances < np.r_[radii, 0][nearest]
    for end, inner in ((0, 1), (len(axis) - 1, -2)):
        inside &= (nearest != end) | ((points - axis[end]) @ (axis[inner] - axis[end]) > 0)
    return Volume(inside.reshape(grid.shape), grid)


def arch(seed: int, *, sac: float = 6.0, thrombus: bool = True) -> Case:
    """An arch 14 mm wide in a scan of 2 mm voxels, in Hounsfield units, beside a bright ball.

    One limb widens by `sac` mm on each side. The label has 1 for the lumen, and 2 for the
    thrombus that fills the sac.
    """
    rng = np.random.default_rng([seed, 16])
    axis = course("U-shaped", 180, rng.normal(0, 0.1, 3))[::2] * rng.uniform(0.9, 1.1)
    axis += rng.uniform(-4, 4, 3)
    grid = Grid.around(np.array([[-36, -60, -76], [36, 60, 48]]), 2.0)
    radius = rng.uniform(6.5, 7.5)
    radii = radius + sac * np.exp(-(((np.arange(len(axis)) - 290) / 35) ** 2))
    outer = pipe_on(grid, axis, radii).array
    lumen = pipe_on(grid, axis, radius).array if thrombus else outer
    points = grid.to_world(np.moveaxis(np.indices(grid.shape), 0, -1))
    ball = np.linalg.norm(points - (rng.choice([-26, 26]), -50, rng.uniform(20, 35)), axis=-1) < 8
    greys = np.select([lumen | ball, outer], [rng.uniform(220, 300), 50], -70)
    image = Volume(greys, grid).smoothed(1.0).array + rng.normal(0, 15, grid.shape)
    labels = 2 * outer.astype(np.uint8) - lumen
    return Case(f"arch_{seed:03d}", Volume(image.astype(np.int16), grid), Volume(labels, grid))
