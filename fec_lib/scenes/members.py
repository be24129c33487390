"""The training patches that each part grew from, as small pictures.

Just after training they are cut from the photos on request. A saved model holds them only if it was asked to.
"""

import os
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from io import BytesIO
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from fec_lib.errors import InputError
from fec_lib.parallel import spread
from fec_lib.scenes.crops import DENSITY, in_context, opened
from fec_lib.scenes.patches import Patches
from fec_lib.scenes.photos.decoding import Photo

MEMBERS_SHOWN = 6  # enough to see what they share
_SAVED_SIDE = 56  # hundredths of an inch: 112 pixels, and about 3 kB
_SAVED_QUALITY = 85
_PARTS_AT_ONCE = 800  # whose pictures take 250 MB before they are compressed
_PATH = (str, os.PathLike)

Pictures = list[list[Image.Image]]  # for each part, its members


@dataclass(frozen=True)
class Members:
    """Where the members lie in the training photos."""

    photos: dict[int, Photo]  # by number
    places: list[list[tuple[int, np.ndarray]]]  # for each part and member: its photo's number and its box

    @classmethod
    def of(cls, photos: Sequence[Photo], patches: Patches, rows: np.ndarray) -> Members:
        """From [parts, members] numbers of patches, padded with -1.

        The seed comes first, and then members from other photos, as far as there are such.
        """
        places = []
        for members in rows:
            members = members[members >= 0]
            is_repeat = np.ones(len(members), bool)
            is_repeat[np.unique(patches.photos[members], return_index=True)[1]] = False
            shown = members[np.argsort(is_repeat, kind="stable")[:MEMBERS_SHOWN]]
            places.append(list(zip(patches.photos[shown].tolist(), patches.boxes[shown])))
        used = {number: photos[number] for part in places for number, _ in part}
        # A relative path would be lost with a change of folder.
        used |= {number: Path(photo).absolute() for number, photo in used.items() if isinstance(photo, _PATH)}
        return cls(used, places)

    def __len__(self) -> int:
        return len(self.places)

    def __reduce__(self) -> tuple[Any, ...]:
        """A pickle keeps paths, but photos that were given as pixels would make it huge, and give them away."""
        if all(isinstance(photo, _PATH) for photo in self.photos.values()):
            return Members, (self.photos, self.places)
        return _nothing, ()

    def pictures(self, parts: Sequence[int] | np.ndarray, count: int, side: int) -> Pictures:
        """Up to `count` members of each part, as squares of this side. Each photo is decoded once."""
        wanted = [self.places[part][:count] for part in parts]
        boxes = defaultdict(list)
        for places in wanted:
            for photo, box in places:
                boxes[photo].append(box)
        cuts = spread(_cut, [(self.photos[photo], own, side) for photo, own in boxes.items()])
        queues = dict(zip(boxes, map(iter, cuts)))
        return [[next(queues[photo]) for photo, _ in places] for places in wanted]

    def packed(self) -> Thumbnails:
        """The same pictures in a form that needs no training photo."""
        jpegs = []
        for start in range(0, len(self), _PARTS_AT_ONCE):
            parts = range(len(self))[start : start + _PARTS_AT_ONCE]
            jpegs += spread(_jpeg, self.pictures(parts, MEMBERS_SHOWN, _SAVED_SIDE))
        return Thumbnails(np.frombuffer(b"".join(jpegs), np.uint8), np.cumsum([0, *map(len, jpegs)]))


@dataclass(frozen=True)
class Thumbnails:
    """The members of a saved model: one JPEG for each part, with its members side by side."""

    jpegs: np.ndarray  # their bytes, end to end
    starts: np.ndarray  # [parts + 1]

    def __len__(self) -> int:
        return len(self.starts) - 1

    def pictures(self, parts: Sequence[int] | np.ndarray, count: int, side: int) -> Pictures:
        """Up to `count` members of each part, as squares of this side."""
        size = (DENSITY * side, DENSITY * side)
        return [[square.resize(size) for square in self._squares(part)[:count]] for part in parts]

    def packed(self) -> Thumbnails:
        return self

    def _squares(self, part: int) -> list[Image.Image]:
        jpeg = self.jpegs[self.starts[part] : self.starts[part + 1]].tobytes()
        try:
            row = Image.open(BytesIO(jpeg), formats=["JPEG"]).convert("RGB")
        except OSError as error:
            raise InputError(f"the model's thumbnails of part {part} are damaged; save it again") from error
        return [row.crop((left, 0, left + row.height, row.height)) for left in range(0, row.width, row.height)]


def _nothing() -> None:
    return None


def _cut(job: tuple[Photo, list[np.ndarray], int]) -> list[Image.Image]:
    photo, boxes, side = job
    image = opened(photo)
    return [in_context(image, box, side=side) for box in boxes]


def side_by_side(squares: Sequence[Image.Image]) -> Image.Image:
    """Pictures of one height as one."""
    return Image.fromarray(np.hstack([np.asarray(square) for square in squares]))


def _jpeg(squares: list[Image.Image]) -> bytes:
    file = BytesIO()
    side_by_side(squares).save(file, "JPEG", quality=_SAVED_QUALITY)
    return file.getvalue()
