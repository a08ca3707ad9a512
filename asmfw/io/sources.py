"""What can be read, and the checks that every path gets first."""

import logging
import os
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from pathlib import Path
from typing import Any, Protocol, TypeAlias, runtime_checkable

from asmfw.errors import InputError, about
from asmfw.geometry.volume import Volume
from asmfw.limits import MAX_TEXT_BYTES, check_limit

PathLike: TypeAlias = str | os.PathLike[str]
Source: TypeAlias = Any
"""A path, or an object in memory that stands for a file of its kind."""

NIFTI_SUFFIXES = (".nii.gz", ".nii")
PAIR_SUFFIXES = (".hdr", ".img", ".hdr.gz", ".img.gz")
MGH_SUFFIXES = (".mgz", ".mgh")
NIBABEL_SUFFIXES = NIFTI_SUFFIXES + PAIR_SUFFIXES + MGH_SUFFIXES
NRRD_SUFFIXES = (".seg.nrrd", ".nrrd", ".nhdr")
METAIMAGE_SUFFIXES = (".mha", ".mhd")
VOLUME_SUFFIXES = NIBABEL_SUFFIXES + NRRD_SUFFIXES + METAIMAGE_SUFFIXES
MESH_SUFFIXES = (".ply", ".stl", ".vtk", ".obj")
WORKBOOK_SUFFIXES = (".xlsx", ".xlsm", ".xls", ".ods")
_COMPOUND = (".nii.gz", ".hdr.gz", ".img.gz", ".seg.nrrd", ".seg.dcm", ".rtstruct.dcm", ".mrk.json")


@runtime_checkable
class VolumeSource(Protocol):
    """A picklable reference to a volume that is kept somewhere other than in a scan file.

    Examples
    --------
    >>> _ = asmfw.ingest([case], "study.zarr")
    >>> stored = asmfw.Cohort.open("study.zarr")[0].image
    >>> isinstance(stored, asmfw.io.VolumeSource), stored.open().grid.shape == scan.grid.shape
    (True, True)
    """

    def open(self) -> Volume:
        """The volume. Its array may be lazy."""

    def digest(self) -> str:
        """A text that changes whenever the voxels or the grid do."""


def is_path(source: Source) -> bool:
    return isinstance(source, str | os.PathLike)


def as_path(path: PathLike) -> Path:
    if not is_path(path):
        raise InputError(f"a value of type {type(path).__name__} is not a path. Name a file.")
    return Path(path)


def is_store(source: Source) -> bool:
    return is_path(source) and str(source).rstrip("/\\").lower().endswith(".zarr")


def suffix_of(path: PathLike) -> str:
    """The suffix that tells the format, in lower case and whole, as in ``.nii.gz``."""
    name = as_path(path).name.lower()
    return next((suffix for suffix in _COMPOUND if name.endswith(suffix)), Path(name).suffix)


def stem_of(path: Path) -> str:
    return path.name[: len(path.name) - len(suffix_of(path))]


def is_hidden(path: Path) -> bool:
    """True for such litter as the ``._scan.nii.gz`` that macOS leaves in archives."""
    return path.name.startswith(".")


def image_files(folder: Path) -> list[Path]:
    """The scans, label maps and meshes that lie in a folder. A pair counts by its header."""
    suffixes = set(VOLUME_SUFFIXES + MESH_SUFFIXES) - {".img", ".img.gz"}
    paths = sorted(folder.iterdir())
    return [path for path in paths if suffix_of(path) in suffixes and not is_hidden(path)]


def files_under(folder: Path) -> list[Path]:
    """Every visible file in a tree, in a fixed order. Linked folders are entered once."""
    found: list[Path] = []
    visited = set()
    for parent, folders, names in os.walk(folder, followlinks=True):
        if (real := os.path.realpath(parent)) in visited:
            folders.clear()
            continue
        visited.add(real)
        folders[:] = sorted(name for name in folders if not name.startswith("."))
        found += (Path(parent, name) for name in sorted(names))
    return [path for path in found if not is_hidden(path) and path.is_file()]


def naming(source: Source) -> AbstractContextManager[Any]:
    """`reading` for a source that may be in memory, and then has no name."""
    return reading(source) if is_path(source) else nullcontext()


@contextmanager
def reading(source: PathLike) -> Iterator[Path]:
    """Give a path that exists. Whatever goes wrong inside becomes an error that names it."""
    path = as_path(source)
    with about(str(path)):
        try:
            if not path.exists():
                raise InputError("there is no such file or folder. Check the path.")
            if path.is_file() and path.stat().st_size == 0:
                raise InputError("the file is empty. Copy or export it again.")
            yield path
        except OSError as error:
            raise InputError(f"it cannot be read ({error.strerror or error}).") from error


def pass_over(source: Path | str, reason: str, names: Sequence[object]) -> None:
    """Name what was not used. Unless a program sets up logging, that goes to the terminal."""
    if names:
        listed = ", ".join(map(str, names))
        logging.getLogger("asmfw").warning("Passed over in %s (%s): %s", source, reason, listed)


def damaged(detail: str) -> InputError:
    return InputError(f"the file is truncated or damaged ({detail}). Copy or export it again.")


def read_text(path: Path) -> str:
    check_limit("bytes of text", path.stat().st_size, MAX_TEXT_BYTES)
    try:
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise InputError(
            "it is not UTF-8 text. Save it as UTF-8 (in a spreadsheet: 'CSV UTF-8')."
        ) from None
