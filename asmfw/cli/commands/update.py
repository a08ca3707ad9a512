from pathlib import Path
from typing import Annotated

from typer import Option

from asmfw.cli import options
from asmfw.cli.commands.train import announce
from asmfw.cli.terminal import progress_bars
from asmfw.cli.workers import command_workers


def command(
    model: options.ModelArgument,
    cohort: options.CohortArgument,
    output: Annotated[Path, Option("--output", "-o", metavar="MODEL", help="The file to write.")],
    value: options.Value = None,
    workers: options.Workers = None,
    scheduler: options.Scheduler = None,
    overwrite: options.Overwrite = False,
) -> None:
    """Add cases to a model, without its old scans."""
    with progress_bars() as progress:
        from asmfw import Cohort, Model, update
        from asmfw.cli.model_output import writing_model
        from asmfw.io.checkpoints import checkpointing

        old = Model.load(model)
        cases = Cohort.open(cohort, value=value, needs=("label",))
        ids = [it.id for group in (old.training, cases) for it in group]
        inputs = [model, *cases.files()]
        with (
            checkpointing(output, is_file=True) as checkpoints,
            writing_model(output, "train", ids, inputs, overwrite=overwrite) as file,
            command_workers(workers, scheduler) as pool,
        ):
            new = update(old, cases, checkpoints=checkpoints, workers=pool, progress=progress)
            new.save(file)
    announce(new, output, new=len(cases))
