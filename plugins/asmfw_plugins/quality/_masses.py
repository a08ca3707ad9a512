"""A round mass against a mask, such as a cyst, a tumour or an aneurysm's sac.

Edges outside the mask vote for the centres of spheres, as in the radial symmetry transform of Loy
and Zelinsky (IEEE TPAMI 2003). The likeliest spheres are then fitted to the edges.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy import ndimage

from asmfw import Array, Verdict, Volume, finite, kernel, sample_frames
from asmfw_plugins.quality._boundary import Boundary

_RADII = 0.75 * 1.3 ** np.arange(4)  # In sizes. A smaller mass changes the volume little.
_STEP = 1 / 5
_CELL = 0.24  # In radii.
_FAINT, _CLEAR = 0.01, 0.04  # Of the contrast, as a change in one step.
_CONTACT = 0.8  # In radii: how near the boundary a centre must be.
_TRIED = 4  # Spheres of each size.
_SAME_PLACE, _CHANCE = 0.5, 0.1  # In the mask's RMS radii, and as a share.
_HEIGHTS, _TURNS = np.linspace(-0.99, 0.99, 100), np.arange(100) * np.pi * (3 - np.sqrt(5))
_RAYS = np.c_[np.sqrt(1 - _HEIGHTS**2)[:, None] * np.c_[np.cos(_TURNS), np.sin(_TURNS)], _HEIGHTS]


@dataclass(frozen=True, eq=False)
class _Edges:
    slopes: list[Volume]
    """The gradient along x, y and z, in contrasts a step. It is zero in and on the mask."""
    strong: Array
    """(n, 6): the places of the strong ones, and their directions."""

    @classmethod
    def round(cls, boundary: Boundary) -> "_Edges":
        step = max(_STEP * _size(boundary), float(boundary.fit.grid.spacing.min()))
        near = boundary.near(1.4 * _RADII[-1] * _size(boundary))
        image = Volume(finite(near.array), near.grid).smoothed(0.6 * step, spacing=step)
        grid = image.grid
        scale = grid.inverse[:3, :3] * step / (boundary.grey_levels[1] or np.inf)
        inside = Volume(boundary.field.array > 0.1, boundary.field.grid).mask_on(grid).array
        slopes, strong = _slopes(image.array, inside, scale, grid.affine, (_FAINT + _CLEAR) / 2)
        return cls([Volume(it, grid) for it in slopes], strong)

    def at(self, centres: Array, radii: Array, offsets: Array) -> Array:
        """(spheres, offsets, 3), for offsets in radii."""
        axes = radii[:, None, None] * np.eye(3)
        return np.stack([sample_frames(it, centres, axes, offsets) for it in self.slopes], axis=-1)


def round_masses(boundary: Boundary) -> Array:
    """(spheres, 5): each one's centre, its radius, and the share of it that edges bear out."""
    edges = _Edges.round(boundary)
    centres, radii = _voted_for(edges, boundary)
    for reach in (0.25, 0.12, 0.08):
        centres, radii = _fitted(edges, centres, radii, reach)
    shares = _evidence(edges.at(centres, radii, _RAYS)).mean(axis=1)
    # Edges within it are those of bowel, bone or several things.
    within = edges.at(centres, radii, np.r_[0.35 * _RAYS[::3], 0.62 * _RAYS])
    shares *= 1 - np.minimum(np.linalg.norm(within, axis=-1) / (4 * _CLEAR), 1).mean(axis=1)
    apart = np.linalg.norm(centres[:, None] - boundary.points, axis=-1).min(axis=1)
    shares *= (apart < radii) & (radii > 0.8 * _RADII[0] * _size(boundary))
    return np.c_[centres, radii, shares]


def unusual_shares(own: Array, usual: Array) -> Array:
    """Each sphere's share, less that of what the cohort usually has there, as a gallbladder.

    `own` (spheres, 4) and `usual` (cases, spheres, 4) hold relative places, and shares.
    """
    if not len(usual):
        return np.zeros(len(own))
    apart = np.linalg.norm(own[:, None, None, :3] - usual[..., :3], axis=-1)
    there = (usual[..., 3] * np.clip(2 - apart / _SAME_PLACE, 0, 1)).max(axis=-1)
    # Some sphere of a smaller share is found anywhere by chance.
    return own[:, 3] - np.maximum(np.percentile(there, 75, axis=1) - _CHANCE, 0)


def allowing_for(verdict: Verdict, growth: float) -> Verdict:
    """With a mass that may be part of it, the structure is `growth` times as large."""
    if verdict.dice is None or not verdict.interval or not verdict.volume_ratios:
        return verdict
    kept = 2 / (1 + growth)
    return replace(
        verdict,
        dice=verdict.dice * (1 + kept) / 2,
        interval=(verdict.interval[0] * kept, verdict.interval[1]),
        volume_ratios=(verdict.volume_ratios[0], verdict.volume_ratios[1] * growth),
    )


def _size(boundary: Boundary) -> float:
    """A ball's radius. For a tube or a wall, between its thickness and that of a ball as large."""
    return float(np.sqrt(boundary.thickness * np.cbrt(3 * boundary.volume / (4 * np.pi))))


def _evidence(slopes: Array) -> Array:
    """From 0 to 1, for slopes (..., rays, 3): that an edge lies there, across the ray."""
    across = np.abs(np.einsum("...rx,rx->...r", slopes, _RAYS))
    facing = across / (np.linalg.norm(slopes, axis=-1) + 1e-9)
    return np.clip((across - _FAINT) / (_CLEAR - _FAINT), 0, 1) * facing**12


def _voted_for(edges: _Edges, boundary: Boundary) -> tuple[Array, Array]:
    points, found = boundary.points, []
    for radius in _size(boundary) * _RADII:
        cell, margin = _CELL * radius, _CONTACT * radius
        low = points.min(axis=0) - margin
        shape = np.ceil((np.ptp(points, axis=0) + 2 * margin) / cell).astype(int) + 1
        votes = _votes(shape, edges.strong, low, cell, radius)
        votes = ndimage.gaussian_filter(votes, 0.6, truncate=2, mode="constant")
        peaks = np.argwhere(votes == ndimage.maximum_filter(votes, 3))
        centres = low + cell * peaks[np.argsort(-votes[*peaks.T], kind="stable")[:40]]
        apart = np.linalg.norm(centres[:, None] - boundary.places, axis=-1).min(axis=1)
        nearest = centres[np.resize(np.argsort(apart > margin, kind="stable"), _TRIED)]
        found.append(np.c_[nearest, np.full(len(nearest), radius)])
    spheres = np.concatenate(found)
    return spheres[:, :3], spheres[:, 3]


def _fitted(edges: _Edges, centres: Array, radii: Array, reach: float) -> tuple[Array, Array]:
    """One step of least squares, towards the edge on each ray within `reach` radii."""
    depths = np.linspace(-reach, reach, 5)
    slopes = edges.at(centres, radii, np.concatenate([(1 + it) * _RAYS for it in depths]))
    slopes = slopes.reshape(len(centres), len(depths), -1, 3)
    evidence = _evidence(slopes)
    peaked = evidence * np.square(slopes).sum(axis=-1)
    misses = depths @ peaked / (peaked.sum(axis=1) + 1e-12)
    design, weights = np.c_[_RAYS, np.ones(len(_RAYS))], evidence.max(axis=1)
    normal = np.einsum("sr,ri,rj->sij", weights, design, design) + 0.5 * np.eye(4)
    moves = np.linalg.solve(normal, ((weights * misses) @ design)[..., None])[..., 0]
    return centres + radii[:, None] * moves[:, :3], radii * (1 + moves[:, 3])


@kernel
def _slopes(
    greys: Array, inside: Array, scale: Array, affine: Array, least: float
) -> tuple[Array, Array]:
    """The fields of `_Edges`. `scale` takes a gradient along the array's axes to the world's."""
    a, b, c = greys.shape
    slopes, strong, count = np.zeros((3, a, b, c), np.float32), np.empty((greys.size, 6)), 0
    for i in range(a):
        i0, i1 = max(i - 1, 0), min(i + 1, a - 1)
        for j in range(b):
            j0, j1 = max(j - 1, 0), min(j + 1, b - 1)
            for k in range(c):
                k0, k1 = max(k - 1, 0), min(k + 1, c - 1)
                is_near = inside[i, j, k] or inside[i0, j, k] or inside[i1, j, k]
                is_near = is_near or inside[i, j0, k] or inside[i, j1, k]
                if is_near or inside[i, j, k0] or inside[i, j, k1]:
                    continue
                u, v = greys[i1, j, k] - greys[i0, j, k], greys[i, j1, k] - greys[i, j0, k]
                w, square = greys[i, j, k1] - greys[i, j, k0], 0.0
                for x in range(3):
                    slope = (u * scale[0, x] + v * scale[1, x] + w * scale[2, x]) / 2
                    slopes[x, i, j, k] = slope
                    square += slope**2
                if square > least**2:
                    for x in range(3):
                        strong[count, x] = i * affine[x, 0] + j * affine[x, 1] + k * affine[x, 2]
                        strong[count, x] += affine[x, 3]
                        strong[count, 3 + x] = slopes[x, i, j, k] / np.sqrt(square)
                    count += 1
    return slopes, strong[:count]


@kernel
def _votes(shape: Array, edges: Array, low: Array, cell: float, radius: float) -> Array:
    """Both ways, as a mass may be darker or brighter than its neighbours."""
    votes, per_cell = np.zeros((shape[0], shape[1], shape[2]), np.float32), 1 / cell
    for n in range(len(edges)):
        for way in (-radius, radius):
            x = (edges[n, 0] + way * edges[n, 3] - low[0]) * per_cell + 0.5
            y = (edges[n, 1] + way * edges[n, 4] - low[1]) * per_cell + 0.5
            z = (edges[n, 2] + way * edges[n, 5] - low[2]) * per_cell + 0.5
            if 0 <= x < votes.shape[0] and 0 <= y < votes.shape[1] and 0 <= z < votes.shape[2]:
                votes[int(x), int(y), int(z)] += 1
    return votes
