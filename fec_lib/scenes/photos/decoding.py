"""Photos as people save them, decoded to upright 8-bit RGB."""

import io
import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from PIL import ExifTags, Image, ImageFile, UnidentifiedImageError

from fec_lib.errors import InputError
from fec_lib.scenes.photos.pillow_limits import MAX_PIXELS, wider_limits

Photo = str | os.PathLike | np.ndarray | Image.Image

MAX_ASPECT = 12  # Long side over short side. Past it a photo is squeezed, which bounds the memory for its windows.
EXACT_PIXELS = 4_000_000  # Up to here a JPEG is decoded whole, so its pixels in any format give the same result.

_FORMATS = ("JPEG", "PNG", "GIF", "BMP", "PPM", "WEBP", "TIFF", "AVIF", "JPEG2000")
_BIT_DEPTHS = (10, 12, 14, 16)  # What sensors deliver. Files store all of them in 16 bits, and do not say which.
_DARK = 64  # Of 256 levels. A 16-bit photo that stays under it leaves its top two bits unused.
_FLOAT_RANGE = (-0.25, 1.5)  # Floats from 0 to 1, with slack, since resampling overshoots.
_JPEG_END = b"\xff\xd9"
_READ_AHEAD = 8  # Bytes past its last pixel that the JPEG decoder asks for.
_UPRIGHT = {  # By EXIF orientation.
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}
_SIDEWAYS = {_UPRIGHT[orientation] for orientation in (5, 6, 7, 8)}
_loading = threading.Lock()


class UnreadablePhoto(InputError):
    """A photo that cannot be used, with its name and the cause as `args`."""

    def __str__(self) -> str:
        return "{}: {}".format(*self.args)


def read_photo(photo: Photo, short_side: int) -> Image.Image:
    """Decode a photo to upright 8-bit RGB. Transparent pixels become white.

    Parameters
    ----------
    photo : path, PIL image or array
        An array is height x width, with 1 to 4 channels or none. Its values run from 0 to 255, or from 0 to 1 if
        they are floats, or up to 65535 if they are integers.
    short_side : int
        The pixels that the caller needs. A much larger photo is shrunk by a whole factor that leaves at least these.

    Returns
    -------
    PIL.Image.Image

    Examples
    --------
    >>> read_photo(np.zeros((400, 600)), short_side=50).size
    (150, 100)
    """
    if isinstance(photo, np.ndarray):
        image = _rgb(_from_array(photo, f"array of shape {photo.shape}"))
    elif isinstance(photo, Image.Image):
        image = _from_image(photo)
    elif isinstance(photo, str | os.PathLike):
        image = _from_file(os.fspath(photo), short_side)
    else:
        raise InputError(f"a photo must be a path, a PIL image or a NumPy array, not {type(photo).__name__}")
    # Averaging blocks aliases, so leave the last factor of two to the caller's filter.
    factor = min(image.size) // (2 * short_side)
    return image.reduce(factor) if factor > 1 else image


def upright_size(photo: Photo) -> tuple[int, int]:
    """The width and height of the whole upright photo, from its header where that is enough.

    Parameters
    ----------
    photo : path, PIL image or array

    Examples
    --------
    >>> upright_size(np.zeros((400, 600)))
    (600, 400)
    """
    if not isinstance(photo, str | os.PathLike):
        return read_photo(photo, MAX_PIXELS).size
    with _decoding(os.fspath(photo)), _open(os.fspath(photo)) as file:
        if file.format == "TIFF":  # Pillow turns these upright by itself.
            return file.size
        return (file.height, file.width) if _turn(file) in _SIDEWAYS else file.size


def resized(image: Image.Image, short_side: int) -> np.ndarray:
    """The image's pixels at another size.

    Parameters
    ----------
    image : PIL.Image.Image
    short_side : int
        In pixels. A long side past `MAX_ASPECT` times that is squeezed to fit.

    Examples
    --------
    >>> resized(Image.new("L", (40, 30)), 150).shape
    (150, 200)
    """
    scale = short_side / min(image.size)
    width, height = (min(round(side * scale), MAX_ASPECT * short_side) for side in image.size)
    return np.asarray(image.resize((width, height), Image.Resampling.BILINEAR))


@contextmanager
def _decoding(name: str) -> Iterator[None]:
    """Whatever goes wrong inside becomes one line about this photo."""
    try:
        with wider_limits():
            yield
    except InputError, MemoryError:
        raise
    except Exception as error:  # Decoders raise almost anything on a damaged file.
        raise UnreadablePhoto(name, _cause(name, error)) from error


def _cause(path: str, error: Exception) -> str:
    if isinstance(error, Image.DecompressionBombError):
        return f"larger than the limit of {MAX_PIXELS // 10**6} megapixels"
    if isinstance(error, UnidentifiedImageError):
        return "not an image in a known format" if Path(path).stat().st_size else "empty file"
    if isinstance(error, OSError) and error.strerror:
        return error.strerror.lower()
    return f"truncated or damaged ({' '.join(str(error).split())})"


def _from_file(path: str, short_side: int) -> Image.Image:
    with _decoding(path), _open(path) as file:
        has_16_bits = any(";16" in str(tile.args) for tile in file.tile)
        try:
            image = _loaded(file, short_side)
        except OSError:
            if file.format not in ("JPEG", "MPO") or not (mended := _without_end_marker(path, short_side)):
                raise
            image = mended
        # Of a 16-bit colour photo, Pillow keeps the top 8 bits, which hold little of a 12-bit one.
        if has_16_bits and image.mode in ("RGB", "RGBA") and np.asarray(image)[..., :3].max() < _DARK:
            image = _from_16_bits(path, image)
        return _upright(image, _turn(file), path)


def _open(path: str) -> ImageFile.ImageFile:
    try:
        return Image.open(path, formats=_FORMATS)
    except UnidentifiedImageError:
        import pillow_heif  # Slow to import, and seldom needed.

        if not pillow_heif.is_supported(path):
            raise
    file = pillow_heif.HeifImageFile(path)
    if file.width * file.height > MAX_PIXELS:
        file.close()
        raise Image.DecompressionBombError
    return file


def _loaded(file: Image.Image, short_side: int) -> Image.Image:
    if file.width * file.height > EXACT_PIXELS:
        file.draft(None, (short_side, short_side))
    file.load()
    return file


def _without_end_marker(path: str, short_side: int) -> Image.Image | None:
    """A JPEG that lacks nothing but its last marker, or None if pixels are missing too.

    It is decoded with two different fillers after its data. Unless pixels are missing, neither is used.
    """
    images = []
    for filler in (b"\x00", b"\xaa"):
        data = Path(path).read_bytes().removesuffix(_JPEG_END[:1]) + filler * _READ_AHEAD
        is_progressive = "progressive" in Image.open(io.BytesIO(data)).info  # These show nothing before the marker.
        try:
            images.append(_loaded(Image.open(io.BytesIO(data + _JPEG_END * is_progressive)), short_side))
        except OSError:
            return None
    return images[0] if images[0].tobytes() == images[1].tobytes() else None


def _from_16_bits(path: str, top_bits: Image.Image) -> Image.Image:
    """The file again with all its bits, or `top_bits` if OpenCV makes nothing more of it."""
    import cv2

    pixels = cv2.imdecode(np.fromfile(path, np.uint8), cv2.IMREAD_UNCHANGED)
    if pixels is None or pixels.dtype != np.uint16 or pixels.ndim != 3:
        return top_bits
    image = _from_array(pixels[..., 2::-1], path)  # OpenCV puts blue first.
    if top_bits.mode == "RGBA":
        image.putalpha(_from_array(pixels[..., 3], path))
    return image


def _from_image(image: Image.Image) -> Image.Image:
    name = os.fsdecode(getattr(image, "filename", "")) or f"PIL image of size {image.size}"
    if not 0 < image.width * image.height <= MAX_PIXELS:
        raise UnreadablePhoto(name, f"expected from one pixel to {MAX_PIXELS // 10**6} megapixels")
    with _decoding(name):
        with _loading:  # The same image may be in the hands of two threads, and Pillow reads its file only now.
            if getattr(image, "tile", None) and getattr(image, "fp", None) is None:
                raise UnreadablePhoto(name, "its file was closed before it was read; call load(), or give the path")
            image.load()
            turn = _turn(image)
        return _upright(image, turn, name)


def _turn(image: Image.Image) -> Image.Transpose | None:
    """What sets the image upright."""
    try:
        return _UPRIGHT.get(image.getexif().get(ExifTags.Base.Orientation, 1))
    except MemoryError:
        raise
    except Exception:  # Damaged tags cost a photo only its orientation.
        return None


def _upright(image: Image.Image, turn: Image.Transpose | None, name: str) -> Image.Image:
    has_wide_pixels = image.mode.startswith(("I", "F"))  # Pillow's `convert` would clip these.
    image = _rgb(_from_array(np.asarray(image), name) if has_wide_pixels else image)
    return image if turn is None else image.transpose(turn)


def _from_array(pixels: np.ndarray, name: str) -> Image.Image:
    if pixels.ndim == 3 and pixels.shape[2] == 1:
        pixels = pixels[..., 0]
    if pixels.shape[2:] not in ((), (2,), (3,), (4,)) or pixels.ndim < 2 or pixels.size == 0:
        raise UnreadablePhoto(name, "expected height x width, or height x width x 1 to 4 channels")
    if pixels.shape[0] * pixels.shape[1] > MAX_PIXELS:
        raise UnreadablePhoto(name, _cause(name, Image.DecompressionBombError()))
    if pixels.dtype.kind not in "buif":
        raise UnreadablePhoto(name, f"pixels must be numbers, not {pixels.dtype}")
    return Image.fromarray(pixels if pixels.dtype == np.uint8 else _eight_bits(pixels, name).astype(np.uint8))


def _eight_bits(pixels: np.ndarray, name: str) -> np.ndarray:
    low, high = float(pixels.min()), float(pixels.max())
    if pixels.dtype.kind in "bf" and low >= _FLOAT_RANGE[0] and high <= _FLOAT_RANGE[1]:
        return np.rint(pixels.clip(0, 1) * np.float32(255))
    if low >= 0 and high <= 255:
        return np.rint(pixels)
    if pixels.dtype.kind in "ui" and low >= 0 and high < 2 ** _BIT_DEPTHS[-1]:
        # A photo that was widened from 8 bits to 16 has only every 257th or 256th level, however dark it is.
        is_widened = not (pixels % 257).any() or not (pixels % 256).any()
        depth = 16 if is_widened else next(bits for bits in _BIT_DEPTHS if high < 2**bits)
        return pixels >> (depth - 8)
    raise UnreadablePhoto(name, f"pixel values run from {low:g} to {high:g}; scale them to 0-1 or 0-255")


def _rgb(image: Image.Image) -> Image.Image:
    if image.has_transparency_data:
        image = image.convert("RGBA")
        canvas = Image.new("RGB", image.size, "white")
        canvas.paste(image, mask=image)
        return canvas
    return image if image.mode == "RGB" else image.convert("RGB")
