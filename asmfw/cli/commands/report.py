from collections.abc import Callable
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
    adjust: options.Adjust = None,
    categorical: options.Categorical = None,
    covariates: options.Covariates = None,
    keep_size: options.KeepSize = False,
    adjust_size: options.AdjustSize = False,
    together: options.Together = False,
    remove_pose: options.RemovePose = False,
    landmarks: options.Landmarks = None,
    distance: options.Distances = None,
    angle: options.Angles = None,
    permutations: options.Permutations = 9999,
    random_state: options.RandomState = 0,
    overwrite: options.Overwrite = False,
) -> None:
    """Write a web page that shows a model in 3D, with its statistics."""
    if output.suffix.lower() not in (".html", ".htm"):
        raise InputError(f"{output}: a report is a web page. Give a name that ends in .html.")
    if not by and covariates is not None:
        raise InputError("--covariates applies to a test. Add --by COLUMN.")
    from asmfw import Model
    from asmfw.cli.studies import for_each_study, size_of
    from asmfw.io.marks import mark_files
    from asmfw.io.ownership import writing
    from asmfw.parallel.blas import one_blas_thread
    from asmfw.report.model import write_answer, write_model_index
    from asmfw.stats.inquiry import Answer, Question

    size = size_of(keep_size, adjust_size)
    question = Question(
        by,
        adjust or (),
        categorical or (),
        size,
        landmarks,
        distance,
        angle,
        permutations,
        random_state,
    )
    inputs = [model, covariates, *mark_files(landmarks or [])]

    def page_at(path: Path) -> AbstractContextManager[Path]:
        return writing(
            path, "report", [path.name], is_file=True, inputs=inputs, overwrite=overwrite
        )

    def write(ask: Callable[[], Answer], path: Path) -> None:
        with progress_bars("measuring the model"), page_at(path) as page, one_blas_thread():
            write_answer(page, ask())
        print(f"Wrote {path}.")

    whole = Model.load(model)
    if pages := for_each_study(
        whole,
        question,
        output,
        write,
        covariates=covariates,
        structure=structure,
        together=together,
        remove_pose=remove_pose,
        is_file=True,
    ):
        with page_at(output) as page:
            write_model_index(page, whole, {name: path.name for name, path in pages.items()})
        print(f"Wrote {output}, which links to them.")
