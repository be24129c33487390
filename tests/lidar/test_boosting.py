from itertools import permutations

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from sklearn.cluster import AgglomerativeClustering, KMeans, MeanShift
from sklearn.datasets import make_blobs
from sklearn.metrics import adjusted_rand_score
from sklearn.mixture import GaussianMixture
from sklearn.utils.estimator_checks import check_estimator

from fec_lib import BoostClustering, InputError
from fec_lib.lidar.boosting import Ensemble, boost, fuzzy_cmeans, kmeans, nearest_centre, renumbering

LINE = np.array([[0.0], [1.0], [4.0], [10.0]])
BLOBS, TRUTH = make_blobs(150, centers=[[0, 0], [8, 0], [0, 8]], random_state=0)


def scripted(*rounds):
    centres = iter(rounds)
    return lambda rows, count, rng: np.array(next(centres), float)[:, None]


def test_two_rounds_worked_by_hand():
    ensemble = boost(LINE, 2, 2, scripted([0, 10], [10, 1]), "corrected", np.random.default_rng(0))
    # Round 1: h = 1, 0.9, 0.6, 0, so CQ = 0, 0.2, 0.8, 0, the loss is 1/8 and beta is 7.
    weights = np.array([1, 7**0.2, 7**0.8, 1]) / (2 + 7**0.2 + 7**0.8)
    # Round 2, renumbered: h = 10/11, 1, 2/3, 0, so CQ = 2/11, 0, 2/3, 0.
    loss = (weights[0] * 2 / 11 + weights[2] * 2 / 3) / 2
    votes = np.log([7, (1 - loss) / loss])
    first_cluster = votes @ [[1, 0.9, 0.6, 0], [10 / 11, 1, 2 / 3, 0]] / votes.sum()
    assert ensemble.centres[:, :, 0].tolist() == [[0, 10], [1, 10]]
    assert ensemble.losses == pytest.approx([1 / 8, loss])
    assert ensemble.weights[1] == pytest.approx(weights)
    assert ensemble.memberships(LINE)[:, 0] == pytest.approx(first_cluster, abs=1e-7)


def test_a_round_no_better_than_chance_stops_the_boosting_and_gets_no_vote():
    ensemble = boost(LINE, 2, 3, scripted([0, 10], [5, 5], [0, 10]), "corrected", np.random.default_rng(0))
    assert len(ensemble.losses) == 1


def test_the_bootstrap_follows_the_weights():
    rows, seen = np.repeat(LINE, 1000, axis=0), []

    def base(sample, count, rng):
        seen.append(np.mean(sample == 4))
        return np.array([[0.0], [10.0]])

    boost(rows, 2, 2, base, "corrected", np.random.default_rng(0))
    assert seen == pytest.approx([0.25, 7**0.8 / (2 + 7**0.2 + 7**0.8)], abs=0.03)


def test_the_printed_cq_never_moves_a_weight_for_two_clusters():
    model = BoostClustering(2, quality="printed", random_state=0).fit(BLOBS)
    assert model.losses_ == pytest.approx(0, abs=1e-12)
    assert model.sample_weights_ == pytest.approx(1 / len(BLOBS))
    assert model.predict_proba(BLOBS).sum(axis=1) == pytest.approx(1)


@given(arrays(int, (2, 12), elements=st.integers(0, 3), fill=st.nothing()))
def test_no_renumbering_shares_more_rows(clusters):
    before, now = clusters
    best = max(np.sum(np.array(order)[before] == now) for order in permutations(range(4)))
    assert np.sum(renumbering(before, now, 4)[before] == now) == best


def test_many_rows_are_worked_through_in_pieces():
    rows, centres = np.random.default_rng(0).normal(1e6, 1, (20_000, 3)), 1e6 + np.eye(3)
    closeness = 1 / np.linalg.norm(rows[:, None] - centres, axis=2)
    ensemble = Ensemble(np.array([centres, centres]), np.array([0.1, 0.3]), np.ones((2, 1)))
    assert np.allclose(ensemble.memberships(rows), closeness / closeness.sum(axis=1, keepdims=True))
    assert (nearest_centre(rows, centres) == closeness.argmax(axis=1)).all()


@pytest.mark.parametrize("base", [kmeans, fuzzy_cmeans])
def test_base_clusterers_find_scikit_learns_centres(base):
    found, expected = base(BLOBS, 3, np.random.default_rng(0)), KMeans(3, random_state=0).fit(BLOBS).cluster_centers_
    assert np.linalg.norm(found[:, None] - expected, axis=2).min(axis=0).max() < 0.1


@pytest.mark.parametrize(
    "base",
    [
        "kmeans",
        "fuzzy",
        KMeans(),
        GaussianMixture(),
        AgglomerativeClustering(),
        MeanShift(bandwidth=3, bin_seeding=True),
    ],
)
def test_any_base_separates_blobs(base):
    model = BoostClustering(3, n_rounds=3, base=base, random_state=0).fit(BLOBS)
    assert adjusted_rand_score(TRUTH, model.labels_) == 1
    assert (model.predict_proba(BLOBS).argmax(axis=1) == model.predict(BLOBS)).all()


def test_scikit_learns_estimator_checks():
    results = check_estimator(BoostClustering(n_rounds=3), on_skip=None)
    assert sum(result["status"] == "passed" for result in results) > 30


@settings(max_examples=20)
@given(st.floats(1e-3, 1e3), st.floats(-1e6, 1e6), st.floats(0, 6.28), st.integers(0, 99))
def test_scale_shift_and_rotation_change_nothing(scale, shift, angle, seed):
    turn = np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])
    model = BoostClustering(3, n_rounds=3, random_state=seed)
    assert (model.fit_predict(BLOBS) == model.fit_predict(scale * BLOBS @ turn + shift)).all()


@pytest.mark.parametrize(
    "bad", [{"n_clusters": 0}, {"n_clusters": 151}, {"n_rounds": 1.5}, {"base": "dbscan"}, {"quality": "good"}]
)
def test_a_bad_parameter_is_named(bad):
    with pytest.raises(InputError, match=next(iter(bad))):
        BoostClustering(**bad).fit(BLOBS)
