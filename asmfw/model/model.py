"""A trained model, with the ways to use it."""

from os import PathLike
from typing import Any

from numpy.typing import ArrayLike

from asmfw import io
from asmfw.cohort.case import Case
from asmfw.display import Displayed
from asmfw.errors import about, expect
from asmfw.geometry.prompt import Prompt
from asmfw.io.sources import as_path
from asmfw.model.contents import ModelContents
from asmfw.model.model_file import read_model, write_model
from asmfw.model.segmentation import Segmentation
from asmfw.model.session import Session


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
        return cls(**vars(read_model(as_path(path))))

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
        mirror: bool = False,
        series: str | None = None,
    ) -> Segmentation:
        """Segment one scan.

        Parameters
        ----------
        image : path, Volume, or a nibabel, ITK or SimpleITK image
        seed : (3,) array_like
            A point near the centre, in LPS mm.
        contours, points : path or (n, 3) arrays
            Closed outlines, and boundary points, in LPS mm. The result passes through them.
        mirror : bool
            For the side that the training rows mirrored.
        series : str
            The UID of one series in a DICOM folder.

        Examples
        --------
        >>> model.segment(scan, seed=case.seed).status
        'ok'
        """
        session = self.session(image, mirror=mirror, series=series)
        return session.fit(seed=seed, contours=contours, points=points)

    def segment_case(self, case: Case) -> Segmentation:
        """Segment a cohort's row with its own prompts. Its label is never opened."""
        expect(case, Case, "Model.segment takes a scan.")
        with about(f"case {case.id}"):
            return self.segment_with(case.read_image(), case.read_prompt(), mirror=case.mirror)

    def segment_with(self, image: Any, prompt: Prompt, *, mirror: bool = False) -> Segmentation:
        """As :meth:`segment`, for a prompt that is already read."""
        return self.session(image, mirror=mirror).add(prompt)

    def __repr__(self) -> str:
        name, shapes = self.recipe.name if self.recipe else "imported", self.shape_model
        return (
            f"<Model {name}: {len(self.training)} cases, {len(shapes.mean.points)} landmarks, "
            f"{len(shapes.variances)} modes>"
        )
