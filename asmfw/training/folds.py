"""Splitting cases so that no subject is on both sides."""

from collections import defaultdict
from collections.abc import Hashable, Sequence
from contextlib import suppress
from functools import lru_cache
from typing import Any

import numpy as np

from asmfw import io
from asmfw.arrays import Array
from asmfw.cohort.case import Case
from asmfw.errors import InputError
from asmfw.io.sources import is_path
from asmfw.io.volumes import read_grid


def subject_numbers(cases: Sequence[Case]) -> Array:
    """A number for each case, from 0. Rows with one subject, or one scan, get the same."""
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    first: dict[object, int] = {}
    links = []
    for row, (case, scan) in enumerate(zip(cases, scan_keys(cases), strict=True)):
        links += [(row, first.setdefault(key, row)) for key in (case.subject, scan)]
    graph = coo_array((np.ones(len(links)), np.transpose(links)), shape=(len(cases),) * 2)
    return connected_components(graph, directed=False)[1]


def scan_keys(cases: Sequence[Case]) -> list[Hashable]:
    """Equal for the rows of one scan, also where it was copied or saved in another format."""
    sources = [(case.label if case.image is None else case.image, case.series) for case in cases]
    places = [(_place(source), series) for source, series in sources]
    by_place, by_size = dict(zip(places, sources, strict=True)), defaultdict(list)
    for place in {it for case, it in zip(cases, places, strict=True) if case.image is not None}:
        with suppress(InputError):  # Reading the case names the fault better.
            grid = read_grid(by_place[place][0], series=place[1])
            by_size[tuple(sorted(grid.shape)), f"{grid.voxel_volume:.3g}"].append(place)
    contents = {}
    for place in (place for alike in by_size.values() if alike[1:] for place in alike):
        source, series = by_place[place]
        with suppress(InputError):
            contents[place] = (
                _stored_greys(place[0], series, io.digest(source, series=series))
                if is_path(source)
                else _greys(source, series)
            )
    return [contents.get(it, it) for it in places]


def _place(source: Any) -> Hashable:
    if isinstance(source, io.VolumeSource):
        return source.digest()
    return source.resolve() if is_path(source) else id(source)


def _greys(source: Any, series: str | None) -> Hashable:
    """The shape and greys of the middle of a scan, whichever way its axes run."""
    scan = io.read_volume(source, series=series)
    middle = scan.crop(tuple(slice(size // 3, size - size // 3) for size in scan.grid.shape))
    greys = np.sort(middle.array, axis=None).astype(np.float32)
    # Two scans that are blank there need not be the same.
    return (io.digest(greys) if greys[0] < greys[-1] else _place(source), "voxels")


@lru_cache(maxsize=2**16)
def _stored_greys(path: Any, series: str | None, digest: str) -> Hashable:
    return _greys(path, series)


def subject_names(cases: Sequence[Case]) -> list[str]:
    """Each case's subject, under the name that the subject's first row gives."""
    names: dict[int, str] = {}
    numbered = zip(subject_numbers(cases), cases, strict=True)
    return [names.setdefault(number, case.subject) for number, case in numbered]


def fold_numbers(subjects: Array, folds: int, rng: np.random.Generator) -> Array:
    """Each case's fold. Subjects are dealt out at random."""
    return rng.permutation(subjects.max() + 1)[subjects] % folds
