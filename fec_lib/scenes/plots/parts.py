"""Pictures of clusters and parts: their members, and where they fire."""

from collections.abc import Mapping, Sequence
from itertools import chain

import numpy as np
from matplotlib.figure import Figure

from fec_lib.scenes.crops import COLOURS, CROP, crop, framed, in_context, opened
from fec_lib.scenes.evaluation import Trial
from fec_lib.scenes.plots.sheets import Strip, Thumbnail, hog_picture, sheet, short
from fec_lib.scenes.recipes import RECIPES


def distances(trial: Trial, centre: np.ndarray) -> np.ndarray:
    """From a centre to every training patch, without a copy of the patches in floats."""
    closeness = trial.patches.closeness(centre[None])[:, 0]
    return np.sqrt(np.maximum(centre @ centre - 2 * closeness, 0))


def growing_cluster(trial: Trial, steps: Sequence[np.ndarray]) -> Figure:
    """The paper's Figure 3 (a), (c) and (d). `steps` holds the seed, then the patches added in each round."""
    cells = (trial.recipe if trial.recipe.features == "hog" else RECIPES["paper"]).window_cells
    strips, so_far = [], []
    for step, added in enumerate(steps[:5]):
        rows = added[added >= 0]
        so_far += [crop(trial.photos[trial.patches.photos[row]], trial.patches.boxes[row]) for row in rows]
        hog = Thumbnail(hog_picture(so_far, cells), "mean HOG" if step else "its HOG")
        strips.append(Strip(f"Added in round {step}" if step else "The seed", [hog, *_patches(trial, rows[:11], True)]))
    return sheet(strips)


def clusters(trial: Trial, indices: Sequence[int] | np.ndarray) -> Figure:
    """Each cluster's seed and first members."""
    chosen = trial.clusters[indices]
    rows = zip(trial.classes[chosen.labels], chosen.members)
    return sheet([Strip(name, _patches(trial, members[members >= 0][:6], named=True)) for name, members in rows], 2)


def nearest_patches(trial: Trial, titled: Mapping[str, int]) -> Figure:
    """The paper's Figure 4: the five training patches nearest to each cluster's centre, in their photos."""
    strips = []
    for title, cluster in titled.items():
        nearest = np.argsort(distances(trial, trial.clusters.centres[cluster]), kind="stable")[:5]
        photos, boxes, thumbnails = trial.patches.photos[nearest], trial.patches.boxes[nearest], []
        for i, box in zip(photos, boxes):
            image = opened(trial.photos[i])
            thumbnails += [
                Thumbnail(framed(image, 81, [box]), f"photo {i}"),
                Thumbnail(in_context(image, box, COLOURS[0], 68)),
            ]
        strips.append(Strip(f"{title}. Different photos: {len(set(photos))}", thumbnails))
    return sheet(strips)


def gallery(trial: Trial, labels: np.ndarray) -> Figure:
    """The paper's Figure 1: the first two parts of each class."""
    strips = []
    for label in labels:
        for rank, part in enumerate(np.flatnonzero(trial.choice.parts.labels == label)[:2], 1):
            strips.append(Strip(f"{short(trial.classes[label])}, part {rank}", _members(trial, part, 6)))
    return sheet(strips, 2)


def detections(trial: Trial, labels: np.ndarray) -> Figure:
    """The paper's Figure 6: each class's first part, in two test photos of that class and one of another."""
    strips, data = [], trial.dataset
    for label in labels:
        part = int(np.argmax(trial.choice.parts.labels == label))
        alone, thumbnails = trial.encoder[[part]], _members(trial, part, 4, 66)
        ranked = np.argsort(-trial.test_vectors[:, part], kind="stable")
        is_own = data.test_labels[ranked] == trial.classes[label]
        for i in (*ranked[is_own][:2], *ranked[~is_own][:1]):
            image, ((response,), boxes) = opened(data.test[i]), alone.detect(trial.test_sources[i])
            colour = COLOURS[0 if data.test_labels[i] == trial.classes[label] else 2]
            whole = Thumbnail(framed(image, 105, boxes, [colour]), data.test_labels[i])
            thumbnails += [whole, Thumbnail(in_context(image, boxes[0], colour, 66), f"{response:.2f}")]
        strips.append(Strip(trial.classes[label], thumbnails))
    return sheet(strips)


def pooled_windows(trial: Trial, part: int, photo: int, boxes: np.ndarray, responses: np.ndarray) -> Figure:
    """A part's members, and its best windows in a test photo with their responses."""
    image = opened(trial.dataset.test[photo])
    found = [
        Thumbnail(in_context(image, box, c, 100), f"{value:.2f}") for box, c, value in zip(boxes, COLOURS, responses)
    ]
    title = "Its best window in each quarter, and the response"
    members = Strip("The part's members", _members(trial, part, 6, 100))
    return sheet([members, Strip(title, [Thumbnail(framed(image, 270, boxes)), *found])])


def mistakes(trial: Trial, photos: np.ndarray) -> Figure:
    """Test photos with the parts that spoke most for the wrong class: what each found, and what it was grown from."""
    strips, data = [], trial.dataset
    for i in photos:
        image, why = opened(data.test[i]), trial.model.explain(trial.test_sources[i])
        parts = trial.model.deciding_parts(why, 3)
        thumbnails = [Thumbnail(framed(image, 135, why.boxes[parts]))]
        for part, colour in zip(parts, COLOURS):
            found = Thumbnail(in_context(image, why.boxes[part], colour, 78), f"{why.contributions[part]:+.3f}")
            thumbnails += [found, *(tile._replace(note="member") for tile in _members(trial, part, 2, 78))]
        names = (short(name) for name in (data.test[i].name, data.test_labels[i], trial.classes[why.label]))
        strips.append(Strip("{}: {}, taken for {}".format(*names), thumbnails))
    return sheet(strips)


def _members(trial: Trial, part: int, count: int, side: int = CROP) -> list[Thumbnail]:
    """The seed and further members, from different photos as far as there are such."""
    members = trial.choice.parts.members[part]
    members = members[members >= 0]
    firsts = np.sort(np.unique(trial.patches.photos[members], return_index=True)[1])
    return _patches(trial, list(dict.fromkeys(chain(members[firsts], members)))[:count], side=side)


def _patches(trial: Trial, rows: Sequence[int] | np.ndarray, named: bool = False, side: int = CROP) -> list[Thumbnail]:
    places = zip(trial.patches.photos[rows], trial.patches.boxes[rows])
    return [Thumbnail(in_context(trial.photos[i], box, side=side), f"photo {i}" if named else "") for i, box in places]
