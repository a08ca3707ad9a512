"""The files that describe a whole output folder: its results, its meshes and its report."""

from collections.abc import Container, Iterable, Mapping
from functools import partial

from asmfw.batch import outputs
from asmfw.batch.job import COLUMNS, Row, SegmentJob, blank_row
from asmfw.batch.records import Record, Slot
from asmfw.batch.sides import SIDES
from asmfw.cohort.case import Case
from asmfw.io.folder import Folder, bytes_of
from asmfw.io.ownership import Ownership
from asmfw.io.results_table import ResultsTable
from asmfw.report.drawing import Picture

RESULTS, REPORT, MESHES = "results.csv", "report.html", "meshes.csv"
_YES = ("yes", "y", "true", "1", "x")


class Summaries:
    """Making one refuses any of these files that may be neither merged nor replaced."""

    def __init__(self, job: SegmentJob) -> None:
        folder, overwrite = job.folder, job.overwrite
        self._job, self._folder = job, folder

        def has_mask(row: Row) -> bool:
            mask = folder / job.formats.names(row["id"])[0]
            return row["status"] in ("failed", "absent") or mask.exists() or bool(record(row).key)

        def record(row: Row) -> Record:
            return Slot(folder, row["id"]).load()[0]

        self._results = ResultsTable(
            folder, RESULTS, "segment", COLUMNS, overwrite, lambda it: record(it).row, has_mask
        )
        self._meshes = ResultsTable(
            folder,
            MESHES,
            "segment",
            ("id", "label", "subject", "mirror"),
            overwrite,
            recognise=lambda row: row["label"] in record(row).files,
        )
        is_ours = partial(_is_cohort_report, folder)
        self._report = Ownership(folder, "folder.segment", overwrite=overwrite, recognise=is_ours)
        self._rows = {row["id"]: row for row in self._results.rows()}
        if job.formats.mesh:
            self._meshes.rows()
        self._report.check([REPORT])

    def accepted(self, covariates: Container[str]) -> frozenset[str]:
        """The ids of the rows with a cell that says "accepted", or a yes in a column so named."""
        return frozenset(
            id
            for id, row in self._rows.items()
            for name, cell in row.items()
            if name not in covariates
            and cell.casefold() in ("accepted", *(_YES if name.casefold() == "accepted" else ()))
        )

    def withdraw(self, ids: Iterable[str], *, anew: Container[str]) -> None:
        """Before these results are replaced, so that a stopped run leaves no row of another mask.

        The ids `anew` are to be another scan's, of which nothing in their rows is true.
        """
        message = "the run has not reached this case. If it was stopped, start it again."
        if rows := {id: blank_row(id, "pending", message) for id in ids if id in self._rows}:
            self._results.update(rows, {}, anew=anew)
            self._report.remove([REPORT])

    def write(
        self, by_case: list[tuple[Case, list[Row]]], earlier: Mapping[str, Row | None]
    ) -> list[Row]:
        """`earlier` holds the results of other manifests. Returns the rows of this one."""
        from asmfw.report.cohort import write_cohort_report

        own = {row["id"]: row for _, rows in by_case for row in rows}
        results = {id: row for id, row in earlier.items() if row} | own
        columns = dict.fromkeys(name for row in results.values() for name in row)
        covariates = {
            row["id"]: _covariates(case, columns) for case, rows in by_case for row in rows
        }
        returned = [columns | row | covariates[id] for id, row in own.items()]
        for id, row in own.items():
            # Its scan could not be checked, so the mask may be another patient's.
            if row["status"] == "failed" and row["volume_ml"] is not None and id in self._rows:
                del covariates[id]
        ended = self._rows.keys() - results.keys()
        gone = {id: blank_row(id, "failed", "its mask was removed.") for id in ended & {*earlier}}
        rows = self._results.update(results | gone, covariates, order=[*own], ended=ended)
        self._write_meshes(by_case, results)

        merged = {row["id"]: row for row in rows}
        table = [
            columns | row | columns | results[id] for id, row in merged.items() if id in results
        ]
        pictures = (self._picture(row) for row in table)
        page = bytes_of(REPORT, lambda path: write_cohort_report(path, table, pictures))
        self._report.write(REPORT, page)
        return returned

    def _write_meshes(self, by_case: list[tuple[Case, list[Row]]], results: dict[str, Row]) -> None:
        """The manifest that `asmfw import` reads. A corrected mask's mesh is not in it."""
        if not (self._job.formats.mesh or self._meshes.is_recorded()):
            return
        meshes, covariates = {}, {}
        for id in results:
            record = Slot(self._folder, id).load()[0]
            names = sorted(filter(outputs.is_mesh, record.files))
            names.sort(key=lambda name: name != id + self._job.formats.mesh)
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
        ended = {row["id"] for row in self._meshes.rows()} - meshes.keys()
        self._meshes.update(rows, covariates, order=[*rows], ended=ended, restore=False)

    def _picture(self, row: Row) -> Picture | None:
        content = b"" if row["volume_ml"] is None else Slot(self._folder, row["id"]).load()[1]
        return Picture.from_bytes(content) if content else None


def _covariates(case: Case, taken: Container[str]) -> Row:
    return {
        f"manifest_{name}" if name in taken else name: value
        for name, value in case.covariates.items()
    }


def _is_cohort_report(folder: Folder, name: str) -> bool:
    page = (folder.read(name) or b"").rstrip()
    return "<title>Segmented cohort · asmfw</title>".encode() in page and page.endswith(b"</html>")
