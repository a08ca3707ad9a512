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
from asmfw.cohort.case import Case
from asmfw.errors import InputError
from asmfw.geometry.volume import Volume
from asmfw.io import stored_volumes
from asmfw.io.digests import digest_of
from asmfw.io.folder import Folder, bytes_of, file_of
from asmfw.io.labels import open_label
from asmfw.io.segments import SegmentFormat, check_dicom_scan, segment_format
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
    structure: str = "structure"
    """Its name, in the formats that hold one, unless a case's `value` is a name."""
    format: SegmentFormat | None = None
    """What a mask that ends in a plain ``.dcm`` is."""

    def names(self, id: str) -> list[str]:
        """The mask's comes first."""
        return [id + suffix for suffix in (self.mask, self.mesh) if suffix]

    def check(self, case: Case) -> None:
        """Refuse, before any work, a scan that a mask of this format could not refer to."""
        if self.mask.lower().endswith(".dcm"):
            check_dicom_scan(case.image)

    def encode(self, id: str, result: Segmentation, case: Case) -> dict[str, Content]:
        def save(path: Path) -> None:
            if is_mesh(path.name) and result.shape is not None:
                io.write_mesh(path, *result.shape.mesh)
            elif kind := segment_format(path, self.format):
                is_name = any(map(str.isalpha, case.value or ""))
                segment = io.Segment(str(case.value) if is_name else self.structure, result.mask)
                scan = None if kind == "seg.nrrd" else case.image
                io.write_segments(
                    [segment], path, scan=scan, series=case.series, format=self.format
                )
            else:
                result.save(path)

        def content(name: str) -> Content:
            if is_store(name) and result.patch is not None:
                return stored_volumes.encode_mask(result.patch, result.grid)
            return bytes_of(name, save)

        return {name: content(name) for name in self.names(id) if result.status != "absent"}


def is_mesh(name: str) -> bool:
    return suffix_of(name) in MESH_SUFFIXES


def read_mask(folder: Folder, name: str, content: Content, scan: Volume | None) -> Volume:
    """True wherever the file, which another program may have saved, is not zero."""
    if isinstance(content, dict):
        grid = stored_volumes.StoredVolume(folder, name, "").open().grid
        return Volume(_stored_voxels(content, grid.shape) != 0, grid)
    with file_of(name, content) as path:
        try:
            if segment_format(name):  # These keep only the block that is drawn.
                mask = open_label(path, scan=scan).as_map()
                if scan is not None and scan.grid.offset_of(mask.grid) is not None:
                    mask = mask.mask_on(scan.grid)
            else:
                mask = io.read_volume(path)
        except InputError as error:
            raise InputError(str(error).replace(str(path), str(folder / name))) from None
    return Volume(np.asarray(mask.array) != 0, mask.grid)


def _stored_voxels(files: dict[str, bytes], shape: tuple[int, ...]) -> np.ndarray:
    """By zarr's rules, as an editor adds chunks and drops those that it has emptied."""
    import zarr
    from zarr.buffer import cpu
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
