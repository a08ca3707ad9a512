"""A BIDS data set: scans in sub-*/[ses-*/]anat/, and their labels under derivatives/.

The scans of one contrast are used: the one that the labels name, else T1w, else the commonest.
Labels are named ``*_dseg``, ``*_seg``, ``*_mask``, ``*_roi`` or ``*_probseg``, and ``--value``
chooses among them by their ``label-`` or ``desc-``. ``participants.tsv`` gives covariates.
"""

from collections import Counter, defaultdict
from collections.abc import Sequence
from pathlib import Path

from asmfw.cohort.case import Case
from asmfw.errors import InputError
from asmfw.io.label_names import bids_name
from asmfw.io.sources import NIFTI_SUFFIXES, files_under, pass_over, stem_of, suffix_of
from asmfw.io.tables import read_table

_LABEL_SUFFIXES = ("dseg", "seg", "mask", "roi", "probseg")
"""If a scan has labels of several kinds, the first kind is taken."""
_OF_A_SCAN = ("sub", "ses", "acq", "ce", "rec", "run", "echo", "chunk")


def is_bids(folder: Path) -> bool:
    return (folder / "dataset_description.json").is_file() and any(folder.glob("sub-*/"))


def read_bids(
    folder: Path, needs: Sequence[str], value: str | None
) -> tuple[list[Case], list[str]]:
    """A case for each scan of one contrast: the one that labels name, else T1w, else the commonest.

    `value` chooses among a scan's labels by their ``label-`` or ``desc-`` entity.
    """
    files = [it for it in files_under(folder) if suffix_of(it) in NIFTI_SUFFIXES]
    tops = {it: it.relative_to(folder).parts[0] for it in files}
    scans = [it for it in files if tops[it].startswith("sub-") and it.parent.name in ("anat", "ct")]
    scans = [it for it in scans if not _kind(it).endswith(("mask", "seg"))]
    labels = [it for it in files if tops[it] == "derivatives" and _kind(it) in _LABEL_SUFFIXES]
    if not scans:
        raise InputError("it is BIDS, but has no scan in any sub-*/anat/. Give a manifest.")
    counts = Counter(map(_kind, scans))
    named = Counter(word for label in labels for word in stem_of(label).split("_"))
    contrast = max(counts, key=lambda kind: (named[kind], kind == "T1w", counts[kind]))
    by_subject = defaultdict(list)
    for label in labels:
        by_subject[_entities(label).get("sub")].append(label)
    cases, problems, covariates = [], [], _participants(folder)
    for scan in (it for it in scans if _kind(it) == contrast):
        name, own = stem_of(scan).rpartition("_")[0], by_subject[_entities(scan).get("sub")]
        found = [it for it in own if _belongs(it, scan, set(counts))]
        found = [it for it in found if value and _is_called(it, value)] or found
        best = min(map(_kind, found), key=_LABEL_SUFFIXES.index, default=None)
        found = [it for it in found if _kind(it) == best]
        if len(found) > 1 and "label" in needs:
            listed = ", ".join(str(it.relative_to(folder)) for it in found)
            problems.append(
                f"case {name}: it has several labels: {listed}. Set `value` to the `label-` or "
                "`desc-` of one, or give a manifest."
            )
        if found or "label" not in needs:
            subject, only = tops[scan], found[0] if len(found) == 1 or problems else None
            cases.append(
                Case(name, scan, only, subject=subject, covariates=covariates.get(subject, {}))
            )
    if not cases:
        raise InputError(f"no {contrast} scan has a label in derivatives/, named *_dseg or *_mask.")
    used = {path for case in cases for path in case.files()}
    unused = [it.relative_to(folder) for it in files if it not in used]
    pass_over(folder, f"not a {'labelled ' * ('label' in needs)}{contrast} scan", unused)
    return cases, problems


def _kind(path: Path) -> str:
    """The name's last word, as in T1w or dseg. Some data sets add ``-manual`` to it."""
    return stem_of(path).rpartition("_")[2].partition("-")[0]


def _entities(path: Path) -> dict[str, str]:
    return dict(word.partition("-")[::2] for word in stem_of(path).split("_"))


def _belongs(label: Path, scan: Path, contrasts: set[str]) -> bool:
    """Not if it names another session, run or contrast, or lies in a template's space."""
    its, scans = _entities(label), _entities(scan)
    return (
        all(its[key] == scans.get(key) for key in _OF_A_SCAN if key in its)
        and its.get("ses") == scans.get("ses")
        and its.get("space", "orig") in ("orig", "individual", "scanner", _kind(scan))
        and contrasts.intersection(its) <= {_kind(scan)}
    )


def _is_called(label: Path, value: str) -> bool:
    return (bids_name(label) or "").casefold() == value.strip().casefold()


def _participants(folder: Path) -> dict[str, dict[str, str]]:
    path = folder / "participants.tsv"
    table = read_table(path, lambda cells: "participant_id" in cells) if path.is_file() else None
    rows = [dict(zip(table.header, it, strict=False)) for _, it in table.rows] if table else []
    return {
        row.pop("participant_id", ""): {key: "" if it == "n/a" else it for key, it in row.items()}
        for row in rows
    }
