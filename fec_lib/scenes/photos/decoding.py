"""Photos as people save them, decoded to upright 8-bit RGB."""

import os
import warnings
from pathlib import Path

import numpy as np
from PIL import ExifTags, Image, UnidentifiedImageError

from fec_lib.errors import InputError

Photo = str | os.PathLike | np.ndarray

MAX_PIXELS = 300_000_000
MAX_ASPECT = 12
# Up to this size a JPEG is decoded whole, so that its pixels in any other format give exactly the same result.
EXACT_PIXELS = 4_000_000

_FORMATS = ("JPEG", "PNG", "GIF", "BMP", "PPM", "WEBP", "TIFF", "AVIF", "JPEG2000")
_UPRIGHT = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}

# Pillow refuses twice this number from the header alone. Its own default would refuse a 200-megapixel phone.
Image.MAX_IMAGE_PIXELS = MAX_PIXELS // 2
warnings.filterwarnings("ignore", category=Image.DecompressionBombWarning)
warnings.filterwarnings("ignore", module="PIL.TiffImagePlugin")  # remarks on damaged EXIF tags


class UnreadablePhoto(InputError):
    """A photo that cannot be used, with its name and the cause as `args`."""

    def __str__(self) -> str:
        return "{}: {}".format(*self.args)


def read_photo(photo: Photo, short_side: int) -> Image.Image:
    """The photo as upright 8-bit RGB, shrunk by a whole factor that leaves at least `short_side` pixels.

    An array is height x width, with 1 to 4 channels or none: 0 to 255, floats 0 to 1, or integers 0 to 65535.
    Transparent pixels become white.
    """
    if isinstance(photo, np.ndarray):
        image = _rgb(_from_array(photo, f"array of shape {photo.shape}"))
    elif isinstance(photo, str | os.PathLike):
        image = _from_file(os.fspath(photo), short_side)
    else:
        raise InputError(f"a photo must be a path or a NumPy array, not {type(photo).__name__}")
    # Averaging blocks aliases, so leave the last factor of two to the caller's filter.
    factor = min(image.size) // (2 * short_side)
    return image.reduce(factor) if factor > 1 else image


def resized(image: Image.Image, short_side: int) -> np.ndarray:
    """uint8 pixels with this short side. A long side past `MAX_ASPECT` times that is squeezed to fit."""
    scale = short_side / min(image.size)
    width, height = (min(round(side * scale), MAX_ASPECT * short_side) for side in image.size)
    return np.asarray(image.resize((width, height), Image.Resampling.BILINEAR))


def _from_file(path: str, short_side: int) -> Image.Image:
    try:
        with _open(path) as file:
            if file.width * file.height > EXACT_PIXELS:
                file.draft(None, (short_side, short_side))
            file.load()
            turn = _UPRIGHT.get(file.getexif().get(ExifTags.Base.Orientation, 1))
        image = _rgb(_from_array(np.asarray(file), path) if file.mode[0] in "IF" else file)
    except (InputError, MemoryError):
        raise
    except Exception as error:  # decoders raise almost anything on a damaged file
        raise UnreadablePhoto(path, _cause(path, error)) from error
    return image if turn is None else image.transpose(turn)


def _open(path: str) -> Image.Image:
    try:
        return Image.open(path, formats=_FORMATS)
    except UnidentifiedImageError:
        from pillow_heif import register_heif_opener  # slow to import, and seldom needed

        register_heif_opener()
        return Image.open(path, formats=["HEIF"])


def _cause(path: str, error: Exception) -> str:
    if isinstance(error, Image.DecompressionBombError):
        return f"larger than the limit of {MAX_PIXELS // 10**6} megapixels"
    if isinstance(error, UnidentifiedImageError):
        return "not an image in a known format" if Path(path).stat().st_size else "empty file"
    if isinstance(error, OSError) and error.strerror:
        return error.strerror.lower()
    return f"truncated or damaged ({' '.join(str(error).split())})"


def _from_array(pixels: np.ndarray, name: str) -> Image.Image:
    if pixels.ndim == 3 and pixels.shape[2] == 1:
        pixels = pixels[..., 0]
    if pixels.shape[2:] not in ((), (2,), (3,), (4,)) or pixels.ndim < 2 or pixels.size == 0:
        raise UnreadablePhoto(name, "expected height x width, or height x width x 1 to 4 channels")
    if pixels.shape[0] * pixels.shape[1] > MAX_PIXELS:
        raise UnreadablePhoto(name, _cause(name, Image.DecompressionBombError()))
    if pixels.dtype.kind not in "buif":
        raise UnreadablePhoto(name, f"pixels must be numbers, not {pixels.dtype}")
    if pixels.dtype != np.uint8:
        low, high = float(pixels.min()), float(pixels.max())
        # Resampling overshoots a little, so floats get some slack.
        if pixels.dtype.kind in "bf" and low >= -0.25 and high <= 1.5:
            pixels = np.rint(pixels.clip(0, 1) * np.float32(255))
        elif pixels.dtype.kind in "ui" and low >= 0 and 255 < high <= 65535:
            pixels = pixels >> 8
        elif low >= 0 and high <= 255:
            pixels = np.rint(pixels)
        else:
            raise UnreadablePhoto(name, f"pixel values run from {low:g} to {high:g}; scale them to 0-1 or 0-255")
    return Image.fromarray(pixels.astype(np.uint8, copy=False))


def _rgb(image: Image.Image) -> Image.Image:
    if image.has_transparency_data:
        image = image.convert("RGBA")
        canvas = Image.new("RGB", image.size, "white")
        canvas.paste(image, mask=image)
        return canvas
    return image if image.mode == "RGB" else image.convert("RGB")
