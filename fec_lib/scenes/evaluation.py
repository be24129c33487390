"""One harness for every method: train on a data set's training photos, score on its test photos."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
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
_Z = ndtri(0.975)  # standard deviations to either side of a 95% interval

Description = tuple[np.ndarray, np.ndarray]  # a vector for each training photo, and one for each test photo


@dataclass(frozen=True)
class Result:
    """A method's answers on the test photos.

    Parameters
    ----------
    truth, predicted : ndarray
        The class of each test photo, and the method's answer.
    seconds : float
        From files to those answers.
    training_seconds : float
        From features to selected parts.
    photos : ndarray, optional
        A name for each photo, by which one that several splits tested counts once. Without, all are distinct.

    Examples
    --------
    >>> Result(np.array(list("aaab")), np.array(list("aaaa")), seconds=1.0).accuracy()[0]
    50.0
    """

    truth: np.ndarray
    predicted: np.ndarray
    seconds: float
    training_seconds: float = np.nan
    photos: np.ndarray | None = None

    @classmethod
    def pooled(cls, results: Sequence[Result]) -> Result:
        """Several splits as one: all their answers, and their mean times."""
        names = [result.photos for result in results if result.photos is not None]
        return cls(
            np.concatenate([result.truth for result in results]),
            np.concatenate([result.predicted for result in results]),
            float(np.mean([result.seconds for result in results])),
            float(np.mean([result.training_seconds for result in results])),
            np.concatenate(names) if len(names) == len(results) else None,
        )

    def on(self, dataset: Dataset) -> Result:
        """The same with the names of a data set's test photos. They are never cached, as a folder can move."""
        return replace(self, photos=np.array([str(photo) for photo in dataset.test]))

    @property
    def right(self) -> np.ndarray:
        """Whether each answer is right."""
        return self.truth == self.predicted

    def by_photo(self) -> tuple[np.ndarray, np.ndarray]:
        """For each distinct photo, its class and the share of its answers that are right."""
        names = np.arange(len(self.truth)) if self.photos is None else self.photos
        _, first_seen, photo = np.unique(names, return_index=True, return_inverse=True)
        return self.truth[first_seen], np.bincount(photo, self.right) / np.bincount(photo)

    def accuracy(self) -> tuple[float, float, float]:
        """The mean of the tested classes' accuracies in per cent, and Wilson's 95% interval for it.

        Unequal classes count as the number of photos that would give the mean the same variance.
        """
        truth, right = self.by_photo()
        _, classes, sizes = np.unique(truth, return_inverse=True, return_counts=True)
        mean = np.mean(np.bincount(classes, right) / sizes)
        photos = len(sizes) ** 2 / np.sum(1 / sizes)
        pull = _Z**2 / photos  # towards one half
        centre = (mean + pull / 2) / (1 + pull)
        reach = np.sqrt(pull * mean * (1 - mean) + pull**2 / 4) / (1 + pull)
        return float(100 * mean), float(100 * (centre - reach)), float(100 * (centre + reach))


class Trial(Training):
    """A recipe trained on a data set, with the further steps that take the test photos.

    Parameters
    ----------
    dataset : Dataset
    recipe : SceneRecipe
    seed : int
    memo : Memo
        Where steps are remembered, such as a `Cache`.

    Examples
    --------
    >>> Trial(load_dataset("photos"), RECIPES["improved"]).result.accuracy()  # doctest: +SKIP
    """

    def __init__(self, dataset: Dataset, recipe: SceneRecipe, seed: int = 0, memo: Memo = uncached) -> None:
        super().__init__(dataset.train, dataset.train_labels, recipe, seed, memo, dataset.train_fingerprint)
        self.dataset = dataset

    @cached_property
    def test_sources(self) -> Sequence:
        """The test photos, or a backbone's tokens for them."""
        return self.sources_of("test_tokens", self.dataset.test, self.dataset.test_fingerprint)

    @cached_property
    def test_vectors(self) -> np.ndarray:
        """The bag of parts of each test photo."""
        encode = partial(self.encoder.encode_all, self.test_sources)
        return self.step("test_vectors", "vectors", encode, self.dataset.test_fingerprint)

    @cached_property
    def test_scores(self) -> np.ndarray:
        """[test photos, classes]."""
        return self.model.svm.scores(self.test_vectors)

    @cached_property
    def result(self) -> Result:
        """The answers on the test photos."""
        predicted = self.classes[self.test_scores.argmax(1)]
        training_seconds = sum(self.seconds[step] for step in TRAINING_STEPS)
        result = Result(self.dataset.test_labels, predicted, sum(self.seconds.values()), training_seconds)
        return result.on(self.dataset)


def evaluate(dataset: Dataset, recipe: SceneRecipe, seed: int = 0, memo: Memo = uncached) -> Result:
    """A recipe's result, remembered by itself so that its large steps need not be read again.

    Parameters
    ----------
    dataset, recipe, seed, memo
        As for `Trial`.

    Examples
    --------
    >>> evaluate(load_dataset("photos"), RECIPES["paper"]).accuracy()  # doctest: +SKIP
    """

    def compute() -> Result:
        return replace(trial.result, photos=None)

    trial = Trial(dataset, recipe, seed, memo)
    return trial.step("result", "svm", compute, dataset.test_fingerprint).on(dataset)


def evaluate_baseline(
    dataset: Dataset, method: str, seed: int = 0, memo: Memo = uncached, joined_with: SceneRecipe | None = None
) -> Result:
    """The result of a method that needs no parts, alone or side by side with a recipe's bag of parts.

    Parameters
    ----------
    dataset, seed, memo
        As for `Trial`.
    method : {"global_hog", "llc", "ifv"}
    joined_with : SceneRecipe, optional
        Without it, the method gets the classifier of `improved`, so that the two differ only in how they describe a
        photo.

    Examples
    --------
    >>> evaluate_baseline(load_dataset("photos"), "ifv", joined_with=RECIPES["paper"])  # doctest: +SKIP
    """

    def compute() -> Result:
        description, seconds = baseline_vectors(dataset, method, seed, memo)
        descriptions = [description]
        if joined_with:
            descriptions.append((trial.vectors, trial.test_vectors))
            seconds += sum(trial.seconds.values())
        result = classify(dataset, descriptions, trial.recipe)
        return replace(result, seconds=seconds + result.seconds)

    trial = Trial(dataset, joined_with or RECIPES["improved"], seed, memo)
    return trial.step("result", "svm", compute, (dataset.test_fingerprint, method, bool(joined_with))).on(dataset)


def baseline_vectors(dataset: Dataset, method: str, seed: int, memo: Memo) -> tuple[Description, float]:
    """How one of `BASELINES` describes the photos, and the seconds that it took.

    Parameters
    ----------
    dataset, method, seed, memo
        As for `evaluate_baseline`.

    Examples
    --------
    >>> (train, test), seconds = baseline_vectors(load_dataset("photos"), "llc", 0, uncached)  # doctest: +SKIP
    """
    vectors = import_module(f"fec_lib.scenes.baselines.{BASELINES[method]}").vectors
    key = (dataset.train_fingerprint, dataset.test_fingerprint, seed, method)
    return memo("scenes.baseline", key, partial(vectors, dataset.train, dataset.test, seed))


def classify(dataset: Dataset, descriptions: Sequence[Description], recipe: SceneRecipe) -> Result:
    """The answers of a recipe's SVM, from descriptions side by side. `seconds` is the SVM's time alone.

    Parameters
    ----------
    dataset : Dataset
    descriptions : sequence of (ndarray, ndarray)
        For each, the vectors of the training photos and those of the test photos.
    recipe : SceneRecipe

    Examples
    --------
    >>> classify(dataset, [(trial.vectors, trial.test_vectors)], trial.recipe)  # doctest: +SKIP
    """
    train, test = zip(*descriptions)
    classes, labels = np.unique(dataset.train_labels, return_inverse=True)
    svm, seconds = uncached("svm", None, partial(fit_svm, train, labels, recipe.svm_loss, recipe.C))
    return Result(dataset.test_labels, classes[svm.scores(np.hstack(test)).argmax(1)], seconds)
