"""The accepted masks, as a manifest that `train` takes."""

import os
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any

from asmfw import io
from asmfw.batch import outputs
from asmfw.batch.job import Row
from asmfw.batch.reviewed import ACCEPTED
from asmfw.cohort.case import Case
from asmfw.io.folder import Folder, bytes_of
from asmfw.io.ownership import Ownership
from asmfw.review.keeping import KeptCase
from asmfw.review.sources import ACCEPTED_LIST

_COPIES = "accepted"


def accepted_case(kept: KeptCase) -> Case | None:
    """With its mask's file as its label. None if nothing is accepted, or there is no mask."""
    names = [it.name for it in kept.formats.structures] or [""]
    accepted = [it for it in names if kept.reviewed.decisions.get(it) == ACCEPTED]
    if not accepted or kept.case.image is None:
        return None
    if not (path := Path(kept.folder.url, kept.mask_name)).exists():
        return None
    labelled = None if accepted == names else "+".join(accepted)
    return replace(kept.case, label=path, value=None, labelled=labelled)


def write_accepted(folder: Folder, kept: Iterable[KeptCase]) -> None:
    owned = Ownership(folder, "folder.review")
    rows = [_row(it, case) for it in kept if (case := accepted_case(it))]
    if rows:
        owned.write(ACCEPTED_LIST, bytes_of(ACCEPTED_LIST, lambda it: io.write_table(it, rows)))
    else:
        owned.remove([ACCEPTED_LIST])


def _row(kept: KeptCase, case: Case) -> Row:
    root = Path(kept.folder.url).resolve()

    def named(source: Any, role: str) -> str:
        """A manifest names only files, so a scan in a store or in memory is copied to one."""
        if not isinstance(source, Path):
            if not (path := root / _COPIES / f"{case.id}.{role}.nii.gz").exists():
                io.write_volume(io.read_volume(source), path)
            source = path
        try:
            return Path(os.path.relpath(source.parent.resolve() / source.name, root)).as_posix()
        except ValueError:  # On another drive.
            return str(source)

    label, name = case.label, kept.mask_name
    if isinstance(content := outputs.read(kept.folder, name) if label.is_dir() else None, dict):
        label = root / _COPIES / f"{case.id}.{outputs.digest(content)[:8]}.nii.gz"
        if not label.exists():
            labels = outputs.read_labels(kept.folder, name, content, None, kept.formats.structures)
            io.write_volume(labels, label)
    scans = {f"image_{n}": it for n, it in enumerate(case.channels, 2)}
    row: Row = {"id": case.id, "image": named(case.image, "image"), "label": named(label, "label")}
    row |= {role: named(it, role) for role, it in scans.items()}
    others = {"series": case.series, "labelled": case.labelled, "mirror": case.mirror}
    row |= dict(zip(("seed_x", "seed_y", "seed_z"), case.seed or (), strict=False))
    if isinstance(case.contours, Path):  # They say where a tube ends.
        row["contours"] = named(case.contours, "contours")
    row |= {"subject": case.subject} | {key: it for key, it in others.items() if it}
    return row | {key: it for key, it in case.covariates.items() if key not in row}
