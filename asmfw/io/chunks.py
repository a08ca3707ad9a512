"""The chunks of a stored array, which is indexed [k, j, i] on disk and [i, j, k] here.

Zarr describes the array, and its codecs pack the chunks. They are fetched here, because zarr would
take a lost chunk for zeros, load any codec that the metadata names, and start threads of its own.
It is also slower, by as much as benchmarks/parts/cohorts.py shows.
"""

import itertools
import json
import struct
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np

from asmfw.arrays import Array
from asmfw.errors import InputError
from asmfw.geometry.grid import Box
from asmfw.io.folder import Folder

EDGE = 48
"""Voxels along each side of a chunk."""
DTYPES = {"float16", "float32", "float64"} | {
    f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)
}
_BLOSC: dict[str, Any] = {"cname": "zstd", "clevel": 1}


@cache
def _codecs() -> tuple[Any, Any]:
    from numcodecs import CRC32C, Blosc, blosc

    blosc.use_threads = False  # The workers already fill the CPUs.
    return Blosc(**_BLOSC, shuffle=Blosc.SHUFFLE), CRC32C()


def encode_array(block: Array, first: Array, shape: tuple[int, ...]) -> dict[str, bytes]:
    """The files of an array of `shape` that is zero but for `block`, which begins at `first`."""
    dtype = block.dtype.newbyteorder("<")
    blosc, checksum = _codecs()
    files = {"zarr.json": _metadata(shape, dtype)}
    cuts = [_cuts(range(a, a + n)) for a, n in zip(first, block.shape, strict=True)]
    for parts in itertools.product(*cuts):
        index, within, taken = zip(*parts, strict=True)
        chunk = np.zeros((EDGE,) * 3, dtype, order="F")
        chunk[within] = block[taken]
        files[_key(index)] = bytes(checksum.encode(blosc.encode(chunk.T)))
    return files


@dataclass(frozen=True)
class ChunkedArray:
    """Reads only the chunks that a slice touches."""

    place: Folder
    dtype: np.dtype
    written: Box
    """Every chunk that meets this block exists. All outside it is zero."""
    window: Box
    """The part of the stored array that this one shows."""

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(part.stop - part.start for part in self.window)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return np.asarray(self[:, :, :], dtype=dtype)

    def __getitem__(self, key: Any) -> Array:
        given = list(key) if isinstance(key, tuple) else [key]
        at = next((n for n, part in enumerate(given) if part is Ellipsis), len(given))
        given[at : at + 1] = [slice(None)] * (3 - len(given) + (at < len(given)))
        picked = [range(w.start, w.stop)[it] for w, it in zip(self.window, given, strict=True)]
        ranges = [it if isinstance(it, range) else range(it, it + 1) for it in picked]
        voxels = self._read([steps if steps.step > 0 else steps[::-1] for steps in ranges])
        return voxels[
            tuple(
                slice(None, None, np.sign(it.step)) if isinstance(it, range) else 0 for it in picked
            )
        ]

    def _read(self, ranges: list[range]) -> Array:
        voxels = np.zeros(tuple(map(len, ranges)), self.dtype, order="F")
        along_i, along_j, along_k = (
            [cut for cut in _cuts(steps) if part.start // EDGE <= cut[0] <= (part.stop - 1) // EDGE]
            for steps, part in zip(ranges, self.written, strict=True)
        )
        for slab in along_k:  # A coarse look at a whole scan holds one layer of chunks at a time.
            parts: list[Any] = [
                tuple(zip(i, j, slab, strict=True)) for j in along_j for i in along_i
            ]
            keys = [_key(index) for index, _, _ in parts]
            found = self.place.read_all(keys)
            for key, (_, within, taken), content in zip(keys, parts, found, strict=True):
                voxels[taken] = self._decode(key, content)[within]
        return voxels

    def _decode(self, key: str, content: bytes | None) -> Array:
        blosc, checksum = _codecs()
        chunk = np.empty((EDGE,) * 3, self.dtype.newbyteorder("<"))
        try:
            packed = checksum.decode(content or b"")
            # Blosc trusts the sizes in its header.
            if struct.unpack_from("<I4xI", packed, 4) != (chunk.nbytes, len(packed)):
                raise ValueError
            blosc.decode(packed, out=chunk)
        except (RuntimeError, ValueError, struct.error):
            raise InputError(
                f"{self.place}: the chunk {key} is {'missing' if content is None else 'damaged'}. "
                "Remove this folder, and run the command that wrote it again."
            ) from None
        return chunk.T


def _cuts(steps: range) -> list[tuple[int, slice, slice]]:
    """For each chunk along an axis that holds any of `steps`: its number, where they lie in it,
    and which of them they are."""
    cuts, taken = [], 0
    while taken < len(steps):
        number, start = divmod(steps[taken], EDGE)
        count = min(len(range(start, EDGE, steps.step)), len(steps) - taken)
        within = slice(start, start + (count - 1) * steps.step + 1, steps.step)
        cuts.append((number, within, slice(taken, taken + count)))
        taken += count
    return cuts


def _key(index: tuple[int, ...]) -> str:
    return "c/{2}/{1}/{0}".format(*index)


@cache
def _metadata(shape: tuple[int, ...], dtype: np.dtype) -> bytes:
    import zarr
    from zarr.codecs import BloscCodec, Crc32cCodec

    array = zarr.create_array(
        {},
        shape=shape[::-1],
        dtype=dtype,
        chunks=(EDGE,) * 3,
        compressors=[BloscCodec(**_BLOSC, shuffle="shuffle"), Crc32cCodec()],
        fill_value=0,
        dimension_names="zyx",
    )
    return json.dumps(array.metadata.to_dict()).encode()
