"""The names that a data set gives to its label values, in a file beside the labels."""

import json
import re
from pathlib import Path

from asmfw.errors import InputError, about
from asmfw.io.sources import read_text, stem_of


def names_file(label: Path) -> Path | None:
    """The dataset.json of nnU-Net or the Decathlon, or the nearest dseg.tsv of BIDS."""
    label, options = label.absolute(), []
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
