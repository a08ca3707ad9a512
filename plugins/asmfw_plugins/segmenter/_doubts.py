"""Why to look at a structure: it is unlike those in training, or the network is unsure."""

from collections.abc import Sequence

from asmfw import Volume
from asmfw_plugins.segmenter._plan import Plan
from asmfw_plugins.segmenter._prediction import Found
from asmfw_plugins.segmenter._survey import at_the_edge, is_ct

_SIZE_MARGIN = 1.6
_UNSURE = 2.2  # Times the doubt that it had of its own training scans.
_APART = 0.25


def doubts(
    plan: Plan, found: Found, classes: Volume, channels: Sequence[Volume]
) -> list[list[str]]:
    is_cut = at_the_edge(classes, channels[0].grid, plan.structures)
    is_other_kind = any(
        is_ct(it) != window.any() for it, window in zip(channels, plan.windows, strict=True)
    )
    reasons: list[list[str]] = []
    for n, (volume, (least, _, most)) in enumerate(zip(found.volumes, plan.volumes, strict=True)):
        own = ["the scan's grey values are of another kind than in training"] * is_other_kind
        reasons.append(own)
        if not volume:
            if plan.is_always_there[n] and least:
                own.append("it was not found, though every training scan has it")
            elif found.removed[n] * found.grid.voxel_volume > least / _SIZE_MARGIN:
                own.append("something like it lay far from its place, and was left out")
            continue
        places = found.grid.to_world(found.voxels[n][::10])
        if any(it.grid.contains(places).mean() < 0.5 for it in channels):
            own.append("one of the channels does not cover it")
        if not least / _SIZE_MARGIN <= volume <= most * _SIZE_MARGIN:
            sizes = f"{least / 1000:.3g} to {most / 1000:.3g} ml"
            own.append(f"it has {volume / 1000:.3g} ml, and those in training had {sizes}")
        if is_cut[n] and not plan.may_be_cut[n]:
            own.append("it is cut by the edge of the scan")
        if found.removed[n] > _APART * len(found.voxels[n]):
            own.append("a large piece that lay apart from it was left out")
        if 1 - found.certainty[n] > _UNSURE * (1 - plan.certainty[n]):
            own.append("the network is unsure of its outline")
    return reasons
