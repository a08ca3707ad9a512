from contextlib import AbstractContextManager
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
    structure: options.Structure = None,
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
    from asmfw import Model, stats
    from asmfw.cli.structures import for_each_structure
    from asmfw.io.ownership import writing
    from asmfw.report.model import write_model_index, write_model_report

    def page_at(path: Path) -> AbstractContextManager[Path]:
        inputs = [model, covariates]
        return writing(
            path, "report", [path.name], is_file=True, inputs=inputs, overwrite=overwrite
        )

    def write(opened: Model, path: Path) -> None:
        with progress_bars("measuring the model"), page_at(path) as page:
            if covariates is not None:
                opened = stats.with_covariates(opened, covariates)
            write_model_report(page, opened, by=by, keep_size=keep_size, random_state=random_state)
        print(f"Wrote {path}.")

    whole = Model.load(model)
    if pages := for_each_structure(whole, structure, output, write, is_file=True):
        with page_at(output) as page:
            write_model_index(page, whole, {name: path.name for name, path in pages.items()})
        print(f"Wrote {output}, which links to them.")
