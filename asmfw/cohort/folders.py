"""Folders that list their own cases: images/ with labels/, the Decathlon's and nnU-Net's."""

import re
from collections.abc import Sequence
from pathlib import Path

from asmfw.cohort.case import Case
from asmfw.errors import InputError
from asmfw.io.sources import MESH_SUFFIXES, VOLUME_SUFFIXES, is_hidden, suffix_of

_LAYOUTS = (("images", "labels"), ("imagestr", "labelstr"), ("imagests", "labelsts"))
_CHANNEL = re.compile(r"(.+)_(\d{4})")


def holds_cases(folder: Path) -> bool:
    """False for a DICOM folder, even one with a converted copy or a mask saved in it."""
    parts = [part for layout in _subfolders(folder) for part in layout if part]
    return any(_files(part) and not _holds_dicom(part) for part in [*parts, folder])


def _holds_dicom(folder: Path) -> bool:
    from asmfw.io.dicom_headers import is_dicom

    others = set(folder.iterdir()).difference(_files(folder))
    return any(is_dicom(path) for path in others if path.is_file())


def read_folder(folder: Path, needs: Sequence[str]) -> tuple[list[Case], list[str]]:
    """The cases and their problems. Files that lie loose are labels, or else images if needed."""
    problems: list[str] = []
    layouts = ((_files(images), _files(labels)) for images, labels in _subfolders(folder))
    image_files, label_files = next((pair for pair in layouts if any(pair)), ([], []))
    if not image_files and not label_files:
        loose = _files(folder)
        image_files, label_files = ([], loose) if "label" in needs else (loose, [])
    if not image_files and not label_files:
        raise InputError(
            "it holds no cases. Put the files in images/ and labels/ under the same names, or "
            "list them in a CSV manifest; `asmfw manifest` writes one for a DICOM tree."
        )
    labels = _by_name(label_files, problems)
    images = _by_name(image_files, problems)
    is_nnunet = any(path.parent.name.lower() in ("imagestr", "imagests") for path in image_files)
    if _has_channels(images, labels, is_nnunet):
        images = {name[:-5]: path for name, path in images.items() if name.endswith("_0000")}
    names = sorted(images if "label" not in needs and images else images.keys() | labels.keys())
    return [Case(name, images.get(name), labels.get(name)) for name in names], problems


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


def _files(folder: Path | None) -> list[Path]:
    return [
        path
        for path in (sorted(folder.iterdir()) if folder else [])
        if suffix_of(path) in VOLUME_SUFFIXES + MESH_SUFFIXES and not is_hidden(path)
    ]


def _by_name(files: list[Path], problems: list[str]) -> dict[str, Path]:
    named: dict[str, Path] = {}
    for path in files:
        name = path.name[: -len(suffix_of(path))]
        if named.setdefault(name, path) != path:
            problems.append(f"{named[name]} and {path.name} are both case {name}. Keep one.")
    return named
