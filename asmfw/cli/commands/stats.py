from collections.abc import Callable
from pathlib import Path
from typing import Annotated

from typer import Option

from asmfw.cli import options
from asmfw.cli.terminal import print_table, progress_bars
from asmfw.errors import InputError, about

_PAGE = "study.html"


def command(
    model: options.ModelArgument,
    output: Annotated[Path, Option("--output", "-o", metavar="DIR", help="The folder to write.")],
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
    samples: Annotated[
        int, Option(metavar="N", min=0, max=10**4, help="Write this many random shapes.")
    ] = 0,
    complete: Annotated[
        Path | None, Option(metavar="POINTS", help="Instead, complete a shape from these points.")
    ] = None,
    noise: Annotated[float, Option(metavar="MM", help="The error of those points.")] = 1.0,
    mirror: Annotated[bool, Option("--mirror", help="They lie on the mirrored side.")] = False,
    random_state: options.RandomState = 0,
    overwrite: options.Overwrite = False,
) -> None:
    """Write a model's curves, scores and outliers; test covariates; or complete a shape."""
    if complete is not None and (by or landmarks):
        raise InputError(f"give {'--by' if by else '--landmarks'} or --complete, not both.")
    if mirror and complete is None:
        raise InputError("--mirror applies to points. Add --complete POINTS.")
    from asmfw import Model, io, stats
    from asmfw.cli.studies import for_each_study, size_of
    from asmfw.io.marks import mark_files
    from asmfw.io.ownership import writing
    from asmfw.parallel.blas import one_blas_thread
    from asmfw.report.model import write_answer
    from asmfw.stats.inquiry import Answer, Question
    from asmfw.stats.study import TEST_FILES, Study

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

    def analyse(ask: Callable[[], Answer], output: Path) -> None:
        points = None if complete is None else io.read_points(complete)
        study = Study()
        names = (
            ["completed.ply", "completed.vtk"]
            if complete
            else ["curves.csv", "mean.ply", "scores.csv", "outliers.csv"]
        )
        names += [*TEST_FILES, _PAGE] if by else []
        with (
            writing(
                output, "stats", names, inputs=[*inputs, complete], overwrite=overwrite
            ) as folder,
            progress_bars("computing statistics"),
            one_blas_thread(),
        ):
            answer = ask()
            with about(str(complete or model)):
                if points is not None:
                    source = stats.complete(answer.model, points, noise=noise, mirror=mirror)
                    study.add_completion(source, points)
                else:
                    source = answer.model.shape_model
                    study.add_answer(answer)
                    study.add_model(answer)
                study.add_samples(stats.sample(source, samples, random_state=random_state))
            study.save(folder)
            if by:
                write_answer(folder / _PAGE, answer)
        for rows in study.headlines:
            print_table(rows)
            print()
        print(*study.notes, f"Wrote {output}: {study.contents()}.", sep="\n")
        if by:
            print(f"Open {output / _PAGE} to see it.")

    whole = Model.load(model)
    if complete is not None and structure is None and whole.structures[1:] and not together:
        raise InputError("--complete applies to one structure. Add --structure NAME.")
    for_each_study(
        whole,
        question,
        output,
        analyse,
        covariates=covariates,
        structure=structure,
        together=together,
        remove_pose=remove_pose,
        is_file=False,
    )
