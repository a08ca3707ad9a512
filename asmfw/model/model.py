"""A trained model, with the ways to use it."""

from collections.abc import Mapping
from functools import cached_property
from os import PathLike
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from asmfw import io
from asmfw.arrays import Array, Arrays
from asmfw.cohort.case import Case
from asmfw.cohort.structures import Structure
from asmfw.display import Displayed
from asmfw.errors import InputError, about, expect, suggestion
from asmfw.geometry.prompt import Prompt
from asmfw.geometry.volume import Volume
from asmfw.io.sources import as_path
from asmfw.model import given
from asmfw.model.contents import OUT_OF_FOLD_DICE, CompositeContents, ModelContents
from asmfw.model.model_file import read_model, write_model
from asmfw.model.segmentation import Segmentation
from asmfw.model.session import Session, prompt_of
from asmfw.model.structures import as_layer, joined, segment_structures, without_overlaps
from asmfw.plugin.recipe import Recipe


class Model(ModelContents, Displayed):
    """Immutable. One trained from labels alone, or imported, has no stages and cannot segment.

    Examples
    --------
    >>> model
    <Model spiegel-cssd: 4 cases, 300 landmarks, 3 modes>
    >>> model.save("kidney.asm")
    >>> asmfw.Model.load("kidney.asm").training[0].id
    'kidney_001'
    """

    @classmethod
    def load(cls, path: str | PathLike[str]) -> "Model":
        """Open a model file, and the table of its cases if that lies beside it. Nothing is run."""
        stored = read_model(as_path(path))
        return cls(**vars(stored)) if isinstance(stored, ModelContents) else CompositeModel(stored)

    @property
    def structures(self) -> tuple[Structure, ...]:
        """What it segments. A model that was trained without `structures` has one."""
        return (Structure("structure"),)

    @property
    def members(self) -> Mapping[str, "Model"]:
        """Each structure's own model, by name. One that fits no shape model is missing."""
        return {self.structures[0].name: self}

    @property
    def out_of_fold_dice(self) -> dict[str, Array]:
        """For each structure, the Dice of training cases when they were segmented as new ones.

        Those fits had less to learn from than the model, so it usually does a little better.
        """
        known = {name: it.get(OUT_OF_FOLD_DICE, ()) for name, it in self._calibrations.items()}
        return {name: np.asarray(it) for name, it in known.items() if len(it)}

    @property
    def _calibrations(self) -> Mapping[str, Arrays]:
        return {name: it.calibration for name, it in self.members.items()}

    def __getitem__(self, name: str) -> "Model":
        """One structure's own model, as the functions of `stats` and `exchange` take it."""
        if (name := str(name)) in self.members:
            return self.members[name]
        if any(name == it.name for it in self.structures):
            raise InputError(f"{name} has no shape model: its labels were too few or too unlike.")
        raise InputError(f"the model has no structure '{name}'. {suggestion(name, self.members)}")

    def save(self, path: str | PathLike[str], *, overwrite: bool = False) -> None:
        """Write the model, and beside it ``PATH.cases.csv`` with the ids, subjects and covariates.

        A table that a person has changed is replaced only with `overwrite`.
        """
        write_model(self, as_path(path), overwrite=overwrite)

    def session(self, image: Any, *, mirror: bool = False, series: str | None = None) -> Session:
        """Open a scan, to segment and correct it step by step."""
        return Session(self, io.read_volume(image, series=series), mirror=mirror)

    def segment(
        self,
        image: Any,
        *,
        seed: ArrayLike | None = None,
        contours: Any = None,
        points: Any = None,
        mask: Any = None,
        mirror: bool = False,
        series: str | None = None,
    ) -> Segmentation:
        """Segment one scan.

        Parameters
        ----------
        image : path, Volume, or a nibabel, ITK or SimpleITK image
            For a model of several channels, a list of them.
        seed : (3,) array_like
            A point near the centre, in LPS mm.
        contours, points : path or (n, 3) arrays
            Closed outlines, and boundary points, in LPS mm. The result passes through them.
        mask : path or image
            A rough mask to start from, such as another tool's. The result need not follow it.
        mirror : bool
            For the side that the training rows mirrored.
        series : str
            The UID of one series in a DICOM folder.

        Examples
        --------
        >>> model.segment(scan, seed=case.seed).status
        'ok'
        """
        channels, prompt = _channels(image, series), prompt_of(seed, contours, points)
        if mask is None:
            return self.segment_with(channels, prompt, mirror=mirror)
        case = Case("given", channels[0], mask, mirror=mirror)
        masks = given.given_masks(case, self.structures, channels[0].grid)
        return self._segment_from(channels, masks, prompt, mirror)

    def score(
        self,
        image: Any,
        mask: Any,
        *,
        value: str | int | None = None,
        structures: Any = None,
        mirror: bool = False,
        series: str | None = None,
    ) -> Segmentation:
        """Judge a mask that was made elsewhere. The result holds that mask, with its status,
        its predicted Dice and a surface in correspondence.

        Parameters
        ----------
        image, mirror, series
            As in :meth:`segment`.
        mask : path or image
        value : int or str, optional
            For a model of one structure, its value in the mask. By default, all but zero.
        structures : str or dict, optional
            For a model of several, their values in the mask, as in "liver=5,spleen=1". By
            default they are those of the training labels.

        Examples
        --------
        >>> model.score(scan, label).status
        'ok'
        """
        first, *further = _channels(image, series)
        case = Case("given", first, mask, value=value, mirror=mirror, channels=further)  # type: ignore[arg-type]
        return self.score_case(case, structures=structures)

    def score_case(self, case: Case, *, structures: Any = None) -> Segmentation:
        """As :meth:`score`, for a cohort's row and its label."""
        self.require_appearance()
        with about(f"case {case.id}"):
            wanted = given.as_given(self.structures, structures, case.value)
            channels = self.read_scan(case)
            masks = given.given_masks(case, wanted, channels[0].grid)
            return self._score(channels, masks, case.read_prompt(), case.mirror)

    def _segment_from(
        self, channels: list[Volume], masks: Mapping[str, Volume], prompt: Prompt, mirror: bool
    ) -> Segmentation:
        (mask,), scan = masks.values(), _only(channels)
        return given.fitted_from(self, scan, mask, prompt, mirror=mirror, is_trusted=True)

    def _score(
        self, channels: list[Volume], masks: Mapping[str, Volume], prompt: Prompt, mirror: bool
    ) -> Segmentation:
        if not masks:
            raise InputError("its `labelled` leaves out the model's structure.")
        (mask,), scan, recipe = masks.values(), channels[0], self.require_appearance()
        own = given.fitted_from(self, scan, mask, prompt, mirror=mirror, is_trusted=False)
        return given.scored(recipe, self.calibration, self, scan, mask, own, mirror=mirror)

    def segment_case(self, case: Case) -> Segmentation:
        """Segment a cohort's row with its own prompts. Its label is never opened."""
        expect(case, Case, "Model.segment takes a scan.")
        with about(f"case {case.id}"):
            return self.segment_with(self.read_scan(case), case.read_prompt(), mirror=case.mirror)

    def segment_with(self, image: Any, prompt: Prompt, *, mirror: bool = False) -> Segmentation:
        """As :meth:`segment`, for a prompt that is already read."""
        scan = _only(image) if isinstance(image, list) else image
        return self.session(scan, mirror=mirror).add(prompt)

    def read_scan(self, case: Case) -> list[Volume]:
        """The channels of a case that this model reads."""
        return [case.read_image()]

    def __repr__(self) -> str:
        name, shapes = self.recipe.name if self.recipe else "imported", self.shape_model
        return (
            f"<Model {name}: {len(self.training)} cases, {len(shapes.mean.points)} landmarks, "
            f"{len(shapes.variances)} modes>"
        )


def _channels(image: Any, series: str | None) -> list[Volume]:
    first, *further = image if isinstance(image, list | tuple) and image else [image]
    return [io.read_volume(first, series=series), *map(io.read_volume, further)]


def _only(channels: list[Volume]) -> Volume:
    if channels[1:]:
        raise InputError("this model reads one channel. Give it the first alone.")
    return channels[0]


def _of_the_only_structure(name: str) -> Any:
    def read(model: Model) -> Any:
        if len(model.structures) > 1:
            names = ", ".join(it.name for it in model.structures)
            first = model.structures[0].name
            raise InputError(f"this model has {names}. Take one of them, as in model['{first}'].")
        return getattr(model[model.structures[0].name], name)

    return property(read)


class CompositeModel(Model):
    """A model of named structures. What is said of one structure is read from its only one."""

    shape_model, training, correspondence, initializers, stages, calibration = map(
        _of_the_only_structure,
        ("shape_model", "training", "correspondence", "initializers", "stages", "calibration"),
    )
    contents: CompositeContents
    recipe: Recipe

    def __init__(self, contents: CompositeContents) -> None:
        vars(self).update(contents=contents, recipe=contents.recipe)

    @property
    def structures(self) -> tuple[Structure, ...]:
        return tuple(self.contents.structures)

    @cached_property
    def members(self) -> Mapping[str, Model]:
        return {name: Model(**it.fields()) for name, it in self.contents.members.items()}

    @property
    def _calibrations(self) -> Mapping[str, Arrays]:
        return self.contents.calibrations or super()._calibrations

    def require_appearance(self) -> Recipe:
        if not self.contents.segmenter:
            for member in self.members.values():
                member.require_appearance()
        return self.recipe

    def save(self, path: str | PathLike[str], *, overwrite: bool = False) -> None:
        write_model(self.contents, as_path(path), overwrite=overwrite)

    def session(self, image: Any, *, mirror: bool = False, series: str | None = None) -> Session:
        raise InputError("a session corrects one structure of an organ or tube model, not this.")

    def read_scan(self, case: Case) -> list[Volume]:
        return case.read_channels() if self.contents.channels > 1 else [case.read_image()]

    def segment_with(self, image: Any, prompt: Prompt, *, mirror: bool = False) -> Segmentation:
        self.require_appearance()
        channels = [io.read_volume(it) for it in (image if isinstance(image, list) else [image])]
        return segment_structures(self.contents, channels, prompt, mirror=mirror)

    def _segment_from(
        self, channels: list[Volume], masks: Mapping[str, Volume], prompt: Prompt, mirror: bool
    ) -> Segmentation:
        scan, recipe = channels[0], self.require_appearance()
        start = given.label_map(self.structures, masks, scan.grid)
        if not start.array.any():
            raise InputError("the mask has none of the model's structures.")
        if recipe.segmenter:
            return segment_structures(self.contents, channels, prompt, mirror=mirror, start=start)
        masks = given.with_contents(self.structures, masks)
        prompt = prompt if len(masks) == 1 else Prompt()
        fitted = {
            name: given.fitted_from(
                it, scan, masks[name], prompt, mirror=mirror, is_trusted=masks[name].array.any()
            )
            for name, it in self.members.items()
        }
        return without_overlaps(self.structures, fitted, scan)

    def _score(
        self, channels: list[Volume], masks: Mapping[str, Volume], prompt: Prompt, mirror: bool
    ) -> Segmentation:
        scan, recipe, members = channels[0], self.recipe, self.members
        own = self.segment_with(channels, Prompt(), mirror=mirror) if recipe.segmenter else None
        prompt = prompt if len(self.structures) == 1 else Prompt()

        def scored(structure: Structure) -> Segmentation:
            name = structure.name
            if name not in masks:
                return Segmentation("absent", scan.grid, "the masks do not cover this structure.")
            if own is None:
                whole = given.with_contents([structure], masks)
                result = members[name]._score(channels, whole, prompt, mirror)
                return as_layer(result, masks[name]) if structure.around else result
            calibration = self._calibrations.get(name, {})
            return given.scored(
                recipe, calibration, members.get(name), scan, masks[name], own[name], mirror=mirror
            )

        results = {it.name: scored(it) for it in self.structures}
        return joined(self.structures, results, given.label_map(self.structures, masks, scan.grid))

    def fingerprinted(self) -> Any:
        return self.contents

    def __repr__(self) -> str:
        return f"<Model {self.recipe.name}: {', '.join(it.name for it in self.structures)}>"
