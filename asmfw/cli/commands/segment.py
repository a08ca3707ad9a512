from enum import StrEnum
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from asmfw.cli import options
from asmfw.cli.outcomes import summarise
from asmfw.cli.terminal import progress_bars
from asmfw.cli.workers import command_workers
from asmfw.errors import InputError

if TYPE_CHECKING:
    from asmfw.model.segmentation import Segmentation


class MeshFormat(StrEnum):
    ply = "ply"
    stl = "stl"
    vtk = "vtk"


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
    mesh: Annotated[bool, Option("--mesh", help="Also write each surface, as PLY.")] = False,
    mesh_format: Annotated[MeshFormat | None, Option(help="Write it in this format.")] = None,
    sides: Annotated[Sides | None, Option(help="Find the left and the right organ.")] = None,
    workers: options.Workers = None,
    scheduler: options.Scheduler = None,
) -> None:
    """Segment one scan, or every case of a cohort."""
    from asmfw.cohort.cohort import is_cohort

    surface: Any = mesh_format.value if mesh_format else "ply" if mesh else None
    prompts: dict[str, Any] = {
        "seed": options.three_numbers("--seed", seed),
        "contours": contours,
        "points": points,
        "mirror": mirror,
        "series": series,
    }
    if not is_cohort(source):
        if scheduler is not None:
            raise InputError("--scheduler is for a cohort. One scan is segmented here.")
        if sides and mirror:
            raise InputError("give --mirror or --sides both, not both.")
        _one_scan(model, source, output, prompts, surface, both_sides=bool(sides))
        return
    for name in (name for name, value in prompts.items() if value):
        columns = "seed_x, seed_y and seed_z" if name == "seed" else name
        raise InputError(f"--{name} is for one scan. For a cohort, fill in {columns} in its rows.")
    with progress_bars() as progress, command_workers(workers, scheduler) as pool:
        from asmfw.batch.cohort import REPORT, RESULTS, results_folder, segment_cohort

        rows = segment_cohort(
            model,
            source,
            output,
            mesh=surface,
            sides="both" if sides else None,
            workers=pool,
            progress=progress,
        )
    summarise(rows, f"Wrote {results_folder(output) / RESULTS}, and {REPORT} beside it.")


def _one_scan(
    model_path: Path,
    image: str,
    output: str,
    prompts: dict[str, Any],
    mesh: str | None,
    *,
    both_sides: bool,
) -> None:
    from asmfw import Case, Model, io
    from asmfw.batch.outputs import save
    from asmfw.batch.sides import SIDES, require_search, segment_sides
    from asmfw.errors import about
    from asmfw.io.sources import suffix_of
    from asmfw.store.folder import Folder, is_url

    io.check_mask_path(output)
    cut = len(output) - len(suffix_of(output))
    stems = [f"{output[:cut]}_{side}" for side in SIDES] if both_sides else [output[:cut]]
    targets = [[stem + output[cut:], *([f"{stem}.{mesh}"] if mesh else [])] for stem in stems]
    inputs = [model_path, image, prompts["contours"], prompts["points"]]
    if not is_url(output):
        io.check_outputs([path for paths in targets for path in paths], inputs, folder=False)

    model = Model.load(model_path)
    with about(str(model_path)):
        (require_search if both_sides else Model.require_appearance)(model)
    case = Case("", **prompts)
    prompt, scan = _prompt(case), io.read_volume(image, series=case.series)
    with about(image):
        if both_sides:
            results = segment_sides(model, scan, prompt)
        else:
            results = {"": model.segment_with(scan, prompt, mirror=case.mirror)}

    for (side, result), paths in zip(results.items(), targets, strict=True):
        _describe(side, result)
        if result.status == "absent":
            older = not is_url(output) and Path(paths[0]).exists()
            print("No mask was written." + older * f" {paths[0]} is from an earlier run.")
            continue
        for path in paths:
            if is_url(path):
                parent, _, name = path.rpartition("/")
                Folder.at(parent).write_with(name, partial(save, result))
            else:
                save(result, Path(path))
        print(f"Wrote {' and '.join(paths)}.")


def _prompt(case: Any) -> Any:
    try:
        return case.read_prompt()
    except InputError as error:
        raise InputError(str(error).removeprefix(f"case {case.id}: ")) from None


def _describe(side: str, result: "Segmentation") -> None:
    lines = {"side": side} if side else {}
    lines |= {name: f"{value:.2f}" for name, value in result.measures.items()}
    lines["status"] = ": ".join(filter(None, (result.status, result.message)))
    for name, text in lines.items():
        print(f"{name:<{max(map(len, lines))}}  {text}")
