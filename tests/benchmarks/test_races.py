import shutil

import laspy
import numpy as np
import pandas as pd
import pytest

from benchmarks import bench as bench_module
from benchmarks import lidar_races, scene_races
from benchmarks.bench import Bench
from benchmarks.stopwatch import run_python
from fec_lib import FecError
from fec_lib.study.demo import demo_scenes
from fec_lib.study.demo.towns import simulate_town


def test_a_timed_process_gives_its_accuracy_or_its_error():
    assert (
        run_python("-c", "import os; print('set', os.environ['A'], '% in 3 s')", environment={"A": "61.5"}).accuracy
        == 61.5
    )
    with pytest.raises(FecError, match="out of luck"):
        run_python("-c", "raise SystemExit('out of luck')")


@pytest.mark.parametrize("changed", ["data/lidar/tile.laz", "peers/peer.py", "notebooks/1.ipynb", "here/races.py"])
def test_a_measurement_is_kept_until_anything_that_it_times_changes(tmp_path, monkeypatch, changed):
    for folder in ("data/lidar", "peers", "notebooks", "here"):
        (tmp_path / folder).mkdir(parents=True)
    monkeypatch.setattr(bench_module, "NOTEBOOKS", tmp_path / "notebooks")
    monkeypatch.setattr(bench_module, "HERE", tmp_path / "here")

    def measured(value):
        return Bench(tmp_path / "data", tmp_path / "peers").measured("key", lambda scratch: value)

    (tmp_path / changed).write_text("before")
    assert [measured(1), measured(2)] == [1, 1]
    (tmp_path / changed).write_text("and after")
    assert measured(3) == 3


def test_the_lead_is_paired_by_split():
    rows = [("hog", "set", "peer", split, ours, ours - 3, 2.0, 8.0, 1.0) for split, ours in enumerate([60, 80, 70])]
    columns = ["features", "data set", "peer", "split", "ours", "theirs", "our s", "their s", "our GB"]
    [row] = scene_races.summary(pd.DataFrame(rows, columns=columns)).to_dict("records")
    assert (row["ours"], row["lead"], row["share of its time"], row["splits"]) == (70, "+3.0 (+3.0 to +3.0)", 0.25, 3)


def test_a_mosaic_joins_up_and_its_tiles_hold_every_point(tmp_path):
    town = simulate_town(seed=1, plots=2, slope=0.3, density=2)
    town.write(tmp_path / "town.laz")
    lidar_races.write_mosaic(tmp_path / "town.laz", tmp_path / "large.laz", 4 * len(town.points) - 5)
    large = laspy.read(tmp_path / "large.laz")
    assert len(large.points) == 4 * len(town.points) - 5
    assert np.ptp(large.xyz, axis=0) == pytest.approx(np.ptp(town.xyz, axis=0) * (2, 2, 1), abs=0.1)
    tiles = lidar_races.cut_into_tiles(tmp_path / "large.laz", tmp_path / "tiles", 3, 2)
    joined = np.vstack([laspy.read(tile).xyz for tile in tiles])
    assert len(tiles) == 6 and sorted(map(tuple, joined)) == sorted(map(tuple, large.xyz))


@pytest.mark.slow
def test_a_race_gives_both_sides_the_same_split(tmp_path):
    shutil.copytree(demo_scenes(), tmp_path / "data/scenes/drawings")
    (tmp_path / "peers").mkdir()
    counting = "import sys; print(len(open(sys.argv[1] + '/TestImages.txt').readlines()), '%')"
    (tmp_path / "peers/fisher_vectors.py").write_text(counting)
    [row] = scene_races.races(Bench(tmp_path / "data", tmp_path / "peers"), 1, 1).to_dict("records")
    assert row["theirs"] == len(list(demo_scenes().glob("test/*/*"))) and row["ours"] > 60
