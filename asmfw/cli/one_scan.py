"""`asmfw segment` for a single scan. The command imports this only when it runs."""

from functools import partial
from pathlib import Path
from typing import Any

from asmfw import io
from asmfw.batch.outputs import save
from asmfw.batch.sides import SIDES, require_search, segment_sides
from asmfw.cohort.case import Case
from asmfw.errors import InputError, about
from asmfw.geometry.prompt import Prompt
from asmfw.io.folder import Folder, is_url
from asmfw.io.sources import suffix_of
from asmfw.model.model import Model
from asmfw.model.segmentation import Segmentation


def segment_one_scan(
    model_path: Path,
    image: str,
    output: str,
    prompts: dict[str, Any],
    mesh: str | None,
    *,
    both_sides: bool,
) -> None:
    """`prompts` holds fields of a `Case`, and `mesh` is a file format."""
    io.check_mask_path(output)
    targets = {side: _paths(output, side, mesh) for side in (SIDES if both_sides else [""])}
    if not is_url(output):
        inputs = [model_path, image, prompts["contours"], prompts["points"]]
        outputs = [path for paths in targets.values() for path in paths]
        io.check_outputs(outputs, inputs, folder=False)

    model = Model.load(model_path)
    with about(str(model_path)):
        (require_search if both_sides else Model.require_appearance)(model)
    case = Case("", **prompts)
    prompt, scan = _prompt(case), io.read_volume(image, series=case.series)
    with about(image):
        if both_sides:
            results = segment_sides(model, scan, prompt)
        else:
            results = {"": model.segment_with(scan, prompt, mirror=case.mirror)}
    for side, result in results.items():
        _describe(side, result)
        _write(result, targets[side])


def _paths(output: str, side: str, mesh: str | None) -> list[str]:
    """Of the mask, and of the mesh if one is wanted."""
    cut = len(output) - len(suffix_of(output))
    stem = f"{output[:cut]}_{side}" if side else output[:cut]
    mask = stem + output[cut:]
    return [mask, f"{stem}.{mesh}"] if mesh else [mask]


def _prompt(case: Case) -> Prompt:
    try:
        return case.read_prompt()
    except InputError as error:
        raise InputError(str(error).removeprefix(f"case {case.id}: ")) from None


def _describe(side: str, result: Segmentation) -> None:
    lines = {"side": side} if side else {}
    lines |= {name: f"{value:.2f}" for name, value in result.measures.items()}
    lines["status"] = ": ".join(filter(None, (result.status, result.message)))
    for name, text in lines.items():
        print(f"{name:<{max(map(len, lines))}}  {text}")


def _write(result: Segmentation, paths: list[str]) -> None:
    if result.status == "absent":
        is_stale = not is_url(paths[0]) and Path(paths[0]).exists()
        note = f" {paths[0]} is from an earlier run." if is_stale else ""
        print(f"No mask was written.{note}")
        return
    for path in paths:
        if is_url(path):
            parent, _, name = path.rpartition("/")
            Folder.at(parent).write_with(name, partial(save, result))
        else:
            save(result, Path(path))
    print(f"Wrote {' and '.join(paths)}.")
