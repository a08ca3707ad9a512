"""A result's files: their names, what they hold, and how they are put in place and read again."""

import gzip
import hashlib
import json
import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TypeAlias

import numpy as np

from asmfw import io
from asmfw.cohort import catalogue
from asmfw.cohort.case import Case
from asmfw.cohort.structures import Structure, with_own_value
from asmfw.errors import InputError
from asmfw.geometry.overlap import painted, values_on
from asmfw.geometry.shape import Shape
from asmfw.geometry.volume import Volume
from asmfw.io import stored_volumes
from asmfw.io.digests import digest_of
from asmfw.io.folder import Folder, bytes_of, file_of
from asmfw.io.labels import open_label
from asmfw.io.segments import SEGMENT_SUFFIXES, SegmentFormat, check_dicom_scan, segment_format
from asmfw.io.sources import MESH_SUFFIXES, PathLike, is_store, suffix_of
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

    structures: tuple[Structure, ...] = ()
    """If the model names them."""

    @classmethod
    def of(cls, output: PathLike, format: SegmentFormat | None, mesh: str | None) -> "Formats":
        """For a cohort's results."""
        is_file = suffix_of(output) in (".nii.gz", ".nii", ".nrrd", ".mha", ".csv")
        if is_file or segment_format(output):
            raise InputError(f"{output}: a cohort's results go in a folder. Name one.")
        mask = catalogue.MASK_SUFFIX if is_store(output) else ".nii.gz"
        if format is not None:
            if is_store(output):
                raise InputError(
                    f"{output}: a store holds masks as OME-Zarr. For {format}, name a folder."
                )
            mask = SEGMENT_SUFFIXES.get(format, "")
            segment_format(f"mask{mask}", format)
        if mesh is not None:
            io.check_mesh_path(f"mesh.{mesh}")
        return cls(mask, "" if mesh is None else f".{mesh}")

    def names(self, id: str) -> list[str]:
        """The mask's comes first."""
        return [id + self.mask, *(id + it + self.mesh for it in self.infixes if self.mesh)]

    @property
    def infixes(self) -> list[str]:
        """What tells the files of a result's structures apart."""
        return [f".{it.file_name}" for it in self.structures] or [""]

    def check(self, case: Case) -> None:
        """Refuse, before any work, a scan that a mask of this format could not refer to."""
        if self.mask.lower().endswith(".dcm"):
            check_dicom_scan(case.image)

    def encode(self, id: str, result: Segmentation, case: Case) -> dict[str, Content]:
        def save(path: Path) -> None:
            if kind := segment_format(path, self.format):
                is_name = any(map(str.isalpha, case.value or ""))
                segments = result.segments(str(case.value) if is_name else self.structure)
                scan = None if kind == "seg.nrrd" else case.image
                io.write_segments(segments, path, scan=scan, series=case.series, format=self.format)
            else:
                result.save(path)

        if result.patch is None:
            return {}
        mask, *meshes = self.names(id)
        stored = is_store(mask) and stored_volumes.encode_mask(result.patch, result.grid)
        files: dict[str, Content] = {mask: stored or bytes_of(mask, save)}
        for name, own in zip(meshes, result.members.values() or [result], strict=False):
            if own.shape is not None:
                files[name] = bytes_of(name, partial(_write_shape, own.shape))
        return files


def _write_shape(shape: Shape, path: Path) -> None:
    io.write_mesh(path, *shape.mesh)


def is_mesh(name: str) -> bool:
    return suffix_of(name) in MESH_SUFFIXES


def read_labels(
    folder: Folder,
    name: str,
    content: Content,
    scan: Volume | None,
    structures: Sequence[Structure] = (),
) -> Volume:
    """A file that another program may have saved: the `structures`' label map, or else a mask."""
    if isinstance(content, dict):
        grid = stored_volumes.StoredVolume(folder, name, "").open().grid
        labels = Volume(_stored_voxels(content, grid.shape), grid)
    else:
        with file_of(name, content) as path:
            try:
                labels = _read_file(path, scan, structures)
            except InputError as error:
                raise InputError(str(error).replace(str(path), str(folder / name))) from None
    return labels if structures else Volume(np.asarray(labels.array) != 0, labels.grid)


def _read_file(path: Path, scan: Volume | None, structures: Sequence[Structure]) -> Volume:
    if not segment_format(path):
        return io.read_volume(path)
    label = open_label(path, scan=scan)
    masks = {it.values[0]: label.part(it.name) for it in with_own_value(structures)}
    block = painted(masks) if masks else label.mask(allow_empty=True)
    # These formats keep only the block that is drawn.
    if scan is not None and scan.grid.offset_of(block.grid) is not None:
        return values_on(block, scan.grid)
    return block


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
