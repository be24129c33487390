"""Which files decode, what they hold, and which are copies of one another."""

import hashlib
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image

from fec_lib.parallel import spread
from fec_lib.scenes.photos.decoding import UnreadablePhoto, read_photo
from fec_lib.steps import Memo

_THUMBNAIL = 16
_LIKENESS = 0.995  # correlation of thumbnails from which two photos are compared closely
_SAME_PIXELS = 3  # mean absolute difference, of 255, that saving a photo again stays under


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
    thumbnail: np.ndarray = np.zeros(_THUMBNAIL**2, np.float32)


def inspect_files(paths: Sequence[Path], memo: Memo) -> dict[Path, Finding]:
    """Decode every file at reduced size. `memo` skips that while no file has been touched."""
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
    picture = [first.setdefault(look.pixel_digest, i) for i, look in enumerate(looks)]
    suspects = [(i, j) for i, j in _lookalikes(np.array([look.thumbnail for look in looks])) if picture[i] == i]
    verdicts = spread(_same_pixels, [(paths[i], paths[j]) for i, j in suspects])
    for (i, j), same in zip(suspects, verdicts, strict=True):
        if same:
            picture[i] = picture[j]
    for i, earlier in enumerate(picture):
        picture[i] = picture[earlier]
    return [Finding(look.fault, look.digest, look.pixel_digest, picture[i]) for i, look in enumerate(looks)]


def _look(path: Path) -> _Look:
    if not path.is_file():
        return _Look("a broken link, or not a regular file")
    try:
        image = read_photo(path, 64)
    except UnreadablePhoto as error:
        return _Look(error.args[1])
    with path.open("rb") as file:
        digest = hashlib.file_digest(file, "sha256").hexdigest()
    thumbnail = np.array(image.convert("L").resize((_THUMBNAIL, _THUMBNAIL), Image.Resampling.BILINEAR), "f").ravel()
    thumbnail -= thumbnail.mean()
    thumbnail /= np.linalg.norm(thumbnail) + 1e-6
    return _Look("", digest, hashlib.sha256(image.tobytes()).hexdigest(), thumbnail)


def _lookalikes(thumbnails: np.ndarray, block: int = 256) -> list[tuple[int, int]]:
    """Each photo with the earlier one most like it, where the two are much alike."""
    pairs = []
    for start in range(0, len(thumbnails), block):
        likeness = thumbnails[start : start + block] @ thumbnails[: start + block].T
        likeness[:, start:] = np.tril(likeness[:, start:], -1)
        pairs += [(start + int(i), int(likeness[i].argmax())) for i in np.flatnonzero(likeness.max(1) > _LIKENESS)]
    return pairs


def _same_pixels(pair: tuple[Path, Path]) -> bool:
    images = [read_photo(path, 256) for path in pair]
    size = min(image.size for image in images)
    one, other = (np.asarray(image.resize(size, Image.Resampling.BILINEAR), np.int16) for image in images)
    return bool(np.abs(one - other).mean() < _SAME_PIXELS)
