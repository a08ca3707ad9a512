"""One edit of a label map, as it is undone, redone and kept on disk."""

import json
from dataclasses import dataclass
from io import BytesIO

import numpy as np
from isal import isal_zlib

from asmfw.arrays import Array
from asmfw.geometry.grid import Grid
from asmfw.geometry.volume import Volume
from asmfw.review.blocks import box_of

OUTSIDE, INSIDE, ITS_ALONE = -1, 1, 2
"""Pins. A contour may hold another structure, so only its rim is the structure's alone."""


@dataclass(frozen=True, eq=False)
class Step:
    tool: str
    structure: str
    axis: int
    """The array axis across the slice that was drawn on."""
    was_empty: bool
    """Whether the structure had no voxel before."""
    touched: tuple[str, ...]
    """The structures whose voxels it changes."""
    change: Volume
    """The labels before it XOR those after, so that it is its own inverse."""
    pins: Volume
    """What the person said of the structure, which no later edit of its own accord changes."""

    @property
    def slice(self) -> tuple[int, int]:
        """The axis, and the index along it."""
        return self.axis, self.pins.grid.first_index[self.axis]

    def toggle(self, labels: Array) -> None:
        labels[box_of(self.change.grid)] ^= self.change.array.astype(labels.dtype, copy=False)

    def to_bytes(self) -> bytes:
        facts = [self.tool, self.structure, self.axis, self.was_empty, self.touched]
        file = BytesIO()
        file.write(json.dumps(facts).encode() + b"\n")
        for block in (self.change, self.pins):
            np.save(file, block.grid.first_index)
            np.save(file, block.array)
        return isal_zlib.compress(file.getbuffer())

    @classmethod
    def from_bytes(cls, content: bytes, scan: Grid) -> "Step":
        file = BytesIO(isal_zlib.decompress(content))
        tool, structure, axis, was_empty, touched = json.loads(file.readline())

        def block() -> Volume:
            first, voxels = np.load(file), np.load(file)
            return Volume(voxels, scan.crop(tuple(map(slice, first, first + voxels.shape))))

        return cls(tool, structure, axis, was_empty, tuple(touched), block(), block())
