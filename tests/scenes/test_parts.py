"""What `PartsClassifier` shows of its parts, on the demo, whose parts are planted in known places."""

import numpy as np
import pandas as pd
import pytest
from PIL import ExifTags, Image
from sklearn.base import clone
from sklearn.exceptions import NotFittedError

from fec_lib import InputError, PartsClassifier
from fec_lib.scenes.calibration import calibration_error, likeliest_sharpness
from fec_lib.scenes.dataset import load_dataset
from fec_lib.scenes.detections import EDGES
from fec_lib.scenes.toys import stripes
from fec_lib.study.demo import demo_scenes
from fec_lib.study.demo.scenes import HEIGHT, WIDTH, planted_boxes


@pytest.fixture(scope="module")
def demo():
    return load_dataset(demo_scenes())


@pytest.fixture(scope="module")
def model(demo):
    return PartsClassifier(parts_per_class=20, settings={"smallest_patch": 68}).fit(demo.train, demo.train_labels)


def planted_mask(photo):
    mask = np.zeros((HEIGHT, WIDTH), bool)
    for left, top, right, bottom in np.rint(planted_boxes(demo_scenes())[photo] * [WIDTH, HEIGHT, WIDTH, HEIGHT]):
        mask[int(top) : int(bottom), int(left) : int(right)] = True
    return mask


def test_a_parts_weight_is_what_its_response_adds_to_its_class(model):
    parts, svm = model.parts_, model.model_.svm
    assert parts.groupby("class")["rank"].agg(list).tolist() == 5 * [list(range(1, 21))]
    row = parts.iloc[47]
    nudge = np.char.startswith(model.get_feature_names_out().astype(str), f"part47_{row['class']}_")
    before, after = svm.scores(np.array([svm.mean, svm.mean + nudge], np.float32))[:, 2]
    assert row["class"] == model.classes_[2] and row.weight == pytest.approx(after - before, abs=0.01)


def test_a_classs_best_detection_is_on_a_planted_part(demo, model):
    photos, labels = demo.test[::5], demo.test_labels[::5]
    found = model.detect(photos, model.parts_.query("rank <= 4").part)
    assert list(found) == ["photo", "part", "class", "score", *EDGES] and len(found) == 30 * 20
    hits = []
    for photo, label in zip(photos, labels):
        best = found[(found.photo == str(photo)) & (found["class"] == label)].iloc[0]
        hits.append(planted_mask(photo)[(best.top + best.bottom) // 2, (best.left + best.right) // 2])
    assert np.mean(hits) > 0.7  # by chance, 0.15


def test_boxes_and_heat_are_in_pixels_of_the_whole_upright_photo(demo, model, tmp_path):
    large = Image.open(demo.test[0]).resize((9 * WIDTH, 9 * HEIGHT), Image.Resampling.BICUBIC)
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    large.transpose(Image.Transpose.ROTATE_90).save(tmp_path / "turned.png", exif=exif, compress_level=0)
    found = model.detect([demo.test[0], tmp_path / "turned.png", large])
    assert found.photo.unique().tolist() == [str(demo.test[0]), str(tmp_path / "turned.png"), 2]
    small, turned, in_memory = (
        found.sort_values("part", kind="stable")[EDGES].to_numpy().reshape(-1, 3, 4).swapaxes(0, 1)
    )
    assert (turned == in_memory).all() and np.median(np.abs(turned - 9 * small)) <= 5
    assert model.heatmap(tmp_path / "turned.png").shape == (9 * HEIGHT, 9 * WIDTH)


def test_hiding_the_hottest_fifth_costs_more_than_hiding_another(demo, model):
    drops = []
    for photo, label in zip(demo.test[::10], demo.test_labels[::10]):
        pixels, heat = np.asarray(Image.open(photo)), model.heatmap(photo, label)
        hottest = heat > np.quantile(heat, 0.8)
        masks = (hottest, np.roll(hottest, (HEIGHT // 2, WIDTH // 2), (0, 1)))
        hidden = [np.where(mask[..., None], np.uint8(190), pixels) for mask in masks]
        whole, *rest = model.decision_function([pixels, *hidden])[:, demo.classes.index(label)]
        drops.append(whole - rest)
    hot, other = np.mean(drops, axis=0)
    assert hot > 2 * abs(other)


def test_probabilities_are_calibrated_on_new_photos(demo, model):
    probabilities, truth = model.predict_proba(demo.test), np.searchsorted(model.classes_, demo.test_labels)
    assert probabilities.sum(1) == pytest.approx(1) and calibration_error(probabilities, truth) < 10
    # Training photos are members of the parts. Left uncorrected, that makes the model far too sure.
    assert likeliest_sharpness(np.log(probabilities), truth) == pytest.approx(1, abs=0.3)


def test_labels_that_mean_nothing_get_no_confidence(demo):
    labels = np.random.default_rng(0).permutation(np.arange(40) % 2)
    model = PartsClassifier(parts_per_class=20, settings={"smallest_patch": 68}).fit(demo.train[:40], labels)
    assert model.predict_proba(demo.test[:20]).max(1).mean() < 0.8


def test_an_explanation_shows_the_parts_that_speak_for_the_class_with_their_members(demo, model):
    photo, label = demo.test[0], "street"
    why = model.model_.explain(photo, demo.classes.index(label))
    bias = model.model_.svm.biases[why.label]
    assert why.contributions.sum() + bias == pytest.approx(model.decision_function([photo])[0, why.label], abs=1e-3)
    own = model.parts_.assign(adds=why.contributions).query("`class` == @label and adds > 0").nlargest(6, "adds")
    texts = [text.get_text() for text in model.plot_explanation(photo, label).axes[0].texts]
    assert [int(text.split()[1]) for text in texts if text.startswith("Part ")] == own.part.tolist()
    assert texts.count("member") == 4 * len(own) > 0


def test_pandas_output_keeps_the_index_and_names_the_columns():
    photos, labels = stripes()
    model = clone(PartsClassifier(parts_per_class=1).set_output(transform="pandas"))
    photos = pd.Series([Image.fromarray(photo) for photo in photos], index=list("abcdefghij"))
    bags = model.fit_transform(photos, labels)
    assert bags.equals(model.transform(photos)) and list(bags.index) == list(photos.index)
    assert bags.part1_down_whole["b"] > bags.part1_down_whole["a"] and model.predict(photos).tolist() == labels


def test_bad_requests_name_their_cause(demo, model):
    for request, cause in [
        (lambda: model.heatmap(demo.test[0], "kichen"), "no class 'kichen'; the nearest are 'kitchen'"),
        (lambda: model.plot_parts("kitchen", 0), "count must be"),
        (lambda: model.plot_explanation("absent.jpg"), "absent.jpg"),
        (lambda: model.heatmap(demo.test[:2]), "not list"),
        (lambda: model.detect(demo.test[0]), "list of photos"),
        (lambda: model.detect(demo.test[:1], [100]), "from 0 to 99"),
    ]:
        with pytest.raises(InputError, match=cause):
            request()
    with pytest.raises(NotFittedError):
        _ = PartsClassifier().parts_
