from typing import Annotated

from typer import Option

from asmfw.cli import options
from asmfw.cli.outcomes import summarise
from asmfw.cli.terminal import progress_bars
from asmfw.cli.workers import command_workers


def command(
    cohort: options.CohortArgument,
    output: Annotated[
        str, Option("--output", "-o", metavar="STORE.zarr", help="A path or an fsspec URL.")
    ],
    value: options.Value = None,
    workers: options.Workers = None,
    scheduler: options.Scheduler = None,
    overwrite: options.Overwrite = False,
) -> None:
    """Copy a cohort into a chunked store, or add what is new or changed to one."""
    with progress_bars() as progress, command_workers(workers, scheduler) as pool:
        from asmfw.store import ingest

        rows = ingest(
            cohort, output, value=value, overwrite=overwrite, workers=pool, progress=progress
        )
    unchanged = sum(row["message"] == "unchanged" for row in rows)
    summarise(rows, f"{unchanged} unchanged. Wrote {output}; see results.csv in it.")
