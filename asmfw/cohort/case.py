"""One structure in one scan, as references that are cheap to send to a worker."""

from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from asmfw import io
from asmfw.errors import InputError, about
from asmfw.geometry.prompt import Prompt
from asmfw.geometry.volume import Volume
from asmfw.io.digests import digest_of, names_digests
from asmfw.io.labelling import value_text
from asmfw.io.sources import Source, is_path

SOURCES = ("image", "label", "contours", "points")


@dataclass(frozen=True)
class Case:
    """A row of a manifest. Everything is read as it is stored: no method applies `mirror`.

    Parameters
    ----------
    id : str
        Names the case's output files.
    image, label : path or image, optional
        As `read_volume` and `io.read_label` take them.
    seed : (3,) array, optional
        A point near the structure's centre, in LPS millimetres.
    contours, points : path or arrays, optional
        As `io.read_contours` and `io.read_points` take them.

    Examples
    --------
    >>> left = asmfw.Case("007_left", scan, label, value=1, mirror=True, covariates={"age": 61})
    >>> left.subject, left.read_label().array.dtype.name
    ('007_left', 'bool')
    """

    id: str
    image: Source = None
    label: Source = None
    """Anything that `io.read_label` takes."""
    series: str | None = None
    """The UID of the image's series in a DICOM folder."""
    value: str | None = None
    """The structure's label value or segment name, or several joined by ``+``."""
    mirror: bool = False
    subject: str = ""
    """Cases of one subject stay in one fold. By default, the id."""
    seed: tuple[float, float, float] | None = None
    contours: Source = None
    points: Source = None
    covariates: Mapping[str, str] = field(default_factory=dict, hash=False)
    channels: Sequence[Source] = ()
    """Further images of the same patient, in the same coordinates."""
    labelled: str | None = None
    """The structures that the label covers, joined by ``+``. By default, all."""

    def __post_init__(self) -> None:
        with self._named():
            if not isinstance(self.covariates, Mapping):
                raise InputError("`covariates` is a dict, from a column's name to its value.")
            if isinstance(self.mirror, str):  # "false" would count as true.
                raise InputError("`mirror` is True or False, not text.")
            seed = None if self.seed is None else Prompt(seed=np.asarray(self.seed)).seed
        channels: Any = (
            self.channels if isinstance(self.channels, list | tuple) else [self.channels]
        )
        tidied: dict[str, object] = {
            "id": str(self.id),
            "value": None if self.value is None else value_text(self.value) or None,
            "mirror": bool(self.mirror),
            "channels": tuple(Path(it).absolute() if is_path(it) else it for it in channels),
            "labelled": None if self.labelled is None else value_text(self.labelled) or None,
            "subject": str(self.id if self.subject in (None, "") else self.subject),
            "seed": None if seed is None else tuple(seed.tolist()),
            "covariates": {name: str(value) for name, value in self.covariates.items()},
        }
        for name in SOURCES:
            # A worker need not share our working directory.
            if is_path(source := getattr(self, name)):
                tidied[name] = Path(source).absolute()
        for name, value in tidied.items():
            object.__setattr__(self, name, value)

    def read_image(self) -> Volume:
        with self._named():
            return io.read_volume(self._required("image"), series=self.series)

    def read_channels(self) -> list[Volume]:
        """The image, and the further channels."""
        with self._named():
            return [self.read_image(), *map(io.read_volume, self.channels)]

    def read_label(self) -> Volume:
        """The structure as a boolean mask, trimmed to its block of the label's own lattice."""
        with self._named():
            label = self._required("label")
            return io.read_label(label, self.value, scan=self.image, series=self.series)

    def read_prompt(self) -> Prompt:
        with self._named():
            return Prompt(
                seed=None if self.seed is None else np.array(self.seed),
                contours=() if self.contours is None else io.read_contours(self.contours),
                points=np.empty((0, 3)) if self.points is None else io.read_points(self.points),
            )

    def input_key(self) -> str:
        """A digest of all that segmenting this case depends on. The label is not opened."""
        with self._named():
            image = None if self.image is None else io.digest(self.image, series=self.series)
            prompts = [None if s is None else io.digest(s) for s in (self.contours, self.points)]
            prompts += map(io.digest, self.channels)
        return digest_of(self.id, image, self.series, self.mirror, self.seed, prompts)

    def key(self) -> str:
        """A digest of all that training on this case, or scoring it, depends on."""
        with self._named():
            label = None if self.label is None else io.digest(self.label)
            names = [*names_digests(self.label), *filter(None, [self.labelled])]
        return digest_of(self.input_key(), label, self.value, self.subject, self.covariates, *names)

    def files(self) -> list[Path]:
        """The files and DICOM folders that the case names."""
        sources = (*(getattr(self, name) for name in SOURCES), *self.channels)
        return [source for source in sources if isinstance(source, Path)]

    def _required(self, name: str) -> Source:
        if (source := getattr(self, name)) is None:
            raise InputError(f"it has no {name}. Fill in its `{name}` column.")
        return source

    def _named(self) -> AbstractContextManager[None]:
        return about(f"case {self.id}")
