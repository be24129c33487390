"""Drawn scenes with true labels, so that only the products are tested."""

import numpy as np
import pytest
import shapely
from shapely.affinity import rotate

from fec_lib import InputError
from fec_lib.lidar.io.las import tile_from_las
from fec_lib.lidar.io.tile import Tile
from fec_lib.lidar.products import points
from fec_lib.lidar.products.doubts import disagreements_of, least_certain
from fec_lib.lidar.products.elevation import rasters_of
from fec_lib.lidar.products.filling import filled
from fec_lib.lidar.products.footprints import buildings_of
from fec_lib.lidar.products.outlines import regularised
from fec_lib.lidar.products.pixels import Grid
from fec_lib.lidar.products.points import SurveyPoints, park
from fec_lib.lidar.products.top_view import TopView
from fec_lib.lidar.products.trees import trees_of
from fec_lib.study.demo.towns import build_town

X, Y = np.random.default_rng(0).uniform(0, 120, (2, 80_000))
FLAT = np.zeros(len(X))


def surveyed(ground=FLAT, height=FLAT, label=6, parts=(True,), given=None, confidence=FLAT + 1):
    """Each mask in `parts` is a tile. Points with a height get `label`."""
    labels = np.where(height > 0, label, 2).astype(np.uint8)
    tile = Tile(np.column_stack([X, Y, ground + height]), FLAT > 0, labels if given is None else given)
    masks = [part & (FLAT == 0) for part in parts]
    return SurveyPoints([park(tile.select(rows), labels[rows], height[rows], confidence[rows]) for rows in masks])


def rasters(survey, pixel=0.5, gaps=()):
    """The four rasters, with the pixels' x and y."""
    grid = Grid.covering(survey.bounds(), pixel)
    found = {name: np.full(grid.shape, np.nan) for name in ("dtm", "dsm", "chm", "labels")}
    for block in rasters_of(survey, grid, gaps):
        for name, raster in found.items():
            raster[grid.window(block.grid)] = getattr(block, name)
    return found, *grid.centres(*np.indices(grid.shape))


def box(west, south, east, north, x=X, y=Y):
    return (x >= west) & (x < east) & (y >= south) & (y < north)


@pytest.mark.parametrize("pixel", [0.3, 1.0, 5.0])
def test_a_slope_goes_on_under_a_roof(pixel):
    found, x, y = rasters(surveyed(0.2 * X, 8.0 * box(40, 40, 80, 70)), pixel)
    assert np.abs(found["dtm"] - 0.2 * x)[box(5, 5, 115, 115, x, y)].max() < 0.25
    roof = box(45, 45, 75, 65, x, y)
    assert np.allclose((found["dsm"] - found["dtm"])[roof], 8, atol=0.7)
    assert (found["labels"][roof] == 6).all()
    assert not found["chm"].any()


def test_very_large_pixels_average_the_ground():
    found, x, _ = rasters(surveyed(0.2 * X), 40.0)
    assert np.allclose(found["dtm"][:, 1], 0.2 * x[:, 1], atol=0.1)


def test_a_lake_is_level_even_where_it_returns_some_pulses():
    out = np.hypot(X - 60, Y - 60)
    ripples = np.random.default_rng(1).normal(0, 0.03, len(X))
    seen = (out > 40) | (out < 8) | (np.arange(len(X)) % 300 == 0)
    found, x, y = rasters(surveyed(np.maximum(out - 40, 0) * (0.05 + X / 400) + ripples, parts=[seen]))
    lake = np.hypot(x - 60, y - 60) < 37
    assert np.isfinite(found["dtm"]).all()
    assert np.ptp(found["dtm"][lake]) < 0.01
    assert abs(found["dtm"][lake].mean()) < 0.1
    assert (found["labels"][lake] == 9).all()


def test_a_void_on_a_hillside_is_no_lake():
    found, x, y = rasters(surveyed(0.3 * X, parts=[np.hypot(X - 60, Y - 60) > 15]))
    assert np.abs(found["dtm"] - 0.3 * x)[box(40, 40, 80, 80, x, y)].max() < 0.3


@pytest.mark.parametrize("absent", [(1, 1), (2, 2), (1, 2)])
def test_a_missing_tile_has_no_data(absent):
    tiles = {(i, j): (40 * i, 40 * j, 40 * i + 40, 40 * j + 40) for i, j in np.ndindex(3, 3)}
    found, x, y = rasters(surveyed(parts=[box(*edges) for place, edges in tiles.items() if place != absent]))
    assert np.mean(np.isnan(found["dtm"]) != box(*tiles[absent], x, y)) < 0.003


def test_a_diagonal_edge_and_a_failed_tile_have_no_data():
    failed = np.array([[10, 10], [40, 40]])
    found, x, y = rasters(surveyed(parts=[(X + Y < 120) & ~box(*failed.ravel())]), gaps=[failed])
    assert np.mean(np.isnan(found["dsm"]) != ((x + y > 120) | box(*failed.ravel(), x, y))) < 0.01


def test_the_canopy_has_no_pits():
    through = np.random.default_rng(2).random(len(X)) < 0.25
    found, x, y = rasters(surveyed(height=15.0 * (box(20, 20, 60, 60) & ~through), label=5))
    assert np.mean(found["chm"][box(22, 22, 58, 58, x, y)] < 14) < 0.001
    assert not found["chm"][~box(18, 18, 62, 62, x, y)].any()


def test_blocks_leave_no_seams(monkeypatch):
    tile = tile_from_las(build_town(seed=3, slope=0, hills=0.5, wooded=0.3).points)
    survey = SurveyPoints([park(tile, tile.classes, tile.xyz[:, 2] - 100)])

    def products():
        tops = sorted((*tree["geometry"].coords[0], tree["crown_area_m2"]) for tree in trees_of(survey))
        houses = sorted((house["area_m2"], house["height_m"]) for house in buildings_of(survey))
        return rasters(survey)[0], tops, houses

    whole = products()
    monkeypatch.setattr(points, "_BLOCK_POINTS", 5000)
    assert len(survey.windows(0.5)) >= 16
    cut = products()
    for name, raster in whole[0].items():
        assert np.mean(np.abs(raster - cut[0][name]) < 0.005) > 0.999, name
    assert whole[1:] == cut[1:]


def test_a_turned_block_with_a_courtyard_gets_square_walls():
    plan = rotate(shapely.box(30, 35, 90, 85) - shapely.box(45, 50, 70, 70) - shapely.box(78, 73, 90, 85), 27)
    (house,) = buildings_of(surveyed(FLAT + 50, 9.0 * shapely.contains_xy(plan, X, Y), confidence=FLAT + 0.75))
    outline = house["geometry"]
    assert (outline & plan).area / (outline | plan).area > 0.97
    assert (len(outline.exterior.coords) - 1, len(outline.interiors)) == (6, 1)
    sides = np.diff(outline.exterior.coords, axis=0)
    assert np.abs((sides * np.roll(sides, 1, axis=0)).sum(axis=1)).max() < 1e-6
    assert (house["ground_level_m"], house["height_m"], house["confidence"]) == (50, 9, 0.75)


def test_a_sparse_part_of_a_dense_survey_keeps_its_house():
    houses = box(10, 20, 30, 35) | box(90, 50, 110, 66)
    survey = surveyed(height=7.0 * houses, parts=[(X < 72) | (np.arange(len(X)) % 12 == 0)])
    assert sorted(house["area_m2"] for house in buildings_of(survey)) == pytest.approx([300, 320], rel=0.15)
    found, x, y = rasters(survey)
    assert (found["dsm"][box(93, 53, 107, 63, x, y)] == 7).all()
    assert np.isnan(found["dtm"]).mean() < 0.01


def test_a_round_tower_stays_round():
    tower = shapely.Point(0, 0).buffer(15)
    assert regularised(tower, 0.5).symmetric_difference(tower).area < 0.04 * tower.area


@pytest.mark.parametrize("seed", [1, 5, 6])
def test_trees_are_counted_and_measured(seed):
    town = build_town(seed, slope=0, hills=0)
    tile = tile_from_las(town.points)
    trees = trees_of(SurveyPoints([park(tile, tile.classes, tile.xyz[:, 2] - 100)]))
    assert len(trees) == pytest.approx(len(town.trees), rel=0.1)
    tops = np.array([tree["geometry"].coords[0] for tree in trees])
    truth = town.trees[np.linalg.norm(tops[:, None] - town.trees[:, :2], axis=2).argmin(axis=1)]
    assert np.median(np.abs(tops - truth[:, :2])) < 0.6
    assert np.median(np.abs([tree["height_m"] for tree in trees] - truth[:, 2])) < 0.3
    assert np.median(np.abs([tree["crown_diameter_m"] for tree in trees] - 2 * truth[:, 3])) < 1


def test_only_confident_disagreements_are_ranked():
    large, small, unsure = box(10, 10, 40, 30), box(60, 60, 70, 70), box(90, 90, 110, 110)
    given = np.select([large | unsure, small], [5, 1], 2).astype(np.uint8)
    survey = surveyed(height=5.0 * (large | small | unsure), given=given, confidence=np.where(unsure, 0.5, 0.9))
    first, second = disagreements_of(survey, [1, 2, 5, 6])
    assert (first["rank"], first["input_class"], first["our_class"]) == (1, "vegetation", "building")
    assert (second["input_class"], second["area_m2"]) == ("unassigned", pytest.approx(100, abs=5))
    assert len(disagreements_of(survey, [1, 2, 5])) == 1  # such a delivery says nothing of buildings
    assert box(90, 90, 110, 110, *least_certain(survey, 1)[0, :2])


def test_filling_with_few_levels_stays_local():
    raster = np.full((1, 200), np.nan)
    raster[0, 0] = 1
    assert filled(raster, 4, levels=2)[0, 1] > 0.5
    assert not filled(raster, 4, levels=2)[0, 6 * 4 :].any()


def test_too_many_pixels_are_refused():
    with pytest.raises(InputError, match="more than the limit of 1,000,000,000"):
        Grid.covering(np.array([[0, 0], [4000, 3000]]), 0.1)


def test_a_top_view_covers_a_small_far_patch():
    xyz = np.column_stack([X, Y, FLAT])
    xyz[:560] = xyz[:560] / 12 + (800, 0, 3)
    tile = Tile(xyz, FLAT > 0, FLAT.astype(np.uint8))
    view = TopView(tile)
    terrain = view.terrain(tile, FLAT, FLAT == 0)
    assert view.extent[1] == 810
    assert np.allclose(terrain.ravel()[view.grid.index(*xyz[:, :2].T)], xyz[:, 2], atol=0.02)
    assert np.isnan(terrain[:, 260:1590]).all()
