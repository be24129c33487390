"""Elements that recur in one set of photos and not in another, after "What Makes Paris Look like Paris?".

Doersch et al. (2012) train an SVM for each candidate. Here the candidates are FEC's clusters, grown in the first set
alone. They are ranked by how many of its photos they find before those of the second, and by having members that are
large, alike and centred on something. An element that fires on the same things as a better one is passed over.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from fec_lib.parallel import spread
from fec_lib.scenes.clustering import Candidates, Clusters, grow_clusters
from fec_lib.scenes.encoding import Encoder
from fec_lib.scenes.features.hog import open_photo
from fec_lib.scenes.members import Members
from fec_lib.scenes.patches import Patches, edge_density, edges
from fec_lib.scenes.photos.decoding import Photo
from fec_lib.scenes.pipeline import Training
from fec_lib.scenes.recipes import SceneRecipe, scene_recipe
from fec_lib.steps import Memo, uncached

# A classifier gains from tiny patches of texture, but a person can recognise only large ones, seen in some detail.
_FOR_THE_EYE = {
    "straighten": "never",
    "smallest_patch": 85,
    "size_ratio": 1.3,
    "patch_sizes": 4,
    "window_cells": 5,
    "whitened_dimensions": 256,
    "patches_per_photo": 600,
    "seeds_per_class": 3000,
    "neighbours": 4,
    "parts_per_class": 20,
}
_SEEDS_AT_ONCE = 256
_STRANGERS_TO_HALVE = 0.01  # a photo counts as half found when this share of the other set matches better
_SIZE_POWER = 0.5  # a patch of twice the side need find only 70% as many photos
_MEMBERS_WORTH = 0.25  # of another photo, since members were picked for being alike
_MARGIN = 0.3  # of a patch's side, on each side of its middle
_SAME_THING = 0.2  # two windows show the same thing if they share this much of their union
_MOST_REPEATED = 0.3  # the share of an element's finds that a better element may have found too
_NEAR_COPY = 0.6  # cosine between two centres


@dataclass(frozen=True)
class Elements:
    """What `discover` found, the best first."""

    encoder: Encoder  # slides them over any photo
    members: Members


def discovery_recipe(**changes: Any) -> SceneRecipe:
    """`improved` with large patches, and any further changes.

    >>> discovery_recipe(smallest_patch=120).patch_sides()[0]
    120.0
    """
    recipe = scene_recipe("improved", features=changes.get("features"))
    if recipe.features == "hog":
        return recipe.override(**_FOR_THE_EYE).override(**changes)
    # A backbone's window has one size, which its tokens fix.
    return recipe.override(parts_per_class=_FOR_THE_EYE["parts_per_class"]).override(**changes)


def discover(
    photos: Sequence[Photo],
    others: Sequence[Photo],
    recipe: SceneRecipe,
    seed: int = 0,
    memo: Memo = uncached,
    fingerprint: str = "",
) -> Elements:
    """Up to `recipe.parts_per_class` distinct elements of `photos` that `others` lack.

    Parameters
    ----------
    photos, others : list of photos
    recipe : SceneRecipe
        From `discovery_recipe`.
    seed : int
    memo, fingerprint : optional
        A cache, and what stands for the photos in its keys.

    Examples
    --------
    >>> from fec_lib.scenes.toys import stripes
    >>> photos, _ = stripes()
    >>> elements = discover(photos[2::2], photos[3::2], discovery_recipe(parts_per_class=1))
    >>> across, down = (elements.encoder.detect(photo).responses[0] for photo in photos[:2])
    >>> bool(across > down)
    True
    """
    is_other = np.repeat([False, True], [len(photos), len(others)])
    training = Training([*photos, *others], is_other, recipe, seed, memo, fingerprint)
    patches = training.patches
    chosen = training.step("elements", "parts", partial(_choose, training))
    # A seed is often the odd one out, so the most typical members are shown first.
    order = np.argsort(-_likeness(patches, chosen), axis=1, kind="stable")
    typical_first = np.take_along_axis(chosen.members, order, axis=1)
    return Elements(_encoder(training, chosen), Members.of(photos, patches, typical_first))


def _encoder(training: Training, clusters: Clusters) -> Encoder:
    return Encoder(training.recipe, training.whitening, clusters.centres, clusters.radii)


def _choose(training: Training) -> Clusters:
    patches, is_other, recipe = training.patches, training.labels == 1, training.recipe
    # With all the other photos held out, no cluster is grown in them.
    candidates = grow_clusters(patches, np.zeros(len(is_other), int), is_other, recipe, training.seed)
    own, strangers = (
        Candidates(patches, patches.rows_of(np.flatnonzero(side)), True) for side in (~is_other, is_other)
    )
    blocks = [candidates[start : start + _SEEDS_AT_ONCE] for start in range(0, len(candidates), _SEEDS_AT_ONCE)]
    found = np.concatenate(spread(partial(_finds, patches, own, strangers), blocks))
    n_own = found.shape[1]

    # Sliding them tries mirror images too, so that an element and its mirror image fire in the same places.
    detections = spread(_encoder(training, candidates).detect, training.sources[:n_own])
    boxes = np.stack([boxes for _, boxes in detections], axis=1)

    jobs = [(photo, patches.boxes[patches.rows_of(np.array([i]))]) for i, photo in enumerate(training.photos[:n_own])]
    clarity = np.concatenate(spread(partial(_clarity, recipe), jobs))[candidates.members]
    clarity *= _likeness(patches, candidates).clip(0)
    merit = found.sum(1) * np.mean(clarity, axis=1, where=candidates.members >= 0)
    return candidates[_distinct(merit, found, boxes, candidates.centres, recipe.parts_per_class)]


def _likeness(patches: Patches, clusters: Clusters) -> np.ndarray:
    """[clusters, members]: each one's median cosine with the rest, which two shots of one scene cannot raise."""
    vectors = patches.vectors(clusters.members)
    likeness = np.zeros(clusters.members.shape)
    for row, members, is_member in zip(likeness, vectors, clusters.members >= 0):
        row[is_member] = np.median(members[is_member] @ members[is_member].T, axis=1)
    return likeness


def _clarity(recipe: SceneRecipe, job: tuple[Photo, np.ndarray]) -> np.ndarray:
    """How easily each box is recognised: it is large, and not a sliver of something beside the sky."""
    photo, boxes = job
    edge_map = edges(open_photo(photo, recipe), recipe)
    inset = _MARGIN * (boxes[:, 2:] - boxes[:, :2])
    middles = boxes + np.hstack([inset, -inset])
    centred = (edge_density(edge_map, middles) / edge_density(edge_map, boxes).clip(1e-6)).clip(0, 1)
    sides = (boxes[:, 2:] - boxes[:, :2]).max(1)
    return centred * sides**_SIZE_POWER


def _finds(patches: Patches, own: Candidates, strangers: Candidates, clusters: Clusters) -> np.ndarray:
    """[clusters, own photos]: 1 where a photo matches better than every stranger, and less where it does not."""
    closeness = own.closeness(clusters.centres)[0]
    # A member helped to make the centre, so it is judged against the mean of the other members.
    worth = np.ones_like(closeness)
    for cluster, members in enumerate(clusters.members):
        members = members[members >= 0]
        vectors = patches.vectors(members)
        others = (vectors.sum(0) - vectors) / max(len(members) - 1, 1)
        closeness[cluster, patches.photos[members]] = (vectors * others).sum(1) + patches.offsets[members]
        worth[cluster, patches.photos[members]] = _MEMBERS_WORTH
    theirs = np.sort(strangers.closeness(clusters.centres)[0])
    behind = np.array([np.searchsorted(sorted_, mine) for sorted_, mine in zip(theirs, closeness)])
    share_ahead = 1 - behind / theirs.shape[1]
    return worth / (1 + share_ahead / _STRANGERS_TO_HALVE)


def _distinct(merit: np.ndarray, found: np.ndarray, boxes: np.ndarray, centres: np.ndarray, count: int) -> np.ndarray:
    """The candidates of most merit, passing over those that repeat a better one."""
    directions = centres / np.maximum(np.linalg.norm(centres, axis=1, keepdims=True), 1e-30)
    totals, is_new = found.sum(1), np.ones(len(found), bool)
    picks: list[int] = []
    while is_new.any() and len(picks) < count:
        best = int(np.argmax(np.where(is_new, merit, -1)))
        picks.append(best)
        both_find_it = np.minimum(found, found[best]) * (overlap(boxes, boxes[best]) > _SAME_THING)
        is_new &= both_find_it.sum(1) < _MOST_REPEATED * totals
        is_new &= directions @ directions[best] < _NEAR_COPY
        is_new[best] = False
    return np.array(picks)


def overlap(boxes: np.ndarray, others: np.ndarray) -> np.ndarray:
    """The area that two boxes share, over that of their union.

    >>> float(overlap(np.array([0, 0, 2, 2]), np.array([0, 0, 2, 1])))
    0.5
    """
    starts, ends = np.maximum(boxes[..., :2], others[..., :2]), np.minimum(boxes[..., 2:], others[..., 2:])
    shared = (ends - starts).clip(0).prod(-1)
    return shared / (_area(boxes) + _area(others) - shared)


def _area(boxes: np.ndarray) -> np.ndarray:
    return (boxes[..., 2:] - boxes[..., :2]).prod(-1)
