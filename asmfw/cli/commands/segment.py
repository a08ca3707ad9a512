from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from asmfw.cli import options
from asmfw.cli.outcomes import summarise
from asmfw.cli.terminal import progress_bars
from asmfw.cli.workers import command_workers
from asmfw.errors import InputError


class MeshFormat(StrEnum):
    ply = "ply"
    stl = "stl"
    vtk = "vtk"


class MaskFormat(StrEnum):
    seg = "seg"
    rtstruct = "rtstruct"
    seg_nrrd = "seg.nrrd"


class Sides(StrEnum):
    both = "both"


def command(
    model: options.ModelArgument,
    source: Annotated[
        str,
        Argument(metavar="IMAGE|COHORT", help="One scan; or a manifest, a folder or a store."),
    ],
    output: Annotated[
        str,
        Option("--output", "-o", metavar="MASK|DIR", help="For a cohort, a folder or a store."),
    ],
    seed: Annotated[
        str | None, Option(metavar="X,Y,Z", help="A point near the centre, in LPS mm.")
    ] = None,
    contours: Annotated[
        Path | None, Option(metavar="FILE", help="Drawn contours that the result follows.")
    ] = None,
    points: Annotated[
        Path | None, Option(metavar="FILE", help="Boundary points that it passes through.")
    ] = None,
    mirror: Annotated[
        bool, Option("--mirror", help="For the side that training mirrored.")
    ] = False,
    series: Annotated[
        str | None, Option(metavar="UID", help="Which series of a DICOM folder.")
    ] = None,
    channel: Annotated[
        list[str] | None, Option(metavar="IMAGE", help="A further channel. Repeat it for each.")
    ] = None,
    format: Annotated[
        MaskFormat | None, Option(help="Write DICOM SEG, RTSTRUCT or Slicer's segmentation.")
    ] = None,
    mesh: Annotated[bool, Option("--mesh", help="Also write each surface, as PLY.")] = False,
    mesh_format: Annotated[MeshFormat | None, Option(help="Write it in this format.")] = None,
    sides: Annotated[Sides | None, Option(help="Find the left and the right organ.")] = None,
    workers: options.Workers = None,
    scheduler: options.Scheduler = None,
    overwrite: options.Overwrite = False,
) -> None:
    """Segment one scan, or every case of a cohort."""
    from asmfw.cohort.cohort import is_cohort

    surface: Any = mesh_format.value if mesh_format else "ply" if mesh else None
    kind: Any = format and format.value
    prompts: dict[str, Any] = {
        "seed": options.three_numbers("--seed", seed),
        "contours": contours,
        "points": points,
        "mirror": mirror,
        "series": series,
        "channels": channel or (),
    }
    if not is_cohort(source):
        if scheduler is not None:
            raise InputError("--scheduler is for a cohort. One scan is segmented here.")
        if sides and mirror:
            raise InputError("give --mirror or --sides both, not both.")
        from asmfw.cli.one_scan import segment_one_scan

        segment_one_scan(
            model,
            source,
            output,
            prompts,
            kind,
            surface,
            both_sides=bool(sides),
            overwrite=overwrite,
        )
        return
    if name := next((name for name, value in prompts.items() if value), None):
        columns = {"seed": "seed_x, seed_y and seed_z", "channels": "image_2"}.get(name, name)
        name = name.replace("channels", "channel")
        raise InputError(f"--{name} is for one scan. For a cohort, fill in {columns} in its rows.")
    with progress_bars() as progress, command_workers(workers, scheduler) as pool:
        from asmfw.batch.cohort import results_folder, segment_cohort
        from asmfw.batch.summaries import REPORT, RESULTS

        rows = segment_cohort(
            model,
            source,
            output,
            format=kind,
            mesh=surface,
            sides="both" if sides else None,
            overwrite=overwrite,
            workers=pool,
            progress=progress,
        )
    summarise(rows, f"Wrote {results_folder(output) / RESULTS}, and {REPORT} beside it.")
