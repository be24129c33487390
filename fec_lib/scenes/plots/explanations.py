"""Why a model gave a photo its class. Needs only the model, and none of the training photos."""

import numpy as np
from matplotlib.figure import Figure

from fec_lib.scenes.model import Explanation, Model
from fec_lib.scenes.photos.decoding import Photo, read_photo
from fec_lib.scenes.plots.sheets import COLOURS, Strip, Thumbnail, framed, in_context, sheet, short


def deciding_parts(model: Model, why: Explanation, count: int) -> np.ndarray:
    """The chosen class's parts that added most to its score.

    Other classes' parts add to it mainly by being absent, which no box could show.
    """
    own = np.flatnonzero((model.part_labels == why.label) & (why.contributions > 0))
    return own[np.argsort(-why.contributions[own], kind="stable")[:count]]


def explained(photo: Photo, model: Model, why: Explanation) -> Figure:
    """The photo with a box for each deciding part, and under it what each box holds and adds to the score."""
    image, parts = read_photo(photo, 600), deciding_parts(model, why, len(COLOURS))
    found = [
        Thumbnail(in_context(image, why.boxes[part], colour, 130), f"part {part}: {why.contributions[part]:+.3f}")
        for part, colour in zip(parts, COLOURS)
    ]
    answer = f"{short(model.classes[why.label], 60)}, score {why.score:.2f}"
    title = "The parts of this class that added most" if found else "No part of this class added to its score"
    return sheet([Strip(answer, [Thumbnail(framed(image, 600, why.boxes[parts]))]), Strip(title, found)])
