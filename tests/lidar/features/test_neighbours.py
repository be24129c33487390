"""The grid and neighbour kernels against SciPy and NumPy."""

import numpy as np
import pytest
from scipy import sparse, spatial

from fec_lib.lidar.features import grid, neighbours

CLOUD = np.random.default_rng(0).uniform(-15, 15, (600, 3)) * (1, 1, 0.2)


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


def test_disc_sums():
    centres, radius = 1.5 * CLOUD[:200, :2], np.linspace(0.5, 6, 200)  # some lie outside the points
    weights = np.maximum(1 - spatial.distance.cdist(centres, CLOUD[:, :2], "sqeuclidean") / radius[:, None] ** 2, 0)
    assert neighbours.disc_sums(centres, radius, CLOUD[:, :2], CLOUD) == pytest.approx(weights @ CLOUD, abs=1e-3)


def test_cover():
    xyz, reach, strength = 1.5 * CLOUD[:200], np.linspace(1, 6, 200), np.linspace(0, 1, 600)
    offset = xyz[:, None] - CLOUD
    offset[..., 2] = np.maximum(offset[..., 2], 0)
    fading = np.clip((reach[:, None] - np.linalg.norm(offset, axis=2)) / (reach[:, None] - 0.5), 0, 1)
    found = neighbours.cover(xyz, np.full(200, 0.5), reach, CLOUD, strength)
    assert found == pytest.approx((strength * fading).max(axis=1), abs=1e-5)


def test_averages_favour_the_nearest():
    near = neighbours.nearest(CLOUD, 6, column=2.0, reach=np.full(600, 9.0))
    weights = 1 / (2 + (np.linalg.norm(CLOUD[near] - CLOUD[:, None], axis=2) / 2) ** 2)
    found = neighbours.average(CLOUD[:, 2].copy(), near, neighbours.closeness(CLOUD, near, np.full(600, 2.0)))
    assert found == pytest.approx(np.average(CLOUD[near, 2], axis=1, weights=weights), abs=1e-5)


@pytest.mark.parametrize("edges", [0, 150, 300, 900])
def test_components_are_scipys(edges):
    first, second = np.random.default_rng(edges).integers(300, size=(2, edges))
    graph = sparse.coo_array((np.ones(edges), (first, second)), (300, 300))
    expected = sparse.csgraph.connected_components(graph, directed=False)[1]
    assert np.array_equal(neighbours.components(300, first, second), expected)
