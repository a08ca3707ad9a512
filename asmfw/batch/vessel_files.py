"""The files that `measure --vessel` writes for each case."""

from collections.abc import Iterable, Mapping
from pathlib import Path

from asmfw import io
from asmfw.batch.job import Row
from asmfw.io.markups import write_curves
from asmfw.measure.profiles import Profile

_PROFILE, _CENTRELINE = "profiles/{}.csv", "centrelines/{}.mrk.json"
_EVERY = 5  # Sections for each control point: Slicer is slow with many, and draws a spline.


def names_of(ids: Iterable[str]) -> list[str]:
    return [name.format(id) for id in ids for name in (_PROFILE, _CENTRELINE)]


def names_in(folder: Path) -> list[str]:
    found = (path for pattern in names_of("*") for path in folder.glob(pattern))
    return [path.relative_to(folder).as_posix() for path in found]


def rows_of(profiles: Mapping[str, Profile]) -> list[Row]:
    return [{"structure": name, **row} for name, it in profiles.items() for row in it.rows()]


def write_vessels(folder: Path, id: str, profiles: Mapping[str, Profile]) -> None:
    """`profiles` is by structure."""
    table, curves = (folder / name for name in names_of([id]))
    for path in (table, curves):
        path.parent.mkdir(exist_ok=True)
    io.write_table(table, rows_of(profiles))
    write_curves(
        curves,
        {
            f"{id} {name}": it.centres[[*range(0, len(it.centres) - 2, _EVERY), -1]]
            for name, it in profiles.items()
        },
    )
