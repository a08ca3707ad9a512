"""A zipped zarr group of plain numeric arrays and JSON: the container of a model."""

import json
import math
import zipfile
from pathlib import Path
from typing import Any

import numpy as np
import zarr
from zarr.buffer import cpu
from zarr.storage import MemoryStore

from asmfw import io
from asmfw.arrays import Array, Arrays, frozen
from asmfw.limits import MAX_ARCHIVE_BYTES, check_limit

_DTYPES = {"bool", "float16", "float32", "float64"} | {
    f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)
}


def write_archive(path: Path, attributes: dict[str, Any], arrays: Arrays) -> None:
    # Built in memory: a ZipStore would keep a second copy of any entry that zarr rewrites.
    entries: dict[str, Any] = {}
    group = zarr.create_group(
        MemoryStore(entries), attributes={**attributes, "arrays": sorted(arrays)}
    )
    for name, array in arrays.items():
        stored = group.create_array(
            name,
            shape=array.shape,
            dtype=array.dtype,
            chunks=tuple(max(size, 1) for size in array.shape),
            compressors=None,
            config={"write_empty_chunks": True},
        )
        stored[...] = array
    with io.atomic_path(path) as temporary, zipfile.ZipFile(temporary, "w") as archive:
        for name in sorted(entries):
            archive.writestr(zipfile.ZipInfo(name), entries[name].to_bytes())


def read_archive(path: Path) -> tuple[dict[str, Any], dict[str, Array]]:
    """Raises ValueError, or whatever the damage leads to, for a file that we did not write."""
    with zipfile.ZipFile(path) as archive:
        check_limit(
            "bytes", sum(entry.file_size for entry in archive.infolist()), MAX_ARCHIVE_BYTES
        )
        entries = {name: archive.read(name) for name in archive.namelist()}
    attributes = json.loads(entries["zarr.json"])["attributes"]
    store = MemoryStore({name: cpu.Buffer.from_bytes(data) for name, data in entries.items()})
    arrays = {}
    for name in attributes["arrays"]:
        _check_plain(name, json.loads(entries[f"{name}/zarr.json"]), entries)
        arrays[name] = frozen(zarr.open_array(store, path=name, mode="r", zarr_format=3)[...], None)
    return attributes, arrays


def _check_plain(name: str, metadata: dict[str, Any], entries: dict[str, bytes]) -> None:
    """Judged before zarr sees it: a codec's name can load code, and a lost chunk reads as zeros."""
    shape = metadata["shape"]
    chunk = entries.get("/".join([name, "c", *["0"] * len(shape)]), b"")
    if not (
        [codec["name"] for codec in metadata["codecs"]] == ["bytes"]
        and metadata["data_type"] in _DTYPES
        and not metadata.get("storage_transformers")
        and metadata["chunk_key_encoding"]
        == {"name": "default", "configuration": {"separator": "/"}}
        and metadata["chunk_grid"]["configuration"]["chunk_shape"] == [max(n, 1) for n in shape]
        and len(chunk) == math.prod(shape) * np.dtype(metadata["data_type"]).itemsize
    ):
        raise ValueError(f"'{name}' is not a whole, plain array")
