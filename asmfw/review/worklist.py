"""The rows of a review, with the likely worst first."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from asmfw.batch.job import Row
from asmfw.batch.reviewed import ACCEPTED, REJECTED, Reviewed
from asmfw.errors import InputError, suggestion
from asmfw.io.tables import plain_number
from asmfw.report.cohort import doubt_among
from asmfw.report.table import STATUSES

UNDECIDED = "undecided"
DECISIONS = (UNDECIDED, ACCEPTED, REJECTED)


class Worklist:
    """A case keeps its place while it is corrected, so that the list holds still."""

    def __init__(self, lines: Iterable[Row], structures: Sequence[str]) -> None:
        """A case's rows follow `structures`, however a person has sorted results.csv."""
        self._is_named = bool(structures)
        found: dict[str, dict[str, Row]] = {}
        for entry in map(self._entry, lines):
            found.setdefault(entry["id"], {}).setdefault(entry["structure"], entry)
        self.by_id = {
            id: [own[name] for name in structures or [""] if name in own]
            for id, own in found.items()
        }
        self.sort()

    def sort(self) -> None:
        entries = [it for own in list(self.by_id.values()) for it in own]
        self._order = [
            (it["id"], it["structure"]) for it in sorted(entries, key=doubt_among(entries))
        ]

    def put(self, id: str, lines: Iterable[Row]) -> None:
        """The place to look at outlasts the verdict that named it."""
        places = {it["structure"]: it["look"] for it in self.by_id.get(id, ())}
        self.by_id[id] = [
            it | {"look": it["look"] or places.get(it["structure"])}
            for it in map(self._entry, lines)
        ]

    def rows(
        self,
        reviewed: Mapping[str, Reviewed],
        status: str | None = None,
        structure: str | None = None,
        decision: str | None = None,
        search: str = "",
    ) -> list[Row]:
        for given, known in ((status, STATUSES), (decision, DECISIONS)):
            if given and given not in known:
                raise InputError(f"there is no filter '{given}'. {suggestion(given, known)}")
        entries = {(id, it["structure"]): it for id, own in list(self.by_id.items()) for it in own}
        chosen = (
            entries[id, name]
            for id, name in self._order
            if (not structure or name == structure) and search.casefold() in id.casefold()
        )
        rows = (
            decided(it, reviewed.get(it["id"]))
            for it in chosen
            if not status or it["status"] == status
        )
        return [it for it in rows if not decision or it["decision"] == decision]

    def _entry(self, line: Row) -> Row:
        """From a row as it was made, or as it was read from results.csv."""
        look = [_number(line.get(f"look_{it}")) for it in "xyz"]
        return {
            "id": line["id"],
            "structure": line.get("structure", "") if self._is_named else "",
            "status": line["status"],
            "reason": line.get("message") or "",
            "quality": _number(line.get("quality")),
            "volume_ml": _number(line.get("volume_ml")),
            "look": None if None in look else look,
        }


def decided(entry: Row, reviewed: Reviewed | None) -> Row:
    decisions, notes = (reviewed.decisions, reviewed.notes) if reviewed else ({}, {})
    name = entry["structure"]
    return entry | {"decision": decisions.get(name) or UNDECIDED, "note": notes.get(name, "")}


def _number(cell: Any) -> float | None:
    text = plain_number(str(cell))
    return float(text) if text else None
