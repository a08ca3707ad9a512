"""What a results folder keeps for `review`: people's decisions, and where the scans are listed."""

import os
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from typing import Any

from asmfw.errors import InputError
from asmfw.io.folder import RECORDS, Folder, is_url
from asmfw.io.ownership import read_record, write_record
from asmfw.io.sources import is_path

DECISION, NOTE = "decision", "review_note"
ACCEPTED, REJECTED = "accepted", "rejected"


@dataclass(frozen=True)
class Reviewed:
    """One case. Decisions and notes are by structure, whose name is "" if it has none."""

    decisions: Mapping[str, str] = field(default_factory=dict)
    notes: Mapping[str, str] = field(default_factory=dict)
    steps: int = 0
    """How many edits can be reached by undo and redo."""
    position: int = 0
    """How many of them are in the mask."""
    digest: str = ""
    """Of the mask's file as `review` left it. While that is being replaced, there are two."""
    automatic: Mapping[str, Any] = field(default_factory=dict)
    """The result's record before the first edit."""
    is_listed: bool = True
    """Whether the mask's file and results.csv have caught up."""

    @classmethod
    def load(cls, folder: Folder, id: str) -> "Reviewed":
        record = read_record(folder, f"review/{id}")
        return cls(**{name: record[name] for name in asdict(cls()) if name in record})

    @classmethod
    def every(cls, folder: Folder) -> dict[str, "Reviewed"]:
        names = (folder / RECORDS / "review").sizes()
        return {it[:-5]: cls.load(folder, it[:-5]) for it in names if it.endswith(".json")}

    def save(self, folder: Folder, id: str) -> None:
        write_record(folder, f"review/{id}", asdict(self))

    @property
    def is_held(self) -> bool:
        """Whether a person's work rests on this mask, so that no run may replace it."""
        return bool(self.position or any(self.decisions.values()))

    def cells(self, structure: str) -> dict[str, str]:
        return {DECISION: self.decisions.get(structure, ""), NOTE: self.notes.get(structure, "")}


def remember(folder: Folder, cohort: Any, model: Any, **settings: Any) -> None:
    """Note the cohort and the model that filled a folder, if they are files, as seen from it."""
    known = read_record(folder, "sources")
    cohorts = [it for it in known.get("cohorts", []) if it != seen_from(folder, cohort)]
    cohorts += filter(None, [seen_from(folder, cohort)])
    model = seen_from(folder, model) or (known.get("model") if model is None else None)
    write_record(folder, "sources", known | settings | {"cohorts": cohorts, "model": model})


def remembered(folder: Folder) -> dict[str, Any]:
    """What `remember` was given, with paths that can be opened."""
    known = read_record(folder, "sources")

    def place(name: str) -> str:
        root = os.path.realpath(folder.url)
        return name if is_url(name) else os.path.normpath(os.path.join(root, name))  # noqa: PTH118

    model = known.get("model") and place(known["model"])
    return known | {"cohorts": list(map(place, known.get("cohorts", []))), "model": model}


def held_error(reason: str) -> InputError:
    return InputError(f"it has been reviewed, so it is not segmented again, but {reason}.")


def seen_from(folder: Folder, source: Any) -> str | None:
    """Relative, so that the two can move together, and the folders above both go unnamed."""
    if not is_path(source) or is_url(folder.url):
        return None
    try:
        relative = os.path.relpath(os.path.abspath(source), os.path.realpath(folder.url))  # noqa: PTH100
    except ValueError:  # On another drive.
        relative = os.path.abspath(source)  # noqa: PTH100
    return str(source) if is_url(source) else relative
