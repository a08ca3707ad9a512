from pathlib import Path
from typing import Annotated, Literal

from typer import Option

from asmfw.cli import options
from asmfw.cli.terminal import print_table, progress_bars
from asmfw.cli.workers import command_workers
from asmfw.errors import InputError

_FOR_EACH_STRUCTURE = (
    "recipe",
    "train_size",
    "structure",
    "cases",
    "dice",
    "dice_worst",
    "flagged",
)


def command(
    cohort: options.CohortArgument,
    output: Annotated[Path, Option("--output", "-o", metavar="DIR", help="The folder to write.")],
    recipe: Annotated[
        list[str] | None, Option(metavar="NAME|FILE", help="As in train. Repeat to compare.")
    ] = None,
    settings: options.Settings = None,
    folds: Annotated[
        str | None, Option(metavar="K|loo", help="Folds of subjects. [default: 5]")
    ] = None,
    test: Annotated[str | None, Option(metavar="COHORT", help="Test on these instead.")] = None,
    train_sizes: Annotated[
        str | None, Option(metavar="N,N", help="Train on only this many cases.")
    ] = None,
    seed_jitter: Annotated[
        str | None, Option(metavar="X,Y,Z", help="Scatter seeds by these deviations, in mm.")
    ] = None,
    seeds: Annotated[bool, Option(help="Give the test cases their seeds.")] = True,
    value: options.Value = None,
    structures: options.Structures = None,
    unlabelled: options.Unlabelled = None,
    minutes: options.Minutes = None,
    random_state: options.RandomState = 0,
    workers: options.Workers = None,
    scheduler: options.Scheduler = None,
    overwrite: options.Overwrite = False,
) -> None:
    """Score recipes on held-out cases, and compare them."""
    if folds is not None and test is not None:
        raise InputError("give --folds or --test, not both.")
    with progress_bars() as progress:
        from asmfw import Cohort, evaluate
        from asmfw.api.evaluation import writing_evaluation
        from asmfw.io.checkpoints import checkpointing
        from asmfw.plugin.recipe_file import parse_settings

        cases = Cohort.open(cohort, value=value, needs=())
        held = None if test is None else Cohort.open(test, value=value, needs=("label",))
        inputs = [*cases.files(), *(held.files() if held else ()), unlabelled]
        tables = ["cases", "summary"]
        tables += ["comparisons"] if len(recipe or ()) > 1 else []
        tables += ["curves"] if cases[0].image is None else []
        with (
            checkpointing(output) as checkpoints,
            writing_evaluation(output, tables, inputs=inputs, overwrite=overwrite) as folder,
            command_workers(workers, scheduler) as pool,
        ):
            result = evaluate(
                cases,
                recipe or None,
                structures=structures,
                unlabelled=unlabelled,
                minutes=minutes,
                settings=parse_settings(settings or []),
                folds=_folds(folds or "5"),
                test=held,
                train_sizes=_train_sizes(train_sizes) if train_sizes else (),
                seed_jitter=options.three_numbers("--seed-jitter", seed_jitter),
                seeds=seeds,
                random_state=random_state,
                pictures=True,
                checkpoints=checkpoints,
                workers=pool,
                progress=progress,
            )
            result.write_files(folder)
    summary = result.summary
    if "structure" in summary[0]:
        print_table([{key: row.get(key, "") for key in _FOR_EACH_STRUCTURE} for row in summary])
    else:
        numbered = {str(n + 1): row for n, row in enumerate(summary)}
        print_table(
            [{"": key} | {n: it.get(key, "") for n, it in numbered.items()} for key in summary[0]]
        )
    if result.comparisons:
        print()
        print_table(result.comparisons)
    print(f"\nWrote {output / 'report.html'}, and the tables beside it.")


def _folds(text: str) -> int | Literal["loo"]:
    try:
        return "loo" if text.lower() == "loo" else int(text)
    except ValueError:
        raise InputError(f"--folds {text}: give one whole number, or loo.") from None


def _train_sizes(text: str) -> list[int]:
    try:
        return [int(part) for part in text.split(",")]
    except ValueError:
        raise InputError(
            f"--train-sizes {text}: this is not a whole number, or a list of them."
        ) from None
