"""Drawn landscapes whose answer is known, changes that should not matter, and the real tiles."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fec_lib import InputError, label_points
from fec_lib.lidar import rules
from fec_lib.lidar.classes import merged
from fec_lib.lidar.io.las import read_tile, tile_from_las
from fec_lib.lidar.io.tile import Tile
from fec_lib.lidar.labelling import describe, describe_points, label, label_by_rules
from fec_lib.lidar.metrics import accuracy
from fec_lib.lidar.recipes import RECIPES
from fec_lib.study.demo.towns import simulate_town
from tests.lidar.scenery import as_las, moved, scan

TOWN = simulate_town(seed=5, plots=3)
TRUTH = np.array(TOWN.classification)
RETURNS = np.array(TOWN.return_number), np.array(TOWN.number_of_returns)
QUICK = RECIPES["improved"].override(boost_rounds=2)


@pytest.fixture(scope="module")
def labels():
    return label_points(TOWN)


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
    assert np.mean(found == 2) > 0.97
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


def test_the_vote_decides_what_the_rules_are_unsure_of():
    doubting = QUICK.override(certainty=0.99)
    description = describe(tile_from_las(simulate_town(seed=5, plots=6, density=0.4)), doubting)
    chances = rules.chances(description.table.values)[description.row]
    unsure = (chances.max(axis=1) < 0.99) & (description.row >= 0)
    voted, ruled = label(description, doubting, 0), label_by_rules(description, doubting)
    assert (voted.classes != ruled.classes)[unsure].any()
    assert np.mean((voted.classes == ruled.classes)[~unsure]) > 0.999


def test_intensity_counts_only_by_its_rank():
    tile, rng = tile_from_las(TOWN), np.random.default_rng(0)
    intensity = (rng.integers(0, 100, len(TRUTH)) + 100 * (TRUTH == 6)).astype(np.uint16)
    eight_bits, sixteen = (label_points(replace(tile, intensity=intensity * n), recipe=QUICK) for n in (1, 256))
    assert (eight_bits == sixteen).all()


def test_density_is_local_inside_one_file():
    flat = {"slope": 0, "hills": 0}
    sparse = simulate_town(seed=2, plots=8, density=0.4, **flat)
    dense = moved(simulate_town(seed=1, plots=2, density=25, **flat), (-48, 0, 0))
    both = label_points(Tile.joined([tile_from_las(sparse), tile_from_las(dense)]), recipe=QUICK)
    assert np.mean(both[: len(sparse.points)][sparse.classification == 6] == 6) > 0.9


def test_heights_and_confidence_point_to_the_errors():
    town = simulate_town(seed=6, plots=6, density=0.5, slope=0, hills=0)
    table, truth = describe_points(town, recipe=QUICK), np.array(town.classification)
    assert (table["class"] == label_points(town, recipe=QUICK)).all()
    assert np.quantile(np.abs(table["height"] - (town.z - 100)), 0.99) < 0.2
    assert table["confidence"].between(0, 1).all()
    wrong = (merged(table["class"]) != merged(truth)) & (truth > 1)
    assert np.mean(table["confidence"][wrong] <= table["confidence"].quantile(0.1)) > 0.5


def test_withheld_points_influence_nothing_and_keep_their_class():
    tile = tile_from_las(TOWN)
    ghosts = replace(tile, xyz=tile.xyz + np.array([9, 0, -3]), withheld=np.ones(len(TRUTH), bool), classes=TRUTH % 6)
    found = label_points(Tile.joined([tile, ghosts]), recipe=QUICK)
    assert (found == np.append(label_points(tile, recipe=QUICK), TRUTH % 6)).all()


@pytest.mark.parametrize("keep", [[2], [6, 9], [1, 2, 5]])
def test_kept_classes_stay_and_no_other_point_gets_them(keep):
    given = np.where(np.arange(len(TRUTH)) % 3, TRUTH, 12)
    given[:50] = 9
    found = label_points(replace(tile_from_las(TOWN), classes=given.astype(np.uint8)), recipe=QUICK, keep=keep)
    for code in keep:
        assert ((found == code) == (given == code)).all()
    assert np.isin(found[(TRUTH == 2) & (given == 12)], (3, 4, 5, 6)).mean() < 0.01


def test_a_kept_ground_is_the_terrain():
    xyz = scan(lambda x, y: 5.0 * ((abs(x) < 8) & (abs(y) < 8)), 50, 3)
    platform, mast = xyz[:, 2] > 4, [[0, 0, 8]]
    assert (label_points(xyz)[platform] == 6).all()
    table = describe_points(as_las(np.vstack([xyz, mast]), np.append(np.full(len(xyz), 2), 0)), keep=[2])
    assert table["height"].iloc[-1] == pytest.approx(3, abs=0.1)
