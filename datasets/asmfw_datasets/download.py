"""Public data sets: fetched once, checked against their published checksums, and unpacked."""

import hashlib
import http.client
import os
import shutil
import tarfile
import tempfile
import urllib.request
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path, PurePosixPath, PureWindowsPath
from typing import TypeAlias

from asmfw.errors import InputError, about, suggestion
from asmfw.io import atomic_path, check_output
from asmfw.limits import MAX_ARCHIVE_BYTES, check_limit

Progress: TypeAlias = Callable[[str, int, int | None], object]
"""Hears of the step, how much of it is done, and its total if that is known."""


@dataclass(frozen=True)
class Archive:
    url: str
    md5: str


_DECATHLON = "https://msd-for-monai.s3-us-west-2.amazonaws.com"
ARCHIVES = {
    "hippocampus": Archive(
        f"{_DECATHLON}/Task04_Hippocampus.tar", "9d24dba78a72977dbd1d2e110310f31b"
    ),
    "spleen": Archive(f"{_DECATHLON}/Task09_Spleen.tar", "410d4a301da4e5b2f6f86ec3ddba524e"),
}
_BLOCK_BYTES = 2**20
_TIMEOUT_SECONDS = 60


def cache_folder() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "asmfw"


def download(
    name: str, folder: str | os.PathLike[str], *, progress: Progress = lambda *_: None
) -> Path:
    """Put a data set in `folder`, which must be new or empty, or hold that data set already."""
    if name not in ARCHIVES:
        raise InputError(f"there is no data set '{name}'. {suggestion(name, ARCHIVES)}")
    archive, target = ARCHIVES[name], Path(folder)
    marker = f".unpacked-{archive.md5}"
    check_output(target, [], folder=True)
    if (target / marker).exists():
        return target
    if target.exists() and any(target.iterdir()):
        raise InputError(f"{target}: the folder is not empty. Choose a new one.")
    cached = cache_folder() / PurePosixPath(archive.url).name
    if not (cached.is_file() and _md5(cached) == archive.md5):
        _fetch(archive, cached, progress)
    with about(str(cached)):
        try:
            target.mkdir(parents=True, exist_ok=True)
            with tempfile.TemporaryDirectory(prefix=".partial-", dir=target.resolve().parent) as t:
                _unpack(cached, Path(t), progress)
                for entry in Path(t).iterdir():
                    shutil.move(entry, target)
            (target / marker).touch()
        except (OSError, tarfile.TarError) as error:
            raise InputError(f"it cannot be unpacked into {target} ({error}).") from error
    return target


def _md5(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, lambda: hashlib.md5(usedforsecurity=False)).hexdigest()


def _fetch(archive: Archive, cached: Path, progress: Progress) -> None:
    remedy = f"Try again, or fetch it another way and save it as {cached}."
    with atomic_path(cached) as temporary, about(archive.url):
        try:
            with (
                urllib.request.urlopen(archive.url, timeout=_TIMEOUT_SECONDS) as response,
                temporary.open("wb") as file,
            ):
                total = response.length
                while block := response.read(_BLOCK_BYTES):
                    check_limit("bytes", total or file.tell(), MAX_ARCHIVE_BYTES)
                    file.write(block)
                    progress("Downloading", file.tell(), total)
        except (OSError, http.client.HTTPException) as error:
            raise InputError(f"the download failed ({error}). {remedy}") from error
        if _md5(temporary) != archive.md5:
            raise InputError(f"what arrived does not have the published checksum. {remedy}")


def _unpack(path: Path, folder: Path, progress: Progress) -> None:
    """Copy out the plain files, without the archive's top folder or macOS's hidden files."""
    with tarfile.open(path) as tar:
        members = [member for member in tar if not member.isdir()]
        check_limit("unpacked bytes", sum(member.size for member in members), MAX_ARCHIVE_BYTES)
        for done, member in enumerate(members):
            # Read as a Windows path, a name shows its drive and both kinds of separator.
            name = PureWindowsPath(member.name)
            content = tar.extractfile(member) if member.isfile() else None
            if content is None or name.anchor or ".." in name.parts or ":" in member.name:
                raise InputError(f"it holds {member.name!r}, which is not a plain file inside it.")
            if not any(part.startswith(".") for part in name.parts):
                destination = folder.joinpath(*(name.parts[1:] or name.parts))
                destination.parent.mkdir(parents=True, exist_ok=True)
                with destination.open("wb") as file:
                    shutil.copyfileobj(content, file, _BLOCK_BYTES)
            progress("Unpacking", done + 1, len(members))
