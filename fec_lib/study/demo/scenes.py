"""Synthetic scenes: line drawings of known parts, planted among clutter made of the same strokes."""

import json
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw

from fec_lib.study.demo import PHOTO_MARK

WIDTH, HEIGHT = 200, 150
PHOTOS = {"train": 30, "test": 30}
_OVERSAMPLING = 2
_PLANTED = "planted.json"
_CLUTTER = 14
_THICKETS, _TWIGS = 3, 160
_SECOND_PART_CHANCE = 0.75
_DECOY_CHANCE = 0.4

# Each word is a stroke on a 10 x 10 grid: the x and y digits of a path's corners, or "o" and an ellipse's box.
PARTS = {
    "harbour": {"boat": "0797792907 5750 509555 521555", "anchor": "o4062 5259 2484 1628598896"},
    "kitchen": {"cup": "0272681802 o6396 0989 2120 5150", "stove": "0090990900 o1144 o5184 1686 2878"},
    "library": {"books": "0949410109 2129 4979734349 7399 0525", "lamp": "3070941430 5458 2989784829"},
    "street": {"car": "070424326274949707 o1639 o6689", "signal": "2070792920 o3164 o3568 0222 7292"},
    "village": {"house": "1484891914 044094 39366669", "fir": "4013330787537340 4749"},
}


def write_demo_scenes(folder: Path, seed: int = 0) -> None:
    """Write `folder/{train,test}/<class>/*.jpg`. A photo shows one or both parts of its class, and maybe a decoy."""
    rng = np.random.default_rng(seed)
    planted = {}
    for side, count in PHOTOS.items():
        for label in PARTS:
            (folder / side / label).mkdir(parents=True, exist_ok=True)
            for number in range(count):
                name = f"{side}/{label}/{label}_{side}_{number:02}.jpg"
                image, planted[name] = _scene(label, rng)
                image.save(folder / name, quality=90, comment=PHOTO_MARK)
    (folder / _PLANTED).write_text(json.dumps(planted))


def planted_boxes(folder: Path) -> dict[Path, np.ndarray]:
    """For each photo, one row per part of its own class: left, top, right and bottom as fractions of the photo."""
    return {folder / name: np.array(boxes) for name, boxes in json.loads((folder / _PLANTED).read_text()).items()}


def _scene(label: str, rng: np.random.Generator) -> tuple[Image.Image, list[list[float]]]:
    extent = np.array([WIDTH, HEIGHT]) * _OVERSAMPLING
    wash = rng.integers(150, 250, (3, 4, 3), np.uint8)
    image = Image.fromarray(wash).resize(tuple(extent), Image.Resampling.BILINEAR)
    pen = ImageDraw.Draw(image)

    every_stroke = [stroke for parts in PARTS.values() for part in parts.values() for stroke in part.split()]
    for stroke in rng.choice(every_stroke, _CLUTTER):
        size = extent[1] * rng.uniform(0.2, 0.6)
        _draw(pen, stroke, rng.uniform(0, extent) - size / 2, size, rng)

    own = list(rng.permutation(list(PARTS[label].values())))[: 1 + (rng.random() < _SECOND_PART_CHANCE)]
    foreign = [part for other, parts in PARTS.items() if other != label for part in parts.values()]
    decoys = list(rng.choice(foreign, int(rng.random() < _DECOY_CHANCE)))
    # Each part gets its own sixth of the photo, so that none hides another.
    slot, boxes = extent / (3, 2), []
    slots = slot * rng.permutation(list(np.ndindex(3, 2)))
    for origin in slots[-_THICKETS:]:
        _draw_thicket(pen, origin, slot, rng)
    for part, origin in zip(own + decoys, slots, strict=False):
        size = extent[1] * rng.uniform(1 / 4, 1 / 3)
        corner = origin + rng.uniform(4, slot - size - 4)
        box = np.array([corner, corner + size])
        pen.ellipse(box.ravel().tolist(), fill=tuple(rng.integers(150, 250, 3)))
        _draw(pen, part, corner, size, rng)
        boxes.append((box / extent).ravel().tolist())

    grain = rng.normal(0, 5, (HEIGHT, WIDTH, 1))
    pixels = np.asarray(image.reduce(_OVERSAMPLING)) + grain
    return Image.fromarray(pixels.clip(0, 255).astype(np.uint8)), boxes[: len(own)]


def _draw_thicket(pen: ImageDraw.ImageDraw, corner: np.ndarray, extent: np.ndarray, rng: np.random.Generator) -> None:
    """Like foliage: more edges than any part, and no meaning. The paper's edge band is there to drop such patches."""
    ink = tuple(rng.integers(60, 160, 3))
    starts = corner + rng.uniform(0, extent, (_TWIGS, 2))
    for twig in np.hstack([starts, starts + rng.normal(0, 5 * _OVERSAMPLING, starts.shape)]).tolist():
        pen.line(twig, fill=ink, width=_OVERSAMPLING)


def _draw(pen: ImageDraw.ImageDraw, strokes: str, corner: np.ndarray, size: float, rng: np.random.Generator) -> None:
    ink, mirrored = tuple(rng.integers(0, 130, 3)), rng.random() < 0.5
    for stroke in strokes.split():
        points = np.array([int(digit) for digit in stroke.lstrip("o")], float).reshape(-1, 2)
        if mirrored:
            points[:, 0] = 9 - points[:, 0]
        points = corner + (points + rng.normal(0, 0.12, points.shape)) * size / 9
        if stroke.startswith("o"):
            pen.ellipse([*points.min(0), *points.max(0)], outline=ink, width=2 * _OVERSAMPLING)
        else:
            pen.line(points.ravel().tolist(), fill=ink, width=2 * _OVERSAMPLING)
