"""What a worker does to ingest one case.

A volume is named after its source's bytes, so rows that share a scan share its copy, and a
changed scan never meets the old one.
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from asmfw import io
from asmfw.cohort.case import Case
from asmfw.cohort.catalogue import VOLUMES, Entry
from asmfw.errors import InputError
from asmfw.geometry.overlap import painted
from asmfw.geometry.volume import Volume
from asmfw.io import stored_volumes
from asmfw.io.digests import digest_of, names_digests
from asmfw.io.folder import Folder
from asmfw.io.labelling import Labelling, Region
from asmfw.io.labels import is_plain_map, needs_scan, open_label, read_map
from asmfw.io.ownership import CHANGED, refusal
from asmfw.io.sources import MESH_SUFFIXES, is_path, naming, suffix_of

_STRUCTURE = 255
"""The value of a structure that had to be picked out at ingest, and so has no value of its own."""
_IGNORED = 254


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
    prompt, is_mesh, is_named = case.read_prompt(), _is_mesh(case.label), _is_named(case.label)
    image = label = drawn = None
    if case.image is not None:
        image = _name("image", io.digest(case.image, series=case.series), case.series)
    if case.label is not None:
        others = names_digests(case.label) + ([image] if image and needs_scan(case.label) else [])
        kind, picked = "named label" if is_named else "label", is_mesh or is_named
        label = _name(kind, io.digest(case.label), picked and case.value, *others)
    if prompt.contours and not _is_curves(case.contours):
        drawn = _name("contours", io.digest(case.contours))
    further = {
        **{
            f"image_{n}": _name("image", io.digest(it), None)
            for n, it in enumerate(case.channels, 2)
        },
        "labelled": case.labelled,
        "named": is_named,
    }
    return {
        "id": case.id,
        "image": image,
        "label": label,
        "value": str(_STRUCTURE) if is_mesh else case.value,
        "mirror": case.mirror,
        "subject": case.subject,
        "seed": case.seed and list(case.seed),
        "contours": drawn,
        "curves": [] if drawn else [contour.tolist() for contour in prompt.contours],
        "points": prompt.points.tolist(),
        "covariates": dict(case.covariates),
        **{key: it for key, it in further.items() if it},
    }


def _name(*source: object) -> str:
    """As format 1 named it, so that an earlier store's volumes are not copied again."""
    return f"{VOLUMES}/{digest_of(1, *source)[:32]}"


def _is_curves(source: Any) -> bool:
    is_markups = is_path(source) and suffix_of(source).endswith(".json")
    return is_markups or isinstance(source, list | tuple | np.ndarray)


def _is_mesh(label: Any) -> bool:
    return is_path(label) and suffix_of(label) in MESH_SUFFIXES


def _is_named(label: Any) -> bool:
    """Whether it has names or layers, which a bare label map would lose."""
    return not (_is_mesh(label) or is_plain_map(label))


def store_volume(store: Folder, overwrite: bool, copy: Copy) -> Stored:
    place = store / copy.name
    if digest := stored_volumes.whole_digest(place):
        return Stored(digest, is_new=False)
    if not overwrite and is_edited(store, copy.name):
        raise refusal(place, CHANGED)
    stored_volumes.write_files(place, _files(copy.case, copy.role))
    if not (digest := stored_volumes.whole_digest(place)):
        raise InputError(f"{place}: it was not written whole. The disk may be full.")
    return Stored(digest, is_new=True)


def is_edited(store: Folder, name: str) -> bool:
    """Whether a volume's size has changed though its chunks are sound, which damage cannot do."""
    if stored_volumes.whole_digest(store / name):
        return False
    try:
        stored_volumes.read_through(store, name)
    except InputError:
        return False
    return True


def _files(case: Case, role: str) -> dict[str, bytes]:
    if role == "image":
        return stored_volumes.encode(case.read_image())
    if role.startswith("image"):
        channel = case.channels[int(role.removeprefix("image_")) - 2]
        return stored_volumes.encode(io.read_volume(channel))
    if role == "contours":
        case = replace(case, label=case.contours, value=None)
    elif _is_named(case.label):
        with naming(case.label):
            return stored_volumes.encode_label(_labelling(case))
    return stored_volumes.encode(_label_map(case), sparse=True)


def _labelling(case: Case) -> Labelling:
    """All of its label. With a `value`, only that structure, which is then called by it."""
    label = open_label(case.label, scan=case.image, series=case.series)
    if case.value is None:
        return label
    picked = painted({_STRUCTURE: label.mask(case.value), _IGNORED: label.unknown()})
    named = [Region(case.value.strip(), values=(_STRUCTURE,))]
    return Labelling([lambda: picked], named, (_IGNORED,))


def _label_map(case: Case) -> Volume:
    if not is_plain_map(case.label):
        mask = case.read_label()
        return Volume(mask.array * np.uint8(_STRUCTURE), mask.grid)
    if isinstance(case.label, stored_volumes.StoredVolume):
        return replace(case.label, trimmed=False).open()
    return read_map(case.label, scan=case.image, series=case.series)
