"""Fast Exemplar Clustering (section 3.2): a seed patch takes in its nearest neighbours, twice, and becomes a ball."""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from functools import partial
from typing import Any

import numpy as np

from fec_lib.parallel import spread
from fec_lib.scenes.patches import Patches
from fec_lib.scenes.recipes import SceneRecipe

SEEDS_AT_ONCE = 512
_MOST_MOVES = 30
_SLACK = 3e-4  # for the rounding of products, so that the farthest member is inside its ball


@dataclass(frozen=True)
class Clusters:
    """Detectors. A patch x is inside one if `x . centre - |x|²/2` reaches its threshold: a Euclidean ball."""

    centres: np.ndarray  # [n, dimensions]
    thresholds: np.ndarray
    labels: np.ndarray  # class numbers
    members: np.ndarray  # [n, size] indices of patches: the seed, then each round's, the nearest first; -1 pads

    def __len__(self) -> int:
        return len(self.labels)

    def __getitem__(self, index: Any) -> "Clusters":
        return Clusters(*(getattr(self, field.name)[index] for field in fields(self)))

    @classmethod
    def joined(cls, pieces: Sequence["Clusters"]) -> "Clusters":
        return cls(*(np.concatenate([getattr(piece, field.name) for piece in pieces]) for field in fields(cls)))

    @classmethod
    def around(cls, centres: np.ndarray, members: np.ndarray, label: int, patches: Patches) -> "Clusters":
        """The smallest balls about these centres that hold their members."""
        closeness = patches.features.dot_members(members, centres) + patches.offsets[members]
        slack = _SLACK * np.linalg.norm(centres, axis=1) * np.sqrt(-2 * patches.offsets[members].min(1))
        thresholds = np.where(members >= 0, closeness, np.inf).min(1) - slack
        return cls(centres.astype(np.float32), thresholds.astype(np.float32), np.full(len(centres), label), members)

    @property
    def radii(self) -> np.ndarray:
        return np.sqrt(np.maximum((self.centres**2).sum(1) - 2 * self.thresholds, 0))


def validation_photos(labels: np.ndarray, recipe: SceneRecipe, seed: int) -> np.ndarray:
    """Which photos only score clusters: a random half of each class, if the recipe has a validation part."""
    held_out, rng = np.zeros(len(labels), bool), np.random.default_rng(seed)
    for label in np.unique(labels) if recipe.validation else ():
        photos = rng.permutation(np.flatnonzero(labels == label))
        held_out[photos[: len(photos) // 2]] = True
    return held_out


def seed_jobs(
    patches: Patches, labels: np.ndarray, held_out: np.ndarray, recipe: SceneRecipe, seed: int, at_once: int
) -> list[tuple[int, np.ndarray, np.ndarray]]:
    """Blocks of work: a class, its patches outside the validation part, and the positions of seeds among them."""
    jobs = []
    for label in np.unique(labels):
        pool = patches.rows_of(np.flatnonzero((labels == label) & ~held_out))
        seeds = np.random.default_rng([seed, label]).permutation(len(pool))[: recipe.seeds_per_class or None]
        jobs += [(label, pool, seeds[start : start + at_once]) for start in range(0, len(seeds), at_once)]
    return jobs


def grow_clusters(
    patches: Patches, labels: np.ndarray, held_out: np.ndarray, recipe: SceneRecipe, seed: int
) -> Clusters:
    """A cluster from every seed, class by class. `labels` and `held_out` have one entry for each photo."""
    jobs = seed_jobs(patches, labels, held_out, recipe, seed, SEEDS_AT_ONCE)
    if recipe.rounds or recipe.converge:
        return Clusters.joined(spread(partial(_grow, patches, recipe), jobs))
    # The paper's bare seeds share one radius. This one is typical of a ball that holds as many as two rounds add.
    balls = Clusters.joined(spread(partial(_bare, patches, recipe), jobs))
    thresholds = ((balls.centres**2).sum(1) - np.median(balls.radii) ** 2) / 2
    return replace(balls, thresholds=thresholds, members=balls.members[:, :1])


def _grow(patches: Patches, recipe: SceneRecipe, job: tuple[int, np.ndarray, np.ndarray]) -> Clusters:
    label, rows, seeds = job
    pool = Pool(patches, rows, recipe.one_per_photo)
    members = seeds[:, None]
    for _ in range(recipe.rounds):
        members = np.hstack([members, pool.nearest(pool.mean(members), recipe.neighbours, members)])
    moving = np.arange(len(members) * recipe.converge)
    for _ in range(_MOST_MOVES):
        if not len(moving):
            break
        before = members[moving]
        members[moving] = pool.nearest(pool.mean(before), members.shape[1])
        moving = moving[(np.sort(before) != np.sort(members[moving])).any(1)]
    return Clusters.around(pool.mean(members), pool.in_all(members), label, patches)


def _bare(patches: Patches, recipe: SceneRecipe, job: tuple[int, np.ndarray, np.ndarray]) -> Clusters:
    label, rows, seeds = job
    pool = Pool(patches, rows, recipe.one_per_photo)
    centres = pool.mean(seeds[:, None])
    members = np.hstack([seeds[:, None], pool.nearest(centres, 2 * recipe.neighbours, seeds[:, None])])
    return Clusters.around(centres, pool.in_all(members), label, patches)


class Pool:
    """The patches that a cluster may take in. Members are positions among them."""

    def __init__(self, patches: Patches, rows: np.ndarray, one_per_photo: bool) -> None:
        self.rows, self.features, self.offsets = rows, patches.features[rows], patches.offsets[rows]
        self.photos = np.unique(patches.photos[rows], return_inverse=True)[1] if one_per_photo else None

    def in_all(self, members: np.ndarray) -> np.ndarray:
        """Members as indices of all the patches."""
        return np.where(members >= 0, self.rows[members], -1)

    def mean(self, members: np.ndarray) -> np.ndarray:
        return self.features.means(members)

    def closeness(self, centres: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """[centres, candidates]: the closeness of every patch, or of each photo's nearest, and which patch that is."""
        if self.photos is not None:
            best, where = self.features.best_per_group(centres, self.photos, self.offsets)
            return best.T.copy(), where.T
        closeness = self.features.dot_from(centres) + self.offsets
        return closeness, np.broadcast_to(np.arange(len(self.rows)), closeness.shape)

    def nearest(self, centres: np.ndarray, count: int, members: np.ndarray | None = None) -> np.ndarray:
        """The `count` nearest patches to each centre that are not `members` yet; -1 once there are no more."""
        closeness, where = self.closeness(centres)
        if members is not None:
            taken = np.where(members >= 0, members, members[:, :1])
            np.put_along_axis(closeness, taken if self.photos is None else self.photos[taken], -np.inf, 1)
        nearest, each = np.full((len(centres), count), -1), np.arange(len(centres))
        for rank in range(count):  # for so few, quicker than a partition, and ties always go to the first
            at = closeness.argmax(1)
            nearest[:, rank] = np.where(closeness[each, at] > -np.inf, where[each, at], -1)
            closeness[each, at] = -np.inf
        return nearest
