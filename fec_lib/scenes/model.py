"""A trained scene classifier: its scores and probabilities, and why it gave them."""

import difflib
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from fec_lib.errors import InputError
from fec_lib.scenes.encoding import REGIONS, Encoder
from fec_lib.scenes.features.windows import Source, source_of
from fec_lib.scenes.heat import heat_map
from fec_lib.scenes.members import Members, Thumbnails
from fec_lib.scenes.svm import LinearSVM

_PHOTOS_AT_ONCE = 2048  # whose bags are held together


class Explanation(NamedTuple):
    """Why a photo got its score for one class. The arrays have an entry for each part, but for the last."""

    label: int  # index into the model's classes
    scores: np.ndarray  # of every class
    contributions: np.ndarray  # to this class's score
    boxes: np.ndarray  # the part's best window, as fractions of the photo
    heat: np.ndarray  # see `heat_map`


@dataclass(frozen=True)
class Model:
    """Everything that answers for a new photo. `PartsClassifier` is its public face, and `model_file` saves it."""

    classes: np.ndarray
    part_labels: np.ndarray  # index into `classes` for each part
    encoder: Encoder
    svm: LinearSVM
    sharpness: float | None = None  # see `calibration`
    members: Members | Thumbnails | None = None

    @property
    def ranks(self) -> np.ndarray:
        """Each part's place, from 1, in the order in which its class chose them. Parts are stored class by class."""
        return np.arange(len(self.part_labels)) - np.searchsorted(self.part_labels, self.part_labels) + 1

    @property
    def weights(self) -> np.ndarray:
        """Each part's weight in its own class's score, summed over the regions."""
        by_region = self.svm.weights[:, : REGIONS * len(self.part_labels)].reshape(len(self.classes), REGIONS, -1)
        return by_region.sum(1)[self.part_labels, np.arange(len(self.part_labels))]

    def index_of(self, label: object) -> int:
        """The number of the class of this name."""
        names = [str(name) for name in self.classes]
        if str(label) not in names:
            nearest = difflib.get_close_matches(str(label), names, n=3, cutoff=0)
            raise InputError(f"the model has no class {str(label)!r}; the nearest are {', '.join(map(repr, nearest))}")
        return names.index(str(label))

    def scores(self, photos: Sequence[Source]) -> np.ndarray:
        """[photos, classes]."""
        blocks = (photos[start : start + _PHOTOS_AT_ONCE] for start in range(0, len(photos), _PHOTOS_AT_ONCE))
        return np.concatenate([self.svm.scores(self.encoder.encode_all(block)) for block in blocks])

    def probabilities(self, scores: np.ndarray) -> np.ndarray:
        """From [..., classes] scores: their softmax, at the sharpness that was fitted on the training photos."""
        odds = np.exp(self.require_sharpness() * (scores.astype(float) - scores.max(-1, keepdims=True)))
        return odds / odds.sum(-1, keepdims=True)

    def explain(self, photo: Source, label: int | None = None) -> Explanation:
        """Trace one class's score to the parts and their windows. By default the class is the model's answer."""
        source = source_of(photo, self.encoder.recipe)
        bag = self.encoder.encode(source)
        scores = self.svm.scores(bag[None])[0]
        label = int(scores.argmax()) if label is None else label

        width = REGIONS * len(self.part_labels)  # a global token may follow, which has no place in the photo
        weights = self.svm.weights[label, :width].reshape(REGIONS, -1)
        above_usual = (bag - self.svm.mean)[:width].reshape(REGIONS, -1)
        contributions = (weights * above_usual).sum(0)
        # A part that is weaker than usual counts too, but it is absent, and so has no place either.
        by_presence = (weights * above_usual.clip(0)).sum(0)

        cosines, boxes = self.encoder.cosines(source)
        heat = heat_map(cosines, boxes, by_presence)
        return Explanation(label, scores, contributions, boxes[cosines.argmax(0)], heat)

    def deciding_parts(self, why: Explanation, count: int) -> np.ndarray:
        """The explained class's own parts that added most to its score.

        Other classes' parts add to it mainly by being absent, which no box could show.
        """
        own = np.flatnonzero((self.part_labels == why.label) & (why.contributions > 0))
        return own[np.argsort(-why.contributions[own], kind="stable")[:count]]

    def require_sharpness(self) -> float:
        """`sharpness`, or one line that says how to get it."""
        if self.sharpness is None:
            raise InputError("this model was saved in format 1, which has no probabilities; train it again")
        return self.sharpness

    def require_members(self) -> Members | Thumbnails:
        """`members`, or one line that says how to get them."""
        if self.members is None:
            raise InputError("this model holds no pictures of its parts; train it again, and save it with thumbnails")
        return self.members
