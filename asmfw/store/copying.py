"""What a worker does to ingest one case.

A volume is named after its source's bytes, so rows that share a scan share its copy, and a
changed scan never meets the old one.
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from asmfw import io
from asmfw.cohort import catalogue
from asmfw.cohort.case import Case
from asmfw.cohort.catalogue import VOLUMES, Entry
from asmfw.errors import InputError
from asmfw.geometry.volume import Volume
from asmfw.io import stored_volumes
from asmfw.io.digests import digest_of, names_digests
from asmfw.io.folder import Folder
from asmfw.io.labels import is_plain_map, needs_scan, read_map
from asmfw.io.ownership import CHANGED, refusal
from asmfw.io.sources import MESH_SUFFIXES, is_path, suffix_of

_STRUCTURE = 255
"""The value of a structure that had to be picked out at ingest, and so has no value of its own."""


@dataclass(frozen=True)
class Copy:
    """One volume to be stored."""

    name: str
    role: str
    case: Case


@dataclass(frozen=True)
class Stored:
    digest: str
    is_new: bool


def plan_entry(case: Case) -> Entry:
    """The case's entry, with the name that each of its volumes is to have."""
    if case.image is None and case.label is None:
        raise InputError("it has no image and no label. Fill in one, or remove the row.")
    prompt, picked = case.read_prompt(), _is_picked(case)
    image = label = drawn = None
    if case.image is not None:
        image = _name("image", io.digest(case.image, series=case.series), case.series)
    if case.label is not None:
        others = names_digests(case.label) + ([image] if image and needs_scan(case.label) else [])
        label = _name("label", io.digest(case.label), picked and case.value, *others)
    if prompt.contours and not _is_curves(case.contours):
        drawn = _name("contours", io.digest(case.contours))
    return {
        "id": case.id,
        "image": image,
        "label": label,
        "value": str(_STRUCTURE) if picked else case.value,
        "mirror": case.mirror,
        "subject": case.subject,
        "seed": case.seed and list(case.seed),
        "contours": drawn,
        "curves": [] if drawn else [contour.tolist() for contour in prompt.contours],
        "points": prompt.points.tolist(),
        "covariates": dict(case.covariates),
    }


def _name(*source: object) -> str:
    return f"{VOLUMES}/{digest_of(catalogue.FORMAT_VERSION, *source)[:32]}"


def _is_curves(source: Any) -> bool:
    is_markups = is_path(source) and suffix_of(source).endswith(".json")
    return is_markups or isinstance(source, list | tuple | np.ndarray)


def _is_picked(case: Case) -> bool:
    """Whether only the structure is stored: a label map cannot hold meshes, names or layers."""
    if not is_path(case.label):
        return False
    is_mesh = suffix_of(case.label) in MESH_SUFFIXES
    return is_mesh or (case.value is not None and not is_plain_map(case.label))


def store_volume(store: Folder, overwrite: bool, copy: Copy) -> Stored:
    place = store / copy.name
    if digest := stored_volumes.whole_digest(place):
        return Stored(digest, is_new=False)
    if not overwrite and is_edited(store, copy.name):
        raise refusal(place, CHANGED)
    case = copy.case
    if copy.role == "contours":
        case = replace(case, label=case.contours, value=None)
    volume = case.read_image() if copy.role == "image" else _label_map(case)
    stored_volumes.write_files(place, stored_volumes.encode(volume, sparse=copy.role != "image"))
    if not (digest := stored_volumes.whole_digest(place)):
        raise InputError(f"{place}: it was not written whole. The disk may be full.")
    return Stored(digest, is_new=True)


def is_edited(store: Folder, name: str) -> bool:
    """Whether a volume's size has changed though its chunks are sound, which damage cannot do."""
    if stored_volumes.whole_digest(store / name):
        return False
    try:
        stored_volumes.StoredVolume(store, name, "", trimmed=True).open().array[:, :, :]
    except InputError:
        return False
    return True


def _label_map(case: Case) -> Volume:
    if isinstance(case.label, stored_volumes.StoredVolume):
        return replace(case.label, trimmed=False).open()
    if _is_picked(case):
        mask = case.read_label()
        return Volume(mask.array * np.uint8(_STRUCTURE), mask.grid)
    return read_map(case.label, scan=case.image, series=case.series)
