"""The largest inputs accepted. Each is judged from a header or a size, before allocating."""

from asmfw.errors import InputError

MAX_VOXELS = 2**31
"""In one volume: 1024 x 1024 x 2048."""
MAX_VOLUME_BYTES = 2**33
MAX_STRUCTURES = 200
MAX_LANDMARKS = 200_000
MAX_ARCHIVE_BYTES = 2**33
"""The unpacked size of a model file or a downloaded data set."""
MAX_MESH_BYTES = 2**29
MAX_TEXT_BYTES = 2**26
"""A manifest, a markups file, a table of points or the header of a scan."""
MAX_CURVE_POINTS = 2_000
"""Control points in one drawn curve."""


def check_limit(what: str, amount: int, limit: int, remedy: str = "") -> None:
    """Refuse `amount` of `what`, such as ``"voxels"``, if it is past `limit`."""
    if amount > limit:
        raise InputError(f"{amount:,} {what} is past the limit of {limit:,}. {remedy}".strip())
