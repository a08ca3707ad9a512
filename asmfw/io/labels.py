"""The structure that a label map, a Slicer segmentation or a closed mesh marks."""

import re
from collections.abc import Sequence

import numpy as np

from asmfw.arrays import Array
from asmfw.errors import InputError
from asmfw.geometry.grid import Grid
from asmfw.geometry.volume import Volume
from asmfw.io.nrrd import Segment, read_segmentation
from asmfw.io.sources import MESH_SUFFIXES, NRRD_SUFFIXES, Source, is_path, reading, suffix_of
from asmfw.io.volumes import checked, read_volume

_MESH_VOXELS = 4e6
"""A mesh's bounding box is cut into about this many voxels, whatever its size."""
_ROUNDING = 0.05
_VALUES_LISTED = 20
_FEWEST_PAIRS = 200


def read_label(source: Source, value: str | None = None) -> Volume:
    """A boolean mask, trimmed to its bounding block on the label's own lattice.

    `value` is a label value or Slicer segment name, or several joined by ``+``. By default the
    structure is all that is not zero. A mesh is one structure, and has no values.
    """
    if not is_path(source):
        return _select([read_volume(source)], [], value)
    with reading(source) as path:
        if suffix_of(path) in MESH_SUFFIXES:
            return _voxelised(path)
        if suffix_of(path) in NRRD_SUFFIXES:
            layers, segments = read_segmentation(path)
            return _select([checked(layer) for layer in layers], segments, value)
        return _select([read_volume(path)], [], value)


def _voxelised(path: Source) -> Volume:
    from asmfw.geometry.raster import rasterise
    from asmfw.io.meshes import read_mesh

    vertices, faces = read_mesh(path)
    extent = np.ptp(vertices, axis=0)
    spacing = max(np.cbrt(np.prod(extent) / _MESH_VOXELS), extent.max() / 1000)
    grid = Grid.around(vertices, spacing, margin=spacing / 2)
    return _select([Volume(rasterise(vertices, faces, grid), grid)], [], None)


def _select(layers: list[Volume], segments: Sequence[Segment], value: str | None) -> Volume:
    # A whole scan is passed over once. All else happens in the block that holds any label.
    if len(layers) == 1:
        block = Volume(layers[0].array[:, :, :], layers[0].grid).trimmed()
        layers = [block]
    arrays = [_whole_numbers(layer.array) for layer in layers]
    if _looks_like_a_scan(arrays[0]):
        raise InputError(
            "its values change from voxel to voxel, so it is a scan and not a label map. "
            "Check that the two were not swapped."
        )
    mask = np.zeros_like(arrays[0], dtype=bool)
    if value is None:
        for array in arrays:
            mask |= array != 0
        if not mask.any():
            raise InputError("the label is empty. Draw the structure, or leave this case out.")
    else:
        is_one_name = any(_same_name(segment.name, value) for segment in segments)
        for term in [value] if is_one_name else value.split("+"):
            found = [arrays[layer] == number for layer, number in _meant(term, segments)]
            if not any(part.any() for part in found):
                raise InputError(
                    f"no voxel has the value '{term.strip()}'. {_present(arrays, segments)}"
                )
            for part in found:
                mask |= part
    return Volume(mask, layers[0].grid).trimmed()


def _whole_numbers(array: Array) -> Array:
    """Floats rounded to label values. A map of fractions from 0 to 1 is cut at one half."""
    if array.dtype.kind != "f":
        return array
    rounded = np.rint(array)
    is_fraction = rounded.min() >= 0 and rounded.max() <= 1
    if not is_fraction and any(
        np.abs(plane - whole).max() > _ROUNDING
        for plane, whole in zip(array.T, rounded.T, strict=True)
    ):
        raise InputError(
            "its values are not whole numbers, so it is not a label map. If it was resampled, "
            "do that again with nearest-neighbour interpolation."
        )
    return rounded


def _looks_like_a_scan(array: Array) -> bool:
    """Labelled neighbours mostly share their value, however many labels there are."""
    plane = array[:, :, array.shape[2] // 2]
    first, second = plane[1:], plane[:-1]
    differ = (first != second)[(first != 0) & (second != 0)]
    return bool(differ.size >= _FEWEST_PAIRS and differ.mean() > 0.5)


def _same_name(first: str, second: str) -> bool:
    return first.strip().casefold() == second.strip().casefold()


def _meant(term: str, segments: Sequence[Segment]) -> list[tuple[int, int]]:
    """The layers and values that one name or number stands for."""
    chosen = [segment for segment in segments if _same_name(segment.name, term)]
    if not chosen and (match := re.fullmatch(r"(-?\d{1,18})([.,]0+)?", term.strip())):
        number = int(match[1])
        if number == 0:
            raise InputError("the value 0 is the background. Give the structure's value.")
        chosen = [segment for segment in segments if segment.value == number]
        if not chosen:
            return [(0, number)]
    if len({(segment.layer, segment.value) for segment in chosen}) > 1:
        names = ", ".join(f"'{segment.name}'" for segment in chosen)
        raise InputError(f"'{term}' fits several segments: {names}. Give a name that only one has.")
    return [(segment.layer, segment.value) for segment in chosen]


def _present(arrays: list[Array], segments: Sequence[Segment]) -> str:
    if segments:
        names = [f"'{s.name}'" for s in segments if (arrays[s.layer] == s.value).any()]
    else:
        names = [str(int(number)) for number in np.unique(arrays[0]) if number != 0]
    if not names:
        return "The label is empty."
    listed = ", ".join(names[:_VALUES_LISTED]) + (", ..." if names[_VALUES_LISTED:] else "")
    return f"Set `value` to one that is present: {listed}."
