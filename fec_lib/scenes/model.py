"""A trained scene classifier, and the file in which it lasts: a `.npz` of plain arrays and one JSON string."""

import json
import os
import uuid
import zipfile
import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np

from fec_lib.errors import InputError
from fec_lib.scenes.encoding import REGIONS, Encoder
from fec_lib.scenes.features.whitening import Whitening
from fec_lib.scenes.features.windows import Source, source_of
from fec_lib.scenes.recipes import SceneRecipe
from fec_lib.scenes.svm import LinearSVM

FORMAT, VERSION = "fec-study parts model", 1
_PHOTOS_AT_ONCE = 2048


class Explanation(NamedTuple):
    """Why a photo got its class. The arrays have an entry for each part."""

    label: int  # index into the model's classes
    score: float
    contributions: np.ndarray  # to that class's score
    responses: np.ndarray
    boxes: np.ndarray  # the part's best window, as fractions of the photo


@dataclass(frozen=True)
class Model:
    classes: np.ndarray
    part_labels: np.ndarray  # index into `classes` for each part
    encoder: Encoder
    svm: LinearSVM

    def scores(self, photos: Sequence[Source]) -> np.ndarray:
        """[photos, classes]."""
        blocks = (photos[start : start + _PHOTOS_AT_ONCE] for start in range(0, len(photos), _PHOTOS_AT_ONCE))
        return np.concatenate([self.svm.scores(self.encoder.encode_all(block)) for block in blocks])

    def explain(self, photo: Source) -> Explanation:
        source = source_of(photo, self.encoder.recipe)
        vector = self.encoder.encode(source)
        scores = self.svm.scores(vector[None])[0]
        label, n_parts = int(scores.argmax()), len(self.part_labels)
        terms = (self.svm.weights[label] * (vector - self.svm.mean))[: REGIONS * n_parts]
        contributions = terms.reshape(REGIONS, n_parts).sum(0)
        return Explanation(label, float(scores[label]), contributions, *self.encoder.detect(source))

    def save(self, path: str | os.PathLike) -> None:
        """Write the model under exactly this name. An existing file is replaced only once the new one is whole."""
        recipe, whitening = self.encoder.recipe, self.encoder.whitening
        about = {"format": FORMAT, "version": VERSION, "recipe": recipe.name, "settings": recipe.settings()}
        arrays = {"part_labels": self.part_labels, "centres": self.encoder.centres, **vars(self.svm)}
        for half, (projection, shift) in enumerate(zip(whitening.projections, whitening.shifts)):
            arrays |= {f"projection_{half}": projection, f"shift_{half}": shift}
        arrays["about"] = np.array(json.dumps(about | {"classes": self.classes.tolist()}))
        draft = Path(path).with_name(f".{uuid.uuid4().hex}.tmp")
        try:
            with draft.open("wb") as file:
                np.savez(file, allow_pickle=False, **arrays)
            draft.replace(path)
        finally:
            draft.unlink(missing_ok=True)

    @classmethod
    def load(cls, path: str | os.PathLike) -> "Model":
        try:
            with Path(path).open("rb") as file, np.lib.npyio.NpzFile(file, allow_pickle=False) as arrays:
                return cls._from_arrays(dict(arrays))
        except OSError as error:
            raise InputError(f"{path}: {(error.strerror or str(error)).lower()}") from error
        except InputError as error:
            raise InputError(f"{path}: {error}") from error
        except (ValueError, LookupError, TypeError, EOFError, zipfile.BadZipFile, zlib.error) as error:
            raise InputError(f"{path}: not a fec-study model, or a damaged one") from error

    @classmethod
    def _from_arrays(cls, arrays: dict[str, np.ndarray]) -> "Model":
        about = json.loads(arrays["about"].item())
        if about["format"] != FORMAT:
            raise ValueError(about["format"])
        if about["version"] != VERSION:
            raise InputError(f"the model has format {about['version']}, and this release reads {VERSION}; upgrade it")
        halves = range(sum(name.startswith("projection_") for name in arrays))
        whitening = Whitening(*(tuple(arrays[f"{name}_{half}"] for half in halves) for name in ("projection", "shift")))
        encoder = Encoder(SceneRecipe(about["recipe"], **about["settings"]), whitening, arrays["centres"])
        svm = LinearSVM(arrays["mean"], arrays["weights"], arrays["biases"])
        if svm.weights.shape != (len(about["classes"]), len(svm.mean)) or len(svm.mean) < REGIONS * len(
            encoder.centres
        ):
            raise ValueError("the arrays do not fit each other")
        return cls(np.array(about["classes"]), arrays["part_labels"], encoder, svm)
