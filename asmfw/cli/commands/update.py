from pathlib import Path
from typing import Annotated

from typer import Option

from asmfw.cli import options
from asmfw.cli.commands.train import announce, inputs_of
from asmfw.cli.terminal import progress_bars
from asmfw.cli.workers import command_workers


def command(
    model: options.ModelArgument,
    cohort: options.CohortArgument,
    output: Annotated[Path, Option("--output", "-o", metavar="MODEL", help="The file to write.")],
    value: options.Value = None,
    unlabelled: options.Unlabelled = None,
    workers: options.Workers = None,
    scheduler: options.Scheduler = None,
    overwrite: options.Overwrite = False,
) -> None:
    """Add cases to a model, without its old scans."""
    with progress_bars() as progress:
        from asmfw import Model, update
        from asmfw.api.training import open_training
        from asmfw.cli.model_output import writing_model
        from asmfw.io.checkpoints import checkpointing

        old = Model.load(model)
        cases, others = open_training(cohort, old.recipe, value, unlabelled, None)
        added = [case.id for case in cases]
        ids = [*(it.id for member in old.members.values() for it in member.training), *added]
        inputs = inputs_of(cases, others, model, unlabelled)
        with (
            checkpointing(output, is_file=True) as checkpoints,
            writing_model(output, "train", ids, inputs, overwrite=overwrite) as file,
            command_workers(workers, scheduler) as pool,
        ):
            new = update(
                old,
                cases,
                unlabelled=others or None,
                checkpoints=checkpoints,
                workers=pool,
                progress=progress,
            )
            new.save(file)
    announce(new, output, added)
