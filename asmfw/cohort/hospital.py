"""A manifest for a hospital's export, in which each study holds many series."""

import os
import re
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

from asmfw.errors import InputError
from asmfw.geometry.grid import Grid
from asmfw.io.dicom import stack
from asmfw.io.dicom_headers import Progress, Series, find_series

_AXIAL = 0.8
"""The least z of a slice's normal: within 37 degrees, which is more than a gantry tilts."""
_FEWEST_SLICES = 4
"""A shorter stack is a scout or a bolus tracker, whatever its header calls it."""
_SHARP_KERNEL = re.compile(
    r"bone|lung|sharp|edge|detail|\b[BHIJU][a-z]?[5-9]\d|\bFC[358]\d|^(Y[A-F]|[DEL])$", re.I
)
"""Kernels for bone and lung, which leave soft tissue noisy: GE's, Siemens', Canon's, Philips'."""


@dataclass(frozen=True)
class Listing:
    rows: list[dict[str, object]]
    skipped: list[str]
    """Why each study that has no row has none."""
    ties: list[str]
    """Where a study has equally thin series: which was taken, and which were not."""


def list_studies(tree: Path, manifest: Path, progress: Progress = iter) -> Listing:
    """A row for each study's thinnest axial series. Studies and patients are given numbers."""
    studies = defaultdict(list)
    for series in find_series(tree, progress):
        studies[series.study or series.uid].append(series)
    subjects: dict[str, int] = {}
    listing = Listing([], [], [])
    for study, candidates in sorted(studies.items()):
        try:
            (series, grid), *others = _thinnest_axial(candidates)
        except InputError as error:
            listing.skipped.append(f"study {study}: {error}")
            continue
        # The id comes first: a name may be spelt in two ways, and would then span two folds.
        patient = next(filter(None, series.patient), study)
        subject = subjects.setdefault(patient, len(subjects) + 1)
        name = f"study_{len(listing.rows) + 1:04}"
        if others:
            listing.ties.append(
                f"{name}: took series {series.uid}. As thin, and passed over: "
                f"{', '.join(other.uid for other, _ in others)}. Set `series` to use another."
            )
        listing.rows.append(
            {
                "id": name,
                "subject": f"subject_{subject:04}",
                "image": _relative(_nameless_folder(series, tree), manifest),
                "series": series.uid,
                "label": None,
                "modality": series.modality,
                "slices": grid.shape[2],
                "slice_mm": _thickness(series, grid),
            }
        )
    return listing


def _thinnest_axial(candidates: list[Series]) -> list[tuple[Series, Grid]]:
    """The best first: a soft kernel before a sharp one, an original, and then the longest."""
    usable, problems = [], []
    for series in candidates:
        if abs(series.normal[2]) >= _AXIAL and len(series.slices) >= _FEWEST_SLICES:
            try:
                usable.append((series, stack(series)[1]))
            except InputError as error:
                problems.append(str(error))
    if not usable:
        raise InputError(problems[0] if problems else "it has no axial series.")
    thinnest = min(_thickness(*pair) for pair in usable)
    return sorted(
        (pair for pair in usable if _thickness(*pair) == thinnest),
        key=lambda pair: (_is_sharp(pair[0]), not pair[0].is_original, -pair[1].shape[2]),
    )


def _is_sharp(series: Series) -> bool:
    return series.modality == "CT" and _SHARP_KERNEL.search(series.kernel) is not None


def _thickness(series: Series, grid: Grid) -> float:
    return round(float(grid.affine[:3, 2] @ series.normal), 2)


def _nameless_folder(series: Series, tree: Path) -> Path:
    """The deepest folder above all the slices whose path does not name the patient."""
    identifier, name = (text.casefold() for text in series.patient)
    names = {word for word in re.findall(r"[^\W\d_]+", name) if len(word) > 1}
    folder = tree
    common = Path(os.path.commonpath([image.path.parent for image in series.slices]))
    for part in common.relative_to(tree).parts:
        text = part.casefold()
        words = re.findall(r"[^\W\d_]+", text)
        has_name = any(word in (text if len(word) > 3 else words) for word in names)
        if has_name or (len(identifier) > 3 and identifier in text):
            break
        folder /= part
    return folder


def _relative(folder: Path, manifest: Path) -> str:
    return Path(os.path.relpath(folder.resolve(), manifest.absolute().parent.resolve())).as_posix()
