from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from asmfw.cli import options
from asmfw.cli.outcomes import summarise
from asmfw.cli.terminal import progress_bars
from asmfw.cli.workers import command_workers


def command(
    cohort: Annotated[
        str,
        Argument(metavar="COHORT|DIR", help="A cohort with labels, or the output of `segment`."),
    ],
    output: Annotated[Path, Option("--output", "-o", metavar="DIR", help="The folder to write.")],
    structures: Annotated[
        str | None,
        Option(metavar="all|NAME=VALUE,...", help="Measure several, as in rv=1,lv=3."),
    ] = None,
    value: options.Value = None,
    vessel: Annotated[
        bool, Option("--vessel", help="Also trace each centreline, and measure its sections.")
    ] = False,
    scans: Annotated[
        str | None,
        Option(metavar="COHORT", help="What `segment` was given, for grey values and pictures."),
    ] = None,
    workers: options.Workers = None,
    scheduler: options.Scheduler = None,
    overwrite: options.Overwrite = False,
) -> None:
    """Measure masks, and how they change between a subject's visits."""
    with progress_bars() as progress, command_workers(workers, scheduler) as pool:
        from asmfw.batch.measures import CHANGES, MEASURES, measure_cohort

        tables = measure_cohort(
            cohort,
            output,
            structures=structures,
            value=value,
            vessel=vessel,
            scans=scans,
            overwrite=overwrite,
            workers=pool,
            progress=progress,
        )
    others = f"{CHANGES} and a report" if tables.changes else "a report"
    summarise(tables.measures, f"Wrote {output / MEASURES}, and {others} beside it.")
