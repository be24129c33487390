"""Measurements behind the paper's claims, other than a recipe's accuracy."""

import time
from collections.abc import Iterator
from functools import partial

import numpy as np
from sklearn.neighbors import BallTree

from fec_lib.scenes.dataset import Dataset
from fec_lib.scenes.evaluation import Trial
from fec_lib.scenes.patches import select_patches
from fec_lib.scenes.recipes import SceneRecipe
from fec_lib.scenes.scoring import count_inside
from fec_lib.steps import Memo

# The ablation starts with the settings that make its later rows cheaper, and ends with those that make them dearer.
_FIRST = ("window_cells", "whitened_dimensions", "svm_loss", "C", "validation", "one_per_photo", "selection")
_LAST = ("normalisation", "colour", "texture", "smallest_patch", "patch_sizes")
_QUERIES = 32


def ablation(start: SceneRecipe, end: SceneRecipe) -> Iterator[tuple[str, SceneRecipe]]:
    """The way from one recipe to another: each setting that differs, and the recipe once that has changed too."""
    changes = end.differences(start)
    for name in (*_FIRST, *(name for name in changes if name not in _FIRST + _LAST), *_LAST):
        if name in changes:
            start = start.override(**{name: changes[name]})
            yield name, start


def seconds_to_parts(dataset: Dataset, recipe: SceneRecipe, seed: int, memo: Memo) -> dict[str, float]:
    """The time of each step from the training photos to the selected parts."""

    def compute() -> dict[str, float]:
        trial = Trial(dataset, recipe, seed, memo)
        _ = trial.choice
        return trial.seconds

    return memo("scenes.seconds_to_parts", (dataset.train_fingerprint, seed, recipe.settings()), compute)[0]


def ball_accuracies(dataset: Dataset, recipe: SceneRecipe, seed: int, memo: Memo) -> np.ndarray:
    """[2, classes]: p / n in per cent over each class's chosen balls, among training and then test photos.

    It is NaN for a class without test photos.
    """

    def compute() -> np.ndarray:
        trial = Trial(dataset, recipe, seed, memo)
        parts, test_labels = trial.choice.parts, np.searchsorted(trial.classes, dataset.test_labels)
        test_patches = select_patches(trial.test_sources, recipe, trial.whitening, seed)
        counts = count_inside(trial.patches, trial.labels, parts), count_inside(test_patches, test_labels, parts)
        by_class = partial(np.bincount, parts.labels)
        shares = np.array([100 * by_class(one.hits) / by_class(one.inside).clip(1) for one in counts])
        return np.where(np.isin(trial.classes, dataset.test_labels), shares, np.nan)

    key = (dataset.train_fingerprint, dataset.test_fingerprint, seed, recipe.settings())
    return memo("scenes.ball_accuracies", key, compute)[0]


def tree_search(
    dataset: Dataset, recipe: SceneRecipe, seed: int, memo: Memo, repeats: int = 3
) -> list[dict[str, float]]:
    """The cost of finding one seed's neighbours among N patches, with a ball tree and with a plain product."""

    def compute() -> list[dict[str, float]]:
        features, rows = Trial(dataset, recipe, seed, memo).patches.features, []
        for repeat in range(repeats):
            drawn = np.random.default_rng([seed, repeat]).permutation(len(features))[:8000]
            queries = features[drawn[:_QUERIES]]
            for size in sorted({max(len(drawn) // shrink, 1) for shrink in (16, 8, 4, 2, 1)}):
                pool, count = features[drawn[:size]], min(recipe.neighbours, size)
                tree = BallTree(pool.floats())
                tree.reset_n_calls()
                start = time.perf_counter()
                tree.query(queries.floats(), count)
                middle = time.perf_counter()
                np.argpartition(pool.dot(queries), size - count, axis=0)
                costs = {"tree ms": 1e3 * (middle - start), "product ms": 1e3 * (time.perf_counter() - middle)}
                costs["distances"] = tree.get_n_calls()
                rows.append({"repeat": repeat, "N": size} | {name: cost / len(queries) for name, cost in costs.items()})
        return rows

    return memo("scenes.tree_search", (dataset.train_fingerprint, seed, recipe.settings(), repeats), compute)[0]
