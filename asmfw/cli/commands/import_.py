from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from asmfw.cli.terminal import progress_bars


def command(
    source: Annotated[
        Path,
        Argument(metavar="FILE", help="A statismo .h5, or a manifest of corresponding meshes."),
    ],
    output: Annotated[Path, Option("--output", "-o", metavar="MODEL", help="The file to write.")],
) -> None:
    """Make a shape model from a statismo file, or from meshes that already correspond."""
    with progress_bars("importing"):
        from asmfw import Cohort, exchange, io
        from asmfw.cohort.cohort import is_cohort

        if is_cohort(source):
            cases = Cohort.open(source, needs=("label",), check_files=False)
            io.check_output(output, cases.files(), folder=False)
            model = exchange.read_corresponded(cases)
        else:
            io.check_output(output, [source], folder=False)
            model = exchange.read_statismo(source)
        model.save(output)
    shapes = model.shape_model
    print(
        f"Wrote {output}: {len(model.training) or 'no'} cases, {len(shapes.mean.points)} "
        f"landmarks, {len(shapes.variances)} modes, shapes only."
    )
