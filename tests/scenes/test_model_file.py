"""Saved models. Never regenerate the files in fixtures/: they stand for the models that users have saved."""

import json
import pickle
import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from fec_lib import InputError, PartsClassifier
from fec_lib.scenes.recipes import RECIPES
from fec_lib.scenes.toys import stripes, trained_on_stripes

FIXTURES = Path(__file__).parent / "fixtures"
SCENE = FIXTURES / "scene.png"


def pixels_of(figure):
    return np.asarray(figure.axes[0].images[0].get_array(), float)


@pytest.mark.parametrize("name", RECIPES)
def test_a_saved_model_answers_exactly_as_before(name, tmp_path):
    photos, labels = stripes()
    fitted = PartsClassifier(name, parts_per_class=3, settings={"rounds": 1}).fit(photos[2:], labels[2:])
    fitted.save(tmp_path / "new folder/model")
    for copy in (PartsClassifier.load(tmp_path / "new folder/model"), pickle.loads(pickle.dumps(fitted))):
        assert (copy.decision_function(photos[:2]) == fitted.decision_function(photos[:2])).all()
        assert (copy.predict_proba(photos[:2]) == fitted.predict_proba(photos[:2])).all()
        assert copy.parts_.equals(fitted.parts_) and copy.get_params() == fitted.get_params()
    assert [path.name for path in (tmp_path / "new folder").iterdir()] == ["model"]


def test_only_thumbnails_put_photos_into_the_file_and_they_outlast_the_photos(tmp_path):
    (tmp_path / "private").mkdir()
    photos, labels = stripes()
    paths = [tmp_path / f"private/{i}.png" for i in range(len(photos))]
    for path, pixels in zip(paths, photos):
        Image.fromarray(pixels).save(path)
    fitted = PartsClassifier(parts_per_class=2).fit(paths, labels)
    expected = pixels_of(fitted.plot_parts("down"))
    fitted.save(tmp_path / "bare.npz")
    fitted.save(tmp_path / "full.npz", thumbnails=True)
    shutil.rmtree(tmp_path / "private")

    for name, has_photos in (("bare.npz", False), ("full.npz", True)):
        assert (b"JFIF" in (tmp_path / name).read_bytes()) == has_photos
        assert "private" not in np.load(tmp_path / name)["about"].item()
    assert np.abs(pixels_of(PartsClassifier.load(tmp_path / "full.npz").plot_parts("down")) - expected).mean() < 4
    with pytest.raises(InputError, match="thumbnails"):
        PartsClassifier.load(tmp_path / "bare.npz").plot_parts("down")
    with pytest.raises(InputError, match=r"private.*no such file"):
        fitted.plot_parts("down")
    # A photo can still be explained, by its windows alone.
    texts = [text.get_text() for text in fitted.plot_explanation(photos[0]).axes[0].texts]
    assert "found" in texts and "member" not in texts


def test_a_pickle_holds_no_training_pixels():
    model, _ = trained_on_stripes()
    assert stripes()[0][2].tobytes() not in pickle.dumps(model)


@pytest.mark.parametrize("name", RECIPES)
def test_format_1_keeps_its_scores_and_says_what_it_lacks(name):
    expected = json.loads((FIXTURES / "scores.json").read_text())[name]
    classifier = PartsClassifier.load(FIXTURES / f"format_1_{name}.npz")
    assert classifier.decision_function([SCENE])[0] == pytest.approx(expected, abs=2e-3)
    assert len(classifier.detect([SCENE])) == len(classifier.parts_)
    assert classifier.heatmap(SCENE).any() and classifier.plot_explanation(SCENE).axes
    for lacking in (lambda: classifier.predict_proba([SCENE]), lambda: classifier.plot_parts(classifier.classes_[0])):
        with pytest.raises(InputError, match="train it again"):
            lacking()


@pytest.mark.slow
def test_format_1_keeps_its_backbones_scores():
    pytest.importorskip("torch")
    expected = json.loads((FIXTURES / "format_1_dinov2.json").read_text())
    scores = PartsClassifier.load(FIXTURES / "format_1_dinov2.npz").decision_function([SCENE])[0]
    assert scores == pytest.approx(expected, abs=0.08)  # 16-bit products round with the order of their sums


@pytest.mark.parametrize("name", [*RECIPES, pytest.param("dinov2", marks=pytest.mark.slow)])
def test_format_2_keeps_its_scores_and_probabilities(name):
    if name == "dinov2":
        pytest.importorskip("torch")
    slack = 0.08 if name == "dinov2" else 2e-3  # processors differ in how they round a backbone's products
    expected = json.loads((FIXTURES / "format_2.json").read_text())[name]
    classifier = PartsClassifier.load(FIXTURES / f"format_2_{name}.npz")
    assert classifier.decision_function([SCENE])[0] == pytest.approx(expected["scores"], abs=slack)
    assert classifier.predict_proba([SCENE])[0] == pytest.approx(expected["probabilities"], abs=2 * slack)


def test_format_3_keeps_straightening_photos_in_the_same_way():
    classifier = PartsClassifier.load(FIXTURES / "format_3_straightened.npz")
    tilted = Image.open(SCENE).rotate(25, fillcolor="grey")
    expected = json.loads((FIXTURES / "format_3.json").read_text())
    scores = classifier.decision_function([SCENE, tilted])
    # OpenCV 4, which made the fixture, turned photos in coarser steps. Without the turn, scores are off by 0.9.
    assert scores == pytest.approx(np.array(expected), abs=0.05)
    assert np.array_equal(np.argsort(scores), np.argsort(expected))


def test_format_2_keeps_its_thumbnails():
    members = PartsClassifier.load(FIXTURES / "format_2_improved.npz").model_.members
    pictures = [picture for part in members.pictures(range(10), 6, 56) for picture in part]
    assert len(pictures) == 60 and all(np.std(picture) > 5 for picture in pictures)


def test_other_files_are_refused_by_name(tmp_path):
    good = FIXTURES / "format_1_improved.npz"
    arrays = dict(np.load(good))
    newer = np.array(json.dumps(json.loads(arrays["about"].item()) | {"version": 99}))
    (tmp_path / "cut.npz").write_bytes(good.read_bytes()[:2000])
    np.savez(tmp_path / "pickle.npz", **arrays | {"mean": np.array([{}], object)})
    np.savez(tmp_path / "misfit.npz", **arrays | {"part_labels": arrays["part_labels"] + 9})
    np.savez(tmp_path / "newer.npz", **arrays | {"about": newer})
    causes = {"cut": "damaged", "pickle": "damaged", "misfit": "damaged", "newer": "format 99", "absent": "no such"}
    for name, cause in causes.items():
        with pytest.raises(InputError, match=f"{name}.npz.*{cause}"):
            PartsClassifier.load(tmp_path / f"{name}.npz")


def test_a_refused_save_leaves_the_earlier_file(tmp_path):
    fitted = PartsClassifier(features=blocks, parts_per_class=1).fit(*stripes())
    (tmp_path / "model.npz").write_text("earlier")
    with pytest.raises(InputError, match="features are a function"):
        fitted.save(tmp_path / "model.npz")
    with pytest.raises(InputError, match="is a folder"):
        trained_on_stripes()[0].save(tmp_path)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["earlier"]


def blocks(photo):
    return np.asarray(photo, float)[::8, ::8]
