from typing import Annotated

from typer import Option

from asmfw.cli import options
from asmfw.cli.outcomes import summarise
from asmfw.cli.terminal import progress_bars
from asmfw.cli.workers import command_workers


def command(
    model: options.ModelArgument,
    cohort: options.CohortArgument,
    output: Annotated[str, Option("--output", "-o", metavar="DIR", help="A folder or a store.")],
    value: options.Value = None,
    structures: Annotated[
        str | None,
        Option(metavar="NAME=VALUE,...", help="The masks' values, if not those of training."),
    ] = None,
    mesh: Annotated[bool, Option("--mesh", help="Also write each surface, as PLY.")] = False,
    workers: options.Workers = None,
    scheduler: options.Scheduler = None,
    overwrite: options.Overwrite = False,
) -> None:
    """Judge masks that were made elsewhere, named in the column `label`."""
    with progress_bars() as progress, command_workers(workers, scheduler) as pool:
        from asmfw.batch.cohort import results_folder
        from asmfw.batch.scoring import score_cohort
        from asmfw.batch.summaries import REPORT, RESULTS

        rows = score_cohort(
            model,
            cohort,
            output,
            value=value,
            structures=structures,
            mesh="ply" if mesh else None,
            overwrite=overwrite,
            workers=pool,
            progress=progress,
        )
    summarise(rows, f"Wrote {results_folder(output) / RESULTS}, and {REPORT} beside it.")
