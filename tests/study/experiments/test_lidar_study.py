import laspy
import numpy as np
import pytest
import rasterio
from pyproj import CRS

from fec_lib import InputError, label_points
from fec_lib.lidar.metrics import accuracy
from fec_lib.lidar.recipes import RECIPES
from fec_lib.steps import uncached
from fec_lib.study.demo.towns import simulate_town
from fec_lib.study.experiments.lidar_study import PER_CELL, TileRuns, chosen_recipes
from fec_lib.study.experiments.lidar_towns import Towns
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
            assert CRS(raster.crs.to_wkt()).to_2d().to_epsg() == 2263
            sampled[name] = np.ravel(list(raster.sample(roofs[:, :2])))
    assert np.mean(sampled["labels"] == 6) > 0.9
    assert sampled["terrain"] == pytest.approx(100 / US_FOOT + 0.1 * (roofs[:, 0] - 990_000), abs=1)
    assert np.median(np.abs(sampled["terrain"] + sampled["height"] - roofs[:, 2])) < 1


def test_the_notebooks_labels_are_those_of_label_points(tmp_path):
    simulate_town(seed=1, plots=2).write(tmp_path / "town.laz")
    runs = TileRuns(tmp_path / "town.laz", "", uncached)
    for name, recipe in RECIPES.items():
        labels = label_points(tmp_path / "town.laz", recipe=name, seed=3)
        assert (runs.labels(recipe, 3)[0].classes == labels).all()
        assert runs.accuracies({name: recipe}, [3, 4])[name][3] == pytest.approx(accuracy(runs.reference, labels))


def test_a_changed_recipe_is_shown_as_modified():
    assert list(chosen_recipes("improved, paper", {"clusters": 3})) == ["paper", "improved (modified)"]
    with pytest.raises(InputError, match="best"):
        chosen_recipes("best", {})


def test_a_score_per_cell_does_not_charge_a_raster_for_the_ground_under_trees(tmp_path):
    simulate_town(seed=1, plots=3, slope=0, hills=0, wooded=0.6).write(tmp_path / "town.laz")
    runs, paper = TileRuns(tmp_path / "town.laz", "", uncached), {"paper": RECIPES["paper"]}
    assert runs.accuracies(paper, [0], PER_CELL).paper[0] > runs.accuracies(paper, [0]).paper[0] + 3


def test_the_interval_and_the_error_matrix_are_of_the_mean_over_seeds(tmp_path):
    simulate_town(seed=2, plots=3, slope=0.2).write(tmp_path / "town.laz")
    runs, recipe = TileRuns(tmp_path / "town.laz", "", uncached), RECIPES["paper"].override(boost_rounds=0)
    by_seed = runs.accuracies({"k-means": recipe}, range(7))["k-means"]
    matrix = runs.error_matrix(recipe, range(7)).to_numpy()
    low, high = runs.accuracy_interval(recipe, range(7))
    assert by_seed.nunique() > 1
    assert 100 * np.trace(matrix) / matrix.sum() == pytest.approx(by_seed.mean())
    assert low < by_seed.mean() < high


def test_each_place_with_a_full_reference_is_one_town(tmp_path):
    (tmp_path / "more").mkdir()
    for name, plots, east in (("a", 3, 0), ("more/beside_a", 2, 72), ("more/b", 2, 5000), ("bare", 2, 9000)):
        town = simulate_town(seed=1, plots=plots, density=1)
        town.x += east
        town.classification[(name == "bare") & (np.array(town.classification) == 6)] = 1
        town.write(tmp_path / f"{name}.laz")
    (tmp_path / "broken.laz").write_bytes(b"LASF")
    towns = Towns(tmp_path, [], uncached)
    assert list(towns.runs) == ["a", "b"]
    assert list(towns.left_out) == ["bare", "beside_a", "broken"]
    assert "no building" in towns.left_out["bare"]
    assert list(Towns(tmp_path, ["beside_a", "a"], uncached).runs) == ["a", "beside_a"]
    with pytest.raises(InputError, match="beside_a"):
        Towns(tmp_path, ["beside"], uncached)
    with pytest.raises(InputError, match="no building"):
        Towns(tmp_path, ["bare"], uncached)
