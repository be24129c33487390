"""`fec-study predict`: a saved model's answers for new photos, and pictures of why."""

import atexit
import gc
import sys
from argparse import Namespace
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from io import BytesIO
from itertools import count
from pathlib import Path

from fec_lib.errors import InputError
from fec_lib.parallel import spread
from fec_lib.scenes.model import Explanation, Model
from fec_lib.scenes.photos.decoding import UnreadablePhoto
from fec_lib.scenes.photos.folders import printable
from fec_lib.study.report.markup import csv_table

_PHOTOS_AT_ONCE = 256
_LONGEST_STEM_BYTES = 200


def run(args: Namespace) -> int:
    return predict(args.model, args.photos, args.explain)


def predict(model: Path, photos: Sequence[Path], explain: Path | None = None) -> int:
    """Print `photo,label,score` for each photo that can be read, and name the others. Return the exit code."""
    atexit.register(gc.freeze)  # collecting numba's objects on the way out would take a fifth of one photo's time
    loaded, failed = Model.load(model), False
    if explain:
        try:
            explain.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise InputError(f"{explain}: cannot be made a folder ({error.strerror})") from None
    print(csv_table([("photo", "label", "score")]), end="")
    for start in range(0, len(photos), _PHOTOS_AT_ONCE):
        block = photos[start : start + _PHOTOS_AT_ONCE]
        for photo, answer in zip(block, spread(partial(_answer, loaded, bool(explain)), block)):
            if isinstance(answer, UnreadablePhoto):
                print(f"fec-study: {printable(str(answer))}", file=sys.stderr)
                failed = True
                continue
            label, score, why = answer
            print(csv_table([(printable(str(photo)), str(loaded.classes[label]), round(score, 4))]), end="")
            if explain and why:
                _draw(photo, loaded, why, explain)
    return int(failed)


def _answer(model: Model, explain: bool, photo: Path) -> tuple[int, float, Explanation | None] | UnreadablePhoto:
    try:
        if explain:
            why = model.explain(photo)
            return why.label, why.score, why
        (scores,) = model.scores([photo])
        return int(scores.argmax()), float(scores.max()), None
    except UnreadablePhoto as error:
        return error


def _draw(photo: Path, model: Model, why: Explanation, folder: Path) -> None:
    """Write `<stem>_explained.jpg`, with a number after it if the name is taken. No file is ever replaced."""
    from fec_lib.scenes.plots.explanations import explained

    picture = BytesIO()
    explained(photo, model, why).savefig(picture, format="jpg", bbox_inches="tight", pil_kwargs={"quality": 90})
    stem = photo.stem.encode(errors="replace")[:_LONGEST_STEM_BYTES].decode(errors="ignore")
    for number in count(1):
        name = f"{stem}_explained.jpg" if number == 1 else f"{stem}_explained_{number}.jpg"
        with suppress(FileExistsError), (folder / name).open("xb") as file:
            file.write(picture.getvalue())
            return
