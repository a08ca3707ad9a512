"""Masks that were made elsewhere: starting from them, and judging them."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from asmfw.arrays import Arrays
from asmfw.cohort.case import Case
from asmfw.cohort.structures import Structure, parse_structures, read_masks, with_own_value
from asmfw.errors import InputError, suggestion
from asmfw.geometry.grid import MIRROR, Grid
from asmfw.geometry.overlap import painted, union
from asmfw.geometry.prompt import Prompt
from asmfw.geometry.shape import Shape
from asmfw.geometry.volume import Volume
from asmfw.model.contents import ModelContents
from asmfw.model.fitting import crop_round
from asmfw.model.segmentation import Segmentation
from asmfw.model.session import Session
from asmfw.model.structures import empty_mask, result_of, surface_on, verdict_on
from asmfw.plugin.recipe import Recipe
from asmfw.plugin.values import Fit, Verdict

_SIZES = 0.6, 1.4  # Of a start, beside the mean: the stages learned no others.


def as_given(
    structures: Sequence[Structure], wanted: Any, value: str | None = None
) -> list[Structure]:
    """A model's structures, with the sources that `wanted` says they have in the masks.

    It is as in "liver=5,spleen=1". What it leaves out is not among them. A row's
    `value` may stand for it, if there is one structure.
    """
    if value is not None and structures[0].source is not None:
        if structures[1:] or wanted is not None:
            raise InputError(
                "a `value` picks one structure. Leave it out, and give the structures' values "
                "as in liver=5,spleen=1."
            )
        wanted = {structures[0].name: value}
    sources = None if wanted is None else parse_structures(wanted)
    if sources is None:
        return list(structures)
    if [it.source for it in structures] == [None]:
        raise InputError("this model has one structure. Give its value in the masks instead.")
    given = []
    for name, source in sources.items():
        known = next((it for it in structures if it.is_called(name)), None)
        if known is None:
            names = [it.name for it in structures]
            raise InputError(f"the model has no structure '{name}'. {suggestion(name, names)}")
        # Without values, `read_masks` goes by the source alone.
        given.append(known if source == name else Structure(known.name, (), source))
    return given


def given_masks(case: Case, structures: Sequence[Structure], scan: Grid) -> dict[str, Volume]:
    """Those that the case's label covers, each on a block of the scan's grid."""
    masks = {}
    for structure, mask in zip(structures, read_masks(case, structures)[0], strict=True):
        own = mask.mask_on(scan.crop(scan.box(mask.grid.corners, margin=mask.spacing.max())))
        if own.millilitres < 0.5 * mask.millilitres:
            raise InputError(
                "the mask lies outside its scan. Check that they belong together, and that "
                "neither has lost its origin or orientation."
            )
        if structure.is_labelled_in(case):
            masks[structure.name] = own.trimmed()
    return masks


def with_contents(
    structures: Sequence[Structure], masks: Mapping[str, Volume]
) -> dict[str, Volume]:
    """Each mask as its structure is modelled: joined with those that it lies round."""
    return {
        it.name: union([masks[name] for name in (it.name, *it.around) if name in masks])
        for it in structures
        if it.name in masks
    }


def label_map(structures: Sequence[Structure], masks: Mapping[str, Volume], scan: Grid) -> Volume:
    return painted(
        {it.values[0]: masks.get(it.name, empty_mask(scan)) for it in with_own_value(structures)}
    )


def fitted_from(
    model: ModelContents,
    scan: Volume,
    mask: Volume,
    prompt: Prompt,
    *,
    mirror: bool,
    is_trusted: bool,
) -> Segmentation:
    """The stages' own result. Unless the mask `is_trusted`, they may find it elsewhere."""
    session, mean = Session(model, scan, mirror=mirror), model.stages[0].model.mean
    may_search = any(it.accepts(Prompt()) for it in model.require_appearance().initializers)
    if not mask.array.any():
        if is_trusted:
            raise InputError("the mask is empty. Give another, or leave it out.")
        return session.add(prompt) if may_search else result_of(mask, scan.grid, scan, ())
    start: Shape | None
    if mean.topology.closed:
        centre = mask.grid.to_world(np.argwhere(mask.array).mean(axis=0))
        size = np.clip(np.cbrt(1000 * mask.millilitres / mean.volume), *_SIZES)
        start = model.stages[0].model.mean_at(MIRROR[:3, :3] @ centre if mirror else centre, size)
        start, own = start.mirrored() if mirror else start, Prompt(centre)
        own = own if is_trusted or not may_search else Prompt()
    elif tube := surface_on(model, mask, mirror):
        start, own = None, tube.topology.prompt(tube.points)
    else:
        raise InputError("the mask is no tube that this model's landmarks fit.")
    seed = own.seed if prompt.seed is None else prompt.seed
    prompt = Prompt(seed, prompt.contours or own.contours, prompt.points)
    return session.add(prompt, start=start)


def scored(
    recipe: Recipe,
    calibration: Arrays,
    member: ModelContents | None,
    scan: Volume,
    mask: Volume,
    own: Segmentation,
    *,
    mirror: bool,
) -> Segmentation:
    """A result that holds the given `mask`. `own` is the model's own, for the same structure."""
    if not recipe.quality.can("masks"):
        raise InputError(f"the quality estimator {recipe.quality.name} judges only its own fits.")
    if not mask.array.any():
        missed = own.patch and f"it is empty, but the model finds {own.patch.millilitres:.1f} ml"
        result = result_of(mask, scan.grid, scan, [missed] if missed else [])
        return replace(result, measures={**result.measures, "quality": 0.0}) if missed else result
    seen, other, opinion = (
        [scan, mask],
        own.patch or empty_mask(scan.grid),
        own.verdict or Verdict(),
    )
    if mirror:
        seen, other = [it.mirrored() for it in seen], other.mirrored()
        opinion = opinion.transformed(MIRROR)
    fit = Fit(seen[1], seen[0].grid, seen[0], second_opinion=(other, opinion))
    shape: Any = partial(surface_on, member, mask, mirror)
    result = result_of(mask, scan.grid, crop_round(scan, mask.grid.corners), ())
    return replace(result, shape=shape).judged(verdict_on(fit, recipe, calibration, mirror))
