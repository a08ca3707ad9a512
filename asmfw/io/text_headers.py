"""What the headers of NRRD and MetaImage files have in common."""

from collections.abc import Callable
from pathlib import Path

from asmfw.errors import InputError
from asmfw.io.sources import damaged

_MAX_HEADER_BYTES = 2**22


def header_lines(path: Path, *, is_last: Callable[[str], bool]) -> tuple[list[str], int]:
    """The lines that open a file, and the position of the byte after them."""
    lines = [""]
    with path.open("rb") as file:
        while line := file.readline(_MAX_HEADER_BYTES):
            if file.tell() >= _MAX_HEADER_BYTES:
                raise damaged("its header does not end")
            lines.append(line.decode(errors="replace").strip())
            if is_last(lines[-1]):
                break
        return lines[1:] or lines, file.tell()


def data_file(header: Path, name: str) -> Path:
    """The file of voxels that a detached header names."""
    path = header.parent / name
    if path.is_file():
        return path
    if name.startswith("LIST") or "%" in name:
        raise InputError("its voxels are spread over several files. Save it as one file.")
    raise InputError(f"its data file '{name}' is missing. Put that beside it.")
