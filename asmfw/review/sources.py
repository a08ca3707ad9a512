"""What a review is of: its folder, its scans, its structures and its model."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from itertools import count
from pathlib import Path
from typing import Any

from asmfw.batch.cohort import results_folder
from asmfw.batch.outputs import Formats
from asmfw.batch.reviewed import remember, remembered
from asmfw.batch.segmented import is_segmented, record_structures
from asmfw.batch.sides import SIDES
from asmfw.batch.summaries import REPORT, RESULTS
from asmfw.cohort import catalogue
from asmfw.cohort.case import Case
from asmfw.cohort.cohort import Cohort
from asmfw.cohort.structures import Structure, find_structures, merged_names, parse_structures
from asmfw.errors import InputError
from asmfw.io.folder import RECORDS, Folder, is_url
from asmfw.io.sources import PathLike, is_path, is_store
from asmfw.model.model import CompositeModel, Model
from asmfw.parallel.run import serial_map

ACCEPTED_LIST, LEARNED = "accepted.csv", "learned.asm"
_LABELS_LOOKED_AT = 50


@dataclass(frozen=True)
class Sources:
    folder: Folder
    formats: Formats
    cases: dict[str, Case]
    """By the ids of their results. One has a label only if that is to be its first mask."""
    listed: list[str]
    """The ids that are to have a row, whether or not they have a result."""
    model: Model | PathLike | None
    cohort: Cohort | None
    """The one that was named just now."""
    settings: dict[str, Any]

    def record(self) -> None:
        """So that the folder alone opens the same review."""
        self.folder.write(f"{RECORDS}/README", b"These records let `asmfw segment` resume.\n")
        record_structures(self.folder, self.formats.structures)
        cohort = self.cohort and self.cohort.source
        remember(self.folder, cohort, self.model, formats=asdict(self.formats), **self.settings)


def find_sources(
    source: Any, output: PathLike | None, model: Any, structures: Any, value: Any
) -> Sources:
    place = source if output is None else output
    if is_path(place) and is_url(place):
        raise InputError(f"{place}: `review` needs a folder on this computer. Copy it here.")
    if output is None and not (is_path(source) and is_segmented(results_folder(source).url)):
        raise InputError(
            f"{source if is_path(source) else 'this'}: it is no folder of results. To start from "
            "a cohort of scans, also name an output folder, with -o."
        )
    if structures is not None and value is not None:
        raise InputError("give the structures or one value, not both.")
    folder = results_folder(place)
    known = remembered(folder)
    value = known.get("value") if value is None and structures is None else str(value or "") or None
    cohort = None if output is None else _open(source, value)
    cases: dict[str, Case] = {}
    for earlier in known["cohorts"]:
        if cohort is None or is_url(earlier) or Path(earlier).exists():
            cases |= {it.id: it for it in _open(earlier, value)}
    cases |= {it.id: it for it in cohort or ()}
    if not cases:
        raise InputError(
            f"{folder}: it does not say where its scans are. Give `asmfw review COHORT -o {place}`."
        )
    takes_labels = known.get("takes_labels", "formats" not in known)
    labelled = [it for it in cases.values() if it.label is not None and takes_labels]
    if not takes_labels:
        cases = {id: replace(it, label=None) for id, it in cases.items()}
    listed = [it.id for it in cohort or ()]
    if known.get("sides"):
        listed = [f"{id}_{side}" for id in listed for side in SIDES]
        cases |= {
            f"{id}_{side}": replace(it, id=f"{id}_{side}", mirror=mirror, label=None, **_NO_PROMPT)
            for id, it in cases.items()
            for side, mirror in SIDES.items()
        }
    formats = _formats(place, known, model, structures, labelled, value)
    names = [formats.names(id)[0] for id in listed] + [RESULTS, REPORT, ACCEPTED_LIST, LEARNED]
    inputs = cohort.files() if cohort else []
    folder.check_writable(names, inputs)
    if is_store(place):
        catalogue.create(Folder.at(place), catalogue.MASKS)
    settings = {"value": value, "takes_labels": takes_labels}
    return Sources(folder, formats, cases, listed, model or known["model"], cohort, settings)


_NO_PROMPT: dict[str, Any] = {"seed": None, "contours": None, "points": None}


def _open(source: Any, value: Any) -> Cohort:
    if is_path(source) and not (is_url(source) or Path(source).exists()):
        raise InputError(
            f"{source}: there is no such cohort. Name the scans as in `asmfw review COHORT -o DIR`."
        )
    return Cohort.open(source, value=value, needs=("image",), check_files=False)


def _formats(
    place: PathLike,
    known: dict[str, Any],
    model: Any,
    wanted: Any,
    labelled: Sequence[Case],
    value: Any,
) -> Formats:
    named: tuple[Structure, ...] | None = None
    if model is not None:
        loaded = model if isinstance(model, Model) else Model.load(model)
        loaded.require_appearance()
        named = loaded.structures if isinstance(loaded, CompositeModel) else ()
        if wanted is not None:
            raise InputError("the model says what the structures are. Leave `structures` out.")
    if "formats" in known:
        own = tuple(
            Structure(it["name"], tuple(it["values"]), it["source"])
            for it in known["formats"]["structures"]
        )
        asked = None if wanted is None else parse_structures(wanted)
        is_other = named is not None and numbering(named) != numbering(own)
        if is_other or (asked and list(asked) != [it.name for it in own]):
            raise InputError(f"{place}: it holds other structures. Name another folder.")
        return Formats(**known["formats"] | {"structures": own})
    if named is None:
        named = _structures(wanted, labelled, value)
    return Formats(catalogue.MASK_SUFFIX if is_store(place) else ".nii.gz", structures=named)


def numbering(structures: Sequence[Structure]) -> dict[str, tuple[int, ...]]:
    return {it.name: it.values for it in structures}


def _structures(wanted: Any, labelled: Sequence[Case], value: Any) -> tuple[Structure, ...]:
    """Labels of several structures are kept apart, unless a value picks one."""
    sample = labelled[:: len(labelled) // _LABELS_LOOKED_AT + 1]
    if wanted is None and value is None and sample and all(it.value is None for it in sample):
        wanted = "all" if merged_names(sample) else None
    if wanted is None:
        return ()
    if sample:
        return find_structures(sample, wanted, serial_map)
    if (sources := parse_structures(wanted)) is None:
        raise InputError("there is no label to find structures in. Name them, as in liver,spleen.")
    given = {name: int(it) for name, it in sources.items() if it.isdecimal()}
    is_odd = any(name not in given and name != it for name, it in sources.items())
    if is_odd or not all(0 < it < 2**16 for it in given.values()):
        raise InputError("give each structure a name, or a name and a value from 1 up, as in lv=3.")
    unused = (it for it in count(1) if it not in given.values())
    values = {name: given.get(name) or next(unused) for name in sources}
    return tuple(Structure(name, (it,), str(it)) for name, it in values.items())
