from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from asmfw.cli import options
from asmfw.cli.terminal import progress_bars


def command(
    source: Annotated[
        Path,
        Argument(metavar="FILE", help="A statismo .h5 or .h5.json, or a manifest of meshes."),
    ],
    output: Annotated[Path, Option("--output", "-o", metavar="MODEL", help="The file to write.")],
    overwrite: options.Overwrite = False,
) -> None:
    """Make a shape model from a statismo file, or from meshes that already correspond."""
    with progress_bars("importing"):
        from asmfw import Cohort, exchange
        from asmfw.cli.model_output import writing_model
        from asmfw.cohort.cohort import is_cohort

        cases, ids, inputs = None, [], [source]
        if is_cohort(source):
            cases = Cohort.open(source, needs=("label",), check_files=False)
            ids, inputs = [case.id for case in cases], cases.files()
        with writing_model(output, "import", ids, inputs, overwrite=overwrite) as file:
            model = exchange.read_corresponded(cases) if cases else exchange.read_statismo(source)
            model.save(file)
    shapes = model.shape_model
    print(
        f"Wrote {output}: {len(model.training) or 'no'} cases, {len(shapes.mean.points)} "
        f"landmarks, {len(shapes.variances)} modes, shapes only."
    )
