"""How a scan's slices are hung on the screen, and in what greys."""

from typing import Any

import numpy as np
from scipy.optimize import linear_sum_assignment

from asmfw.arrays import Array
from asmfw.geometry.grid import Grid
from asmfw.geometry.volume import Volume

# As radiologists hang them: the patient's axis across the plane, and the screen's right and down.
_HANGINGS = {
    "Axial": (2, (1, 0, 0), (0, 1, 0)),
    "Coronal": (1, (1, 0, 0), (0, 0, -1)),
    "Sagittal": (0, (0, 1, 0), (0, 0, -1)),
}
_LETTERS = ("RL", "AP", "IS")
_OBLIQUE = 0.35  # A direction's share in a second patient axis that earns it a second letter.
_AIR, _SAMPLES = -900, 50


def planes_of(grid: Grid) -> list[dict[str, Any]]:
    """The scan's own planes, each named for the nearest of the three.

    `matrix` takes steps along the array axes `across` and `down` to millimetres on the screen.
    """
    array_axes = linear_sum_assignment(-np.abs(grid.direction))[1]
    planes = []
    for name, (normal, *screen) in _HANGINGS.items():
        axes = [int(array_axes[np.abs(it).argmax()]) for it in screen]
        steps = grid.affine[:3, axes]
        frame = np.linalg.qr(steps)[0]
        frame *= np.where(np.sum(frame * np.transpose(screen), axis=0) < 0, -1, 1)
        right, down = frame.T
        planes.append(
            {
                "name": name,
                "axis": int(array_axes[normal]),
                "across": axes[0],
                "down": axes[1],
                "matrix": (frame.T @ steps).T.ravel().tolist(),
                "sides": list(map(_side, (-right, right, -down, down))),
            }
        )
    return planes


def _side(direction: Array) -> str:
    axes = np.argsort(-np.abs(direction))
    return "".join(_LETTERS[n][int(direction[n] > 0)] for n in axes if abs(direction[n]) > _OBLIQUE)


def pixels_of(volume: Volume, plane: dict[str, Any], index: int) -> Array:
    """Rows of pixels, in the array's own order."""
    pixels = np.moveaxis(volume.array, (plane["axis"], plane["down"], plane["across"]), range(3))
    return np.ascontiguousarray(pixels[index])


def windows_of(scan: Volume, labels: Volume) -> dict[str, tuple[float, float]]:
    """Levels and widths by name. The first suits the block `labels`, if it holds anything."""
    grey = _sample(scan.array)
    near, inside = grey, None
    if labels.array.any():
        near = _sample(scan.array[scan.grid.box(labels.grid.corners, margin=15)])
        inside = _sample(scan.array[scan.grid.box(labels.grid.corners)])[_sample(labels.array) > 0]
    windows = {"Automatic": _spanning(near, 0.5), "Whole range": _spanning(grey, 0)}
    if np.percentile(grey, 2) < _AIR and (np.abs(grey) < 200).mean() > 0.02:  # Hounsfield units.
        usual = float(np.median(inside)) if inside is not None and inside.size else 40.0
        windows["Automatic"] = (usual, 1500) if abs(usual) > 300 else (usual / 2 + 20, 400)
        windows |= {"Soft tissue": (40, 400), "Lung": (-600, 1500), "Bone": (400, 1800)}
    return windows


def _sample(voxels: Array) -> Array:
    return voxels[tuple(slice(None, None, it // _SAMPLES + 1) for it in voxels.shape)].ravel()


def _spanning(grey: Array, tail: float) -> tuple[float, float]:
    low, high = np.percentile(grey.astype(float), [tail, 100 - tail]).tolist()
    return (low + high) / 2, high - low or 1.0
