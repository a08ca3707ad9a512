"""Checks on compressed voxels. ITK pads a stream that ends early, and ignores its checksum.

A stream ends in the checksum of its content. If that fits the voxels that ITK gave, they are
whole, and nothing need be unpacked a second time.
"""

import os
import struct
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

from isal import igzip, isal_zlib
from zlib_ng import gzip_ng

from asmfw.arrays import Array
from asmfw.io.sources import damaged

BLOCK_BYTES = 2**20


def gzip_trailer(path: Path) -> tuple[int, int]:
    """The checksum and the length, modulo 2**32, that end a gzip file."""
    with path.open("rb") as file:
        file.seek(-8, os.SEEK_END)
        return struct.unpack("<II", file.read())


def gzip_checksum(voxels: Array) -> int:
    return isal_zlib.crc32(voxels.T)


def zlib_checksum(voxels: Array) -> int:
    return isal_zlib.adler32(voxels.T)


@contextmanager
def unzipped(path: Path, start: int = 0) -> Iterator[IO[bytes]]:
    with path.open("rb") as file:
        file.seek(start)
        try:
            with igzip.open(file) as stream:
                yield stream
        except (EOFError, igzip.BadGzipFile, isal_zlib.error) as error:  # type: ignore[misc]
            raise damaged("its compressed data is incomplete or corrupt") from error


@contextmanager
def zipped(file: IO[bytes]) -> Iterator[Any]:
    """With no name and no time in the gzip header, so that the same mask gives the same bytes."""
    # ISA-L, which reads faster, now and then packs the same bytes in another way.
    with gzip_ng.GzipFile("", "wb", 2, file, mtime=0) as stream:
        yield stream


def check_gzip(path: Path, expected: int, start: int = 0) -> None:
    """Unpack the stream, which must be sound and hold at least `expected` bytes."""
    found = 0
    with unzipped(path, start) as stream:
        while found <= expected + BLOCK_BYTES and (block := stream.read(BLOCK_BYTES)):
            found += len(block)
    check_length(found, expected)


def check_length(found: int, expected: int) -> None:
    if found < expected:
        raise damaged(f"it holds {max(found, 0):,} of {expected:,} bytes")
