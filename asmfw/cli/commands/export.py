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
) -> None:
    """Write a model for Scalismo, or its cases as ShapeWorks particles and meshes."""
    suffix = output.suffix.lower()
    if suffix in (".json", ".ply", ".vtk", ".stl", ".csv", ".particles") and not output.is_dir():
        raise InputError(f"{output}: name a file that ends in .h5, or a folder.")
    with progress_bars("exporting"):
        from asmfw import Model, exchange, io

        loaded = Model.load(model)
        if suffix in (".h5", ".hdf5"):
            io.check_output(output, [model], folder=False)
            exchange.write_statismo(loaded, output)
            written = f"the mean and {len(loaded.shape_model.variances)} modes"
        else:
            exchange.write_particles(loaded, output, mesh=mesh, keep=[model])
            if loaded.training:
                written = f"the mean and {len(loaded.training)} cases"
            else:
                written = "the mean. The model has no training cases"
    print(f"Wrote {output}: {written}.")
