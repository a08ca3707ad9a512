"""Folders that list their own cases: images/ with labels/, nnU-Net's and TotalSegmentator's."""

import re
from collections.abc import Sequence
from pathlib import Path

from asmfw.cohort.bids import is_bids, read_bids
from asmfw.cohort.case import Case
from asmfw.errors import InputError
from asmfw.io.sources import files_under, image_files, is_hidden, pass_over, stem_of, suffix_of

_LAYOUTS = (("images", "labels"), ("imagestr", "labelstr"), ("imagests", "labelsts"))
_CHANNEL = re.compile(r"(.+)_(\d{4})")
_COMPANIONS = (".img", ".img.gz", ".mat", ".raw", ".zraw", ".gz", ".json")
"""What a scan's file keeps beside it, under its own name."""


def holds_cases(folder: Path) -> bool:
    """False for a DICOM folder, even one with a converted copy or a mask saved in it."""
    for images, labels in _subfolders(folder):
        if (images and labels) or (labels and _entries(labels)):
            return True
        if images and not _holds_slices(images):
            # A patient's disc has IMAGES/, with a folder for each series.
            is_disc = images.name.isupper() or len(_entries(images)) < 2
            if image_files(images) or not is_disc:
                return True
    if is_bids(folder) or _case_folders(folder):
        return True
    return bool(image_files(folder)) and not _dicom_files(folder)


def read_folder(
    folder: Path, needs: Sequence[str], value: str | None
) -> tuple[list[Case], list[str]]:
    """The cases and their problems. Files that lie loose are labels, or else images if needed."""
    if is_bids(folder):
        return read_bids(folder, needs, value)
    if cases := _case_folders(folder):
        _pass_over_others(folder, [folder / case.id for case in cases])
        return cases, []
    for layout in _subfolders(folder):
        image_paths, label_paths = (_entries(part) if part else [] for part in layout)
        if image_paths or label_paths:
            _pass_over_others(folder, [*filter(None, layout), folder / "dataset.json"])
            for part in filter(None, layout):
                _pass_over_others(part, image_paths + label_paths)
            break
    else:
        if not (loose := image_files(folder)):
            raise InputError(
                "it holds no cases. Put the files in images/ and labels/ under the same names, or "
                "list them in a CSV manifest; `asmfw manifest` writes one for a DICOM tree."
            )
        image_paths, label_paths = ([], loose) if "label" in needs else (_entries(folder), [])
        _pass_over_others(folder, image_paths + label_paths)
    problems: list[str] = []
    labels, images = _by_name(label_paths, problems), _by_name(image_paths, problems)
    is_nnunet = any(path.parent.name.lower() in ("imagestr", "imagests") for path in image_paths)
    further: dict[str, list[Path]] = {}
    if _has_channels(images, labels, is_nnunet):
        for name in sorted(name for name in images if not name.endswith("_0000")):
            further.setdefault(name[:-5], []).append(images[name])
        images = {name[:-5]: path for name, path in images.items() if name.endswith("_0000")}
    names = sorted(
        images if "label" not in needs and needs and images else images.keys() | labels.keys()
    )
    pass_over(folder, "no image", [path.name for name, path in labels.items() if name not in names])
    cases = [Case(it, images.get(it), labels.get(it), channels=further.get(it, ())) for it in names]
    return cases, problems


def _case_folders(folder: Path) -> list[Case]:
    """TotalSegmentator's layout: a folder for each case, with its scan and segmentations/."""
    parts = [path for path in sorted(folder.iterdir()) if path.is_dir() and not is_hidden(path)]
    if not any((part / "segmentations").is_dir() and image_files(part) for part in parts):
        return []
    cases = []
    for part in parts:
        scans, label = image_files(part), part / "segmentations"
        if len(scans) > 1:
            raise InputError(f"{part.name} holds several scans. List the cases in a manifest.")
        if scans or label.is_dir():
            cases.append(
                Case(part.name, next(iter(scans), None), label if label.is_dir() else None)
            )
    return cases


def _has_channels(images: dict[str, Path], labels: dict[str, Path], is_nnunet: bool) -> bool:
    """Whether names end in nnU-Net's channel number, and not in a case number like it."""
    matches = [_CHANNEL.fullmatch(name) for name in images]
    stems = {match[1] for match in matches if match}
    if not all(matches) or any(f"{stem}_0000" not in images for stem in stems):
        return False
    if labels:
        return not stems.isdisjoint(labels)
    return len(stems) == len(images) or (is_nnunet and len(stems) > 1)


def _subfolders(folder: Path) -> list[tuple[Path | None, Path | None]]:
    found = {path.name.lower(): path for path in folder.iterdir() if path.is_dir()}
    return [(found.get(images), found.get(labels)) for images, labels in _LAYOUTS]


def _entries(folder: Path) -> list[Path]:
    """What may each be one case's scan or label: files, DICOM folders and folders of structures."""
    is_labels = folder.name.lower().startswith("labels")
    parts = (path for path in folder.iterdir() if path.is_dir() and not is_hidden(path))
    held = [it for it in parts if (is_labels and image_files(it)) or _any_dicom(files_under(it))]
    dicom = [] if _holds_slices(folder) else _dicom_files(folder)
    return sorted({*image_files(folder), *held, *dicom})


def _any_dicom(paths: list[Path]) -> bool:
    from asmfw.io.dicom_headers import is_dicom

    return any(map(is_dicom, paths))


def _dicom_files(folder: Path) -> list[Path]:
    others = set(folder.iterdir()).difference(image_files(folder))
    return sorted(it for it in others if it.is_file() and not is_hidden(it) and _any_dicom([it]))


def _holds_slices(folder: Path) -> bool:
    """Whether its DICOM files are the slices of a scan, and not each a whole scan or label."""
    if not (files := _dicom_files(folder)):
        return False
    from asmfw.io.dicom_headers import find_series

    return any(len(series.slices) == 1 for path in files for series in find_series(path))


def _pass_over_others(folder: Path, used: list[Path]) -> None:
    stems, kept = {stem_of(path) for path in used}, set(used)
    others = [
        path.name + "/" * path.is_dir()
        for path in sorted(folder.iterdir())
        if path not in kept
        and not is_hidden(path)
        and not (suffix_of(path) in _COMPANIONS and stem_of(path).removesuffix(".raw") in stems)
    ]
    pass_over(folder, "not a case that can be read", others)


def _by_name(paths: list[Path], problems: list[str]) -> dict[str, Path]:
    named: dict[str, Path] = {}
    for path in paths:
        # A folder, or a DICOM file without a suffix, may be named by a UID full of dots.
        name = path.name if path.is_dir() or path.suffix[1:].isdecimal() else stem_of(path)
        if named.setdefault(name, path) != path:
            problems.append(f"{named[name]} and {path.name} are both case {name}. Keep one.")
    return named
