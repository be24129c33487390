import laspy
import numpy as np
import pytest
import rasterio
from pyproj import CRS

from benchmarks import lidar_peers
from fec_lib import InputError, label_points
from fec_lib.lidar.metrics import accuracy
from fec_lib.lidar.recipes import RECIPES
from fec_lib.steps import uncached
from fec_lib.study.demo.towns import simulate_town
from fec_lib.study.experiments.lidar_study import TileRuns, chosen_recipes
from fec_lib.study.report.page import Page

US_FOOT = 1200 / 3937


def test_files_for_a_gis_are_in_the_inputs_crs_and_units(tmp_path):
    town = simulate_town(seed=1, plots=3, slope=0.1, hills=0)
    feet = laspy.create(point_format=6, file_version="1.4")
    feet.header.add_crs(CRS("EPSG:2263+6360"))
    feet.xyz = (town.xyz - (500_000, 4_000_000, 0)) / US_FOOT + (990_000, 200_000, 0)
    feet.return_number, feet.number_of_returns = town.return_number, town.number_of_returns
    feet.write(tmp_path / "feet.laz")
    runs = TileRuns(tmp_path / "feet.laz", "990000,200000,990160.005,200300", uncached)
    runs.write_files(Page(tmp_path, "2", dataset="feet"), runs.labels(RECIPES["improved"], 0)[0])

    inside, written = feet.x < 990_160.005, laspy.read(tmp_path / "labelled.laz")
    truth = np.array(town.classification)[inside]
    assert not runs.scored
    assert np.array_equal(written.xyz, feet.xyz[inside])
    assert accuracy(truth, np.array(written.classification)) > 98
    roofs, sampled = written.xyz[truth == 6][::20], {}
    for name in ("labels", "terrain", "height"):
        with rasterio.open(tmp_path / f"{name}.tif") as raster:
            assert raster.crs.to_epsg() == 2263
            sampled[name] = np.ravel(list(raster.sample(roofs[:, :2])))
    assert np.mean(sampled["labels"] == 6) > 0.9
    assert sampled["terrain"] == pytest.approx(100 / US_FOOT + 0.1 * (roofs[:, 0] - 990_000), abs=1)
    assert np.median(np.abs(sampled["terrain"] + sampled["height"] - roofs[:, 2])) < 1


def test_the_notebooks_labels_are_those_of_label_points(tmp_path):
    simulate_town(seed=1, plots=2).write(tmp_path / "town.laz")
    runs = TileRuns(tmp_path / "town.laz", "", uncached)
    for name, recipe in RECIPES.items():
        labels = label_points(tmp_path / "town.laz", recipe=name, seed=3)
        assert (runs.labels(recipe, 3)[0] == labels).all()
        assert runs.accuracies({name: recipe}, [3, 4])[name][3] == accuracy(runs.reference, labels)


def test_a_changed_recipe_is_shown_as_modified():
    assert list(chosen_recipes("improved, paper", {"clusters": 3})) == ["paper", "improved (modified)"]
    with pytest.raises(InputError, match="best"):
        chosen_recipes("best", {})


def test_a_large_tile_is_a_seamless_mosaic(tmp_path):
    town = simulate_town(seed=1, plots=2, slope=0.3, density=2)
    town.write(tmp_path / "town.laz")
    lidar_peers.write_large_tile(tmp_path / "town.laz", tmp_path / "large.laz", 4 * len(town.points) - 5)
    large = laspy.read(tmp_path / "large.laz")
    assert len(large.points) == 4 * len(town.points) - 5
    assert np.ptp(large.xyz, axis=0) == pytest.approx(np.ptp(town.xyz, axis=0) * (2, 2, 1), abs=0.1)
    assert accuracy(np.array(large.classification), label_points(large)) > 98


@pytest.mark.slow
def test_the_peer_tables(shared, tmp_path):
    errors = lidar_peers.isprs_table(shared / "data")
    assert len(errors) == (4 if lidar_peers.find_pdal() else 2)
    assert errors["total"].between(1, 25).all()
    (tmp_path / "lidar").mkdir()
    simulate_town(seed=1, plots=2).write(tmp_path / "lidar/town.laz")
    (row,) = lidar_peers.pdal_table(tmp_path, shared / "peers").to_dict("records")
    assert row["our accuracy"] > 98
    assert not lidar_peers.find_pdal() or 50 < row["PDAL accuracy"] < 100
