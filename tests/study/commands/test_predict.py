import csv
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from fec_lib import PartsClassifier
from fec_lib.scenes.toys import stripes
from fec_lib.study.commands.cli import main

NAMES = ["=1+1", r"$\bad$, <b>"]


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    """A model that tells stripes across from stripes down, and a new photo of each, both called `photo.png`."""
    folder, (photos, _) = tmp_path_factory.mktemp("predict"), stripes()
    classifier = PartsClassifier(parts_per_class=3, settings={"patch_sizes": 1, "smallest_patch": 100})
    classifier.fit(photos[2:], 4 * NAMES).save(folder / "model.npz")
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
    expected = PartsClassifier.load(model).score_samples(photos)
    assert [float(row[2]) for row in rows] == pytest.approx(expected, abs=1e-4)


def test_top_adds_ranked_probabilities_after_the_same_columns(trained, capsys):
    model, photos = trained
    predict(model, *photos)
    plain = list(csv.reader(capsys.readouterr().out.splitlines()))
    assert predict(model, *photos, "--top", 5) == 0  # more than there are classes
    header, *rows = csv.reader(capsys.readouterr().out.splitlines())
    assert header[3:] == ["label_1", "probability_1", "label_2", "probability_2"]
    assert [row[:3] for row in (header, *rows)] == plain and all(row[1] == row[3] != row[5] for row in rows)
    expected = np.sort(PartsClassifier.load(model).predict_proba(photos))[:, ::-1]
    assert np.array([row[4::2] for row in rows], float) == pytest.approx(expected, abs=1e-4)


def test_top_is_refused_in_one_line_where_it_cannot_be_given(trained, capsys):
    model, photos = trained
    old = Path(__file__).parents[2] / "scenes/fixtures/format_1_improved.npz"
    assert predict(model, photos[0], "--top", 0) == predict(old, photos[0], "--top", 2) == 1
    out, err = capsys.readouterr()
    too_few, too_old = err.splitlines()
    assert not out and "at least 1" in too_few and "train it again" in too_old


@pytest.mark.parametrize(
    ("given", "found"),
    [
        ("", ["[1].png", "deep/b.PNG"]),
        ("*", ["[1].png", "deep/b.PNG"]),
        ("*.png", ["[1].png"]),
        ("**/b.*", ["deep/b.PNG"]),
        ("[1].png", ["[1].png"]),
        ("*.gif", []),
        ("bare", []),
    ],
)
def test_folders_and_wildcards(trained, tmp_path, capsys, given, found):
    model, photos = trained
    for folder in ("deep", "bare"):
        (tmp_path / folder).mkdir()
    for name in ("[1].png", "deep/b.PNG", ".hidden.png", "notes.txt"):
        shutil.copy(photos[0], tmp_path / name)
    assert predict(model, tmp_path / given) == (not found)
    out, err = capsys.readouterr()
    assert [row[0] for row in csv.reader(out.splitlines())][1:] == [str(tmp_path / name) for name in found]
    assert len(err.splitlines()) == (not found)


def test_unreadable_photos_are_named_and_the_rest_answered(trained, tmp_path, capsys):
    model, photos = trained
    (tmp_path / "empty.jpg").touch()
    assert predict(model, tmp_path / "empty.jpg", photos[0], tmp_path / "missing.jpg") == 1
    out, err = capsys.readouterr()
    assert len(out.splitlines()) == 2 and str(photos[0]) in out
    assert len(err.splitlines()) == 2 and "empty.jpg: empty file" in err and "missing.jpg: no such file" in err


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
