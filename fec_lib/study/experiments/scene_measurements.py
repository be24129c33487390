"""Measurements behind the paper's claims, other than a recipe's accuracy."""

import time
import warnings
from collections.abc import Iterator
from functools import partial
from itertools import compress

import numpy as np
import pandas as pd
from sklearn.neighbors import BallTree

from fec_lib.parallel import spread
from fec_lib.scenes.clustering import Clusters
from fec_lib.scenes.dataset import Dataset
from fec_lib.scenes.evaluation import Trial
from fec_lib.scenes.features.whitening import Whitening
from fec_lib.scenes.features.windows import Source
from fec_lib.scenes.patches import Patches, select_patches
from fec_lib.scenes.pipeline import learner
from fec_lib.scenes.recipes import SceneRecipe
from fec_lib.scenes.scoring import count_inside
from fec_lib.scenes.selection import gather_evidence
from fec_lib.steps import Memo
from fec_lib.study.experiments.variants import trained

# The way from `paper` to `improved`. Changes of features come first and last, so that the rows between share theirs.
ABLATION = {
    "whitening": ("whitened_dimensions", "centred"),
    "smaller clusters, one member from a photo": ("neighbours", "one_per_photo", "seeds_per_class"),
    "greedy coverage": ("selection", "max_overlap"),
    "every patch and photo": ("edge_band", "validation"),
    "repulsion, and the cosine as response": ("repulsion", "response"),
    "mirrored quarters, and a softer SVM": ("mirror_grid", "svm_loss", "C"),
    "smaller patches in more sizes": ("short_side", "smallest_patch", "size_ratio", "patch_sizes", "window_cells"),
    "roots, texture and colour": ("normalisation", "texture", "colour"),
    "straightening, if the photos have no up": ("straighten",),
}
TIMED_CLASSES = 8  # the SVM takes ten times as long on some classes as on others, so a few tell little
_TREE_PATCHES, _TREE_SHRINKS = 8000, (16, 8, 4, 2, 1)  # the most patches searched, and the fractions of it
_TREE_QUERIES, _TREE_REPEATS = 32, 3


def ablation(start: SceneRecipe, end: SceneRecipe) -> Iterator[tuple[str, SceneRecipe]]:
    """The way from one recipe to another: each change of `ABLATION`, and the recipe once that has been made too.

    Parameters
    ----------
    start, end : SceneRecipe
        Settings in which they differ and that `ABLATION` does not name make a last change.

    Examples
    --------
    >>> [change for change, _ in ablation(SceneRecipe("a"), SceneRecipe("b", rounds=1, colour=True))]
    ['roots, texture and colour', 'rounds']
    """
    changes = {change: end.settings(*names) for change, names in ABLATION.items()}
    if end.features == "hog":  # which reads none of the backbone's settings, so they need no row of their own
        changes[list(changes)[-1]] |= end.settings_up_to("tokens")
    for change, settings in changes.items():
        changed = start.override(**settings)
        if changed != start:
            yield change, changed
        start = changed
    if rest := end.differences(start):
        yield ", ".join(rest), start.override(**rest)


def class_times(dataset: Dataset, recipe: SceneRecipe, seed: int, memo: Memo) -> pd.DataFrame:
    """The processor's seconds for training one class, for each of `TIMED_CLASSES` drawn at random.

    Classes are trained independently, so they are the repeats that give a speed-up its interval. Each is timed on
    one thread by that thread's own clock, which other work on the machine hardly moves.

    Parameters
    ----------
    dataset, recipe, seed, memo
        As for `Trial`.

    Returns
    -------
    DataFrame
        `patches` (seconds from its photos to its patches), `training` (to grow and score its detectors) and `seeds`.

    Examples
    --------
    >>> class_times(load_dataset("photos"), RECIPES["paper"], 0, Cache()).training  # doctest: +SKIP
    """

    def compute() -> pd.DataFrame:
        drawn = np.random.default_rng(seed).permutation(len(trial.classes))[:TIMED_CLASSES]
        jobs = [(label, list(compress(trial.sources, trial.labels == label))) for label in drawn]
        timed = partial(_time_class, trial.patches, trial.labels, trial.held_out, trial.whitening, trial.recipe, seed)
        return pd.DataFrame(spread(timed, jobs), columns=["patches", "training", "seeds"])

    trial = Trial(dataset, recipe, seed, memo)
    return trial.step("class_times", "clusters", compute, recipe.selection)


def _time_class(
    patches: Patches,
    labels: np.ndarray,
    held_out: np.ndarray,
    whitening: Whitening,
    recipe: SceneRecipe,
    seed: int,
    job: tuple[int, list[Source]],
) -> tuple[float, float, int]:
    label, sources = job

    def train(recipe: SceneRecipe) -> Clusters:
        clusters = learner(recipe)(patches, labels, held_out, recipe, seed, only=label)
        gather_evidence(patches, labels, clusters, recipe, seed)
        return clusters

    # A first call loads compiled code, which is no part of the method's time.
    select_patches(sources[:1], recipe, whitening, seed)
    train(recipe.override(seeds_per_class=1))
    start = time.thread_time()
    select_patches(sources, recipe, whitening, seed)
    middle = time.thread_time()
    seeds = len(train(recipe))
    tick = time.get_clock_info("thread_time").resolution  # so that no time is zero
    return middle - start + tick, time.thread_time() - middle + tick, seeds


def ball_accuracies(dataset: Dataset, recipe: SceneRecipe, seed: int, memo: Memo) -> np.ndarray:
    """p / n in per cent over each class's chosen balls, among the training photos and then among the test photos.

    Parameters
    ----------
    dataset, recipe, seed, memo
        As for `Trial`.

    Returns
    -------
    ndarray of shape (2, classes)
        NaN for a class without test photos.

    Examples
    --------
    >>> seen, unseen = ball_accuracies(load_dataset("photos"), RECIPES["paper"], 0, Cache())  # doctest: +SKIP
    """

    def compute() -> np.ndarray:
        parts = trained(dataset, recipe, seed, memo).parts
        select = partial(select_patches, trial.test_sources, trial.recipe, trial.whitening, seed)
        test_patches = trial.step("test_patches", "patches", select, dataset.test_fingerprint)
        test_labels = np.searchsorted(trial.classes, dataset.test_labels)
        counts = count_inside(trial.patches, trial.labels, parts), count_inside(test_patches, test_labels, parts)
        by_class = partial(np.bincount, parts.labels)
        shares = np.array([100 * by_class(one.hits) / by_class(one.inside).clip(1) for one in counts])
        return np.where(np.isin(trial.classes, dataset.test_labels), shares, np.nan)

    trial = Trial(dataset, recipe, seed, memo)
    return trial.step("ball_accuracies", "parts", compute, dataset.test_fingerprint)


def tree_search(dataset: Dataset, recipe: SceneRecipe, seed: int, memo: Memo) -> pd.DataFrame:
    """How many distances a ball tree computes to find one seed's neighbours among N patches.

    Parameters
    ----------
    dataset, recipe, seed, memo
        As for `Trial`.

    Returns
    -------
    DataFrame
        A column for each N, and a row for each random draw of patches.

    Examples
    --------
    >>> tree_search(load_dataset("photos"), RECIPES["paper"], 0, Cache()).mean()  # doctest: +SKIP
    """

    def compute() -> pd.DataFrame:
        draws = [np.random.default_rng([seed, repeat]) for repeat in range(_TREE_REPEATS)]
        samples = [trial.patches.vectors(rng.permutation(len(trial.patches))[:_TREE_PATCHES]) for rng in draws]
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Function (get|reset)_n_calls")  # Nothing else counts them as quickly.
            return pd.DataFrame(spread(partial(_distances_computed, recipe.neighbours), samples))

    trial = Trial(dataset, recipe, seed, memo)
    return trial.step("tree_search", "patches", compute, recipe.neighbours)


def _distances_computed(neighbours: int, vectors: np.ndarray) -> dict[int, float]:
    counted = {}
    for shrink in _TREE_SHRINKS:
        pool = vectors[: max(len(vectors) // shrink, 1)]
        tree, seeds = BallTree(pool), pool[:_TREE_QUERIES]
        tree.reset_n_calls()
        tree.query(seeds, min(neighbours, len(pool)))
        counted[len(pool)] = tree.get_n_calls() / len(seeds)
    return counted
