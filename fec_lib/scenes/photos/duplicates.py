"""Which files decode, what they hold, and which are copies of one another.

A perceptual hash proposes pairs: it survives resizing and saving again, and it is compared in all eight ways in
which a photo can be mirrored or turned. The pixels then decide, since different photos can have similar hashes.
"""

import hashlib
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
from PIL import Image

from fec_lib.parallel import spread
from fec_lib.scenes.photos.decoding import UnreadablePhoto, read_photo
from fec_lib.steps import Memo

_TURNS = (None, *Image.Transpose)
_HASHED_SIDE, _HASHED_WAVES = 32, 8  # Pixels of a thumbnail, and the longest waves across and down it that count.
_NEAR_BITS = 10  # Of 64. Unrelated photos differ in about 32, and a resized copy seldom in more than 6.
_SUSPECTS = 3  # Nearest hashes whose pixels are compared, so that many blank photos cost no more than a few.
_COMPARED_SIDE = 64  # Pixels, at most.
_LEAST_SIDE = 4  # Pixels. With fewer, all photos of one colour look alike, so only exact copies count.
_SHRINK, _SHRINK_RESIZED = 2, 4  # Times, at least: enough to hide JPEG's noise, and the traces of a resizing filter.
# What resizing and saving again stay under, in levels of 255. JPEG blurs colour, so only its mean is compared.
_SAME_BRIGHTNESS = 4  # The mean difference between pixels.
_SAME_DETAIL = 40  # The largest one. An object that only one photo holds passes it, however small the mean.
_SAME_COLOUR = 3  # The difference between the photos' mean colours.
_HASHES_AT_ONCE = 16  # Keeps a block of distances in the processor's cache.


class Finding(NamedTuple):
    """Why a file cannot be used ("" if it can), hashes of its bytes and pixels, and a number shared by its copies."""

    fault: str
    digest: str
    pixel_digest: str
    picture: int


class _Look(NamedTuple):
    fault: str = ""
    digest: str = ""
    pixel_digest: str = ""
    hashes: tuple[int, ...] = ()  # One for each of _TURNS.


def inspect_files(paths: Sequence[Path], memo: Memo) -> dict[Path, Finding]:
    """Decode every file at reduced size, and find the copies among them.

    Parameters
    ----------
    paths : sequence of Path
    memo : Memo
        Skips the work while no file has been touched.

    Examples
    --------
    >>> from fec_lib.steps import uncached
    >>> inspect_files([Path(__file__)], uncached)[Path(__file__)].fault
    'not an image in a known format'
    """
    findings, _ = memo("scenes.check_photos", ascii([_stamp(path) for path in paths]), lambda: _inspect(paths))
    return dict(zip(paths, findings, strict=True))


def _stamp(path: Path) -> tuple:
    try:
        status = path.stat()
    except OSError as error:
        return str(path), error.errno
    # The change time moves even where a tool puts the modification time back.
    return str(path), status.st_size, status.st_mtime_ns, status.st_ctime_ns, status.st_ino


def _inspect(paths: Sequence[Path]) -> list[Finding]:
    looks = spread(_look, paths)
    first: dict[str, int] = {}
    earlier = [i if look.fault else first.setdefault(look.pixel_digest, i) for i, look in enumerate(looks)]

    distinct = list(first.values())
    hashes = np.array([looks[i].hashes for i in distinct], np.uint64)
    suspects = [(distinct[i], distinct[j], turn) for i, j, turn in _near_hashes(hashes)]
    verdicts = spread(_same_pixels, [(paths[i], paths[j], turn) for i, j, turn in suspects])

    def original(i: int) -> int:
        while earlier[i] != i:
            i = earlier[i]
        return i

    for (i, j, _), same in zip(suspects, verdicts, strict=True):
        if same:
            low, high = sorted([original(i), original(j)])
            earlier[high] = low
    return [Finding(look.fault, look.digest, look.pixel_digest, original(i)) for i, look in enumerate(looks)]


def _look(path: Path) -> _Look:
    if not path.is_file():
        return _Look("a broken link, or not a regular file")
    try:
        image = read_photo(path, _COMPARED_SIDE)
    except UnreadablePhoto as error:
        return _Look(error.args[1])
    with path.open("rb") as file:
        digest = hashlib.file_digest(file, "sha256").hexdigest()
    return _Look("", digest, hashlib.sha256(image.tobytes()).hexdigest(), _hashes(image))


def _hashes(image: Image.Image) -> tuple[int, ...]:
    """pHash for each of `_TURNS`: which of the longest waves of the cosine transform are above their median."""
    thumbnail = image.convert("L").resize((_HASHED_SIDE, _HASHED_SIDE), Image.Resampling.BILINEAR).convert("F")
    waves = [cv2.dct(np.asarray(_turned(thumbnail, turn)))[:_HASHED_WAVES, :_HASHED_WAVES].ravel() for turn in _TURNS]
    return tuple(np.packbits(waves > np.median(waves, axis=1, keepdims=True)).view(np.uint64).tolist())


def _near_hashes(hashes: np.ndarray) -> list[tuple[int, int, Image.Transpose | None]]:
    """Photos, each with an earlier one and the turn that makes its hash much like that one's."""
    suspects = []
    for start in range(0, len(hashes), _HASHES_AT_ONCE):
        end = start + _HASHES_AT_ONCE
        distances = np.bitwise_count(hashes[start:end, :, None] ^ hashes[:end, 0].copy())  # [photos, turns, others]
        for i, of_photo in enumerate(distances, start):
            to_earlier = of_photo[:, :i]
            if i and to_earlier.min() <= _NEAR_BITS:
                turns, others = np.nonzero(to_earlier <= _NEAR_BITS)
                nearest = np.argsort(to_earlier[turns, others], kind="stable")[:_SUSPECTS]
                suspects += [(i, int(others[k]), _TURNS[turns[k]]) for k in nearest]
    return suspects


def _same_pixels(suspect: tuple[Path, Path, Image.Transpose | None]) -> bool:
    path, other_path, turn = suspect
    images = (
        _turned(read_photo(path, _SHRINK_RESIZED * _COMPARED_SIDE), turn),
        read_photo(other_path, _SHRINK_RESIZED * _COMPARED_SIDE),
    )
    shrink = _SHRINK if images[0].size == images[1].size else _SHRINK_RESIZED
    smallest = min(*images[0].size, *images[1].size)
    side = min(_COMPARED_SIDE, smallest // shrink)
    if side < _LEAST_SIDE:
        return False
    small = [image.resize((side, side), Image.Resampling.BILINEAR) for image in images]
    one, other = (np.asarray(image.convert("L"), np.int16) for image in small)
    differences = np.abs(one - other)
    colour_shift = np.ptp([np.asarray(image).mean((0, 1)) for image in small], axis=0).max()
    return bool(
        differences.mean() < _SAME_BRIGHTNESS and differences.max() < _SAME_DETAIL and colour_shift < _SAME_COLOUR
    )


def _turned(image: Image.Image, turn: Image.Transpose | None) -> Image.Image:
    return image if turn is None else image.transpose(turn)
