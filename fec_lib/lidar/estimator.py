"""Boost-clustering as a scikit-learn estimator."""

from functools import partial
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClusterMixin, clone
from sklearn.utils.validation import check_is_fitted, check_random_state, validate_data

from fec_lib.errors import InputError
from fec_lib.lidar.boosting import BASES, Base, Quality, boost
from fec_lib.recipe import checked


class BoostClustering(ClusterMixin, BaseEstimator):
    """Boost-clustering of any feature matrix (Ramzi and Samadzadegan 2009, section 2.1).

    Parameters
    ----------
    n_clusters : int, default 3
        The paper's C.
    n_rounds : int, default 10
        The paper's T. Fewer are kept if the pseudo-loss reaches a half.
    base : {"kmeans", "fuzzy"} or clusterer, default "kmeans"
        k-means, fuzzy c-means, or a scikit-learn clusterer, which is cloned for each round. Its centres are the means
        of its `n_clusters` largest clusters.
    quality : {"corrected", "printed"}, default "corrected"
        CQ = 1 - good + bad, or the page's 1 - good - bad.
    random_state : int or RandomState, optional
        Seeds the bootstraps and the base clusterer.

    Attributes
    ----------
    labels_ : (n_samples,) ndarray
        The weighted vote.
    centres_ : (rounds, n_clusters, n_features) ndarray
        Numbered alike in every round.
    losses_, votes_ : (rounds,) ndarray
        Each round's pseudo-loss, and its share of the vote.
    sample_weights_ : (rounds, n_samples) ndarray
        The distribution that each round drew from.

    Examples
    --------
    >>> rows = np.repeat([[0.0], [1.0], [10.0], [11.0]], 5, axis=0)
    >>> model = BoostClustering(n_clusters=2, random_state=0).fit(rows)
    >>> np.bincount(model.labels_).tolist()
    [10, 10]
    """

    def __init__(
        self,
        n_clusters: int = 3,
        *,
        n_rounds: int = 10,
        base: Any = "kmeans",
        quality: Quality = "corrected",
        random_state: Any = None,
    ) -> None:
        self.n_clusters = n_clusters
        self.n_rounds = n_rounds
        self.base = base
        self.quality = quality
        self.random_state = random_state

    def fit(self, X: ArrayLike, y: object = None) -> Self:
        """Run the rounds.

        Parameters
        ----------
        X : (n_samples, n_features) array-like
        y : ignored
        """
        n_clusters = checked("n_clusters", self.n_clusters, int, 1)
        n_rounds = checked("n_rounds", self.n_rounds, int, 1)
        quality, base = checked("quality", self.quality, Quality), self._base()
        rows = validate_data(self, X, dtype=np.float64, order="C")
        if len(rows) < n_clusters:
            raise InputError(f"n_samples={len(rows)} is fewer than n_clusters={n_clusters}")
        rng = np.random.default_rng(check_random_state(self.random_state).randint(2**31 - 1))
        self._ensemble = ensemble = boost(rows, n_clusters, n_rounds, base, quality, rng)
        self.centres_, self.losses_, self.votes_ = ensemble.centres, ensemble.losses, ensemble.votes
        self.sample_weights_, self.labels_ = ensemble.weights, ensemble.predict(rows)
        return self

    def predict(self, X: ArrayLike) -> np.ndarray:
        """The cluster that wins each row's vote.

        Parameters
        ----------
        X : (n_samples, n_features) array-like
        """
        rows = self._rows(X)
        return self._ensemble.predict(rows)

    def predict_proba(self, X: ArrayLike) -> np.ndarray:
        """Each row's memberships, averaged over the rounds by their votes. Rows add up to 1.

        Parameters
        ----------
        X : (n_samples, n_features) array-like
        """
        rows = self._rows(X)
        return self._ensemble.memberships(rows)

    def _rows(self, X: ArrayLike) -> np.ndarray:
        check_is_fitted(self, "centres_")
        return validate_data(self, X, dtype=np.float64, order="C", reset=False)

    def _base(self) -> Base:
        if hasattr(self.base, "fit_predict"):
            return partial(_centres_of, self.base)
        if not isinstance(self.base, str) or self.base not in BASES:
            raise InputError(f"base must be {', '.join(BASES)} or a scikit-learn clusterer, not {self.base!r}")
        return BASES[self.base]


def _centres_of(clusterer: Any, rows: np.ndarray, n_clusters: int, rng: np.random.Generator) -> np.ndarray:
    wanted = {"n_clusters": n_clusters, "n_components": n_clusters, "random_state": int(rng.integers(2**31 - 1))}
    model = clone(clusterer).set_params(**{name: wanted[name] for name in wanted.keys() & clusterer.get_params()})
    labels = model.fit_predict(rows)
    found, sizes = np.unique(labels[labels >= 0], return_counts=True)
    if not len(found):
        raise InputError(f"the base clusterer, {clusterer!r}, found no cluster")
    # A clusterer that picks its own count may find too few. A repeated centre never wins a row.
    return np.array([rows[labels == label].mean(axis=0) for label in np.resize(found[np.argsort(-sizes)], n_clusters)])
