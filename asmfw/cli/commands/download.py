from pathlib import Path
from typing import Annotated

import typer


def command(
    name: Annotated[str, typer.Argument(help="hippocampus (MR) or spleen (CT).")],
    output: Annotated[
        Path, typer.Option("--output", "-o", metavar="DIR", help="A new or empty folder.")
    ],
) -> None:
    """Download a Medical Segmentation Decathlon task, as a folder to train on."""
    from rich.console import Console
    from rich.progress import Progress

    from asmfw_datasets.download import download

    console = Console(stderr=True)
    with Progress(console=console, transient=True, disable=not console.is_terminal) as bar:
        task = bar.add_task("Checking the cache", total=None)
        download(
            name,
            output,
            progress=lambda step, done, total: bar.update(
                task, description=step, completed=done, total=total
            ),
        )
    typer.echo(f"The {name} task (CC BY-SA 4.0) is in {output}.")
