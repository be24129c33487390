"""The real LiDAR notebooks, executed on small synthetic towns."""

import json
from pathlib import Path

import laspy
import pandas as pd
import pytest

from fec_lib.study.demo.towns import simulate_town
from fec_lib.study.running.runner import run_page

NOTEBOOKS = Path(__file__).resolve().parents[3] / "notebooks" / "lidar"


def execute(name, data, out, **parameters):
    run_page(NOTEBOOKS / f"{name}.ipynb", {"data": str(data), **parameters}, out)
    return json.loads((out / "records" / f"{name}.json").read_text("utf-8"))


def test_the_accuracy_table_the_gain_and_the_answer_show_one_quantity(tmp_path):
    town, out = simulate_town(seed=2, plots=2, slope=0.2), tmp_path / "out"
    town.write(tmp_path / "town.laz")
    record = execute("2_boost_cluster", tmp_path / "town.laz", out, recipes="paper")
    accuracy = pd.read_csv(out / "tables/accuracy.csv", index_col="method").accuracy
    gain = pd.read_csv(out / "tables/boosting_gain.csv", index_col="scored").gain["per point"]
    assert accuracy["paper"] - accuracy["paper, k-means"] == pytest.approx(gain, abs=0.016)
    assert f"{gain:+z.2f} points" in record["answer"]
    assert len(laspy.read(out / "labelled.laz")) == len(town)


@pytest.mark.slow
def test_only_the_towns_together_judge_the_paper(tmp_path):
    data = tmp_path / "data"
    data.mkdir()
    for number in range(3):
        town = simulate_town(seed=number, plots=2)
        town.header.system_identifier = "drawn for a test"
        town.x += 1000 * number
        town.write(data / f"{number}.laz")
    assert not execute("3_test_claims", data / "0.laz", tmp_path / "one", n_seeds=2)["claims"]
    claims = execute("towns", data, tmp_path / "all", n_seeds=2, ablation_seeds=1)["claims"]
    assert sum(bool(claim["source"]) for claim in claims.values()) == 4
    assert claims["Boost-clustering finds clusters of arbitrary shape"]["verdict"] == "fails"
    assert len(pd.read_csv(tmp_path / "all/tables/towns.csv")) == 3
