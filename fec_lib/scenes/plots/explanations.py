"""Pictures of a trained model: its parts, where they fire, and why it gave a photo its class."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np
from matplotlib.figure import Figure
from PIL import Image, ImageOps

from fec_lib.errors import InputError
from fec_lib.scenes.crops import COLOURS, CROP, framed, in_context, opened
from fec_lib.scenes.heat import stretched
from fec_lib.scenes.members import MEMBERS_SHOWN, side_by_side
from fec_lib.scenes.model import Explanation, Model
from fec_lib.scenes.photos.decoding import Photo
from fec_lib.scenes.plots.sheets import Strip, Thumbnail, sheet, short

_PHOTO_HEIGHT = 324  # two photos then span the same width as two strips of five squares
_SQUARE = 82
_MEMBERS_BESIDE_A_WINDOW = 4
_MEMBERS_IN_A_PAGE, _SIDE_IN_A_PAGE = 5, 56  # fewer and smaller, as a page may show hundreds of parts
_GAP_IN_A_PAGE = 4  # pixels between them
_FOR, _AGAINST = "#e8250c", "#0c6fe8"
_HEAT_OPACITY = 0.8  # at the hottest place, so that the photo still shows through
_HEAT_GAMMA = 0.8  # under 1, to bring out the warm places beside a single hot one
_DARKEST_GREY = 70  # the photo is lightened to this, as colour does not show on black


def part_gallery(model: Model, parts: Sequence[int] | np.ndarray, members: int = MEMBERS_SHOWN) -> Figure:
    """A strip of members for each part, in two columns."""
    ranks, weights, strips = model.ranks, model.weights, []
    for part, pictures in zip(parts, model.require_members().pictures(parts, members, CROP)):
        name = short(model.classes[model.part_labels[part]], 24)
        title = f"{name}, rank {ranks[part]}: part {part}, weight {weights[part]:z.2f}"
        strips.append(Strip(title, [Thumbnail(picture) for picture in pictures]))
    return sheet(strips, min(2, len(strips)))


def every_class(model: Model, count: int) -> dict[str, list[tuple[Image.Image, str]]]:
    """By class: a strip of members and a few words for each of its first `count` parts, for a page's gallery."""
    ranks, weights = model.ranks, model.weights
    parts = np.flatnonzero(ranks <= count)
    groups = defaultdict(list)
    for part, pictures in zip(parts, model.require_members().pictures(parts, _MEMBERS_IN_A_PAGE, _SIDE_IN_A_PAGE)):
        words = f"Rank {ranks[part]}: part {part}, weight {weights[part]:z.2f}"
        spaced = [ImageOps.expand(picture, (0, 0, _GAP_IN_A_PAGE, 0), "white") for picture in pictures]
        groups[str(model.classes[model.part_labels[part]])].append((side_by_side(spaced), words))
    return groups


def part_in_photo(model: Model, part: int, photo: Photo) -> Figure:
    """A part's best window in a photo beside its members, and the photo's heat map for the part's class."""
    image, label = opened(photo), model.part_labels[part]
    why, name = model.explain(photo, label), short(model.classes[label], 24)
    answer = short(model.classes[why.scores.argmax()], 24)
    boxed = Thumbnail(framed(image, _PHOTO_HEIGHT, why.boxes[[part]]), "The part's best window")
    strips = [
        Strip(f"The model's answer: {answer}", [boxed]),
        Strip(f"The evidence for {name}: score {why.scores[label]:z.2f}", [heated(image, why.heat, _PHOTO_HEIGHT)]),
    ]
    return sheet(strips + _windows_and_members(image, model, why, np.array([part])), 2)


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
    return sheet(strips + _windows_and_members(image, model, why, parts), 2)


def _windows_and_members(image: Image.Image, model: Model, why: Explanation, parts: np.ndarray) -> list[Strip]:
    try:
        members, remarks = model.require_members().pictures(parts, _MEMBERS_BESIDE_A_WINDOW, _SQUARE), []
    except InputError:  # There are no thumbnails, or the training photos have gone.
        members, remarks = [[] for _ in parts], [Strip("Save a model with thumbnails to see the members.", [])]
    strips = []
    for part, colour, pictures in zip(parts, COLOURS, members):
        found = Thumbnail(in_context(image, why.boxes[part], colour, _SQUARE), "found")
        title = f"Part {part} (rank {model.ranks[part]}) adds {why.contributions[part]:z.3f}"
        strips.append(Strip(title, [found, *(Thumbnail(picture, "member") for picture in pictures)]))
    return strips + remarks


def heated(image: Image.Image, heat: np.ndarray, height: int) -> Thumbnail:
    """A photo in grey under its heat map, with the key to the colours."""
    heat = stretched(heat, image.size) / max(np.abs(heat).max(), 1e-12)
    blend = image.convert("L").point(lambda grey: _DARKEST_GREY + grey * (255 - _DARKEST_GREY) // 255).convert("RGB")
    for colour, strength in ((_FOR, heat), (_AGAINST, -heat)):
        opacity = 255 * _HEAT_OPACITY * strength.clip(0, 1) ** _HEAT_GAMMA
        blend.paste(colour, mask=Image.fromarray(opacity.astype(np.uint8)))
    return Thumbnail(framed(blend, height), "Red speaks for the class, and blue against it")
