"""Drawn landscapes whose answer is known, changes that should not matter, and the real tiles."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fec_lib import InputError, label_points
from fec_lib.lidar.io.las import read_tile, tile_from_las
from fec_lib.lidar.metrics import accuracy
from fec_lib.lidar.recipes import RECIPES
from fec_lib.study.demo.towns import simulate_town

TOWN = simulate_town(seed=5, plots=3)
TRUTH = np.array(TOWN.classification)
RETURNS = np.array(TOWN.return_number), np.array(TOWN.number_of_returns)
QUICK = RECIPES["improved"].override(boost_rounds=2)


@pytest.fixture(scope="module")
def labels():
    return label_points(TOWN)


def scan(surface, side, density):
    rng = np.random.default_rng(0)
    x, y = rng.uniform(-side / 2, side / 2, (2, int(density * side**2)))
    return np.column_stack([x, y, surface(x, y) + rng.normal(0, 0.03, len(x))])


def test_a_town_is_labelled_and_cars_and_hedges_are_not_ground_or_buildings(labels):
    assert accuracy(TRUTH, labels) > 99
    for low_thing in (1, 4):
        assert np.isin(labels[low_thing == TRUTH], (2, 6)).mean() < 0.02
    assert np.mean(labels[TRUTH == 1] == 1) > 0.5


@pytest.mark.parametrize(
    "changes", [{"slope": 0.6, "hills": 8}, {"density": 0.5, "plots": 6}, {"density": 20, "plots": 2}]
)
def test_steep_sparse_and_dense_towns(changes):
    town = simulate_town(**{"seed": 6, "plots": 3} | changes)
    assert accuracy(np.array(town.classification), label_points(town)) > 97


@pytest.mark.parametrize(("density", "east", "slope", "eaves"), [(1, 0, 0, 20), (0.3, 0, 0.04, 6), (1, 45, 0, 6)])
def test_a_warehouse_is_a_building(density, east, slope, eaves):
    def inside(x, y):
        return (np.abs(x - east) < 40) & (np.abs(y) < 60)

    xyz = scan(lambda x, y: np.where(inside(x, y), eaves, slope * x), 160, density)
    assert np.mean(label_points(xyz) == np.where(inside(*xyz.T[:2]), 6, 2)) > 0.99


@pytest.mark.parametrize(
    "hill",
    [lambda x, y: 1.2 * x, lambda x, y: -0.8 * np.hypot(x, y), lambda x, y: np.clip(45 - 1.5 * np.hypot(x, y), 0, 15)],
    ids=["hillside", "peak", "mesa"],
)
def test_steep_land_is_ground(hill):
    found = label_points(scan(hill, 90, 3))
    assert np.mean(found == 2) > 0.98
    assert np.mean(found == 6) < 0.002


def test_ground_is_found_under_a_canopy_that_few_pulses_pierce():
    xyz, rng = scan(lambda x, y: 0.3 * x, 80, 4), np.random.default_rng(1)
    pierced = rng.random(len(xyz)) < 0.02
    xyz[~pierced, 2] += 28 - rng.exponential(3, (~pierced).sum()).clip(0, 25)
    found = label_points(xyz)
    assert np.mean(found[pierced] == 2) > 0.9
    assert np.mean(found[~pierced] == 5) > 0.99


def test_pits_birds_and_a_stray_are_other_and_disturb_nothing(labels):
    rng = np.random.default_rng(0)
    noise = TOWN.xyz[rng.choice(np.flatnonzero(TRUTH == 2), 60)]
    noise[:, 2] += np.append(rng.uniform(-30, -5, 40), rng.uniform(60, 300, 20))
    returns = (np.append(values, np.ones(61, int)) for values in RETURNS)
    found = label_points(np.vstack([TOWN.xyz, noise, [0, 0, 0]]), *returns)
    assert np.mean(found[:-61] == labels) > 0.98
    assert (found[-61:] == 1).all()


@settings(max_examples=6)
@given(st.integers(0, 3), st.tuples(*[st.floats(-4000, 4000)] * 3))
def test_a_turn_and_a_shift_hardly_matter(labels, turns, shift):
    xyz = TOWN.xyz
    for _ in range(turns):
        xyz = xyz[:, [1, 0, 2]] * (-1, 1, 1)
    assert np.mean(label_points(xyz + shift, *RETURNS) == labels) > 0.98


def test_neither_point_order_nor_the_input_classes_matter(labels):
    order = np.random.default_rng(0).permutation(len(labels))
    assert np.mean(label_points(TOWN.xyz[order], *(values[order] for values in RETURNS)) == labels[order]) > 0.999


def test_the_papers_recipe_works_on_level_ground():
    town = simulate_town(seed=5, plots=3, slope=0, hills=0)
    found = label_points(town, recipe="paper")
    assert set(found) == {2, 5, 6}
    assert accuracy(np.array(town.classification), found) > 75


@pytest.mark.parametrize("recipe", [RECIPES["paper"], RECIPES["improved"], RECIPES["improved"].override(terrain=False)])
@pytest.mark.parametrize("xyz", [[[1, 2, 3]], [[0, 0, 0]] * 50, [[x, 0, x % 2 * 5] for x in range(50)]])
def test_degenerate_clouds_get_a_class_each(recipe, xyz):
    assert np.isin(label_points(xyz, recipe=recipe), [*range(1, 7), 14]).tolist() == [True] * len(xyz)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"points": np.zeros((0, 3))}, "one or more"),
        ({"points": np.zeros((5, 2))}, "shape"),
        ({"points": [[0, 0, np.nan]]}, "finite"),
        ({"points": [[0, 0, 0]], "return_number": [1]}, "number_of_returns"),
        ({"points": [[0, 0, 0]], "recipe": "best"}, "recipe"),
        ({"points": [[0, 0, 0], [60_000, 0, 0]]}, "limit of 50 km"),
    ],
)
def test_bad_points_are_refused(arguments, cause):
    with pytest.raises(InputError, match=cause):
        label_points(**arguments)


def test_flagged_noise_alone_stays_noise():
    tile = tile_from_las(TOWN)
    tile.classes[:] = 18
    assert set(label_points(tile)) == {18}


@pytest.mark.slow
def test_half_of_pdals_error_on_the_real_tiles(shared):
    pdal = {"fusa": 7.3, "montpellier": 13.4, "sparse_town": 16.0, "zurich": 16.1}
    errors = {}
    for name in pdal:
        tile = read_tile(shared / f"data/lidar/{name}.laz")
        reference = tile.classes.copy()
        tile.classes[:] = 0
        errors[name] = 100 - accuracy(reference, label_points(tile))
    assert all(errors[name] < pdal[name] for name in pdal)
    assert sum(errors.values()) <= sum(pdal.values()) / 2
    assert np.mean(label_points(shared / "data/lidar/forest.laz") == 6) < 0.01


@settings(max_examples=25)
@given(st.integers(0, 999), st.integers(1, 400), st.tuples(*[st.sampled_from([0, 0.5, 20, 300])] * 3))
def test_any_cloud_gets_a_class_for_each_point(seed, n, sides):
    rng = np.random.default_rng(seed)
    found = label_points(rng.random((n, 3)) * sides, rng.integers(0, 3, n), np.full(n, 2), recipe=QUICK)
    assert np.isin(found, [*range(1, 7), 14]).tolist() == [True] * n
