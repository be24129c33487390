import csv
import shutil
import subprocess
import sys

import numpy as np
import pytest
from PIL import Image

from fec_lib.scenes.model import Model
from fec_lib.scenes.pipeline import Training
from fec_lib.scenes.recipes import scene_recipe
from fec_lib.study.commands.cli import main

NAMES = ["=1+1", r"$\bad$, <b>"]


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    """A model that tells stripes across from stripes down, and a new photo of each, both called `photo.png`."""
    folder, rng = tmp_path_factory.mktemp("predict"), np.random.default_rng(0)
    stripes = np.arange(96)[:, None] // 8 % 2 * 150
    photos = [(pattern + rng.integers(0, 60, (96, 96))).astype(np.uint8) for pattern in 5 * [stripes, stripes.T]]
    recipe = scene_recipe("improved", patch_sizes=1, smallest_patch=100, parts_per_class=3)
    Training(photos[2:], 4 * NAMES, recipe).model.save(folder / "model.npz")
    paths = [folder / name / "photo.png" for name in "ab"]
    for path, pixels in zip(paths, photos):
        path.parent.mkdir()
        Image.fromarray(pixels).save(path)
    return folder / "model.npz", paths


def predict(*arguments):
    return main(["predict", *map(str, arguments)])


def test_answers_are_the_models_and_stay_text(trained, capsys):
    model, photos = trained
    assert predict(model, *photos) == 0
    header, *rows = csv.reader(capsys.readouterr().out.splitlines())
    assert header == ["photo", "label", "score"]
    assert [row[:2] for row in rows] == [[str(photos[0]), "'=1+1"], [str(photos[1]), NAMES[1]]]
    assert [float(row[2]) for row in rows] == pytest.approx(Model.load(model).scores(photos).max(1), abs=1e-4)


def test_unreadable_photos_are_named_and_the_rest_answered(trained, tmp_path, capsys):
    model, photos = trained
    (tmp_path / "empty.jpg").touch()
    assert predict(model, tmp_path / "empty.jpg", photos[0], tmp_path / "missing.jpg", tmp_path) == 1
    out, err = capsys.readouterr()
    assert len(out.splitlines()) == 2 and str(photos[0]) in out
    assert len(err.splitlines()) == 3 and "empty.jpg: empty file" in err and "missing.jpg: no such file" in err


def test_a_bad_model_or_folder_stops_with_one_line(trained, capsys):
    model, photos = trained
    assert predict(photos[0], photos[1]) == predict(model, photos[0], "--explain", photos[1]) == 1
    out, err = capsys.readouterr()
    assert not out and len(err.splitlines()) == 2


def test_explanations_get_distinct_names_and_replace_nothing(trained, tmp_path, capsys):
    model, photos = trained
    taken = shutil.copy(photos[0], tmp_path / "photo_explained.jpg")
    predict(model, *photos, taken)
    plain = capsys.readouterr().out
    assert predict(model, *photos, taken, "--explain", tmp_path) == 0
    assert capsys.readouterr().out == plain and taken.read_bytes() == photos[0].read_bytes()
    drawn = sorted(set(tmp_path.iterdir()) - {taken})
    assert len(drawn) == 3
    for path in drawn:  # the photos are grey, so any colour is a box
        assert np.ptp(np.asarray(Image.open(path))[:600], axis=2).max() > 150


def test_predicting_imports_nothing_heavy(trained):
    code = "import sys; from fec_lib.study.commands.cli import main; main(sys.argv[1:]); print(*sys.modules)"
    command = [sys.executable, "-c", code, "predict", trained[0], trained[1][0]]
    modules = subprocess.run(command, capture_output=True, text=True, check=True).stdout.split()
    assert "fec_lib.scenes.model" in modules and not {"sklearn", "pandas", "matplotlib", "torch"} & set(modules)
