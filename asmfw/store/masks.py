"""Masks that were segmented into a store."""

from asmfw.cohort.catalogue import MASK_SUFFIX, MASKS, existing_store
from asmfw.errors import InputError
from asmfw.geometry.volume import Volume
from asmfw.io import stored_volumes
from asmfw.io.sources import PathLike


def open_mask(place: PathLike, case_id: str) -> Volume:
    """A mask that was segmented into a store, on its scan's grid. Its array is lazy.

    Examples
    --------
    >>> _ = asmfw.segment_cohort(model, [case], "study.zarr")
    >>> asmfw.dice(asmfw.open_mask("study.zarr", case.id), result) > 0.99
    True
    """
    store, name = existing_store(place), f"{MASKS}/{case_id}{MASK_SUFFIX}"
    if (digest := stored_volumes.whole_digest(store / name)) is None:
        raise InputError(
            f"{store / name}: there is no such mask, or it has been changed since it was "
            f"written. See {MASKS}/results.csv."
        )
    return stored_volumes.StoredVolume(store, name, digest).open()
