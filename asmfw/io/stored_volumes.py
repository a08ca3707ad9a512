"""One volume as an OME-Zarr image. Its group's zarr.json is written last, and marks it whole.

A label with names keeps them in that file, and any further layers as images within the group.

The image is OME-Zarr 0.5 with one level. It is a Zarr 3 array with the axes z, y and x, which are
the file's slowest to fastest, in chunks of 48 x 48 x 48 that are packed with Blosc and checked by
CRC-32C. No other codec is decoded, whatever the metadata names. OME-Zarr 0.5 has no directions, so
the full geometry is in the attribute `asmfw`:

- `shape` and `affine` give the grid, indexed ``[x, y, z]``, in LPS millimetres.
- `header` holds a NIfTI file's geometry numbers, so that an exported mask repeats them.
- `block` is the first index and the end of the part that has chunks. Outside it a label or mask is
  zero. Inside it, a missing or damaged chunk is an error, and never read as zeros.
- `label`, only for a label with names, gives the number of `layers`, each of the `structures` with
  its name, number, layer and values, and the `ignored` values. The volume itself is layer 0, and
  the others are `layers/1`, `layers/2` and so on.
- `dtype`, `bytes` and `digest` are the voxels' type, the array's stored size, and a hash of its
  content.
"""

import hashlib
import json
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from functools import cache, partial
from typing import Any

import numpy as np

from asmfw.arrays import Array
from asmfw.errors import InputError
from asmfw.geometry.grid import Box, Grid
from asmfw.geometry.overlap import values_on
from asmfw.geometry.volume import Volume
from asmfw.io.chunks import DTYPES, ChunkedArray, encode_array
from asmfw.io.digests import digest_of
from asmfw.io.folder import Folder
from asmfw.io.labelling import Labelling, Region
from asmfw.limits import MAX_VOXELS, check_limit

MARKER = "zarr.json"
_LAYERS = "layers"
_MOST_LAYERS = 2**16  # As many segments as DICOM can number.


def encode(volume: Volume, *, sparse: bool = False) -> dict[str, bytes]:
    """The files of a volume. A `sparse` one has chunks only round what is not zero."""
    voxels = np.asarray(volume.array[:, :, :])
    block = Volume(voxels, Grid(volume.grid.shape, volume.grid.affine))
    block = block.trimmed() if sparse else block
    return _encode(block.array, np.array(block.grid.first_index), volume.grid)


def encode_label(label: Labelling) -> dict[str, bytes]:
    """The files of all that a label holds. Each layer keeps its own grid, so none is merged."""
    further = {f"{_LAYERS}/{MARKER}": group_file({})} if label.layers[1:] else {}
    for number, layer in enumerate(label.layers[1:], 1):
        files = encode(layer(), sparse=True)
        further |= {f"{_LAYERS}/{number}/{name}": it for name, it in files.items()}
    described = {
        "layers": len(label.layers),
        "structures": [asdict(region) for region in label.named],
        "ignored": label.ignored,
        "needs_value": label.needs_value,
    }
    first = label.layers[0]()
    return _encode(first.array, np.zeros(3, int), first.grid, further, label=described)


def encode_mask(patch: Volume, grid: Grid) -> dict[str, bytes]:
    """The files of a mask on `grid`, which is never in memory as a whole."""
    # On the lattice, the block is the patch's own. Clipping keeps it within the scan.
    box = grid.box(patch.grid.corners)
    block = values_on(patch, grid.crop(box)).array
    return _encode(block, np.array([part.start for part in box]), grid)


def write_files(place: Folder, files: dict[str, bytes]) -> None:
    remove(place)
    place.write_all({name: content for name, content in files.items() if name != MARKER})
    place.write(MARKER, files[MARKER])


def read_files(place: Folder) -> dict[str, bytes] | None:
    """None unless the volume's writing was finished."""
    if place.read(MARKER) is None:
        return None
    names = _parts(place)
    return {name: it or b"" for name, it in zip(names, place.read_all(names), strict=True)}


def remove(place: Folder) -> None:
    place.remove(MARKER)
    place.clear()


def whole_digest(place: Folder) -> str | None:
    """The volume's digest, if its marker and all of its bytes are there."""
    try:
        ours = _attributes(place)
    except InputError:
        return None
    parts = ("0/", f"{_LAYERS}/")
    stored = sum(size for name, size in place.sizes().items() if name.startswith(parts))
    return ours["digest"] if stored == ours["bytes"] else None


@dataclass(frozen=True)
class StoredVolume:
    """A reference to a volume in a store. Opening it reads no voxels, and never loads ITK."""

    store: Folder
    name: str
    content: str
    """The digest written at ingest."""
    trimmed: bool = False
    """Whether to open only the block that holds what is not zero, as suits a label."""

    def digest(self) -> str:
        return self.content

    def open(self) -> Volume:
        place = self.store / self.name
        ours = _attributes(place)
        grid, block = ours["grid"], ours["block"]
        window = block if self.trimmed else tuple(slice(0, size) for size in grid.shape)
        array = ChunkedArray(place / "0", np.dtype(ours["dtype"]), block, window)
        return Volume(array, grid.crop(block) if self.trimmed else grid)


class StoredLabel(StoredVolume):
    """One that `encode_label` wrote."""

    def open(self) -> Volume:
        if len(self.labelling().layers) > 1:
            raise InputError(
                f"{self.store / self.name}: its structures lie in several layers, and not in one "
                "map. Read it as a label."
            )
        return super().open()

    def labelling(self) -> Labelling:
        def layer(number: int) -> Volume:
            name = f"{self.name}/{_LAYERS}/{number}" if number else self.name
            volume = StoredVolume(self.store, name, "", trimmed=True).open()
            return Volume(np.asarray(volume), volume.grid)

        place = self.store / self.name
        try:
            ours = _attributes(place)["label"]
            named = [
                Region(
                    str(it["name"]), it["number"], it["layer"], it["values"] and (*it["values"],)
                )
                for it in ours["structures"]
            ]
            numbers = range(ours["layers"])
            if not 0 < len(numbers) <= _MOST_LAYERS or any(it.layer not in numbers for it in named):
                raise ValueError
            layers = [cache(partial(layer, number)) for number in numbers]
            return Labelling(layers, named, tuple(ours["ignored"]), ours["needs_value"])
        except (ValueError, TypeError, LookupError):
            raise _damaged(place) from None


def read_through(store: Folder, name: str) -> None:
    """Read every chunk of a volume, to raise `InputError` if one is missing or damaged."""
    if "label" in _attributes(store / name):
        for layer in StoredLabel(store, name, "").labelling().layers:
            layer()
    else:
        np.asarray(StoredVolume(store, name, "", trimmed=True).open())


def _parts(place: Folder) -> list[str]:
    return [name for name in place.sizes() if not name.rpartition("/")[2].startswith(".")]


def _encode(
    block: Array, first: Array, grid: Grid, further: Mapping[str, bytes] = {}, **attributes: Any
) -> dict[str, bytes]:
    block = block.view(np.uint8) if block.dtype == bool else block
    files = {f"0/{name}": it for name, it in encode_array(block, first, grid.shape).items()}
    files |= further
    content = hashlib.sha256()
    for name in sorted(files):
        content.update(name.encode())
        content.update(files[name])
    ours = {
        "shape": grid.shape,
        "affine": grid.affine.tolist(),
        "header": dict(grid.header),
        "dtype": block.dtype.name,
        "block": [first.tolist(), (first + block.shape).tolist()],
        "bytes": sum(map(len, files.values())),
        **attributes,
    }
    ours["digest"] = digest_of(ours, content.hexdigest())
    return files | {MARKER: group_file({"ome": _ome(grid), "asmfw": ours})}


def group_file(attributes: dict[str, Any]) -> bytes:
    return json.dumps({"zarr_format": 3, "node_type": "group", "attributes": attributes}).encode()


def _ome(grid: Grid) -> dict[str, Any]:
    """Version 0.5 has no directions, so the origin is given along the array's own axes."""
    translation = np.linalg.solve(grid.direction, grid.origin)
    transformations = [
        {"type": "scale", "scale": grid.spacing[::-1].tolist()},
        {"type": "translation", "translation": translation[::-1].tolist()},
    ]
    image = {
        "axes": [{"name": name, "type": "space", "unit": "millimeter"} for name in "zyx"],
        "datasets": [{"path": "0", "coordinateTransformations": transformations}],
    }
    return {"version": "0.5", "multiscales": [image]}


def _attributes(place: Folder) -> dict[str, Any]:
    marker = place.read(MARKER)
    try:
        ours = json.loads(marker or b"")["attributes"]["asmfw"]
        grid = Grid(ours["shape"], np.reshape(ours["affine"], (4, 4)), dict(ours["header"]))
        check_limit("voxels", int(np.prod(grid.shape, dtype=object)), MAX_VOXELS)
        first, stop = np.array(ours["block"], dtype=int).reshape(2, 3)
        inside = ((first >= 0) & (first < stop) & (stop <= grid.shape)).all()
        if not (inside and ours["dtype"] in DTYPES and ours["bytes"] and ours["digest"]):
            raise ValueError
    except (ValueError, TypeError, LookupError):
        raise _damaged(place) from None
    block: Box = tuple(map(slice, first.tolist(), stop.tolist()))
    return ours | {"grid": grid, "block": block}


def _damaged(place: Folder) -> InputError:
    return InputError(
        f"{place}: this volume is missing, unfinished or damaged. Run the command that wrote it "
        "again."
    )
