from pathlib import Path
from typing import Annotated

from typer import Option

from asmfw.cli import options
from asmfw.cli.terminal import progress_bars
from asmfw.errors import InputError


def command(
    model: options.ModelArgument,
    output: Annotated[
        Path, Option("--output", "-o", metavar="PAGE.html", help="The file to write.")
    ],
    by: options.By = None,
    covariates: options.Covariates = None,
    keep_size: options.KeepSize = False,
    random_state: options.RandomState = 0,
    overwrite: options.Overwrite = False,
) -> None:
    """Write a web page that shows a model in 3D, with its statistics."""
    if output.suffix.lower() not in (".html", ".htm"):
        raise InputError(f"{output}: a report is a web page. Give a name that ends in .html.")
    if by is None and (keep_size or covariates is not None):
        raise InputError("--keep-size and --covariates apply to a test. Add --by COLUMN.")
    with progress_bars("measuring the model"):
        from asmfw import Model, stats
        from asmfw.io.ownership import writing
        from asmfw.report.model import write_model_report

        with writing(
            output,
            "report",
            [output.name],
            is_file=True,
            inputs=[model, covariates],
            overwrite=overwrite,
        ) as page:
            opened = Model.load(model)
            if covariates is not None:
                opened = stats.with_covariates(opened, covariates)
            write_model_report(page, opened, by=by, keep_size=keep_size, random_state=random_state)
    print(f"Wrote {output}.")
