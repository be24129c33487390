"""Many variants of a recipe for little more than the price of their training: they read each photo together.

Encoding is most of the cost of a result. Variants with the same features share a photo's windows, and most share
many of their parts too, so each distinct part meets each window once.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from fec_lib.scenes.clustering import Clusters
from fec_lib.scenes.dataset import Dataset
from fec_lib.scenes.encoding import Encoder
from fec_lib.scenes.evaluation import Description, Result, Trial, baseline_vectors, classify
from fec_lib.scenes.features.windows import Source
from fec_lib.scenes.pipeline import TRAINING_STEPS
from fec_lib.scenes.recipes import SceneRecipe
from fec_lib.scenes.vectors import filled
from fec_lib.steps import Memo

_MOST_COSINES = 2**28  # held at once, which is 1 GB; further variants get another pass over the photos


class Variant(NamedTuple):
    """A recipe's bag of parts, alone or joined with one of the baselines' descriptions."""

    recipe: SceneRecipe
    joined_with: str = ""


class Trained(NamedTuple):
    """What is kept of a training: its parts, the number of its seeds, and its seconds from features to parts."""

    parts: Clusters
    seeds: int
    seconds: float


def trained(dataset: Dataset, recipe: SceneRecipe, seed: int, memo: Memo) -> Trained:
    """A recipe's parts, remembered by themselves so that its many clusters need not be read again.

    Parameters
    ----------
    dataset, recipe, seed, memo
        As for `Trial`.

    Examples
    --------
    >>> len(trained(load_dataset("photos"), RECIPES["paper"], 0, Cache()).parts)  # doctest: +SKIP
    """

    def compute() -> Trained:
        return Trained(trial.choice.parts, len(trial.clusters), sum(trial.seconds[step] for step in TRAINING_STEPS))

    trial = Trial(dataset, recipe, seed, memo)
    return trial.step("trained", "parts", compute)


def evaluate_together(dataset: Dataset, variants: Sequence[Variant], seed: int, memo: Memo) -> dict[Variant, Result]:
    """The answers that each variant would give alone. As they share their work, `seconds` is NaN.

    Parameters
    ----------
    dataset, seed, memo
        As for `Trial`.
    variants : sequence of Variant

    Examples
    --------
    >>> variants = [Variant(scene_recipe("paper", rounds=rounds)) for rounds in range(4)]  # doctest: +SKIP
    >>> evaluate_together(load_dataset("photos"), variants, 0, Cache())  # doctest: +SKIP
    """
    families = defaultdict(list)
    for variant in dict.fromkeys(variants):
        families[tuple(variant.recipe.settings_up_to("features").values())].append(variant)
    results: dict[Variant, Result] = {}
    for family in families.values():
        first = Trial(dataset, family[0].recipe, seed, memo)
        key = dataset.test_fingerprint, [(recipe.settings_up_to("svm"), other) for recipe, other in family]
        found = first.step("variants", "features", partial(_evaluate_family, first, family, memo), key)
        results |= {variant: result.on(dataset) for variant, result in zip(family, found)}
    return results


def _evaluate_family(first: Trial, family: list[Variant], memo: Memo) -> list[Result]:
    dataset, seed = first.dataset, first.seed
    trainings = [trained(dataset, variant.recipe, seed, memo) for variant in family]
    encoders = [
        Encoder(variant.recipe, first.whitening, training.parts.centres, training.parts.radii)
        for variant, training in zip(family, trainings)
    ]
    results = []
    for variant, training, bags in zip(family, trainings, _bags(encoders, first)):
        others = [baseline_vectors(dataset, variant.joined_with, seed, memo)[0]] if variant.joined_with else []
        result = classify(dataset, [*others, bags], variant.recipe)
        results.append(replace(result, seconds=np.nan, training_seconds=training.seconds))
    return results


def _bags(encoders: list[Encoder], first: Trial) -> Iterator[Description]:
    """Each encoder's vectors in turn. They all have the features of `first`."""
    sources = [*first.sources, *first.test_sources]
    cosines_each = 4 * len(sources) * max(len(encoder.centres) for encoder in encoders)
    at_once = max(_MOST_COSINES // cosines_each, 1)
    for start in range(0, len(encoders), at_once):
        batch = encoders[start : start + at_once]
        distinct = {centre.tobytes(): centre for encoder in batch for centre in encoder.centres}
        column_of = {name: column for column, name in enumerate(distinct)}
        union = Encoder(first.recipe, first.whitening, np.array(list(distinct.values())))
        cosines = filled(partial(_best_cosines, union), sources).reshape(len(sources), 4, -1)
        for encoder in batch:
            columns = np.array([column_of[centre.tobytes()] for centre in encoder.centres])
            bags = np.array([encoder.bag(best.take(columns, 1), source) for best, source in zip(cosines, sources)])
            yield bags[: len(first.sources)], bags[len(first.sources) :]


def _best_cosines(encoder: Encoder, source: Source) -> np.ndarray:
    return encoder.best_cosines(encoder.describe(source)).ravel()
