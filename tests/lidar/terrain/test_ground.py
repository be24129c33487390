"""The ground filter on drawn landscapes whose answer is known, and on the public samples."""

import numpy as np
import pytest

from fec_lib.lidar.io.las import read_tile
from fec_lib.lidar.terrain.ground import height_above_terrain


def scan(surface, side, density, noise=0.03):
    rng = np.random.default_rng(0)
    x, y = rng.uniform(-side / 2, side / 2, (2, int(density * side**2)))
    return np.column_stack([x, y, surface(x, y) + rng.normal(0, noise, len(x))])


def measure(xyz, **options):
    return height_above_terrain(xyz, np.zeros(len(xyz), bool), **options)


def on_house(x, y):
    return (x % 30 < 12) & (y % 30 < 9)


def village(x, y):
    return 0.1 * x + np.sin(y / 15) + 6 * on_house(x, y)


@pytest.mark.parametrize(("side", "density"), [(240, 0.3), (120, 2), (60, 12), (30, 100)])
@pytest.mark.parametrize(("share", "depths"), [(0.003, (15, 15)), (0.01, (18, 20)), (0.03, (5, 30)), (0.01, (3, 5))])
def test_low_noise_does_not_sink_the_terrain(side, density, share, depths):
    xyz, rng = scan(village, side, density), np.random.default_rng(1)
    x, y = rng.uniform(-side / 2, side / 2, (2, int(share * len(xyz))))
    noise = np.column_stack([x, y, 0.1 * x + np.sin(y / 15) - rng.uniform(*depths, len(x))])
    height, ground = measure(np.vstack([xyz, noise]))
    assert np.mean(ground[: len(xyz)] != on_house(*xyz.T[:2])) > 0.98
    assert np.mean(ground[len(xyz) :]) < 0.15
    assert np.median(height[len(xyz) :]) == pytest.approx(-np.mean(depths), abs=1.5)


@pytest.mark.parametrize(("density", "pierced_share", "crown_depth"), [(4, 0.02, 3), (20, 0.01, 3), (1, 0.05, 2)])
def test_rare_returns_under_a_canopy_are_no_noise(density, pierced_share, crown_depth):
    xyz, rng = scan(lambda x, y: 0.3 * x, 80, density), np.random.default_rng(1)
    pierced = rng.random(len(xyz)) < pierced_share
    xyz[~pierced, 2] += 28 - rng.exponential(crown_depth, (~pierced).sum()).clip(0, 25)
    assert np.mean(measure(xyz)[1] == pierced) > 0.998


@pytest.mark.parametrize(("density", "noise"), [(200, 0.05), (50, 0.1), (600, 0.08)])
def test_the_terrain_runs_through_the_middle_of_dense_noisy_ground(density, noise):
    xyz = scan(village, 24, density, noise)
    height, ground = measure(xyz)
    lawn = ~on_house(*xyz.T[:2])
    assert np.mean(ground == lawn) > 0.98
    assert abs(np.median(height[lawn])) < 0.03


def test_a_dense_patch_leaves_a_sparse_one_as_it_was():
    sparse, dense = scan(village, 300, 0.1), scan(village, 60, 15) + np.array([300, 0, 30])
    together = measure(np.vstack([sparse, dense]))[1]
    assert np.mean(together[: len(sparse)] == measure(sparse)[1]) > 0.99
    assert np.mean(together[len(sparse) :] == measure(dense)[1]) > 0.99
    assert np.mean(together[: len(sparse)] != on_house(*sparse.T[:2])) > 0.97


@pytest.mark.parametrize("density", [0.25, 4])
@pytest.mark.parametrize(
    "land",
    [
        lambda x, y: 2.5 * np.floor((x + 0.5 * y) / 14),
        lambda x, y: np.clip(3 * (x + 8 * np.sin(y / 9)), 0, 15),
        lambda x, y: -0.8 * np.abs(x - 0.3 * y),
    ],
    ids=["terraces", "winding cliff", "ridge"],
)
def test_broken_land_is_ground(land, density):
    assert measure(scan(land, 120, density))[1].mean() > (0.97 if density > 1 else 0.92)


@pytest.mark.parametrize(("east", "north"), [(20, -99), (0, -99), (10, 10), (-5, -5)])
@pytest.mark.parametrize("pitch", [0, 0.5])
def test_a_roof_cut_by_the_edge_stays_a_roof(east, north, pitch):
    def roof(x, y):
        return (x > east) & (y > north)

    xyz = scan(lambda x, y: roof(x, y) * (7 + pitch * np.abs(x % 16 - 8)), 80, 4)
    assert np.mean(measure(xyz)[1] != roof(*xyz.T[:2])) > 0.99


def test_a_bridge_deck_is_above_the_terrain():
    xyz = scan(lambda x, y: np.where(np.abs(y) < 4, 0, -np.clip(0.6 * (35 - np.abs(x)), 0, 8)), 120, 4)
    height, ground = measure(xyz)
    span = (np.abs(xyz[:, 0]) < 20) & (np.abs(xyz[:, 1]) < 4)
    assert not ground[span].any()
    assert np.median(height[span]) == pytest.approx(8, abs=0.5)
    assert ground[np.abs(xyz[:, 0]) > 36].mean() > 0.99


@pytest.mark.parametrize(("roughness", "is_ground"), [(0.4, True), (0, False)], ids=["crag", "steep roof"])
def test_a_crag_is_ground_and_a_roof_of_its_shape_is_not(roughness, is_ground):
    def headland(x, y):
        top = 15 + 1.1 * (x - 5) + roughness * (np.sin(2.1 * x + y) + np.sin(1.7 * y - x))
        return np.where((x > 5) & (np.abs(y) < 14), top, 0)

    xyz = scan(headland, 50, 15)
    early = np.random.default_rng(1).random(len(xyz)) < 0.02
    ground = height_above_terrain(xyz, early)[1]
    assert np.mean(ground[(xyz[:, 2] > 10) & ~early] == is_ground) > 0.95


def test_known_ground_alone_is_the_terrain():
    xyz = scan(village, 60, 4)
    roofs = on_house(*xyz.T[:2])
    height, ground = measure(xyz, known=roofs)
    assert (ground == roofs).all()
    assert np.abs(height[roofs]).max() < 0.3
    assert np.median(height[~roofs]) == pytest.approx(-6, abs=0.5)
    assert (measure(xyz, known=roofs & False)[1] == measure(xyz)[1]).all()


def test_the_order_of_the_points_does_not_matter():
    xyz = scan(village, 50, 8).round(1)  # with many ties
    order = np.random.default_rng(0).permutation(len(xyz))
    assert measure(xyz[order])[0] == pytest.approx(measure(xyz)[0][order], abs=1e-5)


def found_in(path):
    tile = read_tile(path)
    return height_above_terrain(tile.xyz - tile.centre(), tile.early)[1], tile.classes == 2


def test_the_isprs_samples_and_a_sea_cliff(shared):
    errors = [np.mean(np.not_equal(*found_in(path))) for path in (shared / "data/isprs").glob("*.laz")]
    assert len(errors) == 15
    assert np.mean(errors) <= 0.035
    found, is_ground = found_in(shared / "data/lidar/varied/fr_corsica.laz")
    assert found[is_ground].mean() > 0.7
