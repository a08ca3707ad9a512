"""Keys that change whenever a source's content does."""

import hashlib
import json
import time
from functools import lru_cache
from pathlib import Path

import numpy as np

from asmfw.errors import InputError
from asmfw.io.label_names import bids_name, names_file
from asmfw.io.memory import from_toolkit
from asmfw.io.metaimage import metaimage_data_file
from asmfw.io.nifti import pair_files
from asmfw.io.nrrd import nrrd_data_file
from asmfw.io.sources import (
    METAIMAGE_SUFFIXES,
    NRRD_SUFFIXES,
    PAIR_SUFFIXES,
    Source,
    VolumeSource,
    files_under,
    image_files,
    is_path,
    reading,
    stem_of,
    suffix_of,
)

_CLOCK_TICK_NS = 2 * 10**9
"""The coarsest file times in common use. Two edits within one tick can look like one."""


def digest(source: Source, *, series: str | None = None) -> str:
    """A hash of the bytes of a file, folder, image or array, or of a sequence of them.

    With `series`, only that series of a DICOM folder counts.

    Examples
    --------
    >>> asmfw.io.digest(scan) == asmfw.io.digest(label)
    False
    """
    if is_path(source):
        with reading(source) as path:
            return digest_of(*sorted(map(_file_digest, parts_of(path, series))))
    if isinstance(source, VolumeSource):
        return source.digest()
    if isinstance(source, list | tuple):
        return digest_of(*map(digest, source))
    if isinstance(source, np.ndarray | np.number | int | float):
        array = np.asarray(source)
        if array.dtype.hasobject:
            raise InputError("an array of objects has no digest. Give one of numbers.")
        content = hashlib.sha256(np.asfortranarray(array).T.data).hexdigest()
        return digest_of(array.shape, array.dtype.str, content)
    volume = from_toolkit(source)
    voxels = np.asarray(volume.array[:, :, :])
    return digest_of(digest(voxels), volume.grid.affine.tolist(), dict(volume.grid.header))


def names_digests(label: Source) -> list[str]:
    """Of what names a label's structures from outside it: a file beside it, or files' names."""
    if not is_path(label):
        return []
    if (path := Path(label)).is_dir():
        return [digest_of(stem_of(file), digest(file)) for file in image_files(path)]
    listed, own = names_file(path), bids_name(path)
    return ([digest(listed)] if listed else []) + ([digest_of(own)] if own else [])


def digest_of(*values: object) -> str:
    """A hash of JSON values."""
    return hashlib.sha256(json.dumps(values, sort_keys=True).encode()).hexdigest()


def parts_of(path: Path, series: str | None = None) -> list[Path]:
    """The files that reading `path` depends on."""
    if path.is_dir():
        if series is None:
            return files_under(path)
        from asmfw.io.dicom_headers import choose_series

        return list({image.path for image in choose_series(path, series).slices})
    parts, detached = [path], None
    if suffix_of(path) in NRRD_SUFFIXES:
        detached = nrrd_data_file(path)
    elif suffix_of(path) in METAIMAGE_SUFFIXES:
        detached = metaimage_data_file(path)
    elif suffix_of(path) in PAIR_SUFFIXES:
        parts = [part for part in pair_files(path) if part.exists()]
    return [part for part in (*parts, detached) if part is not None]


def version_of(path: Path) -> tuple[int, ...]:
    """A key for remembering what was read from a file. A file just written never repeats one."""
    status, now = path.stat(), time.time_ns()
    is_fresh = now - max(status.st_mtime_ns, status.st_ctime_ns) < _CLOCK_TICK_NS
    times = (status.st_mtime_ns, status.st_ctime_ns, time.perf_counter_ns() if is_fresh else 0)
    return status.st_dev, status.st_ino, status.st_size, *times


def _file_digest(path: Path) -> str:
    return _hash_file(path, version_of(path))


@lru_cache(maxsize=2**16)
def _hash_file(path: Path, version: tuple[int, ...]) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
