"""What is kept beside each result, to resume a run and to tell our files from other people's.

A case's record holds its id, measures and picture, but no path or covariate. A mask is a training
label once `train`, `update` or `evaluate` has been given it as one, the manifest being segmented
names it as a `label`, or the table beside the model shows that it was trained on a copy.

Before a run replaces masks, it sets their rows to `pending` and removes `report.html`, so neither
ever describes other masks than those beside it. A case that has left the manifest loses its row
once its mask is removed, unless someone wrote in that row.
"""

import json
from collections.abc import Container, Iterable, Mapping
from contextlib import suppress
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from asmfw import io
from asmfw.batch import outputs
from asmfw.cohort.case import Case
from asmfw.errors import InputError
from asmfw.geometry.grid import Grid
from asmfw.geometry.overlap import dice
from asmfw.io.digests import digest_of
from asmfw.io.folder import RECORDS, Folder
from asmfw.io.ownership import CHANGED, FOREIGN, origin_of, refusal
from asmfw.io.sources import suffix_of
from asmfw.model.segmentation import Segmentation

OTHER_SCAN = "it is the result of another scan"
_SUFFIX = ".record"
_SAME_SCAN_DICE = 0.9
"""Masks of two patients agree less than this, even on one grid."""
_SAME_STRUCTURE_DICE = 0.1


@dataclass(frozen=True)
class Record:
    """Written before the files that it lists, so a crash leaves none that it cannot explain."""

    key: str = ""
    """A digest of all that the result depends on."""
    row: dict[str, Any] = field(default_factory=dict)
    files: dict[str, str] = field(default_factory=dict)
    """The digest of each file of this result."""
    replaced: dict[str, str] = field(default_factory=dict)
    """The digest of each of our earlier files, which a crash may have left in place."""
    scan: str = ""
    """A digest of the scan. Release 0.1 kept none."""
    origin: str = ""
    """See `origin_of`."""
    model: str = ""
    """A digest of the model and the side."""
    measured: str = ""
    """If the row is of a mask that was read back from its file, a digest of that and its scan."""
    mirror: bool | None = None
    """Release 0.1 did not keep it."""

    @classmethod
    def of_scan(cls, id: str, case: Case) -> "Record":
        scan = digest_of(id, case.image is None or io.digest(case.image, series=case.series))
        return cls(scan=scan, origin=origin_of(case.image, case.series), mirror=case.mirror)

    @property
    def is_corrected(self) -> bool:
        return bool(self.measured) and self.measured.split()[0] not in self.files.values()

    def owns(self, name: str, content: outputs.Content) -> bool:
        known = (self.files.get(name), self.replaced.get(name))
        return outputs.digest(content) in known or (any(known) and outputs.is_cut_short(content))

    def is_of_another_scan_than(self, new: "Record") -> bool:
        """A scan that has changed in its place is still the same case."""
        return self.scan not in ("", new.scan) and not (new.origin and new.origin == self.origin)


@dataclass(frozen=True)
class Slot:
    """The place of one result in the output folder."""

    folder: Folder
    id: str
    label_digests: Container[str] = frozenset()
    """Of the labels that the model was trained on."""
    overwrite: bool = False
    lone_mask: str = ""
    """The mask's name, for one scan. Its own record lets a cohort take it for a correction."""

    def load(self) -> tuple[Record, bytes]:
        """The record and the picture."""
        line, _, picture = (self.folder.read(self._name) or b"").partition(b"\n")
        try:
            record = Record(**json.loads(line))
        except (ValueError, TypeError):
            return Record(), b""
        # The names are acted on, so a record that came from elsewhere must not point elsewhere.
        names = [*record.files, *record.replaced]
        if any(not name.startswith(f"{self.id}.") or {"/", "\\"} & set(name) for name in names):
            return Record(), b""
        return record, picture

    def save(self, record: Record, picture: bytes) -> None:
        self.folder.write(self._name, json.dumps(asdict(record)).encode() + b"\n" + picture)

    def forget(self) -> None:
        self.folder.remove(self._name)

    def present(self, record: Record, names: Iterable[str] = ()) -> dict[str, outputs.Content]:
        """Those of the record's files, and of `names`, that are there."""
        listed = sorted({*names, *record.files, *record.replaced})
        found = {name: outputs.read(self.folder, name) for name in listed}
        return {name: content for name, content in found.items() if content is not None}

    def is_label(self, name: str, content: outputs.Content) -> bool:
        """Whether the file is a training label. Once found to be one, it stays one."""
        if digest_of(outputs.digest(content)) in self.label_digests:
            self.folder.write(_label_mark(name), b"")
        return self.folder.read(_label_mark(name)) is not None

    def prepare(
        self, new: Record, result: Segmentation, files: Mapping[str, outputs.Content]
    ) -> Record:
        """The record to commit with `files`. Refuses if they would destroy anyone's work."""
        earlier = self._earlier()
        is_rerun = earlier.key == new.key and not self.overwrite
        digests = {name: outputs.digest(content) for name, content in files.items()}
        listed, replaced = (earlier.files if earlier.key == new.key else {}) | digests, {}
        for name, content in self.present(earlier, files).items():
            digest, place = outputs.digest(content), self.folder / name
            if digest == listed.get(name):
                continue
            if self.is_label(name, content):
                raise InputError(
                    f"{place}: it is a training label, so it is never replaced. Move it away, or "
                    "name another output."
                )
            is_ours = earlier.owns(name, content)
            if not is_ours and name not in digests and (is_rerun or self.overwrite):
                continue
            if not self.overwrite:
                if not is_ours:
                    raise refusal(place, CHANGED if name in earlier.files else FOREIGN)
                if earlier.is_of_another_scan_than(new):
                    raise refusal(place, OTHER_SCAN)
                if not (outputs.is_mesh(name) or outputs.is_cut_short(content)):
                    self._require_better(earlier, new, result, name, content)
            replaced[name] = digest
        return replace(new, files=listed, replaced=replaced)

    def commit(self, record: Record, files: Mapping[str, outputs.Content], picture: bytes) -> None:
        """Put a prepared result in place of the earlier one."""
        self.save(record, picture)
        for name in record.replaced.keys() - record.files.keys():
            outputs.remove(self.folder, name)
        for name, content in files.items():
            if name not in record.replaced:
                if outputs.read(self.folder, name) is not None:
                    continue
                self.folder.remove(_label_mark(name))  # The label has been moved away.
            outputs.write(self.folder, name, content)

    def _earlier(self) -> Record:
        record = self.load()[0]
        if self.lone_mask and (content := outputs.read(self.folder, self.lone_mask)) is not None:
            cohorts = Slot(self.folder, self.id).load()[0]
            if cohorts.owns(self.lone_mask, content):
                return cohorts
        return record

    def _require_better(
        self, earlier: Record, new: Record, result: Segmentation, name: str, old: outputs.Content
    ) -> None:
        """Refuse to replace our own mask by one that is not of the same thing."""
        is_other_model = earlier.scan == new.scan and earlier.model != new.model
        if earlier.scan and not (is_other_model and earlier.row.get("status") == "ok"):
            return
        mask = outputs.read_labels(self.folder, name, old, None)
        overlap = 0.0 if result.patch is None else dice(result.patch, mask)
        if not earlier.scan and (overlap < _SAME_SCAN_DICE or not alike(mask.grid, result.grid)):
            raise refusal(
                self.folder / name, "it is unlike the new mask, and may be another scan's"
            )
        if overlap < _SAME_STRUCTURE_DICE:
            reason = "it marks a structure that this model does not find there"
            raise refusal(self.folder / name, reason)

    @property
    def _name(self) -> str:
        if self.lone_mask:
            return f"{RECORDS}/{digest_of(self.lone_mask)[:16]}.scan"
        return f"{RECORDS}/{self.id}{_SUFFIX}"


def alike(one: Grid, other: Grid) -> bool:
    return one.shape == other.shape and np.allclose(one.affine, other.affine, atol=0.01)


def recorded_ids(folder: Folder) -> list[str]:
    names = sorted((folder / RECORDS).sizes())
    return [name.removesuffix(_SUFFIX) for name in names if name.endswith(_SUFFIX)]


def mark_labels(cases: Iterable[Case]) -> set[Path]:
    """Keep `segment` from replacing those of the cases' labels that it wrote, and return them."""
    marked = set()
    for label in {case.label for case in cases if isinstance(case.label, Path)}:
        path = label.resolve()
        folder, id = Folder.at(path.parent), path.name[: -len(suffix_of(path))]
        with suppress(InputError, OSError):  # The labels' folder may be read-only.
            slots = (Slot(folder, id, lone_mask=name) for name in ("", path.name))
            if path.with_name(RECORDS).is_dir() and any(it.load()[0].files for it in slots):
                folder.write(_label_mark(path.name), b"")
                marked.add(label)
    return marked


def _label_mark(name: str) -> str:
    return f"{RECORDS}/{digest_of(name)[:16]}.label"
