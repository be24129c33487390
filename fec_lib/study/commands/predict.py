"""`fec-study predict`: a saved model's answers for new photos, and pictures of why."""

import glob
import os
import sys
from argparse import Namespace
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from io import BytesIO
from pathlib import Path

import numpy as np

from fec_lib.errors import InputError
from fec_lib.files import OutputFolder, numbered
from fec_lib.parallel import spread
from fec_lib.recipe import checked
from fec_lib.scenes.model import Explanation, Model
from fec_lib.scenes.model_file import load_model
from fec_lib.scenes.photos.decoding import UnreadablePhoto
from fec_lib.scenes.photos.listing import PHOTO_SUFFIX, is_hidden, photos_below, printable
from fec_lib.study.report.markup import csv_table

_PHOTOS_AT_ONCE = 256  # answers are printed after each such block
_LONGEST_STEM_BYTES = 200  # file systems allow names of 255
_DECIMALS = 4


def run(args: Namespace) -> int:
    return predict(args.model, args.photos, args.explain, args.top)


def predict(model_file: Path, given: Sequence[Path], explain: Path | None = None, top: int | None = None) -> int:
    """Print `photo,label,score` for each photo that can be read, and name the others. Return the exit code."""
    model = load_model(model_file)
    header = ["photo", "label", "score"]
    if top is not None:
        top = min(checked("--top", top, int, 1), len(model.classes))
        model.require_sharpness()
        header += [f"{column}_{rank}" for rank in range(1, top + 1) for column in ("label", "probability")]
    if explain:
        OutputFolder(explain).prepare()

    photos, faults = [], 0
    for path in given:
        try:
            photos += _photos_meant(path)
        except InputError as error:
            _complain(error)
            faults += 1

    print(csv_table([header]), end="")
    for start in range(0, len(photos), _PHOTOS_AT_ONCE):
        block = photos[start : start + _PHOTOS_AT_ONCE]
        for photo, answer in zip(block, spread(partial(_answer, model, bool(explain)), block)):
            if isinstance(answer, UnreadablePhoto):
                _complain(answer)
                faults += 1
                continue
            scores, why = answer
            print(csv_table([[printable(str(photo)), *_cells(model, scores, top)]]), end="")
            if explain and why:
                _draw(photo, model, why, explain)
    return int(faults > 0)


def _photos_meant(path: Path) -> list[Path]:
    """A file itself, the photos below a folder, or the photos that match a wildcard, which Windows leaves to us."""
    path = Path(os.path.expanduser(path))  # noqa: PTH111 (a file may be called "~x.jpg", on which Path's would raise)
    if path.is_dir():
        photos, fault = photos_below(path), "no photos in this folder"
    elif os.path.lexists(path) or glob.escape(str(path)) == str(path):
        return [path]
    else:
        photos, fault = [], "no photo matches"
        for match in map(Path, sorted(glob.glob(str(path), recursive=True))):  # noqa: PTH207 (it may be absolute)
            if match.is_dir() and not is_hidden(match.name):
                photos += photos_below(match)
            elif PHOTO_SUFFIX.search(match.name):
                photos.append(match)
    if not photos:
        raise InputError(f"{path}: {fault}")
    return list(dict.fromkeys(photos))


def _answer(model: Model, explain: bool, photo: Path) -> tuple[np.ndarray, Explanation | None] | UnreadablePhoto:
    try:
        if explain:
            why = model.explain(photo)
            return why.scores, why
        return model.scores([photo])[0], None
    except UnreadablePhoto as error:
        return error


def _cells(model: Model, scores: np.ndarray, top: int | None) -> list[str | float]:
    ranked = np.argsort(-scores, kind="stable")
    cells: list[str | float] = [str(model.classes[ranked[0]]), _rounded(scores[ranked[0]])]
    if top:
        probabilities = model.probabilities(scores)
        for label in ranked[:top]:
            cells += [str(model.classes[label]), _rounded(probabilities[label])]
    return cells


def _rounded(number: float) -> float:
    return round(float(number), _DECIMALS) + 0.0  # which turns -0.0 into 0.0


def _complain(error: InputError) -> None:
    print(f"fec-study: {printable(str(error))}", file=sys.stderr)


def _draw(photo: Path, model: Model, why: Explanation, folder: Path) -> None:
    """Write `<stem>_explained.jpg`, with a number after it if the name is taken. No file is ever replaced."""
    from fec_lib.scenes.plots.explanations import explained

    picture = BytesIO()
    figure = explained(photo, model, why)
    margin = figure.bbox_inches.padded(0.08)
    figure.savefig(picture, format="jpg", bbox_inches=margin, pil_kwargs={"quality": 90})
    stem = photo.stem.encode(errors="replace")[:_LONGEST_STEM_BYTES].decode(errors="ignore")
    for name in numbered(f"{stem}_explained"):
        with suppress(FileExistsError), (folder / f"{name}.jpg").open("xb") as file:
            file.write(picture.getvalue())
            return
