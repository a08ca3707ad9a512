"""Contours that a user drew: on some slices of a label map, or as Slicer's closed curves."""

from collections.abc import Iterator

import numpy as np

from asmfw.arrays import Array
from asmfw.errors import InputError, about
from asmfw.geometry.tubes.outlines import trace
from asmfw.geometry.volume import Volume
from asmfw.io.labels import read_label
from asmfw.io.markups import Markup, coordinates, read_markups
from asmfw.io.sources import MESH_SUFFIXES, Source, is_path, reading, suffix_of
from asmfw.limits import MAX_CURVE_POINTS, check_limit

_SPLINE_SAMPLES = 10
"""Between two control points, as in Slicer."""
_FLATNESS_MM = 0.1


def read_contours(source: Source) -> tuple[Array, ...]:
    """Closed planar polygons (n, 3) in LPS millimetres, from the feet to the head.

    `source` is a label map with some slices drawn, a .mrk.json file, or polygons as arrays.

    Notes
    -----
    A label map gives one outline for each piece on a slice, without its holes. Slicer's closed
    curves follow its default spline through the control points. A curve that is open, crosses
    itself or is not flat is refused.

    Examples
    --------
    >>> [float(it[0, 2]) for it in asmfw.io.read_contours([square + [0, 0, 5], square])]
    [0.0, 5.0]
    """
    if is_path(source):
        with reading(source) as path:
            if suffix_of(path).endswith(".json"):
                polygons = [_curve(m) for m in read_markups(path) if len(m.points)]
            elif suffix_of(path) in (*MESH_SUFFIXES, ".fcsv", ".csv"):
                raise InputError("contours must be a label map, or closed curves in .mrk.json.")
            else:
                polygons = list(_outlines(read_label(path)))
            if not polygons:
                raise InputError("it holds no curves. Draw a closed curve in a slice view.")
    elif isinstance(source, list | tuple | np.ndarray):
        is_one = len(source) > 0 and np.ndim(source[0]) == 1
        polygons = [
            _curve(Markup(str(number), "Polygon", coordinates(points)))
            for number, points in enumerate([source] if is_one else source, start=1)
        ]
    else:
        polygons = list(_outlines(read_label(source)))
    return tuple(sorted(polygons, key=lambda polygon: polygon[:, 2].mean()))


def _outlines(mask: Volume) -> Iterator[Array]:
    from scipy import ndimage

    axis = _drawing_axis(mask)
    planes = np.moveaxis(mask.array, axis, 0)
    for index in np.flatnonzero(planes.any(axis=(1, 2))).tolist():
        pieces, _ = ndimage.label(ndimage.binary_fill_holes(planes[index]), np.ones((3, 3)))
        for number, block in enumerate(ndimage.find_objects(pieces), start=1):
            width, length = sorted(pieces[block].shape)
            if width == 1 and length > 4:
                raise InputError(
                    "one outline is a line of single voxels, as when slices are drawn in "
                    "several views. Draw and fill them in one view."
                )
            yield trace(pieces == number, mask.grid, axis, index)


def _drawing_axis(mask: Volume) -> int:
    """The axis of the planes nearest to axial, unless separate slices were drawn across another."""
    axial = mask.grid.slice_axis
    for axis in (axial, *range(3)):
        drawn = np.flatnonzero(np.moveaxis(mask.array, axis, 0).any(axis=(1, 2)))
        if 1 not in np.diff(drawn):
            return axis
    return axial


def _curve(markup: Markup) -> Array:
    points = markup.points
    if not len(points):
        raise InputError(f"curve {markup.name} has no points.")
    with about(f"curve {markup.name} at z = {points[:, 2].mean():.1f} mm"):
        if markup.kind not in ("ClosedCurve", "Polygon"):
            what = "is open" if markup.kind == "Curve" else f"is a markup of type {markup.kind}"
            raise InputError(f"it {what}. Draw it with Slicer's Closed Curve tool.")
        check_limit("points", len(points), MAX_CURVE_POINTS, "Resample the curve.")
        points = points[np.linalg.norm(points - np.roll(points, -1, axis=0), axis=1) > 1e-9]
        if len(points) < 3 or np.linalg.matrix_rank(points - points[0], tol=1e-6) < 2:
            raise InputError("it encloses nothing. Place at least three points round the outline.")
        centre = points.mean(axis=0)
        axes = np.linalg.svd(points - centre, full_matrices=False)[2]
        spread = np.ptp((points - centre) @ axes.T, axis=0)
        if spread[2] > max(2 * _FLATNESS_MM, spread[0] / 200):
            raise InputError(
                f"it is not planar: its points lie up to {spread[2]:.1f} mm apart across its "
                "plane. Keep each curve in one slice."
            )
        if markup.kind == "ClosedCurve":
            points = _spline(points)
        if _crosses_itself((points - centre) @ axes[:2].T):
            raise InputError("it crosses itself. Place its points in order round the outline.")
        return points


def _spline(points: Array) -> Array:
    """Slicer's default curve: the periodic cubic spline with one unit between control points."""
    from scipy.interpolate import CubicSpline

    count = len(points)
    spline = CubicSpline(np.arange(count + 1), np.vstack([points, points[:1]]), bc_type="periodic")
    samples = min(_SPLINE_SAMPLES, MAX_CURVE_POINTS // count)
    return spline(np.arange(count * samples) / samples)


def _crosses_itself(polygon: Array) -> bool:
    starts = polygon @ [1, 1j]
    edges = np.roll(starts, -1) - starts
    # A crossing exactly at a vertex counts once, since a vertex on a line is on its right.
    is_left = (edges[:, None].conj() * (starts - starts[:, None])).imag > 1e-9
    straddles = is_left != np.roll(is_left, -1, axis=1)
    crossings = np.triu(straddles & straddles.T, 2)
    crossings[0, -1] = False  # The first and last edges are neighbours too.
    return bool(crossings.any())
