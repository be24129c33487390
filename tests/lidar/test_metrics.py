import numpy as np
import pytest
from sklearn import metrics as oracle

from fec_lib.lidar import metrics


def test_scores_are_scikit_learns():
    rng = np.random.default_rng(0)
    reference = rng.choice([1, 2, 5, 6], 500)
    labels = np.where(rng.random(500) < 0.7, reference, rng.choice([1, 2, 5, 6], 500))
    matrix, pair = metrics.error_matrix(reference, labels), (reference[reference > 1], labels[reference > 1])
    overall = 100 * oracle.accuracy_score(*pair), oracle.cohen_kappa_score(*pair)
    assert list(metrics.overall_scores(matrix).values()) == pytest.approx(
        [*overall, oracle.normalized_mutual_info_score(*pair)]
    )
    by_class = oracle.recall_score, oracle.precision_score, oracle.jaccard_score
    expected = np.column_stack([100 * score(*pair, labels=[2, 5, 6], average=None) for score in by_class])
    assert metrics.class_scores(matrix).to_numpy() == pytest.approx(expected)


def test_errors_that_come_together_widen_the_interval():
    rng = np.random.default_rng(0)
    xyz = rng.uniform(0, 100, (5000, 3))
    scattered = metrics.accuracy_interval(rng.random(5000) < 0.8, xyz)
    together = metrics.accuracy_interval(xyz[:, 0] < 80, xyz)
    assert together[0] < scattered[0] - 5 < 75 < 85 < scattered[1] + 5 < together[1]


def test_a_cell_is_scored_by_its_highest_point_that_is_no_noise():
    xyz = np.array([[0.5, 0, 0], [0.5, 0, 9], [0.5, 0, 99], [1.5, 0, 0], [1.5, 0, 1], [2.5, 0, -9]])
    assert metrics.cell_tops(np.array([2, 5, 18, 2, 1, 7]), xyz, 1).tolist() == [1]


def test_ground_errors_and_unscored_classes_by_hand():
    errors = metrics.ground_errors(np.array([1, 1, 1, 1, 0], bool), np.array([1, 1, 1, 0, 1], bool))
    assert errors == {"type I": 25, "type II": 100, "total": 40}
    table = metrics.unscored_classes(np.array([1, 1, 2, 7]), np.array([2, 4, 2, 7]))
    assert table.to_numpy().tolist() == [[2, 50, 50, 0, 0, 0], [1, 0, 0, 0, 0, 100]]
