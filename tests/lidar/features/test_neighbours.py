"""The grid and neighbour kernels against SciPy and NumPy, and the scores against scikit-learn."""

import numpy as np
import pytest
from scipy import ndimage, sparse, spatial
from sklearn import metrics as oracle

from fec_lib.lidar import metrics
from fec_lib.lidar.features import grid, neighbours

CLOUD = np.random.default_rng(0).uniform(-15, 15, (600, 3)) * (1, 1, 0.2)


@pytest.mark.parametrize("radius", [1, 2, 7, 30])
def test_dilation(radius):
    raster = CLOUD.reshape(40, 45)
    assert (grid.dilate(raster, radius) == ndimage.maximum_filter(raster, 2 * radius + 1, mode="nearest")).all()


@pytest.mark.parametrize("shift", [0, 3.5])
def test_blocks_see_their_buffer_and_return_each_point_once(shift):
    def crowding(xyz, names):
        return np.column_stack([spatial.KDTree(xyz).query_ball_point(xyz, 3, return_length=True), names])

    names = np.arange(len(CLOUD))
    assert (grid.by_blocks(crowding, CLOUD, names, size=7, buffer=3, shift=shift) == crowding(CLOUD, names)).all()


def test_nearest_neighbours_within_reach():
    distances, expected = spatial.KDTree(CLOUD).query(CLOUD, 10)
    assert 0 < (distances > 3).mean() < 1
    expected = np.where(distances < 3, expected, expected[:, :1])
    assert (neighbours.nearest(CLOUD, 10, column=1.0, reach=np.full(600, 3.0)) == expected).all()


def test_connected_components():
    first, second = np.random.default_rng(0).integers(300, size=(2, 200))
    _, expected = sparse.csgraph.connected_components(sparse.coo_array((np.ones(200), (first, second)), (300, 300)))
    assert oracle.rand_score(expected, neighbours.components(300, first, second)) == 1


def test_scores():
    rng = np.random.default_rng(0)
    reference = rng.choice([1, 2, 5, 6], 500)
    labels = np.where(rng.random(500) < 0.7, reference, rng.choice([1, 2, 5, 6], 500))
    matrix, pair = metrics.error_matrix(reference, labels), (reference[reference > 1], labels[reference > 1])
    assert list(metrics.overall_quality(matrix).values()) == pytest.approx(
        [
            100 * oracle.accuracy_score(*pair),
            oracle.cohen_kappa_score(*pair),
            oracle.normalized_mutual_info_score(*pair),
        ]
    )
    oracles = oracle.recall_score, oracle.precision_score, oracle.jaccard_score
    expected = np.column_stack([100 * oracle(*pair, labels=[2, 5, 6], average=None) for oracle in oracles])
    assert metrics.class_quality(matrix).to_numpy() == pytest.approx(expected)
    low, high = metrics.accuracy_interval(reference, labels, CLOUD[:500] * 10)
    assert low < metrics.accuracy(reference, labels) < high < low + 15


def test_ground_errors_and_unscored_classes_by_hand():
    errors = metrics.ground_errors(np.array([1, 1, 1, 1, 0], bool), np.array([1, 1, 1, 0, 1], bool))
    assert errors == {"type I": 25, "type II": 100, "total": 40}
    table = metrics.unscored_classes(np.array([1, 1, 2, 7]), np.array([2, 4, 2, 7]))
    assert table.to_numpy().tolist() == [[2, 50, 50, 0, 0, 0], [1, 0, 0, 0, 0, 100]]
