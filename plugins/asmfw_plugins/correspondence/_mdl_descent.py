"""The search for the reparameterisations of the sphere that give the shortest description.

A case's warp is an array (1 + kernels, 3): a rotation vector, then a vector for each Gaussian
kernel. The warps of all cases sum to zero, so landmarks cannot gather where all shapes are alike.
"""

from collections import deque
from collections.abc import Callable, Sequence

import numpy as np
from scipy.spatial.transform import Rotation

from asmfw import Array, Shape, align
from asmfw_plugins.correspondence._mdl_cost import description_length
from asmfw_plugins.correspondence._mdl_sphere import Chart, even_sphere, forms_of
from asmfw_plugins.correspondence._mdl_sphere_kernel import distortion

_WIDTHS = (0.8, 0.4, 0.2)  # Of the kernels, in radians.
_ROUNDS = 3


def kernels_at(places: Array) -> Array:
    """Each Gaussian kernel's value (kernels, n) at places on the sphere."""
    levels = []
    for width in _WIDTHS:
        centres = even_sphere(round(8 / width**2)).points
        # Narrow kernels distort more, so they are made weaker: wide ones then act first.
        levels.append(width * np.exp(np.maximum((centres @ places.T - 1) / width**2, -30)))
    return np.concatenate(levels)


def warped(places: Array, kernels: Array, warps: Array) -> tuple[Array, Callable[[Array], Array]]:
    """Each case's places (cases, n, 3), and what turns their gradient into the warps'."""
    # Coordinates come before places here, so that sums over them run along whole rows.
    t, cases = np.ascontiguousarray(places.T), len(warps)

    def tangent(vectors: Array, normals: Array) -> Array:
        return vectors - normals * (vectors * normals).sum(axis=1, keepdims=True)

    local = warps[:, 1:].mT.reshape(3 * cases, -1) @ kernels
    moved = t + tangent(local.reshape(cases, 3, -1), t)
    lengths = np.linalg.norm(moved, axis=1, keepdims=True)
    moved /= lengths
    turns = warps[:, 0]
    rotations = Rotation.from_quat(np.c_[turns / 2, np.ones(cases)]).as_matrix()

    def backward(gradient: Array) -> Array:
        g = rotations.mT @ gradient.mT
        moment = moved @ g.mT
        torque = (moment - moment.mT)[:, [1, 2, 0], [2, 0, 1]]
        by_turn = (torque + np.cross(turns, torque) / 2) / (1 + (turns**2).sum(axis=1)[:, None] / 4)
        by_kernel = tangent(tangent(g, moved) / lengths, t).reshape(3 * cases, -1) @ kernels.T
        return np.concatenate([by_turn[:, None], by_kernel.reshape(cases, 3, -1).mT], axis=1)

    return moved.mT @ rotations.mT, backward


class Objective:
    """Description length plus distortion, as a function of the warps (cases, 1 + kernels, 3)."""

    def __init__(self, charts: Sequence[Chart], sphere: Shape, cut: float, stiffness: float):
        self.charts, self.sphere, self.cut, self.stiffness = charts, sphere, cut, stiffness
        self.kernels = kernels_at(sphere.points)
        self.faces = np.array(sphere.topology.faces, np.int64)
        self.forms = forms_of(sphere.points, self.faces)
        self.found = [chart.faces_near(sphere.points) for chart in charts]
        self.at_rest = distortion(sphere.points, self.faces, self.forms)[0]
        self.zero = np.zeros((len(charts), 1 + len(self.kernels), 3))
        self.aim(self.zero)

    def aim(self, warps: Array) -> None:
        """Make the mean of these warps' shapes the one that all shapes are posed onto."""
        points, _ = self._lifted(warped(self.sphere.points, self.kernels, warps)[0])
        self.target = mean_of([self.sphere.with_points(shape) for shape in points]).points

    def __call__(self, warps: Array) -> tuple[float, Array]:
        places, backward = warped(self.sphere.points, self.kernels, warps)
        energies, pulls = zip(*(distortion(u, self.faces, self.forms) for u in places), strict=True)
        if not np.isfinite(energies).all():
            return np.inf, self.zero
        points, jacobians = self._lifted(places)
        cost, gradient = description_length(points, self.target, self.cut)
        weight = self.stiffness / self.at_rest
        gradient = backward(
            np.einsum("knx,knxy->kny", gradient, jacobians) + weight * np.array(pulls)
        )
        cost += weight * (sum(energies) - len(places) * self.at_rest)
        return cost, gradient - gradient.mean(axis=0)

    def _lifted(self, places: Array) -> tuple[Array, Array]:
        points, jacobians = zip(*map(Chart.at, self.charts, places, self.found), strict=True)
        return np.array(points), np.array(jacobians)


def optimised(objective: Objective, iterations: int) -> Array:
    """The warps after at most this many steps."""
    warps = objective.zero
    for steps in np.diff(np.linspace(0, iterations, _ROUNDS + 1).round().astype(int)):
        if steps:
            warps = descend(objective, warps, steps)
            objective.aim(warps)
    return warps


def mean_of(shapes: Sequence[Shape]) -> Shape:
    return shapes[0].with_points(np.mean([shape.points for shape in align(shapes)[0]], axis=0))


def descend(function: Callable[[Array], tuple[float, Array]], x: Array, steps: int) -> Array:
    """L-BFGS that backs away from infinite values, which SciPy's cannot: a fold is one."""
    value, gradient = function(x)
    history: deque[tuple[Array, Array, float]] = deque(maxlen=10)
    scale = 0.02 / max(np.abs(gradient).max(), 1e-9)
    for _ in range(steps):
        direction, alphas = -gradient, []
        for s, y, sy in reversed(history):
            alphas.append(np.vdot(s, direction) / sy)
            direction -= alphas[-1] * y
        direction *= scale
        for (s, y, sy), alpha in zip(history, reversed(alphas), strict=True):
            direction += (alpha - np.vdot(y, direction) / sy) * s
        for _ in range(12):
            new_value, new_gradient = function(x + direction)
            if new_value < value + 1e-4 * np.vdot(gradient, direction):
                break
            direction /= 2
        else:
            break
        change = new_gradient - gradient
        if (curvature := np.vdot(direction, change)) > 0:
            history.append((direction, change, curvature))
            scale = curvature / np.vdot(change, change)
        x, value, gradient = x + direction, new_value, new_gradient
    return x
