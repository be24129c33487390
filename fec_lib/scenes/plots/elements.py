"""Pictures of what `discover` found."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from fec_lib.scenes.crops import COLOURS, CROP, framed
from fec_lib.scenes.detections import EDGES
from fec_lib.scenes.discovery import Elements
from fec_lib.scenes.members import MEMBERS_SHOWN
from fec_lib.scenes.photos.decoding import Photo, upright_size
from fec_lib.scenes.plots.sheets import Strip, Thumbnail, sheet

_IN_A_ROW = 6
_HEIGHT = 114  # of a photo, so that a row of them is as wide as the gallery


def samples(sides: dict[str, Sequence[Photo]]) -> Figure:
    """The first photos under each title."""
    rows = {title: [Thumbnail(framed(photo, _HEIGHT)) for photo in side[:_IN_A_ROW]] for title, side in sides.items()}
    return sheet([Strip(title, row) for title, row in rows.items()])


def gallery(elements: Elements, titles: Sequence[str], parts: Sequence[int] = ()) -> Figure:
    """The most typical members of each element, or of those with these numbers. Every element has a title."""
    parts = parts or range(len(titles))
    pictures = elements.members.pictures(parts, MEMBERS_SHOWN, CROP)
    return sheet([Strip(titles[part], list(map(Thumbnail, row))) for part, row in zip(parts, pictures)], 2)


def in_their_photos(detections: pd.DataFrame) -> Figure:
    """A row for each part of a table like `PartsClassifier.detect`'s: its first detections, boxed in their photos."""
    strips = []
    for part, rows in detections.groupby("part"):
        rows, thumbnails = rows.head(_IN_A_ROW), []
        for photo, score, box in zip(rows.photo, rows.score, rows[EDGES].to_numpy()):
            boxed = framed(photo, _HEIGHT, [box / np.tile(upright_size(photo), 2)], COLOURS)
            thumbnails.append(Thumbnail(boxed, f"score {score:z.2f}"))
        strips.append(Strip(f"Part {part}", thumbnails))
    return sheet(strips)
