"""Contact sheets: crops, photos with boxes and pictures of HOG, in titled strips.

Sizes are in hundredths of an inch.
"""

import unicodedata
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from matplotlib.figure import Figure
from matplotlib.image import AxesImage
from PIL import Image, ImageDraw

from fec_lib.fonts import font_families
from fec_lib.scenes.crops import CROP, DENSITY
from fec_lib.scenes.features.hog import DIRECTIONS, cell_maps
from fec_lib.scenes.recipes import SceneRecipe

_GAP, _GUTTER = 4, 20  # between thumbnails, and between columns of strips
_LINE = 19  # the height of a line of text
_NARROWEST = 640  # so that a title has room
_TITLE_POINTS, _NOTE_POINTS = 9.5, 8
_LETTER = 0.8  # about the width of one, for each point of its size
_HOG_CELL, _HOG_STROKE = 48, 4  # pixels, before the picture is resized


class Thumbnail(NamedTuple):
    """A picture from `crop`, `in_context` or `framed`, and a few words to go under it."""

    image: Image.Image
    note: str = ""


class Strip(NamedTuple):
    """Thumbnails side by side, under a title."""

    title: str
    thumbnails: Sequence[Thumbnail]


class _Canvas(AxesImage):
    """An image that Pillow resizes. matplotlib would do it in floats, which is most of the time that a sheet takes."""

    def make_image(self, renderer: Any, magnification: float = 1.0, unsampled: bool = False) -> Any:
        box = self.get_window_extent(renderer)
        is_zoomed = box.width > self.axes.bbox.width + 1
        if unsampled or is_zoomed or magnification != 1:
            return super().make_image(renderer, magnification, unsampled)
        size = max(1, round(box.width)), max(1, round(box.height))
        pixels = Image.fromarray(np.asarray(self.get_array())).resize(size).convert("RGBA")
        return np.asarray(pixels)[::-1].copy(), round(box.x0), round(box.y0), None  # the bottom row comes first


def sheet(strips: Sequence[Strip], columns: int = 1) -> Figure:
    """Strips in reading order. They are pasted into one image, as an axes for each thumbnail would take seconds."""
    spans = [sum(image.width // DENSITY + _GAP for image, _ in strip.thumbnails) for strip in strips]
    width = max(*spans, _NARROWEST // columns)
    pasted, texts, top = [], [], 0
    for start in range(0, len(strips), columns):
        bottom = top + _LINE
        for column, (title, thumbnails) in enumerate(strips[start : start + columns]):
            left = column * (width + _GUTTER)
            texts.append((left, top + 2, title, width, _TITLE_POINTS, "black"))
            for image, note in thumbnails:
                across, down = image.width // DENSITY, image.height // DENSITY
                pasted.append((image, (DENSITY * left, DENSITY * (top + _LINE))))
                below = top + _LINE + down
                if note:
                    texts.append((left, below + 2, note, across, _NOTE_POINTS, "#444444"))
                    below += _LINE
                left, bottom = left + across + _GAP, max(bottom, below)
        top = bottom + 2 * _GAP

    whole = columns * (width + _GUTTER) - _GUTTER
    canvas = Image.new("RGB", (DENSITY * whole, DENSITY * top), "white")
    for image, corner in pasted:
        canvas.paste(image, corner)
    figure = Figure(figsize=(whole / 100, top / 100), dpi=100 * DENSITY)
    axes = figure.add_axes((0, 0, 1, 1))
    axes.set_axis_off()
    axes.set(xlim=(0, whole), ylim=(top, 0))
    axes.add_image(_Canvas(axes, data=np.asarray(canvas), extent=(0, whole, top, 0), origin="upper"))
    for x, y, text, room, points, colour in texts:
        line = short(text, int(room / (_LETTER * points)))
        axes.text(x, y, line, size=points, color=colour, va="top", parse_math=False, family=font_families())
    return figure


def short(name: object, length: int = 28) -> str:
    """One printable line, shortened in the middle, since long names often differ only at one end.

    A wide letter, as in Chinese, counts twice.

    >>> short("a_very_long_name_2", 9), short("图书馆的阅览室", 9)
    ('a_ve…me_2', '图书…览室')
    """
    text = "".join(letter if letter.isprintable() else " " for letter in str(name))
    widths = np.array([1 + (unicodedata.east_asian_width(letter) in "WF") for letter in text])
    if widths.sum() <= length:
        return text
    head = np.count_nonzero(widths.cumsum() <= length // 2)
    tail = np.count_nonzero(widths[::-1].cumsum() <= (length - 1) // 2)
    return text[:head] + "…" + text[len(text) - tail :]


def hog_picture(crops: Sequence[Image.Image], cells: int, side: int = CROP) -> Image.Image:
    """The mean HOG of square crops: in each cell, a stroke along each direction of edge, as bright as it is strong."""
    one_window = SceneRecipe("one window", smallest_patch=300, short_side=300, patch_sizes=1, window_cells=cells)
    channels = np.mean([cell_maps(np.asarray(image), one_window)[0] for image in crops], axis=0)
    # After the directions with a sign come half as many without, which is what a stroke can show.
    strengths = channels[..., DIRECTIONS : DIRECTIONS * 3 // 2] ** 2
    strengths /= max(strengths.max(), 0.01)
    picture = Image.new("RGB", (cells * _HOG_CELL, cells * _HOG_CELL))
    pen = ImageDraw.Draw(picture)
    weakest_first = np.unravel_index(np.argsort(strengths, axis=None), strengths.shape)
    for row, column, turn in zip(*weakest_first):
        angle = 2 * np.pi * turn / DIRECTIONS  # of the gradient, which crosses the edge
        middle = np.array([column, row]) + 0.5
        reach = 0.47 * np.array([-np.sin(angle), np.cos(angle)])
        ends = _HOG_CELL * np.r_[middle - reach, middle + reach]
        grey = int(255 * strengths[row, column, turn])
        pen.line(ends.tolist(), fill=(grey, grey, grey), width=_HOG_STROKE)
    return picture.resize((DENSITY * side, DENSITY * side), Image.Resampling.LANCZOS)
