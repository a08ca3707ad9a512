"""From a mask to its centreline and perpendicular sections, with no end points given."""

from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from asmfw.arrays import Array, unit
from asmfw.errors import InputError
from asmfw.geometry.tubes import curves
from asmfw.geometry.tubes.vessel import Vessel
from asmfw.geometry.volume import Volume

if TYPE_CHECKING:
    from asmfw.geometry.tubes.lumen import Lumen

_RAYS, _ROUNDS = 48, 4
_SECTIONS_A_RADIUS, _MOST_SECTIONS = 10, 2000
_UPSTREAM = np.array([-0.05, -0.3, 1])  # It starts at the end that is higher, or else in front.
_DETAIL = 1.6  # In voxels: the wall is smooth over this much.
_SLENDER, _STUBBY = 3.0, 1.2  # Lengths in diameters. Between them, a tube has two cut ends.
_WORTH_A_NOTE, _MOST_MISSED = 0.02, 0.25  # Shares of the mask.
_BALL = np.argwhere(np.linalg.norm(np.indices((9, 9, 9)) - 4, axis=0) <= 4) / 4 - 1


def trace_vessel(mask: Volume, *, strict: bool = True) -> Vessel:
    """The main vessel in a mask, from end to end and without its side branches.

    Parameters
    ----------
    mask : Volume of bool
        Of several pieces, the largest is taken.
    strict : bool
        Whether to refuse a mask that has an axis, but is too stout or too ragged for a tube.

    Raises
    ------
    InputError
        If the mask is no tube.

    Examples
    --------
    >>> x, y, z = np.indices((20, 20, 50))
    >>> pipe = asmfw.Volume.from_array(np.hypot(x - 9.3, y - 9.6) < 6, spacing=1)
    >>> [round(asmfw.trace_vessel(pipe).measures[it]) for it in ("length_mm", "max_diameter_mm")]
    [50, 12]
    """
    from asmfw.geometry.tubes.lumen import Lumen

    if not mask.array.any():
        raise InputError("it is no tube: it is empty.")
    mask = mask.trimmed()
    lumen = Lumen.of(mask)
    vessel = _first_guess(lumen)
    weights, step = np.ones(len(vessel.along)), lumen.voxel
    for number in range(_ROUNDS):
        if number == _ROUNDS - 1:
            fine = max(np.median(vessel.area_radii) / _SECTIONS_A_RADIUS, mask.spacing.min() / 2)
            step = max(fine, vessel.length / _MOST_SECTIONS)
        vessel = _end_to_end(vessel.recentred(weights), lumen, mask, step)
        vessel, seen = _cast(vessel, lumen, mask)
        weights = seen.mean(axis=1) ** 8
    vessel = _on_the_voxels(vessel, seen, mask, lumen.voxel)
    if strict:
        _require_tube(vessel, lumen)
    notes = []
    if lumen.apart > _WORTH_A_NOTE:
        notes.append(f"{lumen.apart:.0%} of the mask lies apart from the vessel, and is left out")
    return replace(vessel, notes=tuple(notes))


def _first_guess(lumen: "Lumen") -> Vessel:
    points, depths = lumen.points[lumen.course], lumen.depths[lumen.course]
    if len(points) < 2 or curves.distance_along(points)[-1] < depths.max():
        # So stout a piece shows its axis only in its longest extent.
        spread = np.linalg.eigh(np.cov(lumen.points.T))[1][:, -1]
        points = points.mean(axis=0) + np.outer([-0.5, 0.5], depths.max() * spread)
        depths = np.full(2, depths.max())
    order = slice(None, None, 1 if (points[0] - points[-1]) @ _UPSTREAM > 0 else -1)
    along = curves.distance_along(points[order])
    # The path's last radius or so may still lean towards a corner.
    hooks = np.minimum(1.2 * depths[order][[0, -1]], along[-1] / 4)
    places = np.linspace(hooks[0], along[-1] - hooks[1], int(along[-1] / lumen.voxel) + 5)
    radii = np.interp(places, along, depths[order])[:, None].repeat(_RAYS, axis=1)
    return Vessel(curves.interpolated(places, along, points[order]), radii)


def _end_to_end(vessel: Vessel, lumen: "Lumen", mask: Volume, step: float) -> Vessel:
    """Lengthened or shortened to where its axis leaves the mask, with the planes it ends in."""
    ends, cuts = [], []
    for end, sign in ((0, -1), (-1, 1)):
        radius = max(vessel.calibres[end], 2 * lumen.voxel)
        first = -min(2 * radius, vessel.length / 2)
        places = vessel.along[end] + sign * np.arange(first, 6 * radius, lumen.voxel / 4)
        inside = _exits(lumen.field.sample(vessel.centres_at(places))[None])[0]
        ends.append(float(np.interp(inside, np.arange(len(places)), places)))
        offsets = 0.6 * radius * _BALL
        normal = -unit(
            lumen.field.sample(vessel.centres_at(np.array(ends[-1])) + offsets) @ offsets
        )
        # Most cuts are the edge of a scan, or the last slice that was drawn.
        planes = unit(mask.grid.inverse[:3, :3])
        plane = planes[np.abs(planes @ normal).argmax()]
        normal = plane * np.sign(plane @ normal) if abs(plane @ normal) > 0.985 else normal
        outward = sign * vessel.frames[end, 2]
        cuts.append(normal if normal @ outward > 0.3 else outward)
    if ends[1] - ends[0] < 2 * lumen.voxel:
        raise InputError("it is no tube: it has no axis that stays inside it.")
    return replace(vessel.between(ends[0], ends[1], step), cuts=np.array(cuts))


def _exits(lines: Array) -> Array:
    """Where each line of a field's values (n, samples) first falls below a half, in samples."""
    lines = np.c_[lines, np.zeros(len(lines))]
    rows, first = np.arange(len(lines)), np.maximum((lines < 0.5).argmax(axis=1), 1)
    inner, outer = lines[rows, first - 1], lines[rows, first]
    return first - 1 + np.clip((inner - 0.5) / np.maximum(inner - outer, 1e-6), 0, 1)


def _cast(vessel: Vessel, lumen: "Lumen", mask: Volume) -> tuple[Vessel, Array]:
    """With the wall that its rays meet, and which of them (sections, rays) meet the true wall.

    The others run into a branch, a cut end or another stretch, and are filled in along the axis.
    """
    from scipy.spatial import cKDTree

    from asmfw.geometry.sampling import sample_frames

    assert vessel.cuts is not None
    step, along = lumen.voxel / 2, vessel.along
    offsets = np.arange(0, 3.5 * vessel.area_radii.max() + 4 * step, step)[:, None]
    origins = vessel.centres.repeat(_RAYS, axis=0)
    lines = sample_frames(lumen.field, origins, vessel.rays.reshape(-1, 1, 3), offsets)
    radii = step * _exits(lines).reshape(-1, _RAYS)
    hits = replace(vessel, radii=radii).wall
    nearest = cKDTree(vessel.centres).query(hits)[1]
    seen = (np.abs(along[nearest] - along[:, None]) < 1.5 * radii) & (radii > 0)
    for end, normal in zip((0, -1), vessel.cuts, strict=True):
        margin = lumen.voxel + np.abs(normal @ mask.grid.affine[:3, :3]).max() / 2
        near = np.abs(along - along[end]) < 3 * vessel.calibres[end] + margin
        seen[near] &= (hits[near] - vessel.centres[end]) @ normal < -margin
    if (branches := lumen.branches > 0).any():
        reaches = lumen.branches[branches]
        distances, voxels = cKDTree(lumen.points[branches]).query(
            hits, distance_upper_bound=reaches.max()
        )
        seen &= distances > np.r_[reaches, 0][voxels]
    for column, own in zip(radii.T, seen.T, strict=True):
        column[:] = np.interp(along, along[own], column[own]) if own.any() else np.median(radii)
    return replace(vessel, radii=np.maximum(radii, step / 4)), seen


def _on_the_voxels(vessel: Vessel, seen: Array, mask: Volume, coarse: float) -> Vessel:
    """With its wall fitted to the mask's own edge.

    Between thick slices a mask only repeats the nearest, so the edge there counts for little.
    """
    from asmfw.geometry.sampling import sample_frames

    finest, reach = float(mask.spacing.min()), 1.5 * coarse + float(mask.spacing.max()) / 2
    step = max(finest / 2, reach / 20)
    offsets = np.arange(-reach, reach + step, step)
    origins, rays = vessel.wall.reshape(-1, 3), vessel.rays.reshape(-1, 3)
    lines = sample_frames(mask.padded(1), origins, rays[:, None], offsets[:, None])
    lines[offsets < -vessel.radii.reshape(-1, 1)] = 1
    # The likeliest edge, whatever speckle lies to either side.
    last = np.cumsum(lines - 0.5, axis=1)[:, :-1].argmax(axis=1)
    moves = offsets[last] + step * _exits(np.take_along_axis(lines, last[:, None] + [0, 1], 1))
    indices = mask.grid.to_index(origins + moves[:, None] * rays)
    errors = np.linalg.norm(
        (indices - np.rint(indices)) * (rays @ mask.grid.affine[:3, :3]), axis=1
    )
    excess = np.maximum(errors - finest / 2, 0).reshape(seen.shape) / finest
    seen = seen & (np.abs(moves) < reach - 2 * step).reshape(seen.shape)
    radii = vessel.radii + seen * moves.reshape(seen.shape)
    weights = np.where(seen, 1 / (1 + (6 * excess) ** 2), 0.02)
    return vessel.with_radii(
        radii, weights, max(_DETAIL * mask.grid.voxel_volume ** (1 / 3), coarse / 2)
    )


def _require_tube(vessel: Vessel, lumen: "Lumen") -> None:
    width = float(np.median(vessel.diameters.diameters))
    slenderness = vessel.length / width

    def is_cut(end: int) -> bool:
        """Whether it is about as wide just inside this end as a radius further in."""
        depths = np.array([0.2, 0.8]) * vessel.calibres[end]
        outer, inner = np.interp(
            np.abs(vessel.along[end] - depths), vessel.along, vessel.area_radii
        )
        return bool(outer > 0.85 * inner)

    if slenderness < (_STUBBY if is_cut(0) and is_cut(-1) else _SLENDER):
        raise InputError(
            f"it is no tube: it is {vessel.length:.0f} mm long and {width:.0f} mm wide. Check "
            "that the right structure is chosen."
        )
    swept = np.trapezoid(np.pi * vessel.area_radii**2, vessel.along)
    missed = 1 - swept / (np.count_nonzero(lumen.branches == 0) * lumen.voxel**3)
    if abs(missed) > _MOST_MISSED:
        raise InputError(
            f"it is no tube: sections along one axis miss its volume by {abs(missed):.0%}. If it "
            "is hollow, add what fills it, as in 1+2."
        )
