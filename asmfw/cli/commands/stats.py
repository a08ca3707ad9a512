from pathlib import Path
from typing import Annotated

from typer import Option

from asmfw.cli import options
from asmfw.cli.terminal import print_table, progress_bars
from asmfw.errors import InputError, about


def command(
    model: options.ModelArgument,
    output: Annotated[Path, Option("--output", "-o", metavar="DIR", help="The folder to write.")],
    structure: options.Structure = None,
    by: options.By = None,
    covariates: options.Covariates = None,
    keep_size: options.KeepSize = False,
    permutations: Annotated[int, Option(metavar="N", min=1, max=10**6, help="For --by.")] = 9999,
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
    """Write a model's curves, scores and outliers; test a covariate; or complete a shape."""
    if by is not None and complete is not None:
        raise InputError("give --by or --complete, not both.")
    if keep_size and by is None:
        raise InputError("--keep-size applies to a test. Add --by COLUMN.")
    if mirror and complete is None:
        raise InputError("--mirror applies to points. Add --complete POINTS.")
    from asmfw import Model, io, stats
    from asmfw.cli.structures import for_each_structure
    from asmfw.io.ownership import writing
    from asmfw.parallel.blas import one_blas_thread
    from asmfw.stats.study import Study

    def analyse(loaded: Model, output: Path) -> None:
        if covariates is not None:
            loaded = stats.with_covariates(loaded, covariates)
        points = None if complete is None else io.read_points(complete)
        study = Study()
        names = (
            ["completed.ply", "completed.vtk"]
            if complete
            else ["curves.csv", "mean.ply", "scores.csv", "outliers.csv"]
        )
        names += ["effect.csv", "effect_landmarks.csv", "effect.ply", "effect.vtk"] if by else []
        inputs = [model, covariates, complete]
        with (
            writing(output, "stats", names, inputs=inputs, overwrite=overwrite) as folder,
            progress_bars("computing statistics"),
            one_blas_thread(),
            about(str(complete or model)),
        ):
            if points is not None:
                posterior = stats.complete(loaded, points, noise=noise, mirror=mirror)
                study.add_completion(posterior, points)
                study.add_samples(stats.sample(posterior, samples, random_state=random_state))
            else:
                if by is not None:
                    effect = stats.effect_of(
                        loaded,
                        by,
                        keep_size=keep_size,
                        permutations=permutations,
                        random_state=random_state,
                    )
                    study.add_effect(effect)
                study.add_model(loaded, random_state)
                study.add_samples(stats.sample(loaded, samples, random_state=random_state))
            study.save(folder)
        for rows in study.headlines:
            print_table(rows)
            print()
        print(*study.notes, f"Wrote {output}: {study.contents()}.", sep="\n")

    whole = Model.load(model)
    if complete is not None and structure is None and whole.structures[1:]:
        raise InputError("--complete applies to one structure. Add --structure NAME.")
    for_each_structure(whole, structure, output, analyse, is_file=False)
