import enum
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from asmfw.cli import options
from asmfw.cli.terminal import progress_bars

_TRAINING_CASES = 10
# Phantoms are easy to learn, so a fraction of the usual training is enough.
_BRIEF = {"appearance.examples": 30, "appearance.samples": 120_000, "calibration_fits": 20}
_MINUTES = 0.3


class Kind(enum.StrEnum):
    organ = "organ"
    tube = "tube"
    anatomy = "anatomy"


def command(
    kind: Annotated[Kind, Argument(help="A kidney, an aneurysm, or a heart.")] = Kind.organ,
    output: Annotated[
        Path, Option("--output", "-o", metavar="DIR", help="The folder to write.")
    ] = Path("asmfw-demo"),
    overwrite: options.Overwrite = False,
) -> None:
    """Train on phantoms, segment an unseen one, and draw the result."""
    with progress_bars("making phantoms") as progress:
        import asmfw
        from asmfw.io.ownership import writing
        from asmfw.model.model_file import table_path
        from asmfw_datasets.hearts import STRUCTURES, heart
        from asmfw_datasets.organs import kidney
        from asmfw_datasets.tubes import aneurysm

        names = [
            f"{kind}-{it}" for it in ("model.asm", "scan.nii.gz", "mask.nii.gz", "picture.png")
        ]
        names.append(table_path(names[0]).name)
        with writing(output, "demo", names, overwrite=overwrite) as folder:
            model_file, scan, mask, picture, _ = (folder / name for name in names)
            phantom: Any = {Kind.organ: kidney, Kind.tube: aneurysm, Kind.anatomy: heart}[kind]
            unseen, *cases = (phantom(seed) for seed in range(_TRAINING_CASES + 1))
            brief: dict[str, Any] = {"settings": _BRIEF}
            if kind is Kind.anatomy:
                brief = {"structures": STRUCTURES, "minutes": _MINUTES}
            model = asmfw.train(cases, kind.value, progress=progress, **brief)
            result, label = model.segment_case(unseen), unseen.read_label()
            model.save(model_file)
            asmfw.write_volume(unseen.read_image(), scan)
            result.save(mask)
            asmfw.save_picture(result, picture, label)
    print(f"Trained the recipe {kind} on {len(cases)} phantoms, and segmented another.")
    print(
        f"Dice {asmfw.dice(result.mask, label):.3f}, volume {result.measures['volume_ml']:.1f} ml"
    )
    for structure, own in result.members.items():
        true = asmfw.io.read_label(unseen.label, structure.source)
        print(f"  {structure.name}: Dice {asmfw.dice(own, true):.3f}")
    if "max_diameter_mm" in result.measures:
        print(f"Largest diameter {result.measures['max_diameter_mm']:.1f} mm")
    print("Wrote", *(output / name for name in names), sep="\n  ")
