"""Drawn things that are neither roof nor tree, and the walls that belong to a roof."""

import numpy as np
import pytest

from fec_lib import label_points
from fec_lib.lidar.recipes import RECIPES
from tests.lidar.scenery import as_las, scan

QUICK = RECIPES["improved"].override(boost_rounds=2, clusters=20)
LAWN = scan(lambda x, y: 0 * x, 60, 4)


def labels_of(*things, land=LAWN):
    """The labels of each of `things`, when they stand on `land`."""
    found = label_points(np.vstack([land, *things]), recipe=QUICK)[len(land) :]
    return np.split(found, np.cumsum([len(thing) for thing in things])[:-1])


def cloud(low, high, count):
    return np.random.default_rng(1).uniform(low, high, (count, 3))


@pytest.mark.parametrize("spacing", [0.2, 1.5])
def test_wires_are_wires_their_pylon_is_other_and_the_tree_beneath_stays_a_tree(spacing):
    x = np.arange(-30, 30, spacing)
    wires = np.vstack([np.column_stack([x, 0 * x + y, 23 - 0.2 * abs(x) + 0.003 * x**2]) for y in (-2.5, 2.5)])
    pylon, tree = cloud((-1.5, -2.5, 1), (1.5, 2.5, 25), 300), cloud((14, -3, 3), (20, 3, 10), 900)
    wires, pylon, tree = labels_of(wires, pylon, tree)
    assert np.mean(wires == 14) > 0.8
    assert np.mean(pylon == 1) > 0.9
    assert np.mean(tree == 5) > 0.98


def test_a_fence_is_other_and_a_hedge_is_vegetation():
    fence, hedge = labels_of(cloud((-9, -0.03, 0.5), (9, 0.03, 1.6), 150), cloud((-9, 9, 0.5), (9, 10.5, 1.8), 300))
    assert np.mean(fence == 1) > 0.9
    assert np.mean(hedge == 4) > 0.9


def test_walls_and_a_chimney_belong_to_their_roof():
    house = scan(lambda x, y: np.where((abs(x) < 8) & (abs(y) < 6), 14 - abs(y), 0), 60, 6)
    wall, chimney = labels_of(cloud((-8, 5.7, 1.5), (8, 5.8, 8), 120), cloud((2, 2, 12), (2.6, 2.6, 13), 8), land=house)
    assert np.mean(wall == 6) > 0.97
    assert (chimney == 6).all()


def valley(x, y):
    return np.clip(0.5 * abs(x) - 16, -9, 0)


@pytest.mark.parametrize("density", [0.5, 4])
@pytest.mark.parametrize("west", [-60, -15], ids=["whole", "cut by the edge"])
def test_a_bridge_deck_is_no_building_but_a_flat_roof_beside_it_is(density, west):
    def roof(x, y):
        return (abs(x - 7) < 6) & (abs(y - 30) < 6)

    xyz = scan(lambda x, y: np.where((abs(y) < 4) | roof(x, y), 0, valley(x, y)), 100, density)
    xyz = xyz[xyz[:, 0] > west]
    found = label_points(xyz, recipe=QUICK)
    assert np.mean(found[abs(xyz[:, 1]) < 4] == 6) < 0.01
    assert np.mean(found[roof(*xyz.T[:2])] == 6) > 0.9


def test_a_flat_roof_that_is_built_into_a_slope_is_no_bridge():
    def roof(x, y):
        return (x > -14) & (x < 0) & (abs(y) < 12)

    xyz = scan(lambda x, y: np.where(roof(x, y), 0, 0.5 * x), 70, 4)
    las = as_las(xyz, np.where(roof(*xyz.T[:2]), 1, 2))
    assert np.mean(label_points(las, recipe=QUICK, keep=[2])[roof(*xyz.T[:2]) & (xyz[:, 0] < -5)] == 6) > 0.95


@pytest.mark.parametrize("corner", [(30, 0), (30, 30)], ids=["edge", "corner"])
def test_a_roof_cut_by_the_edge_stays_a_roof(corner):
    def inside(x, y):
        return (abs(x - corner[0]) < 9) & (abs(y - corner[1]) < 9)

    xyz = scan(lambda x, y: 7.0 * inside(x, y), 60, 4)
    assert np.mean(label_points(xyz, recipe=QUICK)[inside(*xyz.T[:2])] == 6) > 0.97
