"""Boxes cut out of photos, or drawn on them.

A box is left, top, right and bottom, as fractions of the photo. Sizes are in hundredths of an inch of the figure.
"""

from collections.abc import Iterable, Sequence

import numpy as np
from PIL import Image, ImageDraw, ImageOps

from fec_lib.scenes.photos.decoding import Photo, read_photo

COLOURS = ("#ffd400", "#00d0ff", "#ff4fa3", "#5cff5c", "#ff8a00", "#b78cff")  # bright, to stand out on any photo
CROP = 72  # the side of a crop, unless another is asked for
DENSITY = 2  # pixels to a hundredth of an inch: 200 dpi, which prints well
_SHORT_SIDE = 400  # pixels that are kept of a large photo, so that a crop of a fifth of it is still sharp
_RECOGNISABLE = 0.23  # a box under this share of the photo's short side cannot be recognised alone
_FADE = 0.35  # how far the surroundings of such a box are blended towards white
_FRAME = 3 * DENSITY  # pixels of colour around a crop
_MOUNT = "#f0f0f0"


def opened(photo: Photo) -> Image.Image:
    """The upright photo in RGB, at a size fit for figures."""
    return read_photo(photo, _SHORT_SIDE)


def crop(photo: Photo, box: np.ndarray, colour: str | None = None, side: int = CROP) -> Image.Image:
    """A box as a square, with a frame if it has a colour."""
    image = _image(photo)
    left, top, right, bottom = box.astype(float).clip(0, 1) * np.tile(image.size, 2)
    square = image.resize((DENSITY * side, DENSITY * side), Image.Resampling.BICUBIC, (left, top, right, bottom))
    return _edged(square, colour)


def in_context(photo: Photo, box: np.ndarray, colour: str | None = None, side: int = CROP) -> Image.Image:
    """Like `crop`, but a box too small to be recognised alone is outlined amid its faded surroundings."""
    size = box[2:] - box[:2]
    if size.max() >= _RECOGNISABLE:
        return crop(photo, box, colour, side)
    # The view is twice as wide as the box, and slides inwards at the photo's edge.
    start = (box[:2] - size / 2).clip(0, 1 - 2 * size)
    view = crop(photo, np.r_[start, start + 2 * size], side=side)
    box_in_view = (box - np.tile(start, 2)) / np.tile(2 * size, 2)
    left, top, right, bottom = np.rint(box_in_view * view.width).astype(int).tolist()
    picture = Image.blend(view, Image.new("RGB", view.size, "white"), _FADE)
    picture.paste(view.crop((left, top, right, bottom)), (left, top))
    ImageDraw.Draw(picture).rectangle((left, top, right - 1, bottom - 1), outline="black", width=DENSITY)
    return _edged(picture, colour)


def framed(
    photo: Photo, height: int, boxes: Iterable[np.ndarray] = (), colours: Sequence[str] = COLOURS
) -> Image.Image:
    """The whole photo on a 4:3 mount, with its boxes. The first is drawn on top."""
    image = _image(photo)
    mount = Image.new("RGB", (DENSITY * (height * 4 // 3), DENSITY * height), _MOUNT)
    scale = min(mount.width / image.width, mount.height / image.height)
    image = image.resize((max(1, round(image.width * scale)), max(1, round(image.height * scale))))
    pen, width = ImageDraw.Draw(image), DENSITY * (2 + height // 300)
    for box, colour in reversed(list(zip(boxes, colours))):
        corners = (box * (np.tile(image.size, 2) - 1)).tolist()
        pen.rectangle(corners, outline="black", width=width + DENSITY)
        pen.rectangle(corners, outline=colour, width=width)
    mount.paste(image, ((mount.width - image.width) // 2, (mount.height - image.height) // 2))
    return mount


def _image(photo: Photo) -> Image.Image:
    """An image is taken to be `opened` already, as one photo often gives many crops."""
    return photo if isinstance(photo, Image.Image) else opened(photo)


def _edged(square: Image.Image, colour: str | None) -> Image.Image:
    return ImageOps.expand(ImageOps.crop(square, _FRAME), _FRAME, colour) if colour else square
