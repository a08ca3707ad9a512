"""Both organs of a pair, from one read of the scan.

Both sides are first found without the row's prompt. If the prompt lies in one result, or within
half that result's radius of it, that side is fitted again with the prompt. Both get `review` if the
prompt fits no one side, or if the masks overlap. The row's `mirror` is not used.
"""

from dataclasses import replace

import numpy as np

from asmfw.errors import InputError, expect
from asmfw.geometry.prompt import Prompt
from asmfw.geometry.volume import Volume
from asmfw.io.volumes import as_volume
from asmfw.model.model import CompositeModel, Model
from asmfw.model.segmentation import Segmentation

SIDES = {"left": True, "right": False}
"""Whether each is mirrored."""


def require_search(model: Model) -> None:
    if isinstance(model, CompositeModel):
        raise InputError(
            "a model of named structures finds them all at once, so it takes no `sides`. "
            "Train it with the left and the right organ as two structures."
        )
    if not any(it.accepts(Prompt()) for it in model.require_appearance().initializers):
        raise InputError(
            "this model cannot find a structure without a prompt, so it cannot do both sides at "
            "once. Give each side its own seed, or train with the recipe organ."
        )


def segment_sides(
    model: Model, scan: Volume, prompt: Prompt | None = None
) -> dict[str, Segmentation]:
    """The "left" and "right" results. A prompt is used only for the side that it lies on.

    Examples
    --------
    >>> settings = {"correspondence.landmarks": 300, "calibration_fits": 0}
    >>> finder = asmfw.train(cases, "spiegel-cssd", settings=settings | {"initializers": "auto"})
    >>> list(asmfw.segment_sides(finder, scan))
    ['left', 'right']
    """
    expect(model, Model)
    scan = as_volume(scan)
    require_search(model)
    prompt = prompt or Prompt()
    prompt.check_inside(scan.grid)
    results = {
        side: model.segment_with(scan, Prompt(), mirror=mirror) for side, mirror in SIDES.items()
    }
    seeds = [] if prompt.seed is None else [prompt.seed[None]]
    marks = np.concatenate([*seeds, *prompt.contours, prompt.points])
    if len(marks):
        owners = [side for side, result in results.items() if _holds(result, marks)]
        if len(owners) == 1:
            results[owners[0]] = model.segment_with(scan, prompt, mirror=SIDES[owners[0]])
        else:
            results = _doubted(results, "the prompt fits no one side, so it was not used.")
    left, right = (result.patch for result in results.values())
    if left and right and (left.mask_on(right.grid).array & (right.array != 0)).any():
        results = _doubted(results, "the left and right masks overlap.")
    return results


def _holds(result: Segmentation, marks: np.ndarray) -> bool:
    """Whether every mark is in the result, or nearer to its surface than half its radius."""
    if result.shape is None or result.patch is None:
        return False
    inside = result.patch.padded(1).sample(marks) >= 0.5
    return bool(np.all(inside | (result.shape.distance_to(marks) < result.shape.radius / 2)))


def _doubted(results: dict[str, Segmentation], reason: str) -> dict[str, Segmentation]:
    return {
        side: replace(
            result,
            status="absent" if result.status == "absent" else "review",
            message=f"{result.message} {reason}".strip(),
        )
        for side, result in results.items()
    }
