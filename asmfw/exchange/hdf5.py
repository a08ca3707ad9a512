"""Numbers from an HDF5 file, and only from it: a link, store or filter could name another file."""

import io
import json
import math
from collections.abc import Iterable
from pathlib import Path

import h5py
import numpy as np

from asmfw.arrays import Array
from asmfw.errors import InputError
from asmfw.io.sources import damaged
from asmfw.limits import MAX_ARCHIVE_BYTES, MAX_MESH_BYTES, check_limit

_BUILT_IN_FILTERS = {h5py.h5z.FILTER_DEFLATE, h5py.h5z.FILTER_SHUFFLE, h5py.h5z.FILTER_FLETCHER32}
_DEFLATE_RATIO = 1032  # The most that deflate can expand.
_REPACK = "Write the model again as one plain file."


def from_json(source: Path, paths: Iterable[str]) -> h5py.File:
    """A file in memory with those data sets of an HDF5/JSON document that are at `paths`."""
    check_limit("bytes of JSON", source.stat().st_size, MAX_MESH_BYTES, "Keep fewer modes.")
    document, file = json.loads(source.read_bytes()), h5py.File(io.BytesIO(), "w")
    for path in paths:
        node = document["root"]
        for name in path.split("/"):
            links = document["groups"].get(node, {}).get("links", ())
            node = next((link.get("id") for link in links if link["title"] == name), None)
        if dataset := document.get("datasets", {}).get(node):
            values = np.array(dataset["value"], dtype=np.float64)
            is_whole = "FLOAT" not in str(dataset.get("type")) and not (values % 1).any()
            file[path] = values.astype(np.int64) if is_whole else values
    return file


def find(file: h5py.File, path: str) -> h5py.Dataset | None:
    """The numeric data set at `path`, not yet read, or None if there is nothing there."""
    node = file
    for name in path.split("/"):
        if not isinstance(node, h5py.Group) or not node.id.links.exists(name.encode()):
            return None
        if node.id.links.get_info(name.encode()).type != h5py.h5l.TYPE_HARD:
            raise InputError(f"{path} is a link, which is not followed. {_REPACK}")
        node = node[name]
    if not isinstance(node, h5py.Dataset):
        return None
    # Before its shape is asked for, which would open a virtual data set's sources.
    if node.is_virtual or node.external:
        raise InputError(f"{path} is kept in other files, which are not opened. {_REPACK}")
    if node.dtype.kind not in "fiu" or node.shape is None:
        raise InputError(f"{path} does not hold numbers. {_REPACK}")
    return node


def read(dataset: h5py.Dataset) -> Array:
    """Its values, all finite. The caller has judged its shape."""
    name, settings = dataset.name.lstrip("/"), dataset.id.get_create_plist()
    filters = [settings.get_filter(n)[0] for n in range(settings.get_nfilters())]
    if len(_BUILT_IN_FILTERS.intersection(filters)) < len(filters):
        raise InputError(f"{name} is compressed by something other than gzip. {_REPACK}")
    if dataset.chunks:
        stored: list[int] = []
        dataset.id.chunk_iter(lambda chunk: stored.append(chunk.size))
        ratio = _DEFLATE_RATIO if h5py.h5z.FILTER_DEFLATE in filters else 1
        declared = math.prod(dataset.chunks) * dataset.dtype.itemsize
        largest = max(declared, ratio * max(stored, default=0))
        check_limit(f"bytes that a chunk of {name} may hold", largest, MAX_ARCHIVE_BYTES, _REPACK)
        sides = zip(dataset.shape, dataset.chunks, strict=True)
        is_whole = len(stored) >= math.prod(-(-size // chunk) for size, chunk in sides)
    else:
        is_whole = dataset.id.get_storage_size() >= dataset.nbytes
    if not is_whole:  # What was never written would read as zeros.
        raise damaged(f"part of {name} is missing")
    values = np.asarray(dataset[()])
    if not np.isfinite(values).all():
        raise damaged(f"{name} holds values that are not numbers")
    return values
