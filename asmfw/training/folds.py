"""Splitting cases so that no subject is on both sides."""

from collections.abc import Sequence

import numpy as np

from asmfw import io
from asmfw.arrays import Array
from asmfw.cohort.case import Case
from asmfw.io.sources import is_path


def subject_numbers(cases: Sequence[Case]) -> Array:
    """A number for each case, from 0. Rows with one subject, or one scan, get the same."""
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    first: dict[object, int] = {}
    links = []
    for row, case in enumerate(cases):
        source = case.label if case.image is None else case.image
        scan = source.resolve() if is_path(source) else source
        if isinstance(source, io.VolumeSource):
            scan = source.digest()
        scan_key = (scan if isinstance(scan, str) or is_path(scan) else id(scan), case.series)
        links += [(row, first.setdefault(key, row)) for key in (case.subject, scan_key)]
    graph = coo_array((np.ones(len(links)), np.transpose(links)), shape=(len(cases),) * 2)
    return connected_components(graph, directed=False)[1]


def subject_names(cases: Sequence[Case]) -> list[str]:
    """Each case's subject, under the name that the subject's first row gives."""
    names: dict[int, str] = {}
    numbered = zip(subject_numbers(cases), cases, strict=True)
    return [names.setdefault(number, case.subject) for number, case in numbered]


def fold_numbers(subjects: Array, folds: int, rng: np.random.Generator) -> Array:
    """Each case's fold. Subjects are dealt out at random."""
    return rng.permutation(subjects.max() + 1)[subjects] % folds
