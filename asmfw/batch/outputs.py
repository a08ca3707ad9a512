"""A result's files: their names, what they hold, and how they are put in place and read again."""

import gzip
import hashlib
import json
import zlib
from dataclasses import dataclass
from pathlib import Path
from typing import TypeAlias

import numpy as np

from asmfw import io
from asmfw.errors import InputError
from asmfw.geometry.volume import Volume
from asmfw.io import stored_volumes
from asmfw.io.digests import digest_of
from asmfw.io.folder import Folder, bytes_of, file_of
from asmfw.io.sources import MESH_SUFFIXES, is_store, suffix_of
from asmfw.model.segmentation import Segmentation

Content: TypeAlias = bytes | dict[str, bytes]
"""One file, or the files of a stored volume."""


@dataclass(frozen=True)
class Formats:
    """The suffixes of each result's files, for a cohort and for one scan."""

    mask: str
    mesh: str = ""
    """Empty if no meshes are wanted."""

    def names(self, id: str) -> list[str]:
        """The mask's comes first."""
        return [id + suffix for suffix in (self.mask, self.mesh) if suffix]

    def encode(self, id: str, result: Segmentation) -> dict[str, Content]:
        names = [] if result.status == "absent" else self.names(id)
        return {name: _content_of(result, name) for name in names}


def is_mesh(name: str) -> bool:
    return suffix_of(name) in MESH_SUFFIXES


def _content_of(result: Segmentation, name: str) -> Content:
    def save(path: Path) -> None:
        if is_mesh(name) and result.shape is not None:
            io.write_mesh(path, *result.shape.mesh)
        else:
            result.save(path)

    if is_store(name) and result.patch is not None:
        return stored_volumes.encode_mask(result.patch, result.grid)
    return bytes_of(name, save)


def read_mask(folder: Folder, name: str, content: Content) -> Volume:
    """True wherever the file, which another program may have saved, is not zero."""
    if isinstance(content, dict):
        grid = stored_volumes.StoredVolume(folder, name, "").open().grid
        return Volume(_stored_voxels(content, grid.shape) != 0, grid)
    with file_of(name, content) as path:
        try:
            mask = io.read_volume(path)
        except InputError as error:
            raise InputError(str(error).replace(str(path), str(folder / name))) from None
    return Volume(np.asarray(mask.array) != 0, mask.grid)


def _stored_voxels(files: dict[str, bytes], shape: tuple[int, ...]) -> np.ndarray:
    """By zarr's rules, as an editor adds chunks and drops those that it has emptied."""
    import zarr
    from zarr.core.buffer import cpu
    from zarr.storage import MemoryStore

    metadata = json.loads(files["0/zarr.json"])
    if not (  # A codec's name can load code.
        {codec["name"] for codec in metadata["codecs"]} <= {"bytes", "blosc", "crc32c"}
        and not metadata.get("storage_transformers")
        and metadata["shape"] == list(shape[::-1])
    ):
        raise InputError("its stored mask has been given another shape or codec.")
    store = MemoryStore({name: cpu.Buffer.from_bytes(it) for name, it in files.items()})
    return np.asarray(zarr.open_array(store, path="0", mode="r", zarr_format=3)[...]).T


def read(folder: Folder, name: str) -> Content | None:
    return stored_volumes.read_files(folder / name) if is_store(name) else folder.read(name)


def write(folder: Folder, name: str, content: Content) -> None:
    if isinstance(content, dict):
        stored_volumes.write_files(folder / name, content)
    else:
        folder.write(name, content)


def remove(folder: Folder, name: str) -> None:
    if is_store(name):
        stored_volumes.remove(folder / name)
    else:
        folder.remove(name)


def digest(content: Content) -> str:
    if isinstance(content, dict):
        return digest_of({name: digest(part) for name, part in content.items()})
    return hashlib.sha256(content).hexdigest()


def is_cut_short(content: Content) -> bool:
    """True for what a power cut or a broken copy leaves, which cannot be anyone's edit."""
    if isinstance(content, dict):
        return False
    try:
        if content.startswith(b"\x1f\x8b"):
            gzip.decompress(content)
    except (EOFError, gzip.BadGzipFile, zlib.error) as error:
        return isinstance(error, EOFError)
    return not content.strip(b"\0")
