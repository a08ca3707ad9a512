"""Smooth warps of a template as a Gaussian process, and the likeliest that meets a surface.

A surface shows only how far each point has moved along its normal. How far it has slid follows
from the prior, which moves a ridge as a whole before it flattens one and raises another.
Lengths are in radii of the ball that has the template's area.
"""

from dataclasses import dataclass

import numpy as np
from scipy.spatial import cKDTree
from scipy.spatial.distance import cdist

import asmfw
from asmfw import Array, Shape, unit
from asmfw_plugins.correspondence._clouds import Cloud, far_apart, plane_fit

_WIDTHS = (4, 2, 1, 1 / 2, 1 / 4, 1 / 8, 1 / 16)
_SPREAD = 0.03  # The standard deviation of shifts of width 1. Variance is in step with width.
_SLIDING = 0.003  # What a gap along the surface costs, against one across it.
_CENTRES, _PROBES = 500, 1200
# The share of the functions and of the points, the expected gap, and the number of steps.
_LEVELS = ((0.06, 0.25, 4e-3, 4), (0.2, 0.4, 2e-3, 4), (0.4, 0.7, 1e-3, 3), (1, 1, 6e-4, 2))


@dataclass(frozen=True, eq=False)
class Warps:
    template: Shape
    basis: Array
    """(landmarks, functions), smoothest first. Weights of unit variance give the prior, in mm."""
    probes: Array
    """The landmarks at which gaps are measured. The first few cover the surface too."""

    @classmethod
    def of(cls, template: Shape, functions: int) -> "Warps":
        """The leading eigenfunctions of the kernel, by Nyström's method."""
        radius = _radius(template)
        places = np.c_[template.points, 0.2 * radius * template.normals]
        probes = far_apart(places, min(_PROBES, len(places)))[0]
        centres = template.points[probes[:_CENTRES]]

        def kernel(points: Array) -> Array:
            squares = cdist(points / radius, centres / radius, "sqeuclidean").astype(np.float32)
            # Bounded, since arithmetic on numbers near underflow is slow.
            terms = [it * np.exp(np.maximum(squares / (-2 * it**2), -30)) for it in _WIDTHS]
            return np.sum(terms, axis=0, dtype=float)

        values, vectors = np.linalg.eigh(kernel(centres))
        values, vectors = values[::-1][:functions], vectors[:, ::-1][:, :functions]
        scaled = _SPREAD * radius * vectors / np.sqrt(np.maximum(values, 1e-6 * values[0]))
        blocks = np.array_split(template.points, len(template.points) // 4000 + 1)
        basis = np.concatenate([kernel(it) @ scaled for it in blocks], dtype=np.float32)
        return cls(template, basis, probes)

    def fitted(self, start: Shape, surface: Shape, levels: int = len(_LEVELS)) -> Shape:
        """The template, posed as `start` is and then warped to lie close to the surface."""
        template, points = self.template, start.points
        whole, radius, size = Cloud.of(surface, 4 * _PROBES), _radius(template), _radius(surface)
        for functions, share, gap, steps in _LEVELS[:levels]:
            count, used = int(share * _PROBES), max(int(functions * self.basis.shape[1]), 4)
            probes, target = self.probes[:count], whole.first(int(4 * share * count))
            at_rest, basis = template.points[probes], self.basis[probes, :used]
            reach, prior = 4 * np.sqrt(gap) * size, (gap * radius) ** 2 * np.eye(used)
            others = np.c_[target.points, reach * target.normals]
            tree = cKDTree(others, balanced_tree=False)
            for _ in range(steps):
                normals = template.topology.normals(points)[probes]
                own = np.c_[points[probes], reach * normals]
                back = cKDTree(own, balanced_tree=False).query(others, eps=0.5)[1]
                i = np.r_[np.arange(len(probes)), back]
                j = np.r_[tree.query(own, eps=0.5)[1], np.arange(len(others))]
                pose = asmfw.similarity(at_rest, points[probes])
                gaps = asmfw.transform(np.linalg.inv(pose), target.points[j]) - at_rest[i]
                across = unit((normals[i] + target.normals[j]) @ pose[:3, :3])
                weights = plane_fit(basis, i, gaps, across, prior, _SLIDING)
                points = asmfw.transform(pose, template.points + self.basis[:, :used] @ weights)
        return start.with_points(points)


def _radius(shape: Shape) -> float:
    return float(np.sqrt(asmfw.area_of(shape) / (4 * np.pi)))
