"""The method as scikit-learn estimators."""

import os
from collections.abc import Iterable, Mapping
from numbers import Integral
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassifierMixin, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.metrics import euclidean_distances
from sklearn.utils import Tags, check_random_state, column_or_1d
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from fec_lib.errors import InputError
from fec_lib.scenes.clustering import grow_clusters, validation_photos
from fec_lib.scenes.features.integer_product import Rows
from fec_lib.scenes.model import Model
from fec_lib.scenes.patches import Patches
from fec_lib.scenes.photos.decoding import Photo
from fec_lib.scenes.pipeline import Training
from fec_lib.scenes.recipes import RECIPES, scene_recipe
from fec_lib.scenes.selection import choose_parts, gather_evidence

Seed = int | np.random.RandomState | None


class PartsClassifier(ClassifierMixin, TransformerMixin, BaseEstimator):
    """Classifies photos by the parts that tell their classes apart. `transform` gives the bag of parts.

    Photos are paths or arrays, of any sizes. `recipe` is "improved" or "paper", and `features` is "hog" or
    "dinov2". `None` takes the recipe's value, and `settings` overrides any other of its settings by name.
    After `fit`, `model_` holds the parts and the SVM.
    """

    def __init__(
        self,
        recipe: str = "improved",
        features: str = "hog",
        parts_per_class: int | None = None,
        C: float | None = None,
        random_state: Seed = 0,
        settings: Mapping[str, Any] | None = None,
    ) -> None:
        self.recipe = recipe
        self.features = features
        self.parts_per_class = parts_per_class
        self.C = C
        self.random_state = random_state
        self.settings = settings

    def fit(self, X: Iterable[Photo], y: ArrayLike) -> Self:
        self.fit_transform(X, y)
        return self

    def fit_transform(self, X: Iterable[Photo], y: ArrayLike) -> np.ndarray:
        recipe = scene_recipe(self.recipe, features=self.features, parts_per_class=self.parts_per_class, C=self.C)
        check_classification_targets(labels := column_or_1d(y))
        training = Training(_photos(X), labels, recipe.override(**self.settings or {}), _seed(self.random_state))
        self.model_, self.classes_ = training.model, training.classes
        return training.vectors

    def transform(self, X: Iterable[Photo]) -> np.ndarray:
        """[photos, 5 x parts], followed by the global token where dinov2's is joined."""
        check_is_fitted(self)
        return self.model_.encoder.encode_all(_photos(X))

    def decision_function(self, X: Iterable[Photo]) -> np.ndarray:
        """[photos, classes]; for two classes, as scikit-learn expects, the second's lead over the first."""
        scores = self._scores(X)
        return scores[:, 1] - scores[:, 0] if len(self.classes_) == 2 else scores

    def predict(self, X: Iterable[Photo]) -> np.ndarray:
        best = self._scores(X).argmax(1)
        return self.classes_[best]

    def _scores(self, X: Iterable[Photo]) -> np.ndarray:
        check_is_fitted(self)
        return self.model_.scores(_photos(X))

    def save(self, path: str | os.PathLike) -> None:
        """Write the model as a `.npz`, for `load` and `fec-study predict`."""
        check_is_fitted(self)
        self.model_.save(path)

    @classmethod
    def load(cls, path: str | os.PathLike) -> Self:
        model = Model.load(path)
        recipe = model.encoder.recipe
        changes = recipe.differences(RECIPES[recipe.name])
        named = {name: changes.pop(name) for name in ("features", "parts_per_class", "C") if name in changes}
        classifier = cls(recipe.name, **named, settings=changes or None)
        classifier.model_, classifier.classes_ = model, model.classes
        return classifier

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.string = tags.input_tags.three_d_array = True
        tags.input_tags.two_d_array = False
        return tags


class ExemplarClustering(ClassNamePrefixFeaturesOutMixin, ClassifierMixin, TransformerMixin, BaseEstimator):
    """Fast Exemplar Clustering of any feature matrix: for each class, the balls that best tell it from the others.

    `fit(X, y, groups)` takes a row for each patch, its class, and the photo that it comes from; without `groups`
    every row is its own photo. `None` takes the recipe's value. `transform` gives each row's depth inside each
    ball, negative outside, and `predict` the class of the ball in which it lies deepest.

    After `fit`, with an entry for each ball: `cluster_centers_`, `radii_`, `cluster_classes_`, `scores_` and
    `members_` (rows of X, the seed first).

    >>> X = [[0.0], [1.0], [2.0], [10.0], [11.0], [12.0]]
    >>> balls = ExemplarClustering(parts_per_class=1, repulsion=0).fit(X, list("aaabbb"))
    >>> balls.cluster_centers_.round(2).ravel().tolist(), balls.predict([[3.0]]).tolist()
    ([1.0, 11.0], ['a'])
    """

    def __init__(
        self,
        recipe: str = "improved",
        parts_per_class: int | None = None,
        seeds_per_class: int | None = None,
        rounds: int | None = None,
        neighbours: int | None = None,
        one_per_photo: bool | None = None,
        validation: bool | None = None,
        selection: str | None = None,
        repulsion: float | None = None,
        random_state: Seed = 0,
    ) -> None:
        self.recipe = recipe
        self.parts_per_class = parts_per_class
        self.seeds_per_class = seeds_per_class
        self.rounds = rounds
        self.neighbours = neighbours
        self.one_per_photo = one_per_photo
        self.validation = validation
        self.selection = selection
        self.repulsion = repulsion
        self.random_state = random_state

    def fit(self, X: ArrayLike, y: ArrayLike, groups: ArrayLike | None = None) -> Self:
        settings = self.get_params(deep=False)
        seed, recipe = _seed(settings.pop("random_state")), scene_recipe(settings.pop("recipe"), **settings)
        matrix, y = validate_data(self, X, y, dtype=np.float64)
        check_classification_targets(y)
        self.classes_, classes = np.unique(y, return_inverse=True)
        if len(self.classes_) < 2:
            raise InputError("at least two classes are needed, and there is only one class")
        photos = np.arange(len(matrix)) if groups is None else np.unique(column_or_1d(groups), return_inverse=True)[1]
        if len(photos) != len(matrix):
            raise InputError(f"there are {len(matrix)} rows but {len(photos)} groups")
        # A group that holds several classes counts once for each.
        pairs, photos = np.unique(np.c_[photos, classes], axis=0, return_inverse=True)
        labels, order = pairs[:, 1], np.argsort(photos.ravel(), kind="stable")
        # Centred, since products keep four digits of a row's length.
        origin = np.median(matrix, axis=0)
        scale = np.abs(matrix - origin).max() or 1
        rows = Rows.of((matrix[order] - origin) / scale)
        patches = Patches(rows, photos.ravel()[order], boxes=np.empty((len(rows), 0)), fates=np.empty(0))
        clusters = grow_clusters(patches, labels, validation_photos(labels, recipe, seed), recipe, seed)
        evidence = gather_evidence(patches, labels, clusters, recipe, seed)
        choice = choose_parts(patches, labels, clusters, evidence, recipe, seed)
        self.cluster_centers_ = choice.parts.centres[:, : len(origin)] * scale + origin
        self.radii_, self.scores_ = choice.parts.radii * scale, choice.scores
        self.cluster_classes_ = self.classes_[choice.parts.labels]
        self.members_ = [order[members[members >= 0]] for members in choice.parts.members]
        self._n_features_out = len(self.radii_)
        return self

    def transform(self, X: ArrayLike) -> np.ndarray:
        return self._depths(X)

    def predict(self, X: ArrayLike) -> np.ndarray:
        deepest = self._depths(X).argmax(1)
        return self.cluster_classes_[deepest]

    def _depths(self, X: ArrayLike) -> np.ndarray:
        check_is_fitted(self)
        matrix, origin = validate_data(self, X, dtype=np.float64, reset=False), self.cluster_centers_.mean(0)
        return self.radii_ - euclidean_distances(matrix - origin, self.cluster_centers_ - origin)


def _seed(random_state: Seed) -> int:
    return int(random_state if isinstance(random_state, Integral) else check_random_state(random_state).randint(2**31))


def _photos(X: Any) -> list[Photo]:
    """A list, from any sequence or one-column table of paths, or from arrays."""
    if isinstance(X, str | os.PathLike) or not isinstance(X, Iterable):
        raise InputError(f"expected a list of photos, not one {type(X).__name__}; put it in a list")
    if getattr(X, "ndim", 1) == 2:
        X = np.asarray(X)
        if X.shape[1] != 1 or X.dtype.kind not in "OU":
            raise InputError(f"expected a list of photos, not a table or image of shape {X.shape}")
        X = X[:, 0]
    if getattr(X, "ndim", 1) == 3 and X.shape[2] <= 4:
        raise InputError(f"expected a list of photos, not one image of shape {X.shape}; put it in a list")
    if not (photos := list(X)):
        raise InputError("there are no photos")
    return photos
