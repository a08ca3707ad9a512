from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from asmfw.cli import options
from asmfw.cli.outcomes import summarise
from asmfw.cli.terminal import print_table, progress_bars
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
    model: Annotated[
        Path | None, Option("--model", metavar="MODEL", help="Carries --landmarks to every case.")
    ] = None,
    landmarks: options.Landmarks = None,
    distance: options.Distances = None,
    angle: options.Angles = None,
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
            model=model,
            landmarks=landmarks,
            distances=distance,
            angles=angle,
            overwrite=overwrite,
            workers=pool,
            progress=progress,
        )
    if tables.landmark_errors:
        print("Carried from the other marked subjects, the points miss by:")
        print_table(tables.landmark_errors)
    others = f"{CHANGES} and a report" if tables.changes else "a report"
    summarise(tables.measures, f"Wrote {output / MEASURES}, and {others} beside it.")
