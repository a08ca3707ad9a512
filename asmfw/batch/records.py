"""What is kept beside each result, to resume a run and to tell our files from edited ones."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field
from typing import Any

from asmfw.batch import outputs
from asmfw.errors import InputError
from asmfw.io.folder import Folder

RECORDS = ".asmfw"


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

    def owns(self, name: str, content: outputs.Content) -> bool:
        known = (self.files.get(name), self.replaced.get(name))
        return outputs.digest(content) in known or (any(known) and outputs.is_cut_short(content))


@dataclass(frozen=True)
class Slot:
    """The place of one result in the output folder."""

    folder: Folder
    id: str

    def finished(self, key: str, names: Sequence[str]) -> dict[str, Any] | None:
        """The row of an earlier run, if it had this key and its files are all there."""
        record = self._load()[0]
        if record.key != key:
            return None
        edited = []
        for name in {*names, *record.files, *record.replaced}:
            content = outputs.read(self.folder, name)
            if content is None:
                if name in names and record.row["status"] != "absent":
                    return None
            elif outputs.digest(content) != record.files.get(name):
                if name not in record.files or record.owns(name, content):
                    return None
                edited.append(name)
        return _noting(record.row, edited)

    def commit(
        self, key: str, row: dict[str, Any], files: Mapping[str, outputs.Content], picture: bytes
    ) -> dict[str, Any]:
        """Put a result in place of our earlier one, and return its row."""
        earlier = self._load()[0]
        digests = {name: outputs.digest(content) for name, content in files.items()}
        digests = (earlier.files if earlier.key == key else {}) | digests
        ours, edited = {}, []
        for name in {*digests, *earlier.files, *earlier.replaced}:
            if (content := outputs.read(self.folder, name)) is None:
                continue
            if earlier.owns(name, content) or outputs.digest(content) == digests.get(name):
                ours[name] = outputs.digest(content)
            elif earlier.key == key and name in earlier.files:
                edited.append(name)
            else:
                raise InputError(
                    f"{self.folder / name} was edited, or is not from this command, so it is "
                    "kept. Move it away to segment this case again."
                )
        record = json.dumps(asdict(Record(key, row, digests, ours)))
        self.folder.write(self._name, record.encode() + b"\n" + picture)
        for name in ours.keys() - digests.keys():
            outputs.remove(self.folder, name)
        for name in files.keys() - edited:
            outputs.write(self.folder, name, files[name])
        return _noting(row, edited)

    def withdraw(self) -> None:
        """Remove our files of a case that has now failed, so that none passes for its result."""
        record = self._load()[0]
        for name in {*record.files, *record.replaced}:
            content = outputs.read(self.folder, name)
            if content is not None and record.owns(name, content):
                outputs.remove(self.folder, name)

    def picture(self) -> bytes:
        return self._load()[1]

    @property
    def _name(self) -> str:
        return f"{RECORDS}/{self.id}.record"

    def _load(self) -> tuple[Record, bytes]:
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


def _noting(row: dict[str, Any], edited: Sequence[str]) -> dict[str, Any]:
    if not edited:
        return row
    note = (
        f"{' and '.join(sorted(edited))} has been changed since it was written, and is kept. "
        "The measures and the picture are from before that."
    )
    return row | {"status": "review", "message": f"{row['message']} {note}".strip()}
