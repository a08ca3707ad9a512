"""The files that describe a whole output folder: its results, its meshes and its report."""

from collections.abc import Container, Iterable, Mapping
from functools import partial
from typing import NamedTuple

from asmfw.batch import outputs
from asmfw.batch.job import COLUMNS, Row, SegmentJob, blank_row, rows_by_structure
from asmfw.batch.records import Record, Slot, recorded_ids
from asmfw.batch.reviewed import Reviewed
from asmfw.batch.sides import SIDES
from asmfw.cohort.case import Case
from asmfw.errors import InputError
from asmfw.io.folder import Folder, bytes_of
from asmfw.io.ownership import Ownership
from asmfw.io.results_table import ResultsTable, key_of
from asmfw.measure.visits import is_a_visit
from asmfw.report.drawing import Picture
from asmfw.report.table import STATUSES

RESULTS, REPORT = "results.csv", "report.html"
_YES = ("yes", "y", "true", "1", "x")


def mesh_table(infix: str) -> str:
    return f"meshes{infix}.csv"


class Destination(NamedTuple):
    folder: Folder
    formats: outputs.Formats
    both_sides: bool = False
    overwrite: bool = False


class Summaries:
    """Making one refuses any of these files that may be neither merged nor replaced."""

    def __init__(self, job: "Destination | SegmentJob") -> None:
        folder, overwrite = job.folder, job.overwrite
        self._job, self._folder = job, folder

        def has_mask(row: Row) -> bool:
            mask = folder / job.formats.names(row["id"])[0]
            return row["status"] in ("failed", "absent") or mask.exists() or bool(record(row).key)

        def record(row: Row) -> Record:
            return Slot(folder, row["id"]).load()[0]

        columns = ("id", "structure", *COLUMNS[1:]) if job.formats.structures else COLUMNS
        self._results = ResultsTable(
            folder, RESULTS, "segment", columns, overwrite, lambda it: record(it).row, has_mask
        )
        self._meshes = {
            infix: ResultsTable(
                folder,
                mesh_table(infix),
                "segment",
                ("id", "label", "subject", "mirror"),
                overwrite,
                recognise=lambda row: row["label"] in record(row).files,
            )
            for infix in job.formats.infixes
        }
        is_ours = partial(_is_cohort_report, folder)
        self._report = Ownership(folder, "folder.segment", overwrite=overwrite, recognise=is_ours)
        self._rows = {self._key(row): row for row in self._results.rows()}
        for table in self._meshes.values() if job.formats.mesh else ():
            table.rows()
        self._report.check([REPORT])
        if self._results.has_structures() not in (None, bool(job.formats.structures)):
            raise InputError(
                f"{folder}: it holds the results of other structures. Name another folder."
            )

    def accepted(self, covariates: Container[str]) -> frozenset[str]:
        """The ids of the rows with a cell that says "accepted", or a yes in a column so named."""
        return frozenset(
            row["id"]
            for row in self._rows.values()
            for name, cell in row.items()
            if name not in covariates
            and cell.casefold() in ("accepted", *(_YES if name.casefold() == "accepted" else ()))
        )

    def withdraw(self, ids: Iterable[str], *, anew: Container[str]) -> None:
        """Before these results are replaced, so that a stopped run leaves no row of another mask.

        The ids `anew` are to be another scan's, of which nothing in their rows is true.
        """
        message = "the run has not reached this case. If it was stopped, start it again."
        if rows := self._blanked(set(ids), "pending", message):
            self._results.update(rows, {}, anew=anew)
            self._report.remove([REPORT])

    def write(
        self, by_case: list[tuple[Case, list[Row]]], earlier: Mapping[str, Row | None]
    ) -> list[Row]:
        """`earlier` holds the results of other manifests. Returns the rows of this one."""
        structures = self._job.formats.structures
        lines = [
            (case, line)
            for case, rows in by_case
            for it in rows
            for line in rows_by_structure(it, structures)
        ]
        own = {self._key(line): line for _, line in lines}
        others = (line for row in earlier.values() if row for line in rows_by_structure(row, ()))
        results = {self._key(line): line for line in others} | own
        reviewed = Reviewed.every(self._folder)
        for key, row in results.items() if reviewed else ():
            cells = reviewed.get(row["id"], Reviewed()).cells(row.get("structure", ""))
            results[key] = row | cells
        own = {key: results[key] for key in own}
        columns = dict.fromkeys(name for row in results.values() for name in row)
        covariates = {self._key(line): self._covariates(case, columns) for case, line in lines}
        returned = [columns | row | covariates[key] for key, row in own.items()]
        for key, row in own.items():
            # Its scan could not be checked, so the mask may be another patient's.
            if row["status"] == "failed" and row["volume_ml"] is not None and key in self._rows:
                del covariates[key]
        ended = self._rows.keys() - results.keys()
        gone = self._blanked(
            {id for id, row in earlier.items() if not row}, "failed", "its mask was removed."
        )
        rows = self._results.update(results | gone, covariates, order=[*own], ended=ended)
        for infix in self._meshes:
            self._write_meshes(infix, by_case, {row["id"] for row in results.values()})

        merged = {self._key(row): row for row in rows}
        table = [
            columns | row | columns | results[key] for key, row in merged.items() if key in results
        ]
        self._write_report(table)
        return returned

    @property
    def rows(self) -> list[Row]:
        """Those of results.csv that are results, as they were read.

        Where a person wrote over the status, as with "accepted", it is the recorded one.
        """
        rows, recorded = [], set(recorded_ids(self._folder))
        for key, row in self._rows.items():
            if row["status"] in STATUSES:
                rows.append(row)
            elif row["id"] in recorded:
                result = Slot(self._folder, row["id"]).load()[0].row
                own = rows_by_structure(result, self._job.formats.structures) if result else []
                rows += [row | {"status": it["status"]} for it in own if self._key(it) == key]
        return rows

    def amend(self, lines: Iterable[Row], new: Mapping[str, Case]) -> None:
        """Replace some rows of results.csv. Those of the `new` cases also get their covariates."""
        results = {self._key(line): line for line in lines}
        covariates = {
            key: self._covariates(new[row["id"]], row)
            for key, row in results.items()
            if row["id"] in new
        }
        self._results.update(results, covariates)

    def catch_up(self) -> None:
        """Bring the report and the lists of meshes into line with results.csv."""
        ids = dict.fromkeys(row["id"] for row in self.rows)
        measured: dict[object, Row] = {}
        for id in ids:
            if row := Slot(self._folder, id).load()[0].row:
                measured |= {self._key(it): it for it in rows_by_structure(row, ())}
        for infix in self._meshes:
            self._write_meshes(infix, [], ids)
        self._write_report(
            [
                row
                | {"volume_ml": None}
                | measured.get(self._key(row), {})
                | {name: row[name] for name in ("status", "message")}
                for row in self.rows
            ]
        )

    def _write_report(self, table: list[Row]) -> None:
        from asmfw.report.cohort import write_cohort_report

        pictures = (self._picture(row) for row in table)
        page = bytes_of(REPORT, lambda path: write_cohort_report(path, table, pictures))
        self._report.write(REPORT, page)

    def _covariates(self, case: Case, taken: Container[str]) -> Row:
        return (
            ({"subject": case.subject, "visit": ""} if self._job.formats.structures else {})
            | ({"subject": case.subject} if is_a_visit(case) else {})
            | {f"manifest_{it}" if it in taken else it: own for it, own in case.covariates.items()}
        )

    def _key(self, row: Row) -> str:
        return key_of(row) if self._job.formats.structures else row["id"]

    def _blanked(self, ids: Container[str], status: str, message: str) -> dict[str, Row]:
        """For each row that these ids have in the table."""
        kept = ("structure",) if self._job.formats.structures else ()
        return {
            key: blank_row(row["id"], status, message) | {it: row.get(it) for it in kept}
            for key, row in self._rows.items()
            if row["id"] in ids
        }

    def _write_meshes(
        self, infix: str, by_case: list[tuple[Case, list[Row]]], ids: Iterable[str]
    ) -> None:
        """The manifest that `asmfw import` reads. A corrected mask's mesh is not in it."""
        table, suffix = self._meshes[infix], self._job.formats.mesh
        if not (suffix or table.is_recorded()):
            return
        meshes, covariates = {}, {}
        for id in ids:
            record = Slot(self._folder, id).load()[0]
            names = [it for it in record.files if it.rpartition(".")[0] == id + infix]
            names = sorted(
                filter(outputs.is_mesh, names), key=lambda it: (not it.endswith(suffix), it)
            )
            if names and not record.is_corrected:
                meshes[id] = names[0]
        rows = {}
        for case, own in by_case:
            sides = SIDES.values() if self._job.both_sides else [case.mirror]
            for row, mirror in zip(own, sides, strict=True):
                if (id := row["id"]) in meshes and row["status"] != "failed":
                    rows[id] = {"id": id, "label": meshes[id], "mirror": mirror}
                    others = {
                        it: cell for it, cell in case.covariates.items() if it not in rows[id]
                    }
                    covariates[id] = others | {"subject": case.subject}
        ended = {row["id"] for row in table.rows()} - meshes.keys()
        table.update(rows, covariates, order=[*rows], ended=ended, restore=False)

    def _picture(self, row: Row) -> Picture | None:
        if row["volume_ml"] is None:
            return None
        record, content = Slot(self._folder, row["id"]).load()
        if names := [
            it.get("structure") for it in rows_by_structure(record.row, ()) if "structure" in it
        ]:
            lines = dict(zip(names, content.decode().split("\n"), strict=False))
            content = bytes.fromhex(lines.get(row["structure"], ""))
        return Picture.from_bytes(content) if content else None


def _is_cohort_report(folder: Folder, name: str) -> bool:
    page = (folder.read(name) or b"").rstrip()
    return "<title>Segmented cohort · asmfw</title>".encode() in page and page.endswith(b"</html>")
