"""A folder on disk or at an fsspec URL, whose files appear whole or not at all."""

import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from asmfw import io
from asmfw.errors import InputError
from asmfw.io.sources import PathLike
from asmfw.parallel.shared import Shared

RECORDS = ".asmfw"
"""In an output folder: all that we keep for ourselves."""


def is_url(place: PathLike) -> bool:
    return "://" in str(place)


def bytes_of(name: str, write: Callable[[Path], object]) -> bytes:
    """What `write` puts in a file called `name`."""
    with tempfile.TemporaryDirectory() as scratch:
        write(Path(scratch, name))
        return Path(scratch, name).read_bytes()


@contextmanager
def file_of(name: str, content: bytes) -> Iterator[Path]:
    """A temporary file, for a reader that takes only paths."""
    with tempfile.TemporaryDirectory() as scratch:
        Path(scratch, name).write_bytes(content)
        yield Path(scratch, name)


@dataclass(frozen=True)
class Folder(Shared):
    """Names are relative to it, with forward slashes."""

    url: str

    @classmethod
    def at(cls, place: PathLike) -> "Folder":
        text = str(place).removeprefix("file://")
        return cls(text.rstrip("/") if is_url(text) else str(Path(text).absolute()))

    def __str__(self) -> str:
        return self.url

    def __truediv__(self, name: str) -> "Folder":
        return Folder(f"{self.url}/{name}")

    def check_writable(self, names: Sequence[str], inputs: Sequence[Path]) -> None:
        """Refuse to put the files `names` where they would replace any of `inputs`."""
        if not is_url(self.url):
            io.check_output(self.url, [], folder=True)
            io.check_outputs([Path(self.url, name) for name in names], inputs)

    def exists(self) -> bool:
        with self._opened("read") as (files, root):
            return files.exists(root)

    def read(self, name: str) -> bytes | None:
        """None if there is no such file."""
        return self.read_all([name])[0]

    def read_all(self, names: Sequence[str]) -> list[bytes | None]:
        """An object store is asked for all of them at once."""
        with self._opened("read") as (files, root):
            paths = [f"{root}/{name}" for name in names]
            found = files.cat_ranges(paths, None, None, on_error="return")
            for content in found:
                if isinstance(content, Exception) and not isinstance(content, FileNotFoundError):
                    raise content
        return [content if isinstance(content, bytes) else None for content in found]

    def sizes(self) -> dict[str, int]:
        """Of every file below this folder."""
        with self._opened("read") as (files, root):
            files.invalidate_cache()
            found = files.find(root, detail=True)
        # A bucket's console makes a folder by storing an empty object whose name ends in a slash.
        sizes = {path.removeprefix(f"{root}/"): entry["size"] for path, entry in found.items()}
        return {name: size for name, size in sizes.items() if name and not name.endswith("/")}

    def write(self, name: str, content: bytes) -> None:
        if is_url(self.url):
            self.write_all({name: content})  # An object store shows only finished uploads.
        else:
            with io.atomic_path(Path(self.url, name)) as temporary:
                temporary.write_bytes(content)

    def write_all(self, contents: Mapping[str, bytes]) -> None:
        """For files that mean nothing until a marker follows them: a crash may cut one short."""
        with self._opened("written") as (files, root):
            paths = {f"{root}/{name}": content for name, content in contents.items()}
            if not files.async_impl:  # Object stores have no folders to make.
                for parent in {path.rpartition("/")[0] for path in paths}:
                    files.makedirs(parent, exist_ok=True)
            files.pipe(paths)

    def remove(self, name: str) -> None:
        with self._opened("written") as (files, root), suppress(FileNotFoundError):
            files.rm_file(f"{root}/{name}")

    def clear(self) -> None:
        """Remove this folder and all in it."""
        if is_url(self.url):
            # One by one, as `rm` would take brackets in a name for a pattern.
            for name in self.sizes():
                self.remove(name)
        else:
            with self._opened("written") as (files, root), suppress(FileNotFoundError):
                files.rm(root, recursive=True)

    @contextmanager
    def _opened(self, verb: str) -> Iterator[tuple[Any, str]]:
        from fsspec import url_to_fs

        try:
            yield url_to_fs(self.url)
        except Exception as error:  # Each backend has errors of its own.
            reason = getattr(error, "strerror", None) or str(error).rstrip(".")
            raise InputError(f"{self.url}: it cannot be {verb} ({reason}).") from error
