from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from asmfw.cli import options
from asmfw.cli.terminal import print_table, progress_bars
from asmfw.cli.workers import command_workers

if TYPE_CHECKING:
    from asmfw.cohort import Case, Cohort
    from asmfw.model.model import Model


def command(
    cohort: options.CohortArgument,
    output: Annotated[Path, Option("--output", "-o", metavar="MODEL", help="The file to write.")],
    recipe: Annotated[
        str | None,
        Option(
            metavar="NAME|FILE",
            help="By default organ; anatomy with --structures; shapes for labels without scans.",
        ),
    ] = None,
    value: options.Value = None,
    structures: options.Structures = None,
    unlabelled: options.Unlabelled = None,
    minutes: options.Minutes = None,
    settings: options.Settings = None,
    random_state: options.RandomState = 0,
    workers: options.Workers = None,
    scheduler: options.Scheduler = None,
    overwrite: options.Overwrite = False,
) -> None:
    """Learn a model from labelled scans, or from labels alone."""
    with progress_bars() as progress:
        from asmfw import train
        from asmfw.api.training import recipes_and_cases
        from asmfw.cli.model_output import writing_model
        from asmfw.io.checkpoints import checkpointing
        from asmfw.plugin.recipe_file import parse_settings

        (chosen,), cases, others = recipes_and_cases(
            [recipe], parse_settings(settings or []), minutes, cohort, value, unlabelled, structures
        )
        ids, inputs = [case.id for case in cases], inputs_of(cases, others, recipe, unlabelled)
        with (
            checkpointing(output, is_file=True) as checkpoints,
            writing_model(output, "train", ids, inputs, overwrite=overwrite) as file,
            command_workers(workers, scheduler) as pool,
        ):
            model = train(
                cases,
                chosen,
                structures=structures,
                unlabelled=others or None,
                random_state=random_state,
                checkpoints=checkpoints,
                workers=pool,
                progress=progress,
            )
            model.save(file)
    announce(model, output, ids)
    say_what_to_expect(model)


def inputs_of(cases: "Cohort", others: "list[Case]", *named: str | Path | None) -> list[Path]:
    further = (path for case in others for path in case.files())
    return [*cases.files(), *further, *(Path(it) for it in named if it)]


def say_what_to_expect(model: "Model") -> None:
    import numpy as np

    found = model.out_of_fold_dice
    rows = [
        ({"structure": name} if len(model.structures) > 1 else {})
        | {"median Dice": f"{np.median(dice):.3f}", "worst": f"{dice.min():.3f}"}
        | {"under 0.80": f"{np.count_nonzero(dice < 0.8)} of {len(dice)}"}
        for name, dice in found.items()
    ]
    if rows:
        print("On training cases that were left out for a while. Expect this, or a little better:")
        print_table(rows)


def announce(model: "Model", path: Path, new: list[str]) -> None:
    from asmfw.model.model import CompositeModel

    if isinstance(model, CompositeModel):
        rows = [{"structure": it.name, "value": it.values[0]} for it in model.structures]
        for row in rows:
            own = model.members.get(str(row["structure"]))
            row["cases in its shape model"] = len(own.training) if own else 0
        print_table(rows)
        print(f"Wrote {path} (new cases: {len(new)}, structures: {len(rows)}).")
        return
    for case in model.training[-len(new) :]:
        if case.cleaning:
            print(f"{case.id}: {'; '.join(case.cleaning)}")
    shapes = model.shape_model
    sizes = f"landmarks: {len(shapes.mean.points)}, modes: {len(shapes.variances)}"
    kind = "" if model.stages else ", shapes only"
    print(f"Wrote {path} (cases: {len(model.training)}, {sizes}{kind}).")
