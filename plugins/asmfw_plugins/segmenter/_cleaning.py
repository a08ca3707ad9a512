"""Keeping an answer anatomical: each structure in its place, in one piece, and without holes."""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from asmfw import Array, Grid
from asmfw_plugins.segmenter._plan import Plan
from asmfw_plugins.segmenter._survey import cavities, pieces

_CANDIDATES = 4
_LARGE, _POSSIBLE = 0.25, 0.05  # As a share of the largest piece, and as a chance.
_WORST_PAIR, _MISSING = 10.0, 6.0  # As negative log-likelihoods.


@dataclass(frozen=True, eq=False)
class _Pieces:
    box: tuple[slice, ...]
    numbered: Array
    masses: Array
    """Each piece's volume, counted for less where the network is unsure."""
    centroids: Array


def anatomical(plan: Plan, grid: Grid, chances: Array) -> tuple[Array, Array]:
    """The classes, and how many voxels of each structure were removed. `chances` follow."""
    classes, removed = chances.argmax(axis=-1).astype(np.uint8), np.zeros(plan.structures)

    def every_piece() -> dict[int, _Pieces]:
        boxes = enumerate(ndimage.find_objects(classes, plan.structures))
        return {n: _pieces_of(n + 1, box, classes, chances, grid) for n, box in boxes if box}

    found = every_piece()
    bridged = [
        _bridge(n + 1, it, classes, chances) for n, it in found.items() if plan.is_one_piece[n]
    ]
    found = every_piece() if any(bridged) else found
    for n, main in _main_pieces(plan, found).items():
        own, kept = found[n], np.zeros(len(found[n].masses), bool)
        if main is not None:
            near = np.linalg.norm(own.centroids - own.centroids[main], axis=1) < 3 * plan.radii[n]
            kept = near & (own.masses >= 0.05 * own.masses[main]) & ~plan.is_one_piece[n]
            kept[main] = True
        apart, block, rows = np.r_[False, ~kept][own.numbered], classes[own.box], chances[own.box]
        block[apart], rows[apart, n + 1], removed[n] = 0, 0, apart.sum()
        if plan.is_solid[n]:
            holes = cavities(block == n + 1) & (block == 0)
            block[holes], rows[holes, n + 1] = n + 1, 1
    return classes, removed


def _bridge(number: int, own: _Pieces, classes: Array, chances: Array) -> bool:
    """Join large pieces along the likeliest path, so that one faint gap does not halve a vein."""
    first, *others = np.flatnonzero(own.masses >= _LARGE * own.masses.max()) + 1
    if not others:
        return False
    from skimage.graph import MCP

    block, rows, bridges = classes[own.box], chances[own.box], np.zeros(own.numbered.shape, bool)
    is_possible = rows[..., number] > _POSSIBLE
    paths = MCP(np.where(is_possible, 1.001 - rows[..., number], np.inf))
    ends = [tuple(np.argwhere(own.numbered == it)[0]) for it in (first, *others)]
    costs = paths.find_costs(ends[:1], ends[1:])[0]
    for end in ends[1:]:
        if np.isfinite(costs[end]):
            bridges[*np.transpose(paths.traceback(end))] = True
    bridges = ndimage.binary_dilation(bridges & (block != number), np.ones((3, 3, 3))) & is_possible
    block[bridges] = number
    # Its own chance stays low, lest a bridge make the network look sure.
    rows[bridges] *= np.arange(rows.shape[-1]) == number
    return bool(bridges.any())


def _pieces_of(number: int, box: tuple, classes: Array, chances: Array, grid: Grid) -> _Pieces:
    mask = classes[box] == number
    numbered, sizes = pieces(mask)
    own = numbered[mask] - 1
    masses = np.bincount(own, chances[box][mask, number] ** 2) * grid.voxel_volume
    centres = np.transpose([np.bincount(own, it) / sizes for it in np.nonzero(mask)])
    return _Pieces(box, numbered, masses, grid.crop(box).to_world(centres))


def _main_pieces(plan: Plan, found: dict[int, _Pieces]) -> dict[int, int | None]:
    """For each structure the piece that is largest and best placed among the others, or none."""
    usual, spread = plan.distances
    # A few cases understate how much anatomies vary.
    deviations = np.hypot(spread, 0.12 * usual + 0.2 * (plan.radii[:, None] + plan.radii))
    chosen: dict[int, int | None] = {n: int(it.masses.argmax()) for n, it in found.items()}

    def costs(n: int) -> tuple[Array, Array]:
        own = found[n]
        ranked = np.argsort(-own.masses)[:_CANDIDATES]
        misses = [
            (
                np.linalg.norm(own.centroids[ranked] - found[other].centroids[main], axis=1)
                - usual[n, other]
            )
            / deviations[n, other]
            for other, main in chosen.items()
            if other != n and main is not None
        ]
        misplaced = np.minimum(np.square(misses) / 2, _WORST_PAIR).mean(axis=0) if misses else 0
        return ranked, misplaced + np.log(own.masses.max() / own.masses[ranked])

    def gain(n: int) -> tuple[float, int | None]:
        ranked, own = costs(n)
        options = dict(zip([*ranked.tolist(), None], [*own, _MISSING], strict=True))
        best = min(options, key=options.__getitem__)
        return options[chosen[n]] - options[best], best

    # The worst placed goes first, as it makes the others look misplaced too.
    for _ in range(2 * len(found)):
        gains = {n: gain(n) for n in found}
        worst = max(gains, key=lambda n: gains[n][0])
        if gains[worst][0] <= 0:
            break
        chosen[worst] = gains[worst][1]
    return chosen
