"""A result's files: what they hold, and how they are put in place and recognised again."""

import gzip
import hashlib
import zlib
from pathlib import Path
from typing import TypeAlias

from asmfw import io
from asmfw.io import stored_volumes
from asmfw.io.digests import digest_of
from asmfw.io.folder import Folder, bytes_of
from asmfw.io.sources import MESH_SUFFIXES, is_store, suffix_of
from asmfw.model.segmentation import Segmentation

Content: TypeAlias = bytes | dict[str, bytes]
"""One file, or the files of a stored volume."""


def save(result: Segmentation, path: Path) -> None:
    """Write the mesh or the mask, as the suffix says."""
    if suffix_of(path) in MESH_SUFFIXES and result.shape is not None:
        io.write_mesh(path, *result.shape.mesh)
    else:
        result.save(path)


def content_of(result: Segmentation, name: str) -> Content:
    if is_store(name) and result.patch is not None:
        return stored_volumes.encode_mask(result.patch, result.grid)
    return bytes_of(name, lambda path: save(result, path))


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
