"""The method as scikit-learn estimators."""

from __future__ import annotations  # or `help` would fail on names that are imported only for typing

import os
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from functools import partial
from numbers import Integral
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassifierMixin, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.metrics import euclidean_distances
from sklearn.utils import Tags, check_random_state, column_or_1d
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from fec_lib.errors import InputError
from fec_lib.recipe import checked
from fec_lib.scenes.calibration import fit_sharpness
from fec_lib.scenes.clustering import grow_clusters, validation_photos
from fec_lib.scenes.heat import stretched
from fec_lib.scenes.members import Members
from fec_lib.scenes.model import Model
from fec_lib.scenes.model_file import load_model, save_model
from fec_lib.scenes.patches import Patches
from fec_lib.scenes.photos.decoding import Photo, upright_size
from fec_lib.scenes.pipeline import Training
from fec_lib.scenes.recipes import scene_recipe
from fec_lib.scenes.selection import choose_parts, gather_evidence

if TYPE_CHECKING:  # The methods that need these import them, so that `fit` and `predict` start sooner.
    import pandas as pd
    from matplotlib.figure import Figure

Seed = int | np.random.RandomState | None

_REGION_NAMES = ("whole", "top_left", "top_right", "bottom_left", "bottom_right")


class PartsClassifier(ClassifierMixin, TransformerMixin, BaseEstimator):
    """Classifies photos by the parts that tell their classes apart, and shows those parts.

    A photo is a path, an array or a PIL image, of any size.

    Parameters
    ----------
    recipe : {"improved", "paper"}
        The settings to start from.
    features : str or callable
        "hog", "dinov2", the name or folder of a Hugging Face model, or a function from a photo to an array of
        shape (rows, columns, dimensions).
    parts_per_class : int, optional
        None takes the recipe's value.
    C : float, optional
        The SVM's penalty on errors. None takes the recipe's value.
    random_state : int, RandomState or None
        Fixes every random choice.
    settings : dict, optional
        Any other settings of the recipe, by name.

    Attributes
    ----------
    classes_ : ndarray of shape (classes,)
    parts_ : DataFrame
        A row for each part.
    model_ : Model
        The parts' centres and the SVM.

    Examples
    --------
    >>> from fec_lib.scenes.toys import stripes
    >>> photos, labels = stripes()
    >>> model = PartsClassifier(parts_per_class=2).fit(photos[2:], labels[2:])
    >>> model.predict(photos[:2]).tolist()
    ['across', 'down']
    """

    def __init__(
        self,
        recipe: str = "improved",
        features: str | Callable = "hog",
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
        """Find each class's parts, and train the SVM on them.

        Parameters
        ----------
        X : list of photos
        y : array-like of shape (photos,)
            Their classes.

        Examples
        --------
        >>> from fec_lib.scenes.toys import stripes
        >>> PartsClassifier(parts_per_class=2).fit(*stripes()).classes_.tolist()
        ['across', 'down']
        """
        self._fit(X, y)
        return self

    def fit_transform(self, X: Iterable[Photo], y: ArrayLike) -> np.ndarray:
        """`fit` and then `transform`, at the cost of `fit` alone.

        Parameters
        ----------
        X : list of photos
        y : array-like of shape (photos,)
            Their classes.

        Examples
        --------
        >>> from fec_lib.scenes.toys import stripes
        >>> PartsClassifier(parts_per_class=2).fit_transform(*stripes()).shape
        (10, 20)
        """
        return self._fit(X, y).vectors

    def _fit(self, X: Iterable[Photo], y: ArrayLike) -> Training:
        recipe = scene_recipe(self.recipe, features=self.features, parts_per_class=self.parts_per_class, C=self.C)
        check_classification_targets(labels := column_or_1d(y))
        training = Training(_photos(X), labels, recipe.override(**self.settings or {}), _seed(self.random_state))
        self.model_, self.classes_ = _finished(training), training.classes
        return training

    def transform(self, X: Iterable[Photo]) -> np.ndarray:
        """The bag of parts: each part's best response in the whole photo and in each quarter.

        Parameters
        ----------
        X : list of photos

        Returns
        -------
        ndarray of shape (photos, 5 x parts)
            A backbone's global token follows, where it is joined.

        Examples
        --------
        >>> from fec_lib.scenes.toys import trained_on_stripes
        >>> model, photos = trained_on_stripes()
        >>> model.transform(photos).shape
        (2, 20)
        """
        return self._model().encoder.encode_all(_photos(X))

    def get_feature_names_out(self, input_features: object = None) -> np.ndarray:
        """The names of the columns of `transform`, which `set_output(transform="pandas")` uses.

        Parameters
        ----------
        input_features : ignored
            Photos have no columns.

        Examples
        --------
        >>> from fec_lib.scenes.toys import trained_on_stripes
        >>> model, _ = trained_on_stripes()
        >>> model.get_feature_names_out()[[0, -1]].tolist()
        ['part0_across_whole', 'part3_down_bottom_right']
        """
        model = self._model()
        owners = list(enumerate(model.classes[model.part_labels]))
        names = [f"part{part}_{owner}_{region}" for region in _REGION_NAMES for part, owner in owners]
        names += [f"token{i}" for i in range(len(model.svm.mean) - len(names))]
        return np.array(names, dtype=object)

    def decision_function(self, X: Iterable[Photo]) -> np.ndarray:
        """Each class's score, which is trained towards 1 for its own photos and -1 for the rest.

        Parameters
        ----------
        X : list of photos

        Returns
        -------
        ndarray of shape (photos, classes)
            For two classes, as scikit-learn expects, only the second's lead over the first.

        Examples
        --------
        >>> from fec_lib.scenes.toys import trained_on_stripes
        >>> model, photos = trained_on_stripes()
        >>> (model.decision_function(photos) > 0).tolist()
        [False, True]
        """
        scores = self._scores(X)
        return scores[:, 1] - scores[:, 0] if len(self.classes_) == 2 else scores

    def predict(self, X: Iterable[Photo]) -> np.ndarray:
        """The class with the highest score, for each photo.

        Parameters
        ----------
        X : list of photos

        Examples
        --------
        >>> from fec_lib.scenes.toys import trained_on_stripes
        >>> model, photos = trained_on_stripes()
        >>> model.predict(photos).tolist()
        ['across', 'down']
        """
        best = self._scores(X).argmax(1)
        return self.classes_[best]

    def predict_proba(self, X: Iterable[Photo]) -> np.ndarray:
        """Calibrated probabilities: of the answers that get 0.8, about 80% are right.

        They assume that a photo is of one of the classes. `score_samples` says whether it is.

        Parameters
        ----------
        X : list of photos

        Returns
        -------
        ndarray of shape (photos, classes)

        Examples
        --------
        >>> from fec_lib.scenes.toys import trained_on_stripes
        >>> model, photos = trained_on_stripes()
        >>> model.predict_proba(photos).round().tolist()
        [[1.0, 0.0], [0.0, 1.0]]
        """
        model = self._model()
        model.require_sharpness()
        return model.probabilities(self._scores(X))

    def score_samples(self, X: Iterable[Photo]) -> np.ndarray:
        """How well each photo fits its best class. Photos of a class that was not trained on score low.

        It is the winning class's score, which `fec-study predict` prints too.

        Parameters
        ----------
        X : list of photos

        Examples
        --------
        >>> from fec_lib.scenes.toys import trained_on_stripes
        >>> model, photos = trained_on_stripes()
        >>> known, blank = model.score_samples([photos[0], np.zeros((96, 96))])
        >>> bool(known > blank)
        True
        """
        return self._scores(X).max(1)

    @property
    def parts_(self) -> pd.DataFrame:
        """A row for each part, with the columns `part`, `class`, `rank` and `weight`.

        `part` is its number. `rank` is its place, from 1, in the order in which its class chose its parts. `weight`
        is what its response counts in that class's score, summed over the whole photo and the quarters.

        Examples
        --------
        >>> from fec_lib.scenes.toys import trained_on_stripes
        >>> model, _ = trained_on_stripes()
        >>> model.parts_.query("rank == 1")[["part", "class"]]
           part   class
        0     0  across
        2     2    down
        """
        import pandas as pd

        model = self._model()
        numbers, owners = np.arange(len(model.part_labels)), model.classes[model.part_labels]
        return pd.DataFrame({"part": numbers, "class": owners, "rank": model.ranks, "weight": model.weights})

    def detect(self, photos: Iterable[Photo], parts: ArrayLike | None = None) -> pd.DataFrame:
        """Each part's best window in each photo.

        Parameters
        ----------
        photos : list of photos
        parts : list of int, optional
            Numbers from `parts_`. By default, all.

        Returns
        -------
        DataFrame
            `photo` is the path, or the position in the list of a photo that has none. `part` and `class` are as in
            `parts_`. `score` is the cosine between the part and the window, which is near 0 where nothing matches.
            `left`, `top`, `right` and `bottom` are pixels of the upright photo, as PIL's `crop` takes them.
            Within a photo, the highest score comes first.

        Examples
        --------
        >>> from fec_lib.scenes.toys import trained_on_stripes
        >>> model, photos = trained_on_stripes()
        >>> found = model.detect(photos)
        >>> found.groupby("photo").head(1)["class"].tolist()
        ['across', 'down']
        """
        from fec_lib.scenes.detections import detection_table

        model = self._model()
        owners = model.classes[model.part_labels]
        return detection_table(model.encoder, _photos(photos), owners, _part_numbers(parts, len(owners)))

    def heatmap(self, photo: Photo, label: object = None) -> np.ndarray:
        """Where a photo holds evidence for a class: positive for it, and negative against it.

        What each part adds to the class's score by being present is laid on the windows where it fires. The map's
        mean is the sum of that evidence, so maps of different classes and photos can be compared.

        Parameters
        ----------
        photo : path, array or PIL image
        label : one of `classes_`, optional
            By default, the class that `predict` gives.

        Returns
        -------
        ndarray of the upright photo's height and width

        Examples
        --------
        >>> from fec_lib.scenes.toys import trained_on_stripes
        >>> model, (across, down) = trained_on_stripes()
        >>> heat = model.heatmap(np.hstack([across, down]), "down")
        >>> heat.shape, bool(heat[:, :96].mean() < 0 < heat[:, 96:].mean())
        ((96, 192), True)
        """
        model = self._model()
        why = model.explain(photo, None if label is None else model.index_of(label))
        return stretched(why.heat, upright_size(photo))

    def plot_parts(self, label: object, count: int | None = 12) -> Figure:
        """A class's parts, each shown by the training patches that it grew from.

        The training photos must still be where they were, unless the model was saved with thumbnails.

        Parameters
        ----------
        label : one of `classes_`
        count : int or None
            How many parts, by rank. None shows them all.

        Examples
        --------
        >>> from fec_lib.scenes.toys import trained_on_stripes
        >>> model, _ = trained_on_stripes()
        >>> figure = model.plot_parts("down")
        """
        from fec_lib.scenes.plots.explanations import part_gallery

        model = self._model()
        own = np.flatnonzero(model.part_labels == model.index_of(label))
        return part_gallery(model, own if count is None else own[: checked("count", count, int, 1)])

    def plot_explanation(self, photo: Photo, label: object = None) -> Figure:
        """Why a photo gets its class: the heat map, and each deciding window beside the members of its part.

        A model that was saved without thumbnails shows the windows alone.

        Parameters
        ----------
        photo : path, array or PIL image
        label : one of `classes_`, optional
            By default, the class that `predict` gives.

        Examples
        --------
        >>> from fec_lib.scenes.toys import trained_on_stripes
        >>> model, photos = trained_on_stripes()
        >>> figure = model.plot_explanation(photos[0])
        """
        from fec_lib.scenes.plots.explanations import explained

        model = self._model()
        return explained(photo, model, model.explain(photo, None if label is None else model.index_of(label)))

    def save(self, path: str | os.PathLike, thumbnails: bool = False) -> None:
        """Write the model as a `.npz`, for `load` and `fec-study predict`.

        Parameters
        ----------
        path : path
            An existing file is replaced only once the new one is whole.
        thumbnails : bool
            Add small pictures of each part's members. Without them, the file holds nothing of any photo.

        Examples
        --------
        >>> from tempfile import TemporaryDirectory
        >>> from fec_lib.scenes.toys import trained_on_stripes
        >>> model, _ = trained_on_stripes()
        >>> with TemporaryDirectory() as folder:
        ...     model.save(f"{folder}/model.npz", thumbnails=True)
        """
        save_model(self._model(), path, checked("thumbnails", thumbnails, bool))

    @classmethod
    def load(cls, path: str | os.PathLike) -> Self:
        """A fitted classifier from a file that `save` wrote, in this release or an earlier one.

        Parameters
        ----------
        path : path

        Examples
        --------
        >>> PartsClassifier.load("absent.npz")
        Traceback (most recent call last):
        fec_lib.errors.InputError: absent.npz: no such file or directory
        """
        return cls._of(load_model(path))

    @classmethod
    def from_training(cls, training: Training) -> Self:
        """The fitted classifier at the end of a chain of steps, which the notebooks take one at a time.

        Parameters
        ----------
        training : Training

        Examples
        --------
        >>> from fec_lib.scenes.toys import stripes
        >>> training = Training(*stripes(), scene_recipe("improved", parts_per_class=2))
        >>> PartsClassifier.from_training(training)
        PartsClassifier(parts_per_class=2)
        """
        return cls._of(_finished(training)).set_params(random_state=training.seed)

    @classmethod
    def _of(cls, model: Model) -> Self:
        recipe = model.encoder.recipe
        changes = recipe.differences(scene_recipe(recipe.name, features=recipe.features))
        named = {name: changes.pop(name) for name in ("parts_per_class", "C") if name in changes}
        classifier = cls(recipe.name, recipe.features, **named, settings=changes or None)
        classifier.model_, classifier.classes_ = model, model.classes
        return classifier

    def _model(self) -> Model:
        check_is_fitted(self)
        return self.model_

    def _scores(self, X: Iterable[Photo]) -> np.ndarray:
        return self._model().scores(_photos(X))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.string = tags.input_tags.three_d_array = True
        tags.input_tags.two_d_array = False
        return tags


class ExemplarClustering(ClassNamePrefixFeaturesOutMixin, ClassifierMixin, TransformerMixin, BaseEstimator):
    """Fast Exemplar Clustering of any feature matrix: for each class, the balls that best tell it from the others.

    The settings after `recipe` are those of docs/api.md, and None takes the recipe's value.

    Parameters
    ----------
    recipe : {"improved", "paper"}
        The settings to start from.
    parts_per_class : int, optional
        Balls kept for each class.
    seeds_per_class : int, optional
        Rows of each class that get to seed a cluster; 0 is all of them.
    rounds, neighbours : int, optional
        Rounds of growth, and the rows added in each.
    one_per_photo : bool, optional
        Take at most one member of a cluster from each group.
    validation : bool, optional
        Keep half of the groups out of the clusters, only to score them.
    selection : {"equation1", "accuracy", "coverage", "random"}, optional
        How the balls are chosen.
    repulsion : float, optional
        How far a ball is pushed away from its look-alikes in other classes.
    random_state : int, RandomState or None
        Fixes every random choice.

    Attributes
    ----------
    cluster_centers_ : ndarray of shape (balls, dimensions)
    radii_, cluster_classes_, scores_ : ndarray of shape (balls,)
    members_ : list of ndarray
        For each ball, its rows of X, the seed first.

    Examples
    --------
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
        """Grow clusters within each class, and keep the best.

        Parameters
        ----------
        X : array-like of shape (rows, dimensions)
            A row for each patch.
        y : array-like of shape (rows,)
            Its class.
        groups : array-like of shape (rows,), optional
            The photo that it comes from. By default, every row is its own photo.

        Examples
        --------
        >>> balls = ExemplarClustering(parts_per_class=1, repulsion=0).fit([[0], [2], [10], [12]], list("aabb"))
        >>> balls.radii_.round(1).tolist()
        [1.0, 1.0]
        """
        settings = self.get_params(deep=False)
        seed = _seed(settings.pop("random_state"))
        recipe = scene_recipe(settings.pop("recipe"), **settings)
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
        labels, photos = pairs[:, 1], photos.ravel()
        order = np.argsort(photos, kind="stable")
        # Centred, since products keep four digits of a row's length.
        origin = np.median(matrix, axis=0)
        scale = np.abs(matrix - origin).max() or 1
        patches = Patches.from_vectors((matrix[order] - origin) / scale, photos[order])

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
        """[rows, balls]: each row's depth inside each ball, which is negative outside.

        Parameters
        ----------
        X : array-like of shape (rows, dimensions)

        Examples
        --------
        >>> balls = ExemplarClustering(parts_per_class=1, repulsion=0).fit([[0], [2], [10], [12]], list("aabb"))
        >>> balls.transform([[1]]).round().tolist()
        [[1.0, -9.0]]
        """
        return self._depths(X)

    def predict(self, X: ArrayLike) -> np.ndarray:
        """The class of the ball in which each row lies deepest.

        Parameters
        ----------
        X : array-like of shape (rows, dimensions)

        Examples
        --------
        >>> balls = ExemplarClustering(parts_per_class=1, repulsion=0).fit([[0], [2], [10], [12]], list("aabb"))
        >>> balls.predict([[8]]).tolist()
        ['b']
        """
        deepest = self._depths(X).argmax(1)
        return self.cluster_classes_[deepest]

    def _depths(self, X: ArrayLike) -> np.ndarray:
        check_is_fitted(self)
        matrix, origin = validate_data(self, X, dtype=np.float64, reset=False), self.cluster_centers_.mean(0)
        return self.radii_ - euclidean_distances(matrix - origin, self.cluster_centers_ - origin)


def _finished(training: Training) -> Model:
    """The trained model with what its users need and a comparison of accuracies does not."""
    model = training.model
    sharpness = training.step("sharpness", "svm", partial(fit_sharpness, training))
    members = Members.of(training.photos, training.patches, training.choice.parts.members)
    return replace(model, sharpness=sharpness, members=members)


def _part_numbers(parts: ArrayLike | None, count: int) -> np.ndarray:
    if parts is None:
        return np.arange(count)
    numbers = np.ravel(parts)
    if numbers.dtype.kind not in "iu" or not len(numbers) or not np.isin(numbers, range(count)).all():
        raise InputError(f"parts must be numbers from 0 to {count - 1}, as in the column 'part' of parts_")
    return numbers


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
