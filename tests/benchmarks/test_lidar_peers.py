"""The tables of accuracy, on a folder of drawn towns that stand under the real tiles' names."""

import numpy as np
import pytest

from benchmarks import lidar_peers
from benchmarks.bench import HERE
from fec_lib.lidar.labelling import Labels
from fec_lib.study.demo.towns import simulate_town


def test_only_the_least_confident_tenth_of_the_scored_points_counts():
    reference, classes = np.append(np.full(20, 6), [1] * 9), np.append([5, 5, 5, 5], np.full(25, 6))
    confidence = np.append(np.linspace(0.5, 1, 20), [0] * 9)
    assert lidar_peers.doubted_errors(reference, Labels(classes, 0 * confidence, confidence)) == 50


def test_an_empty_folder_gives_no_tables(tmp_path):
    assert lidar_peers.tables(tmp_path, HERE / "peers") == {}


@pytest.mark.slow
def test_every_table(tmp_path, monkeypatch):
    for name, value in {"LEANS": (0.0,), "CERTAINTIES": (0.95,), "DENSITIES": (1.0,)}.items():
        monkeypatch.setattr(lidar_peers, name, value)
    for seed, name in enumerate(["lidar/fusa", "lidar/varied/delft", "lidar/forest", "isprs/samp11"]):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        simulate_town(seed, plots=2, wooded=float("forest" in name)).write(tmp_path / f"{name}.laz")
    tables = lidar_peers.tables(tmp_path, HERE / "peers")
    towns = tables["towns"]
    assert list(towns.index) == ["fusa", "delft", "mean"]
    assert towns["building IoU, ours"].min() > 90
    assert tables["held_out"]["building IoU, ours"].tolist() == towns["building IoU, ours"].tolist()
    assert len(tables["thinned"]) == 2
    assert tables["special"].loc["forest", "per cent"] < 0.3
    assert tables["isprs"].loc["mean", "total, ours"] < 2
    if lidar_peers.find_pdal():
        assert towns["accuracy, PDAL"].between(50, 100).all()
        assert tables["isprs"].loc["mean", "total, SMRF"] < 10
