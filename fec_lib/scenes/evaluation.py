"""One harness for every method: train on a data set's training photos, score on its test photos."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from importlib import import_module

import numpy as np
from scipy.special import ndtri

from fec_lib.scenes.dataset import Dataset
from fec_lib.scenes.pipeline import TRAINING_STEPS, Training
from fec_lib.scenes.recipes import RECIPES, SceneRecipe
from fec_lib.scenes.svm import fit_svm
from fec_lib.steps import Memo, uncached

BASELINES = {"global_hog": "global_hog", "llc": "llc", "ifv": "fisher"}  # method: module


@dataclass(frozen=True)
class Result:
    """A method's answers on the test photos, and the seconds from files to those answers."""

    truth: np.ndarray
    predicted: np.ndarray
    seconds: float
    training_seconds: float = np.nan  # from features to selected parts

    @classmethod
    def pooled(cls, results: Sequence["Result"]) -> "Result":
        """Splits with disjoint test photos as one: all their answers, and their mean times."""
        truth, predicted, seconds, training_seconds = zip(*(vars(result).values() for result in results))
        return cls(np.concatenate(truth), np.concatenate(predicted), np.mean(seconds), np.mean(training_seconds))

    @property
    def right(self) -> np.ndarray:
        return self.truth == self.predicted

    def accuracy(self) -> tuple[float, float, float]:
        """The mean of the tested classes' accuracies in per cent, and Wilson's 95% interval for it.

        Unequal classes count as the number of photos that would give the mean the same variance.
        """
        _, classes, sizes = np.unique(self.truth, return_inverse=True, return_counts=True)
        mean = np.mean(np.bincount(classes, self.right) / sizes)
        pull = ndtri(0.975) ** 2 * np.sum(1 / sizes) / len(sizes) ** 2
        centre, reach = mean + pull / 2, np.sqrt(pull * mean * (1 - mean) + pull**2 / 4)
        return float(100 * mean), float(100 * (centre - reach) / (1 + pull)), float(100 * (centre + reach) / (1 + pull))


class Trial(Training):
    """A recipe trained on a data set, with the further steps that take the test photos."""

    def __init__(self, dataset: Dataset, recipe: SceneRecipe, seed: int = 0, memo: Memo = uncached) -> None:
        super().__init__(dataset.train, dataset.train_labels, recipe, seed, memo, dataset.train_fingerprint)
        self.dataset = dataset

    @cached_property
    def test_sources(self) -> Sequence:
        return self.sources_of("test_tokens", self.dataset.test, self.dataset.test_fingerprint)

    @cached_property
    def test_vectors(self) -> np.ndarray:
        encode = partial(self.encoder.encode_all, self.test_sources)
        return self.step("test_vectors", "vectors", encode, self.dataset.test_fingerprint)

    @cached_property
    def test_scores(self) -> np.ndarray:
        """[test photos, classes]."""
        return self.model.svm.scores(self.test_vectors)

    @cached_property
    def result(self) -> Result:
        predicted = self.classes[self.test_scores.argmax(1)]
        training_seconds = sum(self.seconds[step] for step in TRAINING_STEPS)
        return Result(self.dataset.test_labels, predicted, sum(self.seconds.values()), training_seconds)


def evaluate(dataset: Dataset, recipe: SceneRecipe, seed: int = 0, memo: Memo = uncached) -> Result:
    """A recipe's result, remembered by itself so that its large steps need not be read again."""
    key = (dataset.train_fingerprint, dataset.test_fingerprint, seed, recipe.settings_up_to("svm"))
    return memo("scenes.result", key, lambda: Trial(dataset, recipe, seed, memo).result)[0]


def evaluate_baseline(
    dataset: Dataset, method: str, seed: int = 0, memo: Memo = uncached, joined_with: SceneRecipe | None = None
) -> Result:
    """The result of one of `BASELINES`, alone or side by side with a recipe's bag of parts.

    Alone, it gets the classifier of `improved`, so that the two differ only in how they describe a photo.
    """
    key = (dataset.train_fingerprint, dataset.test_fingerprint, seed, method)

    def compute() -> Result:
        vectors = import_module(f"fec_lib.scenes.baselines.{BASELINES[method]}").vectors
        pair, seconds = memo("scenes.baseline", key, partial(vectors, dataset.train, dataset.test, seed))
        pairs, recipe = [pair], joined_with or RECIPES["improved"]
        if joined_with:
            trial = Trial(dataset, joined_with, seed, memo)
            pairs.append((trial.vectors, trial.test_vectors))
            seconds += sum(trial.seconds.values())
        train, test = zip(*pairs)
        classes, labels = np.unique(dataset.train_labels, return_inverse=True)
        svm, fitting = uncached("svm", None, partial(fit_svm, train, labels, recipe.svm_loss, recipe.C))
        return Result(dataset.test_labels, classes[svm.scores(np.hstack(test)).argmax(1)], seconds + fitting)

    return memo("scenes.result", (key, joined_with and joined_with.settings_up_to("svm")), compute)[0]
