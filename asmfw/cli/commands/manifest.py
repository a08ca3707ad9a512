from pathlib import Path
from typing import Annotated

import typer

from asmfw.cli import options


def command(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="A tree of DICOM files.")],
    output: Annotated[
        Path,
        typer.Option("--output", "-o", metavar="COHORT.csv", help="The CSV manifest to write."),
    ],
    overwrite: options.Overwrite = False,
) -> None:
    """List each study's thinnest axial series in a manifest, without patients' names."""
    from rich.console import Console
    from rich.progress import track

    from asmfw.cohort.hospital import list_studies
    from asmfw.errors import InputError
    from asmfw.io import write_table
    from asmfw.io.ownership import origin_of, writing
    from asmfw.io.sources import reading

    console = Console(stderr=True)
    # Another tree's manifest is not this one's to replace.
    owner = f"manifest-{origin_of(folder)}"
    with writing(output, owner, [output.name], is_file=True, overwrite=overwrite) as file:
        with reading(folder):
            if not folder.is_dir():
                raise InputError("it is a file. Give the folder that holds the DICOM studies.")
            listing = list_studies(
                folder,
                output,
                lambda files: track(
                    files, "Reading headers", console=console, disable=not console.is_terminal
                ),
            )
            for reason in listing.skipped:
                typer.echo(f"Left out {reason}", err=True)
            for tie in listing.ties:
                typer.echo(tie, err=True)
            if not listing.rows:
                raise InputError("it holds no whole axial DICOM series. Check the folder.")
        write_table(file, listing.rows)
    typer.echo(f"Studies listed in {output}: {len(listing.rows)}. Add their labels or seeds.")
