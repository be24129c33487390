"""The file in which a model lasts: a `.npz` of plain arrays and one JSON string, as docs/parts.md lays out."""

import json
import os
import zipfile
import zlib
from dataclasses import fields
from pathlib import Path

import numpy as np

from fec_lib.errors import InputError
from fec_lib.files import atomic
from fec_lib.scenes.encoding import REGIONS, Encoder
from fec_lib.scenes.features.whitening import Whitening
from fec_lib.scenes.members import Thumbnails
from fec_lib.scenes.model import Model
from fec_lib.scenes.recipes import SceneRecipe
from fec_lib.scenes.svm import LinearSVM

FORMAT, VERSION = "fec-study parts model", 3
_DAMAGE = (ValueError, LookupError, TypeError, EOFError, zipfile.BadZipFile, zlib.error)


def save_model(model: Model, path: str | os.PathLike, thumbnails: bool = False) -> None:
    """Write a model under exactly this name. An existing file is replaced only once the new one is whole."""
    encoder, path = model.encoder, Path(path).expanduser()
    if callable(encoder.recipe.features):
        raise InputError("a model whose features are a function cannot be saved, as the file holds no code; pickle it")
    if path.is_dir():
        raise InputError(f"{path} is a folder; give the model a file name, such as {path / 'model.npz'}")
    about = {
        "format": FORMAT,
        "version": VERSION,
        "recipe": encoder.recipe.name,
        "settings": encoder.recipe.settings(),
        "classes": model.classes.tolist(),
        "sharpness": model.sharpness,
    }
    arrays = {
        "about": np.array(json.dumps(about)),
        "part_labels": model.part_labels,
        "mean": model.svm.mean,
        "weights": model.svm.weights,
        "biases": model.svm.biases,
    }
    arrays |= {name: value for name, value in vars(encoder).items() if name in _encoder_arrays() and value is not None}
    for half, (projection, shift) in enumerate(zip(encoder.whitening.projections, encoder.whitening.shifts)):
        arrays |= {f"projection_{half}": projection, f"shift_{half}": shift}
    if thumbnails:
        packed = model.require_members().packed()
        arrays |= {"thumbnails": packed.jpegs, "thumbnail_starts": packed.starts}
    with atomic(path) as draft, draft.open("wb") as file:
        np.savez(file, **arrays)  # type: ignore[arg-type]


def load_model(path: str | os.PathLike) -> Model:
    """Read a model of any format so far. Any other file gets one line that names it."""
    try:
        with Path(path).expanduser().open("rb") as file, np.lib.npyio.NpzFile(file, allow_pickle=False) as arrays:
            return _from_arrays(dict(arrays))
    except OSError as error:
        raise InputError(f"{path}: {(error.strerror or str(error)).lower()}") from error
    except InputError as error:
        raise InputError(f"{path}: {error}") from error
    except _DAMAGE as error:
        raise InputError(f"{path}: not a fec-study model, or a damaged one") from error


def _from_arrays(arrays: dict[str, np.ndarray]) -> Model:
    about = json.loads(arrays["about"].item())
    if about["format"] != FORMAT:
        raise ValueError(about["format"])
    if about["version"] not in range(1, VERSION + 1):
        raise InputError(f"the model has format {about['version']}, and this release reads 1 to {VERSION}; upgrade it")

    # A setting that is newer than the file takes the class's default, which is what held before it existed.
    recipe = SceneRecipe(about["recipe"], **about["settings"])
    halves = range(sum(name.startswith("projection_") for name in arrays))
    projections = tuple(arrays[f"projection_{half}"] for half in halves)
    shifts = tuple(arrays[f"shift_{half}"] for half in halves)
    detectors = {name: arrays[name] for name in _encoder_arrays() if name in arrays}
    encoder = Encoder(recipe, Whitening(projections, shifts), **detectors)
    svm = LinearSVM(arrays["mean"], arrays["weights"], arrays["biases"])
    members = Thumbnails(arrays["thumbnails"], arrays["thumbnail_starts"]) if "thumbnails" in arrays else None
    model = Model(np.array(about["classes"]), arrays["part_labels"], encoder, svm, about.get("sharpness"), members)
    if not _is_whole(model):
        raise ValueError("the arrays do not fit each other")
    return model


def _encoder_arrays() -> list[str]:
    """The names of the arrays that describe the parts, such as `centres`."""
    return [field.name for field in fields(Encoder) if field.name not in ("recipe", "whitening")]


def _is_whole(model: Model) -> bool:
    n_classes, n_parts, width = len(model.classes), len(model.encoder.centres), len(model.svm.mean)
    return (
        model.svm.weights.shape == (n_classes, width)
        and model.svm.biases.shape == (n_classes,)
        and width >= REGIONS * n_parts
        and model.part_labels.shape == (n_parts,)
        and bool(np.isin(model.part_labels, range(n_classes)).all())
        and (model.sharpness is None or model.sharpness >= 0)
        and (model.members is None or len(model.members) == n_parts)
    )
