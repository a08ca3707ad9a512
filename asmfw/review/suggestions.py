"""Which scans to label next: those that are like many doubtful ones, and unlike the labelled."""

from collections.abc import Sequence

import numpy as np
from scipy.spatial.distance import pdist, squareform

from asmfw.arrays import Array
from asmfw.geometry.volume import Volume

_ACROSS, _CELLS = 24, 4


def describe(scan: Volume, mirror: bool = False) -> list[float]:
    """The voxels' size, the field of view, the spread of greys and a coarse picture."""
    low, high = scan.grid.corners.min(axis=0), scan.grid.corners.max(axis=0)
    shares = np.moveaxis(np.indices((_ACROSS,) * 3) + 0.5, 0, -1) / _ACROSS
    grey = scan.sample(low + shares * (high - low))[:: -1 if mirror else 1]
    grey = (grey - grey.mean()) / (grey.std() or 1)
    picture = grey.reshape((_CELLS, _ACROSS // _CELLS) * 3).mean(axis=(1, 3, 5)).ravel()
    sizes = np.log(np.r_[np.sort(scan.spacing), high - low + 1])
    return np.r_[sizes, np.percentile(grey, [5, 25, 50, 75, 95]), picture].round(3).tolist()


def suggest(
    descriptions: Array,
    volumes: Array,
    errors: Array,
    subjects: Sequence[str],
    is_labelled: Array,
    count: int,
) -> list[int]:
    """Greedily, the cases that most raise every case's likeness to a labelled one.

    `volumes` is (cases, structures), with zero for none, and `errors` weights the cases.
    """
    sizes, greys, picture = np.split(descriptions, [6, 11], axis=1)
    apart = np.zeros((len(descriptions),) * 2)
    for part in (sizes, greys, picture, np.cbrt(volumes), np.cbrt(volumes)):
        squares = pdist(part, "sqeuclidean")
        if squares.any():
            apart += squareform(squares / squares.mean())
    alike = np.exp(-2 * apart / (apart.mean() or 1))
    # A second scan of a labelled patient teaches little.
    is_same = np.equal.outer(*[np.unique(subjects, return_inverse=True)[1]] * 2)
    alike = np.where(is_same, np.maximum(alike, 0.9), alike)
    covered = alike[:, is_labelled].max(axis=1, initial=0)
    chosen: list[int] = []
    for _ in range(min(count, int((~is_labelled).sum()))):
        gains = errors @ np.maximum(alike - covered[:, None], 0)
        gains[is_labelled], gains[chosen] = -1, -1
        chosen.append(int(gains.argmax()))
        covered = np.maximum(covered, alike[:, chosen[-1]])
    return chosen
