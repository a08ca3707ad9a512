from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from asmfw.cli import options
from asmfw.cli.terminal import progress_bars
from asmfw.cli.workers import command_workers

if TYPE_CHECKING:
    from asmfw.model.model import Model


def command(
    cohort: options.CohortArgument,
    output: Annotated[Path, Option("--output", "-o", metavar="MODEL", help="The file to write.")],
    recipe: Annotated[str, Option(metavar="NAME|FILE", help="See `asmfw plugins`.")] = "organ",
    value: options.Value = None,
    settings: options.Settings = None,
    random_state: options.RandomState = 0,
    workers: options.Workers = None,
    scheduler: options.Scheduler = None,
    overwrite: options.Overwrite = False,
) -> None:
    """Learn a model from labelled scans, or from labels alone."""
    with progress_bars() as progress:
        from asmfw import Cohort, load_recipe, train
        from asmfw.cli.model_output import writing_model
        from asmfw.io.checkpoints import checkpointing
        from asmfw.plugin.recipe_file import parse_settings

        chosen = load_recipe(recipe, parse_settings(settings or []))
        cases = Cohort.open(cohort, value=value, needs=("label",))
        ids, inputs = [case.id for case in cases], [*cases.files(), Path(recipe)]
        with (
            checkpointing(output, is_file=True) as checkpoints,
            writing_model(output, "train", ids, inputs, overwrite=overwrite) as file,
            command_workers(workers, scheduler) as pool,
        ):
            model = train(
                cases,
                chosen,
                random_state=random_state,
                checkpoints=checkpoints,
                workers=pool,
                progress=progress,
            )
            model.save(file)
    announce(model, output, new=len(cases))


def announce(model: "Model", path: Path, *, new: int) -> None:
    for case in model.training[-new:]:
        if case.cleaning:
            print(f"{case.id}: {'; '.join(case.cleaning)}")
    shapes = model.shape_model
    sizes = f"landmarks: {len(shapes.mean.points)}, modes: {len(shapes.variances)}"
    kind = "" if model.stages else ", shapes only"
    print(f"Wrote {path} (cases: {len(model.training)}, {sizes}{kind}).")
