"""The real notebooks in a live kernel, as in JupyterLab: edit the parameters cell, and run again."""

import ast
import os
import shutil
import subprocess
import sys

import pytest
from jupyter_client.manager import start_new_kernel

from fec_lib.files import read_json
from fec_lib.study.demo import demo_scenes
from fec_lib.study.running.notebooks import NOTEBOOKS, copy_notebooks

SCENES, LIDAR = "scenes/2_train_fec.ipynb", "lidar/1_extract_features.ipynb"


class Lab:
    def __init__(self, project, client):
        self.project, self.client = project, client

    def run(self, code):
        """The traceback that a user would see, or []."""
        return self.client.execute(code, reply=True, timeout=300)["content"].get("traceback", [])

    def value(self, expression):
        reply = self.client.execute("", user_expressions={"it": expression}, reply=True, timeout=60)
        return ast.literal_eval(reply["content"]["user_expressions"]["it"]["data"]["text/plain"])

    def run_all(self, notebook, added="", above="", whole=False):
        """Run the cells, by default only until the parameters are taken, with lines added to the parameters cell."""
        cells = [cell for cell in read_json(NOTEBOOKS / notebook)["cells"] if cell["cell_type"] == "code"]
        sources = ["".join(cell["source"]) for cell in cells]
        place = next(i for i, cell in enumerate(cells) if "parameters" in cell["metadata"].get("tags", []))
        sources[place] = f"{above}\n{sources[place]}\n{added}"
        return next(filter(None, map(self.run, sources if whole else sources[: place + 2])), [])


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    project = tmp_path_factory.mktemp("project")
    copy_notebooks(project / "mine")
    shutil.copytree(demo_scenes(), project / "photos")
    environment = os.environ | {"HOME": str(project), "IPYTHONDIR": str(project / ".ipython")}
    manager, client = start_new_kernel(cwd=project / "mine/scenes", env=environment)
    yield Lab(project, client)
    client.stop_channels()
    manager.shutdown_kernel(now=True)


@pytest.mark.parametrize(("notebook", "typo", "meant"), [(SCENES, "neighbors", "neighbours"), (LIDAR, "sede", "seed")])
def test_a_misspelt_parameter_is_one_sentence_until_it_is_deleted(lab, notebook, typo, meant):
    for _ in range(2):
        assert lab.run_all(notebook, f"{typo} = 3") == [
            f"InputError: unknown parameter {typo!r}; did you mean {meant!r}?"
        ]
    assert lab.run_all(notebook) == []


def test_deleting_a_settings_line_undoes_it(lab):
    assert lab.run_all(SCENES, "C = 7") == [] and lab.value("study.recipes['improved'].C") == 7
    assert lab.run_all(SCENES) == [] and lab.value("study.recipes['improved'].title") == "improved"


def test_a_scratch_variable_is_no_setting_and_survives(lab):
    lab.run('colour = "red"')
    assert lab.run_all(SCENES) == [] and lab.value("colour, study.recipes['improved'].title") == ("red", "improved")
    lab.run("colour = False")
    assert lab.run_all(SCENES, "colour = False") == [] and lab.value("study.recipes['improved'].colour") is False


def test_a_line_above_the_parameters_is_not_ignored(lab):
    assert "move `rounds = 1` below begin_parameters" in lab.run_all(SCENES, above="rounds = 1")[0]


@pytest.mark.parametrize("data", ["photos", "~/photos"])
def test_paths_are_relative_to_the_project(lab, data):
    assert lab.run_all(SCENES, f"data = {data!r}\nout = 'results'\nexample_class = 'street'") == []
    assert lab.value("str(study.page.folder), study.example") == (str(lab.project / "results"), 3)
    [sentence] = lab.run_all(SCENES, "data = 'nowhere'")
    assert str(lab.project / "nowhere") in sentence


@pytest.mark.slow
def test_a_backbone_from_a_notebook_and_its_run_in_the_summary(lab):
    pytest.importorskip("transformers")
    added = "features = 'dinov2'\nrecipes = ['improved']\nphotos_per_class = 8\nparts_per_class = 3"
    assert lab.run_all("scenes/4_classify_scenes.ipynb", added, whole=True) == []
    assert (lab.project / "reports/run/interactive/synthetic_scenes/model.npz").exists()
    assert lab.run_all("summary.ipynb", whole=True) == []
    assert lab.value("[run['name'] for run in runs]") == ["synthetic_scenes (by hand)"]


@pytest.mark.slow
def test_a_scheduler_from_a_notebook_is_used_until_its_line_is_deleted(lab):
    distributed = pytest.importorskip("distributed")
    with distributed.LocalCluster(
        n_workers=1, processes=False, protocol="tcp", host="127.0.0.1", dashboard_address=None
    ) as cluster:
        added = f"scheduler = {cluster.scheduler_address!r}\nrecipes = 'improved'\nphotos_per_class = 6\nseed = 5"
        assert lab.run_all(SCENES, added, whole=True) == []
        assert cluster.scheduler.n_tasks > 0
        assert lab.run_all(SCENES) == []
    assert lab.run("import joblib") == []
    assert "Dask" not in lab.value("type(joblib.parallel.get_active_backend()[0]).__name__")


@pytest.mark.slow
def test_plain_papermill_refuses_a_typo_and_takes_lists(tmp_path):
    def papermill(*options):
        command = [sys.executable, "-m", "papermill", NOTEBOOKS / LIDAR, "done.ipynb", "-r", "out", "out", *options]
        return subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)

    refused = papermill("-p", "sede", "1")
    assert refused.returncode and "did you mean 'seed'" in refused.stderr
    assert (
        papermill(
            "-y", "{recipes: [improved], bbox: [500000, 4000000, 500060, 4000060]}", "-p", "base", "fuzzy"
        ).returncode
        == 0
    )
    given = read_json(tmp_path / "out/records/1_extract_features.json")["parameters"]
    assert (given["recipes"], given["base"]) == ("improved", "fuzzy")
