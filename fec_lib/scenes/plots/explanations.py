"""Pictures of a trained model: its parts, where they fire, and why it gave a photo its class."""

from collections.abc import Sequence

import numpy as np
from matplotlib import colormaps
from matplotlib.figure import Figure
from PIL import Image

from fec_lib.errors import InputError
from fec_lib.scenes.crops import COLOURS, CROP, framed, in_context, opened
from fec_lib.scenes.heat import stretched
from fec_lib.scenes.members import MEMBERS_SHOWN
from fec_lib.scenes.model import Explanation, Model
from fec_lib.scenes.photos.decoding import Photo
from fec_lib.scenes.plots.sheets import Strip, Thumbnail, sheet, short

_PHOTO_HEIGHT = 324  # two photos then span the same width as two strips of five squares
_SQUARE = 82
_MEMBERS_BESIDE_A_WINDOW = 4
_HEAT_OPACITY = 0.6


def part_gallery(model: Model, parts: Sequence[int] | np.ndarray, members: int = MEMBERS_SHOWN) -> Figure:
    """A strip of members for each part, in two columns."""
    ranks, weights, strips = model.ranks, model.weights, []
    for part, pictures in zip(parts, model.require_members().pictures(parts, members, CROP)):
        name = short(model.classes[model.part_labels[part]], 24)
        title = f"{name}, rank {ranks[part]}: part {part}, weight {weights[part]:z.2f}"
        strips.append(Strip(title, [Thumbnail(picture) for picture in pictures]))
    return sheet(strips, min(2, len(strips)))


def explained(photo: Photo, model: Model, why: Explanation) -> Figure:
    """The photo with the deciding windows, its heat map, and each window beside the members of its part."""
    image, parts = opened(photo), model.deciding_parts(why, len(COLOURS))
    name = short(model.classes[why.label], 24)
    verdict = f"{name}: score {why.scores[why.label]:z.2f}"
    if model.sharpness is not None:
        verdict += f", probability {model.probabilities(why.scores)[why.label]:.0%}"
    note = "The windows of the parts that added most" if len(parts) else "No part of this class added to its score"
    strips = [
        Strip(verdict, [Thumbnail(framed(image, _PHOTO_HEIGHT, why.boxes[parts]), note)]),
        Strip(f"The evidence for {name}", [heated(image, why.heat, _PHOTO_HEIGHT)]),
    ]

    try:
        members, remark = model.require_members().pictures(parts, _MEMBERS_BESIDE_A_WINDOW, _SQUARE), ""
    except InputError:  # There are no thumbnails, or the training photos have gone.
        members, remark = [[] for _ in parts], "Save a model with thumbnails to see the members."
    for part, colour, pictures in zip(parts, COLOURS, members):
        found = Thumbnail(in_context(image, why.boxes[part], colour, _SQUARE), "found")
        title = f"Part {part} (rank {model.ranks[part]}) adds {why.contributions[part]:.3f}"
        strips.append(Strip(title, [found, *(Thumbnail(picture, "member") for picture in pictures)]))
    if remark:
        strips.append(Strip(remark, []))
    return sheet(strips, 2)


def heated(image: Image.Image, heat: np.ndarray, height: int) -> Thumbnail:
    """A photo in grey under its heat map, with the key to the colours."""
    strongest = max(np.abs(heat).max(), 1e-12)
    from_cold_to_hot = 0.5 + 0.5 * stretched(heat, image.size) / strongest
    colours = Image.fromarray(colormaps["RdBu_r"](from_cold_to_hot, bytes=True)[..., :3])
    blend = Image.blend(image.convert("L").convert("RGB"), colours, _HEAT_OPACITY)
    return Thumbnail(framed(blend, height), "Red speaks for the class, and blue against it")
