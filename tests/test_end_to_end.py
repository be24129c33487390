"""Whole studies, as a user runs them."""

import os
import subprocess
import sys
from pathlib import Path

import laspy
import pandas as pd
import pytest

from fec_lib.study.commands.cli import main

pytestmark = pytest.mark.slow
ROOT = Path(__file__).parents[1]


def notebooks_in(folder):
    return {path.stem for path in folder.rglob("*.ipynb") if ".ipynb_checkpoints" not in path.parts}


def test_everything_runs_from_a_wheel_and_installs_from_git(tmp_path, browse, compile_latex):
    def run(*command):
        subprocess.run(command, cwd=tmp_path, check=True, env=os.environ | {"PYTHONPATH": ""})

    pip, study = tmp_path / "venv/bin/pip", tmp_path / "venv/bin/fec-study"
    run(sys.executable, "-m", "build", "--wheel", "--outdir", "dist", ROOT)
    run(sys.executable, "-m", "venv", "venv")
    run(pip, "install", "--quiet", "--constraint", ROOT / "constraints.txt", *tmp_path.glob("dist/*.whl"))
    assert not list(tmp_path.glob("venv/lib/*/site-packages/torch"))

    run(study, "all")
    pages = browse(tmp_path / "reports/run")
    assert {path.stem for path in pages} == notebooks_in(ROOT / "notebooks") | {"index"}
    assert "gives no verdict" in pages[tmp_path / "reports/run/index.html"]["text"]
    for path, page in pages.items():
        assert "synthetic" in page["text"].lower() and str(tmp_path.parent) not in page["text"], path

    assert compile_latex([table.read_text("utf-8") for table in tmp_path.glob("reports/run/*/tables/*.tex")]) == []

    run(pip, "uninstall", "--quiet", "--yes", "fec-study")
    run(pip, "install", "--quiet", f"git+{ROOT.as_uri()}")
    run(study, "init", "copies")
    assert notebooks_in(tmp_path / "copies") == notebooks_in(ROOT / "notebooks")


def test_both_studies_on_real_data(tmp_path, shared, browse):
    photos, tile = shared / "data/scenes/sun16", shared / "data/lidar/montpellier.laz"
    assert main(["scenes", str(photos), "--out", str(tmp_path), "-p", "photos_per_class", "30"]) == 0
    assert main(["lidar", str(tile), "--out", str(tmp_path)]) == 0
    accuracy = pd.read_csv(tmp_path / "sun16/tables/accuracy.csv", index_col="method")
    assert list(accuracy) == ["accuracy", "low", "high", "seconds"]
    assert accuracy.accuracy["improved"] > 60 and accuracy.accuracy["paper"] > 25  # Chance is 6.
    assert len(laspy.read(tmp_path / "montpellier/labelled.laz")) == len(laspy.read(tile))
    assert len(browse(tmp_path)) == 1 + 4 + 2
