"""Polygons that teach the naming, and files of them that cannot."""

import geopandas
import numpy as np
import pytest
from shapely import Point, box

from fec_lib import InputError, label_points
from fec_lib.lidar.recipes import RECIPES
from fec_lib.lidar.survey import label_tiles
from fec_lib.study.demo.towns import simulate_town
from tests.lidar.scenery import moved

QUICK = RECIPES["improved"].override(boost_rounds=3)
CORNERS = [(6, 6), (30, 54), (54, 30)]


@pytest.fixture(scope="module")
def nursery():
    """A town with three glasshouses, whose points are scattered over frames and panes; and which points those are."""
    town, rng = simulate_town(seed=5, plots=3, slope=0, hills=0, wooded=0.6), np.random.default_rng(0)
    xyz = town.xyz
    origin, glass = xyz.min(axis=0), np.full(len(xyz), -1)
    for number, corner in enumerate(CORNERS):
        glass[(np.abs(xyz[:, :2] - origin[:2] - corner - 6) < 6).all(axis=1)] = number
    frame = (glass >= 0) & (rng.random(len(xyz)) < 0.6)
    xyz[glass >= 0, 2] = 100
    xyz[frame, 2] += rng.uniform(2.5, 4, frame.sum())
    town.xyz = xyz
    town.return_number[glass >= 0], town.number_of_returns[glass >= 0] = 1, 1
    town.number_of_returns[frame] = 2
    town.intensity = rng.integers(100, 900, len(xyz)) * ~frame + 5000 * frame
    first = box(*(origin[:2] + CORNERS[0]), *(origin[:2] + CORNERS[0] + 12))
    return town, np.where(frame, glass, -1), first


def saved(path, shapes, crs=32628, to=None, **fields):
    frame = geopandas.GeoDataFrame(fields, geometry=shapes, crs=crs)
    (frame.to_crs(to) if to else frame).to_file(path)
    return path


@pytest.mark.parametrize(
    ("name", "to", "fields", "code"),
    [
        ("marked.gpkg", None, {"class": [6]}, 6),
        ("marked.geojson", 4326, {"Class": [" Building"]}, 6),
        ("marked.shp", 3857, {"class": ["19"]}, 19),
    ],
)
def test_one_marked_glasshouse_mends_the_others(nursery, tmp_path, name, to, fields, code):
    town, glass, first = nursery
    before = label_points(town, recipe=QUICK)
    after = label_points(town, recipe=QUICK, examples=saved(tmp_path / name, [first], to=to, **fields))
    assert np.mean(before[glass > 0] == code) < 0.1
    assert np.mean(after[glass == 0] == code) > 0.97
    assert np.mean(after[glass > 0] == code) > 0.8
    assert np.mean(after[glass < 0] == before[glass < 0]) > 0.98


def test_examples_in_one_tile_teach_its_whole_survey_and_no_other(nursery, tmp_path):
    town, glass, first = nursery
    north = town.y > town.y.min() + 25
    tiles = {"south": town[~north], "north": town[north], "far": moved(town[north], (900, 0, 0))}
    for name, las in tiles.items():
        las.write(tmp_path / f"{name}.las")
    examples, written = saved(tmp_path / "marked.gpkg", [first, box(0, 0, 9, 9)], **{"class": [6, 2]}), {}
    paths = [tmp_path / f"{name}.las" for name in tiles]
    outcomes = list(label_tiles(paths, written.__setitem__, tmp_path, QUICK, examples=examples))
    assert np.mean(written[paths[1]].classes[glass[north] > 0] == 6) > 0.8
    assert np.mean(written[paths[2]].classes[glass[north] > 0] == 6) < 0.1
    assert "ground were passed over" in outcomes[0].notes[-1]
    assert "no example" in outcomes[2].notes[-1]


@pytest.mark.parametrize(
    ("shapes", "fields", "cause"),
    [
        ([box(0, 0, 9, 9)], {"kind": [6]}, "field named class; their fields are: kind"),
        ([box(0, 0, 9, 9)], {"class": ["shed"]}, "not 'shed'"),
        ([box(0, 0, 9, 9)], {"class": [6.5]}, "not '6.5'"),
        ([box(0, 0, 9, 9)], {"class": [None]}, "must be a LAS class"),
        ([box(0, 0, 9, 9)], {"class": [2]}, "only ground"),
        ([Point(0, 0)], {"class": [6]}, "holds a Point"),
        ([], {"class": []}, "no polygons"),
        ([box(0, 0, 9, 9)], {"class": [6]}, "no point above the ground"),
    ],
)
def test_useless_examples_are_refused(tmp_path, shapes, fields, cause):
    with pytest.raises(InputError, match=cause):
        label_points(simulate_town(seed=1, plots=1), examples=saved(tmp_path / "bad.gpkg", shapes, **fields))


def test_a_file_that_is_no_map_and_the_papers_recipe_are_refused(tmp_path):
    (tmp_path / "notes.gpkg").write_text("hello")
    with pytest.raises(InputError, match="cannot be read as polygons"):
        label_points([[0, 0, 0]], examples=tmp_path / "notes.gpkg")
    with pytest.raises(InputError, match="improved recipe"):
        label_points([[0, 0, 0]], recipe="paper", examples=tmp_path / "notes.gpkg")
