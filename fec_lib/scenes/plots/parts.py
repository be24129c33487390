"""Pictures of a trial's clusters and parts: their members, and where they fire."""

from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.figure import Figure
from PIL import Image

from fec_lib.parallel import spread
from fec_lib.scenes.crops import COLOURS, CROP, crop, framed, in_context, opened
from fec_lib.scenes.evaluation import Trial
from fec_lib.scenes.features.straightening import Turn
from fec_lib.scenes.members import MEMBERS_SHOWN, Members
from fec_lib.scenes.photos.decoding import Photo
from fec_lib.scenes.plots.sheets import Strip, Thumbnail, hog_picture, sheet, short
from fec_lib.scenes.recipes import RECIPES, SceneRecipe

Numbers = Sequence[int] | np.ndarray

_ROUNDS_SHOWN, _ADDED_SHOWN = 4, 11
_RIGHT, _WRONG = COLOURS[0], COLOURS[2]


def distances(trial: Trial, centre: np.ndarray) -> np.ndarray:
    """From a centre to every training patch, without a copy of the patches in floats."""
    closeness = trial.patches.closeness(centre[None])[:, 0]
    return np.sqrt(np.maximum(centre @ centre - 2 * closeness, 0))


def growing_cluster(trial: Trial, steps: Sequence[np.ndarray]) -> Figure:
    """The paper's Figure 3 (a), (c) and (d). `steps` holds the seed, then the patches added in each round."""
    cells = (trial.recipe if trial.recipe.features == "hog" else RECIPES["paper"]).window_cells
    strips, so_far = [], []
    for step, added in enumerate(steps[: 1 + _ROUNDS_SHOWN]):
        thumbnails = []
        for row in added[added >= 0]:
            photo, box = trial.patches.photos[row], trial.patches.boxes[row]
            image = opened(trial.photos[photo])
            so_far.append(_as_described(image, box, trial.recipe))
            thumbnails.append(Thumbnail(in_context(image, box), f"photo {photo}"))
        hog = Thumbnail(hog_picture(so_far, cells), "mean HOG" if step else "its HOG")
        strips.append(Strip(f"Added in round {step}" if step else "The seed", [hog, *thumbnails[:_ADDED_SHOWN]]))
    return sheet(strips)


def _as_described(photo: Image.Image, box: np.ndarray, recipe: SceneRecipe) -> Image.Image:
    """A patch, turned as its photo was. Otherwise the members of a straightened part would seem to share nothing."""
    patch = crop(photo, box)
    if recipe.straighten != "always" or recipe.features != "hog":
        return patch
    turn = Turn(Turn.levelling(np.asarray(photo)).angle, patch.size)
    return Image.fromarray(turn.of(np.asarray(patch)))


def clusters(trial: Trial, indices: Numbers) -> Figure:
    """Each cluster's seed and further members."""
    chosen = trial.clusters[indices]
    rows = _members(trial, chosen.members, MEMBERS_SHOWN)
    return sheet([Strip(name, row) for name, row in zip(trial.classes[chosen.labels], rows)], 2)


def nearest_patches(trial: Trial, titled: Mapping[str, int]) -> Figure:
    """The paper's Figure 4: the five training patches nearest to each cluster's centre, in their photos."""
    strips = []
    for title, cluster in titled.items():
        nearest = np.argsort(distances(trial, trial.clusters.centres[cluster]), kind="stable")[:5]
        photos, thumbnails = trial.patches.photos[nearest], []
        for photo, box in zip(photos, trial.patches.boxes[nearest]):
            thumbnails += _found(trial.photos[photo], box, _RIGHT, 81, (f"photo {photo}", ""))
        strips.append(Strip(f"{title}. Different photos: {len(set(photos))}", thumbnails))
    return sheet(strips)


def first_parts(trial: Trial, labels: Numbers) -> Figure:
    """The paper's Figure 1: the first two parts of each class."""
    parts, titles = [], []
    for label in labels:
        for rank, part in enumerate(np.flatnonzero(trial.choice.parts.labels == label)[:2], 1):
            parts.append(part)
            titles.append(f"{short(trial.classes[label])}, rank {rank}")
    return sheet(list(map(Strip, titles, _members(trial, trial.choice.parts.members[parts], MEMBERS_SHOWN))), 2)


def detections(trial: Trial, labels: Numbers) -> Figure:
    """The paper's Figure 6: each class's first part, in two test photos of that class and one of another."""
    data, names = trial.dataset, trial.classes[labels]
    parts = np.searchsorted(trial.choice.parts.labels, labels)
    strips = []
    for name, part, members in zip(names, parts, _members(trial, trial.choice.parts.members[parts], 4, 66)):
        ranked = np.argsort(-trial.test_vectors[:, part], kind="stable")
        is_own = data.test_labels[ranked] == name
        shown = [*ranked[is_own][:2], *ranked[~is_own][:1]]
        found = spread(trial.encoder[[part]].detect, [trial.test_sources[i] for i in shown])
        for i, ((cosine,), (box,)) in zip(shown, found):
            colour = _RIGHT if data.test_labels[i] == name else _WRONG
            members += _found(data.test[i], box, colour, 100, (data.test_labels[i], f"{cosine:z.2f}"))
        strips.append(Strip(name, members))
    return sheet(strips)


def pooled_windows(trial: Trial, part: int, photo: Photo, boxes: np.ndarray, responses: np.ndarray) -> Figure:
    """A part's members, and its best windows in a photo with their responses."""
    image = opened(photo)
    thumbnails = [Thumbnail(framed(image, 270, boxes))]
    for box, colour, response in zip(boxes, COLOURS, responses):
        thumbnails.append(Thumbnail(in_context(image, box, colour, 100), f"{response:z.2f}"))
    (members,) = _members(trial, trial.choice.parts.members[[part]], MEMBERS_SHOWN, 100)
    found = Strip("Its best window in each quarter, and the response", thumbnails)
    return sheet([Strip(f"Members of part {part}", members), found])


def _found(photo: Photo, box: np.ndarray, colour: str, height: int, notes: tuple[str, str]) -> list[Thumbnail]:
    """A photo with a box, and then what the box holds."""
    image = opened(photo)
    whole, window = framed(image, height, [box], [colour]), in_context(image, box, colour, 66)
    return [Thumbnail(whole, notes[0]), Thumbnail(window, notes[1])]


def _members(trial: Trial, rows: np.ndarray, count: int, side: int = CROP) -> list[list[Thumbnail]]:
    """Thumbnails of [clusters, members] patches."""
    pictures = Members.of(trial.photos, trial.patches, rows).pictures(range(len(rows)), count, side)
    return [list(map(Thumbnail, row)) for row in pictures]
