"""The terrain's compiled loops, against plain NumPy."""

import numpy as np
import pytest

from fec_lib.lidar.terrain.cells import Cells, lowest_rows, numbered_cells
from fec_lib.lidar.terrain.surface import neighbourhood, smooth_surface


def jittered(surface, side, size):
    rng = np.random.default_rng(0)
    x, y = size * (np.mgrid[:side, :side].reshape(2, -1) + rng.uniform(0.1, 0.9, (2, side**2)))
    return Cells.of(np.column_stack([x, y, surface(x, y)]), np.ones(side**2, bool), size)[0]


def test_the_lowest_rows_are_a_sort_of_each_cell():
    rng = np.random.default_rng(0)
    xyz, usable, cell = rng.random((300, 3)), rng.random(300) < 0.7, rng.integers(20, size=300)
    rank = np.append(99, rng.integers(4, size=19))
    lowest, rows = lowest_rows(xyz, usable, cell, rank)
    assert rows[0] == -1
    assert xyz[lowest, 2].tolist() == [xyz[usable & (cell == k), 2].min() for k in range(20)]
    assert xyz[rows[1:], 2].tolist() == [np.sort(xyz[usable & (cell == k), 2])[rank[k]] for k in range(1, 20)]


@pytest.mark.parametrize("stray", [0, 4e6])
def test_cells_are_numbered_as_numpy_would(stray):
    xyz = np.random.default_rng(0).uniform(-9, 9, (200, 3))
    xyz[0] = stray
    corners, expected = np.unique(np.floor(xyz[:, :2] / 2), axis=0, return_inverse=True)
    cell, middles = numbered_cells(xyz, 2.0)
    assert (cell == expected.ravel()).all()
    assert (middles[:, :2] == 2 * corners + 1).all()


def test_a_neighbourhood_is_a_weighted_least_squares_plane():
    cells = jittered(lambda x, y: 0.3 * x + np.sin(3 * y), 3, size=2.0)
    u, v, w = (np.delete(values - values[1, 1], 4) for values in (cells.x, cells.y, cells.z))
    weights = 1 / (0.5 + (u**2 + v**2) / 4)
    design = np.column_stack([np.ones(8), u, v])
    plane = np.linalg.lstsq(design * np.sqrt(weights)[:, None], w * np.sqrt(weights))[0]
    misfit = np.sqrt(np.average((w - design @ plane) ** 2, weights=weights))
    found = neighbourhood(cells, cells.filled, np.array([1]), np.array([1]), reach=1)
    assert np.ravel(found[:4]) == pytest.approx([-plane[0], np.hypot(*plane[1:]), misfit, 8], abs=0.02)


@pytest.mark.parametrize("pooling", [1, 8])
def test_the_smooth_surface_carries_a_plane_across_a_gap(pooling):
    cells = jittered(lambda x, y: 5 + 0.3 * x - 0.1 * y, 41, size=2.0)
    planes = smooth_surface(cells, np.hypot(cells.x - 40, cells.y - 40) > 20, pooling)
    assert planes[..., 0] == pytest.approx(cells.z, abs=0.05)
    assert np.abs(planes[..., 1:] - (0.3, -0.1)).max() < 0.03
