"""A store's layout, and the list of its cases.

- `manifest.json` holds each case's id, subject, value, `labelled`, mirror, seed, curves, points and
  covariates, and the paths of its volumes.
- `results.csv` describes each case's last ingest, and `.asmfw/` holds the records of what was
  written.
- `volumes/<digest>/` is one channel of an image, a label or drawn contours. Rows that share a file
  share its copy.
- `masks/<id>.ome.zarr/` is a mask from `segment`, whose `results.csv` and `report.html` are in
  `masks/` too.

A label map without names is stored with all its values, and a mesh as its voxels, with the value
255. Of a label with names, the store keeps nnU-Net's `ignore` and every structure with its name and
number, or only the one that the row's `value` chooses. Structures that overlap lie in separate
layers, and are never merged.

A store has format 1 until a case has further channels, `labelled` or a label with names. It then
has format 2, which asmfw 0.1 refuses to open. A label that 0.1 stored has no names until it is
ingested again.
"""

import json
import re
from collections.abc import Iterable
from itertools import count, takewhile
from typing import Any

import numpy as np

from asmfw.cohort.case import Case
from asmfw.errors import InputError
from asmfw.io import stored_volumes
from asmfw.io.folder import Folder
from asmfw.io.sources import PathLike

FORMAT_VERSION = 2
"""A store has format 1 until one of its cases needs more."""
VOLUMES, MASKS, MANIFEST = "volumes", "masks", "manifest.json"
MASK_SUFFIX = ".ome.zarr"

Entry = dict[str, Any]
"""A case as JSON. It names no file outside the store."""


def create(store: Folder, group: str) -> None:
    """Make the store, unless it is there, and one of its groups."""
    if not _is_ours(store):
        if any(not name.startswith(".") for name in store.sizes()):
            raise InputError(
                f"{store}: it holds other data, not an asmfw store. Choose a new name."
            )
        store.write(stored_volumes.MARKER, stored_volumes.group_file({"asmfw_store": 1}))
    store.write(f"{group}/{stored_volumes.MARKER}", stored_volumes.group_file({}))


def mark_format(store: Folder, entries: Iterable[Entry]) -> None:
    """Before these are listed, shut out the releases that would overlook part of them."""
    if any(entry.keys() & {"image_2", "labelled", "named"} for entry in entries):
        attributes = json.loads(store.read(stored_volumes.MARKER) or b"")["attributes"]
        attributes["asmfw_store"] = FORMAT_VERSION
        store.write(stored_volumes.MARKER, stored_volumes.group_file(attributes))


def channel_roles(entry: Entry) -> list[str]:
    """The keys of its further channels, in order."""
    return list(takewhile(entry.__contains__, (f"image_{number}" for number in count(2))))


def read_entries(store: Folder) -> list[Entry] | None:
    """None if no ingest has finished."""
    if (content := store.read(MANIFEST)) is None:
        return None
    try:
        entries = json.loads(content)["cases"]
        for entry in entries:
            _case(store, entry)
    except (ValueError, TypeError, LookupError, AttributeError):
        raise InputError(f"{store / MANIFEST} is damaged. Remove it, and ingest again.") from None
    return entries


def encode_entries(entries: list[Entry]) -> bytes:
    lines = ",\n".join(map(json.dumps, entries))
    return f'{{"cases": [\n{lines}\n]}}\n'.encode()


def read_cases(place: PathLike) -> list[Case]:
    """The cases of a store, as references. No voxel is read."""
    store = existing_store(place)
    entries = read_entries(store)
    if not entries:
        raise InputError(f"{store}: it lists no cases. Run `asmfw ingest` to its end.")
    return [_case(store, entry) for entry in entries]


def existing_store(place: PathLike) -> Folder:
    store = Folder.at(place)
    if not _is_ours(store):
        raise InputError(f"{store}: there is no asmfw store there. `asmfw ingest` makes one.")
    return store


def _is_ours(store: Folder) -> bool:
    marker = store.read(stored_volumes.MARKER)
    try:
        later = json.loads(marker or b"")["attributes"]["asmfw_store"] > FORMAT_VERSION
    except (ValueError, TypeError, LookupError):
        return False
    if later:
        raise InputError(f"{store}: it was written by a later asmfw. Upgrade asmfw to open it.")
    return True


def _case(store: Folder, entry: Entry) -> Case:
    def volume(role: str) -> stored_volumes.StoredVolume | None:
        if entry[role] is None:
            return None
        if not re.fullmatch(rf"{VOLUMES}/[0-9a-f]+", name := entry[role]["path"]):
            raise ValueError(name)
        is_named = role == "label" and entry.get("named")
        kind = stored_volumes.StoredLabel if is_named else stored_volumes.StoredVolume
        return kind(store, name, entry[role]["digest"], trimmed=not role.startswith("image"))

    return Case(
        **{key: entry[key] for key in ("id", "value", "mirror", "subject", "seed", "covariates")},
        image=volume("image"),
        label=volume("label"),
        contours=volume("contours") or [np.array(it, float) for it in entry["curves"]] or None,
        points=np.array(entry["points"], dtype=float) if entry["points"] else None,
        channels=[volume(role) for role in channel_roles(entry)],
        labelled=entry.get("labelled"),
    )
