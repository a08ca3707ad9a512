"""The result of one case, outlined on its scan."""

import io
from os import PathLike

import numpy as np
from PIL import Image
from skimage.measure import find_contours

from asmfw.arrays import Array
from asmfw.errors import InputError, expect
from asmfw.geometry.tubes.diameters import Diameters
from asmfw.geometry.volume import Volume
from asmfw.io.labels import mask_of
from asmfw.io.outputs import atomic_path
from asmfw.io.sources import Source
from asmfw.model.segmentation import Segmentation
from asmfw.report.drawing import Label, Line, Picture
from asmfw.report.ticks import round_step, ticks
from asmfw.report.views import along_tube, three_planes

__all__ = ["Picture", "case_picture", "save_picture"]

_ORGAN_HEIGHT, _TUBE_HEIGHT, _CURVE_WIDTH = 400, 480, 320
_BRIGHTEST = 225  # Short of white, against which the outlines would fade.
_DRAFT = 0.26  # Pixels for each drawing unit: about a kidney's own voxels in CT.


def case_picture(
    result: Segmentation,
    reference: Volume | None = None,
    *,
    fine: bool = False,
    curve: Diameters | None = None,
) -> Picture | None:
    """Three planes through an organ, or a tube straightened beside its diameters.

    None if the structure is absent. Unless it is `fine`, the picture takes a few kilobytes.
    """
    if result.patch is None or result.image is None:
        return None
    masks = {"result": Volume(result.patch.array != 0, result.patch.grid)}
    if reference is not None and (reference := reference.trimmed()).array.any():
        masks["reference"] = reference
    detail = 1.0 if fine else _DRAFT
    if (curve := curve or result.diameters) is not None:
        height = _TUBE_HEIGHT
        views, heights = along_tube(curve, round(detail * height))
    else:
        height = _ORGAN_HEIGHT
        views = three_planes(list(masks.values()), round(detail * height))

    zoom, left = height / len(views[0].middles), 0.0
    lines: list[Line] = []
    labels: list[Label] = []
    insides = []
    for number, view in enumerate(views):
        shares = {pen: view.share(mask) for pen, mask in masks.items()}
        insides.append(shares["result"] > 0.5)
        own = [("result", view.share(it.patch)) for it in result.members.values() if it.patch]
        for pen, share in [*own, *list(shares.items())[bool(own) :]]:
            lines += [_line(pen, (it + 0.5) * zoom + (left, 0)) for it in _outlines(share)]
        right = left + zoom * view.columns
        if number == 0 or view.pixel != views[number - 1].pixel:
            _draw_scale(lines, labels, left, right, height, zoom / view.pixel)
        if number:
            lines.append(_line("gap", [(left, 0), (left, height)]))
        labels.append(Label(round(left) + 16, height // 2, view.sides[0]))
        labels.append(Label(round((left + right) / 2), 17, view.sides[1]))
        left = right
    width = pixels_width = round(left)
    if curve is not None:
        _draw_diameters(lines, labels, width, heights * height, curve.diameters)
        width += _CURVE_WIDTH
    grey = _windowed(np.hstack([view.scan(result.image) for view in views]), np.hstack(insides))
    file = io.BytesIO()
    Image.fromarray(grey).save(file, "JPEG", quality=95 if fine else 60, optimize=True)
    return Picture(width, height, pixels_width, file.getvalue(), tuple(lines), tuple(labels))


def save_picture(result: Segmentation, path: str | PathLike[str], reference: Source = None) -> None:
    """Write a PNG file, with the result in orange and the reference in blue.

    Outlines follow the mask's voxels. Views are hung as radiologists hang them, with true aspect,
    whatever the scan's voxel order, and letters at the edges name the patient's directions.

    Examples
    --------
    >>> asmfw.save_picture(result, "case.png", reference=label)
    """
    expect(result, Segmentation)
    reference = None if reference is None else mask_of(reference)
    picture = case_picture(result, reference, fine=True)
    if picture is None:
        raise InputError(f"there is nothing to draw: {result.message}")
    with atomic_path(path) as temporary:
        picture.image().save(temporary, "PNG")


def _outlines(share: Array) -> list[Array]:
    lines = [line[:, ::-1] for line in find_contours(share, 0.5)]
    return [np.concatenate([line[: -1 : 3 if len(line) > 30 else 1], line[-1:]]) for line in lines]


def _line(pen: str, points: Array | list[tuple[float, float]]) -> Line:
    steps = np.rint(points).astype(int)
    steps[1:] -= steps[:-1].copy()
    return Line(pen, steps.ravel().tolist())


def _windowed(values: Array, inside: Array) -> Array:
    """Bytes, in a window round the structure's own brightness: air and bone do not set it."""
    known = np.isfinite(values)
    seen = np.sort(values[known][::3])
    if not len(seen):
        return np.zeros(values.shape, np.uint8)
    low, high = seen[len(seen) // 200], seen[-1 - len(seen) // 200]
    if len(own := np.sort(values[inside & known])):
        level = own[len(own) // 2]
        reach = 3 * np.sort(np.abs(seen - level))[int(0.65 * len(seen))]
        if reach > 0:
            low, high = max(low, level - reach), min(high, level + reach)
    scaled = (np.where(known, values, low) - low) * (_BRIGHTEST / (float(high - low) or 1))
    return scaled.clip(0, _BRIGHTEST).astype(np.uint8)


def _draw_scale(
    lines: list[Line], labels: list[Label], left: float, right: float, height: int, per_mm: float
) -> None:
    length = round_step(min(0.12 * height, 0.3 * (right - left)) / per_mm)
    start, end = left + 18, left + 18 + length * per_mm
    lines.append(_line("scale", [(start, height - 14), (end, height - 14)]))
    labels.append(Label(round(max((start + end) / 2, left + 46)), height - 32, f"{length:g} mm"))


def _draw_diameters(
    lines: list[Line], labels: list[Label], left: int, heights: Array, diameters: Array
) -> None:
    """The curve, level with the straightened views."""
    widest, zero = diameters.argmax(), left + 24
    reach = 1.15 * float(diameters[widest])
    per_mm = (_CURVE_WIDTH - 48) / reach
    for tick in ticks(0, reach, 6):
        x = round(zero + tick * per_mm)
        lines.append(_line("grid", [(x, 36), (x, _TUBE_HEIGHT - 36)]))
        labels.append(Label(x, _TUBE_HEIGHT - 18, f"{tick:g}"))
    points = np.c_[zero + diameters * per_mm, heights]
    lines.append(_line("result", points))
    lines.append(_line("scale", [(zero, heights[widest]), tuple(points[widest])]))
    labels.append(Label(left + _CURVE_WIDTH // 2, 17, "Diameter (mm)"))
    beside = heights[widest] + (20 if heights[widest] < _TUBE_HEIGHT / 2 else -20)
    middle = (zero + points[widest, 0]) / 2
    labels.append(Label(round(middle), round(beside), f"{diameters[widest]:.1f}"))
