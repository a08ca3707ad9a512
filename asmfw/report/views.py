"""Where to cut a scan: three planes through an organ, or along a tube's centre line."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from asmfw.arrays import Array, unit
from asmfw.geometry.sampling import sample_frames
from asmfw.geometry.tubes.curves import rotation_minimising_frames
from asmfw.geometry.tubes.diameters import Diameters
from asmfw.geometry.volume import Volume

_LEFT, _POSTERIOR, _SUPERIOR = np.eye(3)
_MARGIN = 1.22
_TUBE_MARGIN = 1.9
_NARROWEST = 0.3  # Of a straightened view's height.
_VOXELS_COUNTED = 16_000


@dataclass(frozen=True, eq=False)
class View:
    """Rows of square pixels. Each row is a straight line in the patient."""

    middles: Array
    """(rows, 3)"""
    rightward: Array
    """(rows, 3): unit vectors."""
    columns: int
    pixel: float
    """In mm."""

    @classmethod
    def plane(cls, centre: Array, right: Array, up: Array, side: float, pixels: int) -> "View":
        middles = centre - _centred(pixels, side / pixels)[:, None] * up
        return cls(middles, np.tile(right, (pixels, 1)), pixels, side / pixels)

    @property
    def sides(self) -> tuple[str, str]:
        """The letters for the patient's directions at the left edge and at the top."""
        left, top = -self.rightward.mean(axis=0), self.middles[0] - self.middles[-1]
        return _letter(left), _letter(top)

    def scan(self, image: Volume) -> Array:
        """Grey values (rows, columns), NaN beyond the image."""
        values = self._sample(image, border=0)
        if not image.grid.contains(self._ends).all():
            starts = image.grid.to_index(self.middles).T
            steps = image.grid.inverse[:3, :3] @ self.rightward.T
            for start, step, size in zip(starts, steps, image.grid.shape, strict=True):
                from_middle = start[:, None] - (size - 1) / 2 + step[:, None] * self._offsets
                values[np.abs(from_middle) > size / 2] = np.nan
        return values

    def share(self, mask: Volume) -> Array:
        """How far each pixel (rows, columns) is inside the mask, from 0 to 1."""
        return self._sample(mask, border=1)

    @cached_property
    def _offsets(self) -> Array:
        return _centred(self.columns, self.pixel)

    @cached_property
    def _ends(self) -> Array:
        return self.middles + self._offsets[[0, -1], None, None] * self.rightward

    def _sample(self, volume: Volume, border: int) -> Array:
        # Only the slab that the view touches is converted, so a large scan costs no more.
        slab = volume.crop(volume.grid.box(self._ends))
        slab = Volume(slab.array != 0, slab.grid).padded(border) if border else slab
        slab = Volume(np.array(slab.array, np.float32, order="C"), slab.grid)
        return sample_frames(slab, self.middles, self.rightward[:, None], self._offsets[:, None])


def three_planes(masks: list[Volume], pixels: int) -> list[View]:
    """Axial, coronal and sagittal, at one scale and as radiologists hang them.

    They frame all of the masks, and cut the first where it is broadest.
    """
    corners = np.concatenate([mask.grid.corners for mask in masks])
    low, high = corners.min(axis=0), corners.max(axis=0)
    side = _MARGIN * float((high - low).max() + masks[0].spacing.max())
    crossing, middle = _broadest_cuts(masks[0]), (low + high) / 2
    axes = [(_LEFT, -_POSTERIOR), (_LEFT, _SUPERIOR), (_POSTERIOR, _SUPERIOR)]
    return [
        View.plane(np.where(right + up, middle, crossing), right, up, side, pixels)
        for right, up in axes
    ]


def along_tube(curve: Diameters, pixels: int) -> tuple[list[View], Array]:
    """The section at the widest place and two straightened views, head up.

    With them comes the height (stations,) of each of the curve's stations in the straightened
    views, from 0 at the top to 1.
    """
    downward = curve.centres[0, 2] >= curve.centres[-1, 2]
    order = slice(None, None, 1 if downward else -1)
    along = curve.along if downward else curve.along[-1] - curve.along
    length, breadth = float(along.max()), _TUBE_MARGIN * float(curve.diameters.max())
    pixel = max(_MARGIN * length, breadth) / pixels
    places = length / 2 + _centred(pixels, pixel)
    within = np.clip(places, 0, length)

    def at(distances: Array) -> Array:
        return np.stack([np.interp(distances, along[order], x) for x in curve.centres[order].T], 1)

    down = unit(at(within + breadth / 4) - at(within - breadth / 4))
    middles = at(within) + (places - within)[:, None] * down
    # Frames that do not twist, even round an arch, turned to face left on average.
    u, v, _ = rotation_minimising_frames(np.cumsum(down, axis=0)).swapaxes(0, 1)
    angle = np.arctan2(v[:, 0].sum(), u[:, 0].sum())
    left = np.cos(angle) * u + np.sin(angle) * v
    back = np.cross(left, down)
    columns = int(np.ceil(max(breadth / pixel, _NARROWEST * pixels)))
    row = np.abs(places - along[curve.diameters.argmax()]).argmin()
    views = [
        View.plane(middles[row], left[row], -back[row], breadth, pixels),
        View(middles, left, columns, pixel),
        View(middles, back, columns, pixel),
    ]
    return views, 0.5 + (along - length / 2) / (pixel * pixels)


def _broadest_cuts(mask: Volume) -> Array:
    """The x, y and z at which the mask's section is largest.

    Planes through the centroid would graze a curved organ, and miss one of two parts.
    """
    for stride in (max(round((mask.array.size / _VOXELS_COUNTED) ** (1 / 3)), 1), 1):
        if len(inside := np.argwhere(mask.array[::stride, ::stride, ::stride])):
            break
    else:
        return mask.grid.centre
    cuts = []
    steps = stride * np.abs(mask.grid.affine[:3, :3]).max(axis=1)
    for places, step in zip(mask.grid.to_world(stride * inside).T, steps, strict=True):
        areas = np.bincount(np.rint((places - places.min()) / step).astype(int))
        broad = np.flatnonzero(areas >= 0.9 * areas.max())
        cuts.append(places.min() + step * broad[len(broad) // 2])
    return np.array(cuts)


def _centred(count: int, step: float) -> Array:
    return (np.arange(count) - (count - 1) / 2) * step


def _letter(direction: Array) -> str:
    axis = np.abs(direction).argmax()
    return ("LPS" if direction[axis] > 0 else "RAI")[axis]
