from pathlib import Path
from typing import Annotated

from typer import Option

from asmfw.cli import options
from asmfw.cli.terminal import progress_bars
from asmfw.errors import InputError


def command(
    model: options.ModelArgument,
    output: Annotated[
        Path,
        Option("--output", "-o", metavar="FILE.h5|DIR", help="A statismo file, or a folder."),
    ],
    mesh: Annotated[str, Option(metavar="ply|vtk|stl", help="The folder's meshes.")] = "ply",
    structure: options.Structure = None,
    overwrite: options.Overwrite = False,
) -> None:
    """Write a model for Scalismo, or its cases as ShapeWorks particles and meshes."""
    suffix = output.suffix.lower()
    if suffix in (".json", ".ply", ".vtk", ".stl", ".csv", ".particles") and not output.is_dir():
        raise InputError(f"{output}: name a file that ends in .h5, or a folder.")
    from asmfw import Model, exchange
    from asmfw.cli.structures import for_each_structure
    from asmfw.io.ownership import writing

    is_file = suffix in (".h5", ".hdf5")

    def export(loaded: Model, output: Path) -> None:
        if is_file:
            with writing(
                output, "export", is_file=True, inputs=[model], overwrite=overwrite
            ) as file:
                exchange.write_statismo(loaded, file)
            written = f"the mean and {len(loaded.shape_model.variances)} modes"
        else:
            with progress_bars("exporting"):
                exchange.write_particles(
                    loaded, output, mesh=mesh, keep=[model], overwrite=overwrite
                )
            written = "the mean. The model has no training cases"
            if loaded.training:
                written = f"the mean and {len(loaded.training)} cases"
        print(f"Wrote {output}: {written}.")

    for_each_structure(Model.load(model), structure, output, export, is_file=is_file)
