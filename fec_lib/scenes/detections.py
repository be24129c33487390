"""Where parts fire, as a table in the photos' own pixels."""

import os
from collections.abc import Sequence
from functools import partial

import numpy as np
import pandas as pd

from fec_lib.parallel import spread
from fec_lib.scenes.encoding import Encoder
from fec_lib.scenes.photos.decoding import Photo, upright_size

EDGES = ["left", "top", "right", "bottom"]


def detection_table(encoder: Encoder, photos: Sequence[Photo], owners: np.ndarray, parts: np.ndarray) -> pd.DataFrame:
    """The table of `PartsClassifier.detect` for some parts. `owners` holds the class of each of the encoder's."""
    scores, boxes = map(np.array, zip(*spread(partial(_detect, encoder[parts]), photos)))
    order = np.argsort(-scores, axis=1, kind="stable")
    photo, column = np.repeat(np.arange(len(photos)), len(parts)), order.ravel()
    names = pd.Series(
        [os.fspath(p) if isinstance(p, str | os.PathLike) else i for i, p in enumerate(photos)], dtype=object
    )
    table = {
        "photo": names.to_numpy()[photo],
        "part": parts[column],
        "class": owners[parts[column]],
        "score": scores[photo, column],
    }
    return pd.DataFrame(table | dict(zip(EDGES, boxes[photo, column].T))).infer_objects()


def in_pixels(boxes: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    """Boxes in fractions of a photo, as whole pixels of its width and height. None is empty.

    >>> in_pixels(np.array([[0.25, 0.5, 1, 0.501]]), (200, 100)).tolist()
    [[50, 50, 200, 51]]
    """
    starts = np.minimum(np.rint(boxes[:, :2] * size), np.subtract(size, 1))
    ends = np.maximum(np.rint(boxes[:, 2:] * size), starts + 1)
    return np.hstack([starts, ends]).astype(int)


def _detect(encoder: Encoder, photo: Photo) -> tuple[np.ndarray, np.ndarray]:
    scores, boxes = encoder.detect(photo)
    return scores, in_pixels(boxes, upright_size(photo))
