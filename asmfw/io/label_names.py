"""The names that a data set gives to its label values, in a file beside the labels."""

import json
import re
from pathlib import Path

from asmfw.errors import InputError, about
from asmfw.io.folder import RECORDS
from asmfw.io.sources import read_text, stem_of

STRUCTURES = "structures"
"""The record that names the values in a folder of results."""


def names_file(label: Path) -> Path | None:
    """Our own record, nnU-Net's or the Decathlon's dataset.json, or the nearest BIDS dseg.tsv."""
    label, options = label.absolute(), []
    if (label.parent / RECORDS / f"{stem_of(label)}.record").is_file():
        options.append(label.parent / RECORDS / f"{STRUCTURES}.json")
    if label.parent.name.lower().startswith("labels"):
        options.append(label.parent.parent / "dataset.json")
    if stem_of(label).endswith("_dseg"):
        options.append(label.with_name(f"{stem_of(label)}.tsv"))
        options += [folder / "dseg.tsv" for folder in label.parents[:4]]
    return next(filter(Path.is_file, options), None)


def read_names(label: Path) -> dict[str, tuple[int, ...]]:
    """Each name's values. One of nnU-Net's regions has several."""
    if (path := names_file(label)) is None:
        return {}
    with about(str(path)):
        try:
            if path.suffix == ".tsv":
                header, *rows = (it.split("\t") for it in read_text(path).splitlines() if it)
                listed = {row[header.index("name")]: row[header.index("index")] for row in rows}
            elif path.stem == STRUCTURES:
                listed = json.loads(read_text(path))
            else:
                listed = json.loads(read_text(path)).get("labels", {})
                if all(isinstance(it, str) and not it.isdecimal() for it in listed.values()):
                    listed = {name: value for value, name in listed.items()}  # The Decathlon's way.
            names = {
                name: tuple(int(it) for it in (values if isinstance(values, list) else [values]))
                for name, values in listed.items()
            }
        except (ValueError, TypeError, AttributeError, IndexError, RecursionError):
            raise InputError("its names and label values cannot be read. Correct it.") from None
    return {name: values for name, values in names.items() if values and 0 not in values}


def bids_name(label: Path) -> str | None:
    """What ``sub-01_label-liver_mask.nii.gz`` says that it holds."""
    is_bids = label.name.startswith("sub-")
    found = re.search(r"_label-([^_.]+)", label.name) or re.search(r"_desc-([^_.]+)", label.name)
    return found[1] if found and is_bids else None
