"""Contact sheets: crops, photos with boxes and pictures of HOG, in titled strips."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
from matplotlib.figure import Figure
from PIL import Image, ImageDraw, ImageOps

from fec_lib.scenes.features.hog import DIRECTIONS, cell_maps
from fec_lib.scenes.photos.decoding import Photo, read_photo
from fec_lib.scenes.recipes import RECIPES

COLOURS = ("#ffd400", "#00d0ff", "#ff4fa3", "#5cff5c", "#ff8a00", "#b78cff")
CROP = 72
_GAP, _LINE, _DPI = 4, 19, 100
_RECOGNISABLE = 0.23  # of the photo's short side
_LETTER = 6.5  # about the width of one, in pixels


class Thumbnail(NamedTuple):
    image: Image.Image
    note: str = ""


class Strip(NamedTuple):
    title: str
    thumbnails: Sequence[Thumbnail]


def sheet(strips: Sequence[Strip], columns: int = 1) -> Figure:
    """Strips in reading order. They are pasted into one image, as an axes for each tile would take seconds."""
    spans = [sum(tile.image.width + _GAP for tile in strip.thumbnails) for strip in strips]
    width, gutter = max(*spans, 640 // columns), 5 * _GAP
    pasted, texts, top = [], [], 0
    for start in range(0, len(strips), columns):
        bottom = top + _LINE
        for column, (title, thumbnails) in enumerate(strips[start : start + columns]):
            left = column * (width + gutter)
            texts.append((left, top + 2, short(title, int(width / _LETTER / 1.15)), 9.5, "black"))
            for image, note in thumbnails:
                pasted.append((image, (left, top + _LINE)))
                below = top + _LINE + image.height
                texts.append((left, below + 2, short(note, int(image.width / _LETTER)), 8, "#444444"))
                left, bottom = left + image.width + _GAP, max(bottom, below + (_LINE if note else 0))
        top = bottom + 2 * _GAP
    canvas = Image.new("RGB", (columns * (width + gutter) - gutter, top), "white")
    for image, corner in pasted:
        canvas.paste(image, corner)
    figure = Figure(figsize=(canvas.width / _DPI, canvas.height / _DPI), dpi=_DPI)
    axes = figure.add_axes((0, 0, 1, 1))
    axes.set_axis_off()
    axes.imshow(canvas, interpolation="nearest")
    for x, y, text, size, colour in texts:
        axes.text(x, y, text, size=size, color=colour, va="top", parse_math=False)
    return figure


def short(name: object, length: int = 28) -> str:
    """One printable line, shortened in the middle, since long names often differ only at one end.

    >>> short("a_very_long_name_2", 9)
    'a_ve…me_2'
    """
    text = "".join(letter if letter.isprintable() else " " for letter in str(name))
    return text if len(text) <= length else text[: length // 2] + "…" + text[len(text) - (length - 1) // 2 :]


def opened(photo: Photo | Image.Image) -> Image.Image:
    return photo if isinstance(photo, Image.Image) else read_photo(photo, 300)


def crop(photo: Photo | Image.Image, box: np.ndarray, colour: str | None = None, side: int = CROP) -> Image.Image:
    """A box, given as fractions of the photo, as a square with an optional frame."""
    image = opened(photo)
    left, top, right, bottom = box.astype(float).clip(0, 1) * np.tile(image.size, 2)
    square = image.resize((side, side), Image.Resampling.BICUBIC, (left, top, right, bottom))
    return _edged(square, colour)


def in_context(photo: Photo | Image.Image, box: np.ndarray, colour: str | None = None, side: int = CROP) -> Image.Image:
    """Like `crop`, but a box too small to be recognised alone is outlined amid its faded surroundings."""
    image, size = opened(photo), box[2:] - box[:2]
    if size.max() >= _RECOGNISABLE:
        return crop(image, box, colour, side)
    start = (box[:2] - size / 2).clip(0, 1 - 2 * size)
    view = crop(image, np.r_[start, start + 2 * size], side=side)
    picture = Image.blend(view, Image.new("RGB", view.size, "white"), 0.35)
    left, top, right, bottom = np.rint((box - np.tile(start, 2)) / np.tile(2 * size, 2) * side).astype(int).tolist()
    picture.paste(view.crop((left, top, right, bottom)), (left, top))
    ImageDraw.Draw(picture).rectangle((left, top, right - 1, bottom - 1), outline="black")
    return _edged(picture, colour)


def framed(
    photo: Photo | Image.Image, height: int, boxes: Iterable[np.ndarray] = (), colours: Sequence[str] = COLOURS
) -> Image.Image:
    """The whole photo on a 4:3 mount, with its boxes. The first is drawn on top."""
    image, mount = opened(photo), Image.new("RGB", (height * 4 // 3, height), "#f0f0f0")
    scale = min(mount.width / image.width, height / image.height)
    image = image.resize((max(1, round(image.width * scale)), max(1, round(image.height * scale))))
    pen, width = ImageDraw.Draw(image), 2 + height // 300
    for box, colour in reversed(list(zip(boxes, colours))):
        corners = (box * (np.tile(image.size, 2) - 1)).tolist()
        pen.rectangle(corners, outline="black", width=width + 1)
        pen.rectangle(corners, outline=colour, width=width)
    mount.paste(image, ((mount.width - image.width) // 2, (height - image.height) // 2))
    return mount


def hog_picture(crops: Sequence[Image.Image], cells: int, side: int = CROP) -> Image.Image:
    """The mean HOG of square crops: in each cell, a stroke along each direction of edge, as bright as it is strong."""
    whole = RECIPES["paper"].override(smallest_patch=RECIPES["paper"].short_side, patch_sizes=1, window_cells=cells)
    strengths = np.mean([cell_maps(np.asarray(image), whole)[0] for image in crops], axis=0)
    strengths = strengths[..., DIRECTIONS : DIRECTIONS * 3 // 2] ** 2
    strengths /= max(strengths.max(), 0.01)
    cell = 32
    picture = Image.new("RGB", (cells * cell, cells * cell))
    pen = ImageDraw.Draw(picture)
    for row, column, turn in zip(*np.unravel_index(np.argsort(strengths, axis=None), strengths.shape)):
        angle = 2 * np.pi * turn / DIRECTIONS  # of the gradient, which crosses the edge
        middle, reach = np.array([column, row]) + 0.5, 0.47 * np.array([-np.sin(angle), np.cos(angle)])
        ends = cell * np.r_[middle - reach, middle + reach]
        pen.line(ends.tolist(), fill=(int(255 * strengths[row, column, turn]),) * 3, width=3)
    return picture.resize((side, side), Image.Resampling.LANCZOS)


def _edged(square: Image.Image, colour: str | None) -> Image.Image:
    return ImageOps.expand(ImageOps.crop(square, 3), 3, colour) if colour else square
