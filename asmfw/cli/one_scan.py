"""`asmfw segment` for a single scan. The command imports this only when it runs."""

import os
from dataclasses import replace
from pathlib import Path
from typing import Any

from asmfw import io
from asmfw.batch.job import SegmentJob
from asmfw.batch.outputs import Formats
from asmfw.batch.sides import require_search, segment_sides
from asmfw.cli.terminal import print_table
from asmfw.cohort.case import Case
from asmfw.errors import InputError, about
from asmfw.geometry.prompt import Prompt
from asmfw.io.folder import Folder, is_url
from asmfw.io.segments import SegmentFormat, segment_format
from asmfw.io.sources import suffix_of
from asmfw.model.model import Model
from asmfw.model.segmentation import Segmentation


def segment_one_scan(
    model_path: Path,
    image: str,
    output: str,
    prompts: dict[str, Any],
    format: SegmentFormat | None,
    mesh: str | None,
    *,
    both_sides: bool,
    overwrite: bool,
) -> None:
    """`prompts` holds fields of a `Case`, and `mesh` is a file format."""
    if not segment_format(output, format):
        io.check_mask_path(output)
    parent, name = output.rsplit("/", 1) if is_url(output) else os.path.split(output)
    cut = len(name) - len(suffix_of(name))
    folder = Folder.at(parent)
    formats = Formats(name[cut:], f".{mesh}" if mesh else "", Path(model_path).stem, format)
    model = Model.load(model_path)
    with about(str(model_path)):
        model.require_appearance()
        if both_sides:
            require_search(model)
    case = Case(name[:cut], image, **prompts)
    job = SegmentJob.of(model, folder, formats, both_sides=both_sides, overwrite=overwrite)
    formats = job.formats
    slots = [replace(slot, lone_mask=slot.id + formats.mask) for slot in job.slots(case)]
    paths = {it: output[: -len(name)] + it for slot in slots for it in formats.names(slot.id)}
    if not is_url(output):
        io.check_outputs(paths.values(), [model_path, *case.files()], folder=False)

    prompt, scan = _prompt(case), io.read_volume(image, series=case.series)
    further = list(map(io.read_volume, case.channels))
    with about(image):
        formats.check(case)
        if both_sides:
            results = segment_sides(model, scan, prompt)
        else:
            results = {"": model.segment_with([scan, *further], prompt, mirror=case.mirror)}
    prepared = []
    for slot, result in zip(slots, results.values(), strict=True):
        files = formats.encode(slot.id, result, case)
        # One name often serves scan after scan, so a scan is known here by its content alone.
        new = replace(job.record(slot, case), row={"status": result.status}, origin="")
        prepared.append((slot, slot.prepare(new, result, files) if files else None, files))
    for (side, result), (slot, record, files) in zip(results.items(), prepared, strict=True):
        _describe(side, result)
        if record:
            slot.commit(record, files, b"")
            print(f"Wrote {' and '.join(paths[it] for it in files)}.")
        else:
            is_stale = folder.read(slot.lone_mask) is not None
            note = f" {paths[slot.lone_mask]} is from an earlier run." if is_stale else ""
            print(f"No mask was written.{note}")


def _prompt(case: Case) -> Prompt:
    try:
        return case.read_prompt()
    except InputError as error:
        raise InputError(str(error).removeprefix(f"case {case.id}: ")) from None


def _describe(side: str, result: Segmentation) -> None:
    if result.members:
        rows = [
            {"structure": it.name, "value": it.values[0], **own.measures, "status": own.status}
            | {"message": own.message}
            for it, own in result.members.items()
        ]
        print_table(rows)
        return
    lines = {"side": side} if side else {}
    lines |= {name: f"{value:.2f}" for name, value in result.measures.items()}
    lines["status"] = ": ".join(filter(None, (result.status, result.message)))
    for name, text in lines.items():
        print(f"{name:<{max(map(len, lines))}}  {text}")
