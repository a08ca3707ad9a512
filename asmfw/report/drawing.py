"""A case's picture: grey pixels under lines and lettering that stay sharp at any size."""

import base64
import io
import json
import zlib
from dataclasses import dataclass
from html import escape
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from PIL.Image import Image

BACKGROUND = "#0b0d10"
PENS = {
    "gap": (BACKGROUND, 6.0),
    "grid": ("#39414b", 1.5),
    "scale": ("#ffffff", 3.0),
    "reference": ("#38c8ff", 3.2),
    "result": ("#ffb020", 3.2),
}
"""Colour and width. The two outlines differ for every kind of colour vision."""

_LETTERING = 22
_OVERSAMPLING = 3


class Line(NamedTuple):
    pen: str
    steps: list[int]
    """x and y of the first point, then of each step from there, which compresses well."""


class Label(NamedTuple):
    x: int
    y: int
    text: str
    """Centred on (x, y)."""


@dataclass(frozen=True)
class Picture:
    """Lengths are in drawing units, from the top left. One view of an organ is 400 across."""

    width: int
    height: int
    pixels_width: int
    """The pixels are stretched over this much of the width, and all of the height."""
    pixels: bytes
    """A JPEG file."""
    lines: tuple[Line, ...]
    labels: tuple[Label, ...]

    def to_bytes(self) -> bytes:
        drawn = [self.width, self.height, self.pixels_width, self.lines, self.labels]
        return zlib.compress(json.dumps(drawn, separators=(",", ":")).encode()) + self.pixels

    @classmethod
    def from_bytes(cls, data: bytes) -> "Picture":
        stream = zlib.decompressobj()
        width, height, pixels_width, lines, labels = json.loads(stream.decompress(data))
        lines, labels = tuple(Line(*it) for it in lines), tuple(Label(*it) for it in labels)
        return cls(width, height, pixels_width, stream.unused_data, lines, labels)

    def svg(self) -> str:
        """An element for a page. It needs no style sheet."""
        paths = dict.fromkeys(PENS, "")
        for pen, steps in self.lines:
            path = "M{:d} {:d}l" + "{:d} " * (len(steps) - 2)
            paths[pen] += path.format(*steps).replace(" -", "-")
        lines = "".join(
            f'<path class="{pen}" stroke="{colour}" stroke-width="{width}" d="{paths[pen]}"/>'
            for pen, (colour, width) in PENS.items()
            if paths[pen]
        )
        labels = "".join(
            f'<text x="{x:d}" y="{y + _LETTERING // 3:d}">{escape(text)}</text>'
            for x, y, text in self.labels
        )
        return (
            f'<svg viewBox="0 0 {self.width:d} {self.height:d}" role="img" '
            f'aria-label="The result, outlined on the scan" style="background:{BACKGROUND}">'
            f'<image width="{self.pixels_width:d}" height="{self.height:d}" '
            'preserveAspectRatio="none" '
            f'href="data:image/jpeg;base64,{base64.b64encode(self.pixels).decode()}"/>'
            f'<g fill="none" stroke-linejoin="round">{lines}</g>'
            f'<g font-family="sans-serif" font-size="{_LETTERING}" text-anchor="middle" '
            f'fill="#fff" stroke="#000" stroke-width="3" paint-order="stroke">{labels}</g></svg>'
        )

    def image(self) -> "Image":
        """One pixel for each drawing unit."""
        import numpy as np
        from PIL import Image, ImageDraw, ImageFont

        zoom = _OVERSAMPLING  # Pillow's lines are not antialiased.
        canvas = Image.new("RGB", (zoom * self.width, zoom * self.height), BACKGROUND)
        with Image.open(io.BytesIO(self.pixels), formats=["JPEG"]) as grey:
            size = (zoom * self.pixels_width, canvas.height)
            canvas.paste(grey.resize(size, Image.Resampling.BICUBIC))
        draw = ImageDraw.Draw(canvas)
        for pen, steps in sorted(self.lines, key=lambda line: list(PENS).index(line.pen)):
            points = zoom * np.reshape(steps, (-1, 2)).cumsum(axis=0)
            colour, width = PENS[pen]
            draw.line(points.ravel().tolist(), colour, round(0.75 * zoom * width), joint="curve")
        font = ImageFont.load_default(0.8 * zoom * _LETTERING)
        for x, y, text in self.labels:
            place = (zoom * x, zoom * y)
            draw.text(place, text, "white", font, "mm", stroke_width=zoom, stroke_fill="black")
        return canvas.reduce(zoom)
