"""The whole chain, on the synthetic demo."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import RidgeClassifier
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline

from fec_lib import InputError, PartsClassifier
from fec_lib.scenes.dataset import load_dataset
from fec_lib.scenes.evaluation import Trial
from fec_lib.scenes.recipes import RECIPES, SceneRecipe, scene_recipe
from fec_lib.study.cache import Cache
from fec_lib.study.demo import demo_scenes
from fec_lib.study.demo.scenes import planted_boxes


@pytest.fixture(scope="module")
def demo():
    return load_dataset(demo_scenes())


@pytest.fixture(scope="module")
def small():
    return load_dataset(demo_scenes(), photos_per_class=5)


@pytest.fixture(scope="module")
def trials(demo):
    return {name: Trial(demo, recipe) for name, recipe in RECIPES.items()}


@pytest.fixture(scope="module")
def fitted(small):
    return PartsClassifier(parts_per_class=4).fit(small.train, small.train_labels)


def test_both_recipes_learn_the_demo_and_improved_does_better(trials):
    assert 50 < trials["paper"].result.accuracy()[0] < trials["improved"].result.accuracy()[0]
    assert trials["paper"].vectors.shape == trials["improved"].vectors.shape == (150, 5 * 50 * 5)


def test_the_best_parts_are_the_planted_ones(demo, trials):
    trial, planted = trials["improved"], planted_boxes(demo_scenes())

    def share_on_a_planted_part(rows):
        centres = (trial.patches.boxes[rows, :2] + trial.patches.boxes[rows, 2:]) / 2
        boxes = [planted[demo.train[photo]] for photo in trial.patches.photos[rows]]
        return np.mean([((box[:, :2] < at) & (at < box[:, 2:])).all(1).any() for box, at in zip(boxes, centres)])

    best = trial.choice.parts.members.reshape(5, 50, -1)[:, :3].ravel()
    assert share_on_a_planted_part(best) > 0.8 and share_on_a_planted_part(np.arange(0, len(trial.patches), 20)) < 0.3


@pytest.mark.parametrize("name", RECIPES)
def test_test_photos_influence_nothing(small, name, tmp_path):
    noise = [np.random.default_rng(i).integers(0, 256, (90, 120, 3), np.uint8) for i in range(3)]
    other = replace(
        small, test=[*noise, small.test[0]], test_labels=small.test_labels[:4][::-1], test_fingerprint="other"
    )
    trials = [Trial(data, RECIPES[name]) for data in (small, other)]
    for i, trial in enumerate(trials):
        _ = trial.test_vectors  # first, so that it has every chance to leak
        PartsClassifier.from_training(trial).save(tmp_path / f"{i}.npz")
    first, second = (dict(np.load(tmp_path / f"{i}.npz")) for i in range(2))
    np.testing.assert_equal(first, second)
    assert (trials[0].test_scores[0] == trials[1].test_scores[-1]).all()


def test_the_estimator_and_the_notebooks_chain_agree(small, fitted):
    trial = Trial(small, scene_recipe("improved", parts_per_class=4))
    assert (fitted.decision_function(small.test) == trial.test_scores).all()
    assert (fitted.transform(small.train) == trial.vectors).all()
    assert (
        clone(fitted).set_params(random_state=1).fit_transform(small.train, small.train_labels) != trial.vectors
    ).any()


@pytest.mark.parametrize(
    ("change", "recomputed"),
    [
        ({"C": 3}, "svm"),
        ({"parts_per_class": 3}, "parts vectors svm test_vectors"),
        ({"rounds": 1}, "clusters evidence parts vectors svm test_vectors"),
        ({"selection": "accuracy"}, "evidence parts vectors svm test_vectors"),
    ],
)
def test_a_changed_setting_recomputes_only_what_depends_on_it(small, change, recomputed):
    recipe = scene_recipe("improved", parts_per_class=4)
    _ = Trial(small, recipe, memo=Cache()).result
    changed = Trial(small, recipe.override(**change), memo=(cache := Cache()))
    assert (changed.test_scores == Trial(small, changed.recipe).test_scores).all()
    assert [s["step"].removeprefix("scenes.") for s in cache.stages.values() if not s["cached"]] == recomputed.split()


@pytest.mark.parametrize("name", RECIPES)
def test_no_step_reads_a_setting_that_its_key_lacks(small, name):
    read, names = set(), set(SceneRecipe.setting_names())

    class Watched(SceneRecipe):
        def __getattribute__(self, attribute):
            read.add(attribute)
            return super().__getattribute__(attribute)

    def memo(step, key, compute):
        read.clear()
        result = compute()
        in_key = set() if step == "scenes.up" else {*key[2], *(key[3] if isinstance(key[3], dict) else ())}
        assert read & names <= in_key, step
        return result, 0.0

    assert len(Trial(small, Watched(name, **RECIPES[name].settings()), memo=memo).result.predicted) == len(small.test)


def test_pipeline_and_grid_search(small):
    pipeline = make_pipeline(PartsClassifier(settings={"smallest_patch": 80}), RidgeClassifier())
    search = GridSearchCV(pipeline, {"partsclassifier__parts_per_class": [2, 3]}, cv=2, error_score="raise")
    search.fit(pd.Series(small.train), small.train_labels)
    assert search.best_estimator_[0].transform(small.test).shape[1] == 25 * search.best_estimator_[0].parts_per_class


@settings(max_examples=5)
@given(st.lists(st.integers(0, 4), min_size=1, max_size=6))
def test_an_answer_depends_on_the_pixels_alone(small, fitted, picks):
    arrays = np.stack([np.asarray(Image.open(small.test[i])) for i in picks])
    assert (fitted.decision_function(arrays) == fitted.decision_function(small.test)[picks]).all()


def test_a_mirrored_photo_gets_nearly_the_same_bag(small, fitted):
    pixels = [np.asarray(Image.open(photo)) for photo in small.test[:2]]
    bag, mirrored, other = fitted.transform([pixels[0], pixels[0][:, ::-1], pixels[1]])
    assert np.linalg.norm(bag - mirrored) < np.linalg.norm(bag - other) / 4


@pytest.mark.parametrize("name", RECIPES)
def test_one_blank_photo_in_each_of_two_classes(name):
    photos = [np.zeros((30, 40), np.uint8), np.zeros((400, 20), np.uint8)]
    assert np.isfinite(PartsClassifier(name).fit(photos, [3, 7]).decision_function(photos)).all()


def test_bad_input_names_its_cause(small, fitted):
    photos, labels = small.train[:2], ["a", "b"]
    for parameters, X, y, cause in [
        ({"recipe": "best"}, photos, labels, "paper, improved"),
        ({"parts_per_class": 2.5}, photos, labels, "whole number"),
        ({"settings": {"colours": True}}, photos, labels, "unknown setting"),
        ({}, photos, ["a", "a"], "two classes"),
        ({}, photos, ["a", "b", "c"], "2 photos but 3 labels"),
        ({}, str(photos[0]), labels, "list of photos"),
        ({}, np.zeros((2, 50, 3), np.uint8), labels, "one image"),
        ({}, [photos[0], "absent.jpg"], labels, "absent.jpg"),
    ]:
        with pytest.raises(InputError, match=cause):
            PartsClassifier(**parameters).fit(X, y)
    with pytest.raises(NotFittedError):
        clone(fitted).predict(photos)


@pytest.mark.slow
def test_dinov2_parts_alone_and_joined(small, tmp_path):
    pytest.importorskip("torch")
    joined = PartsClassifier(features="dinov2", parts_per_class=4).fit(small.train, small.train_labels)
    alone = Trial(
        small, scene_recipe("improved", features="dinov2", parts_per_class=4, global_token=False), memo=Cache()
    )
    parts, token = np.hsplit(joined.transform(small.test), [alone.test_vectors.shape[1]])
    assert (parts == alone.test_vectors).all() and token.shape[
        1
    ] == 10 * 384  # The class token, and nine layers' means.
    joined.save(tmp_path / "model.npz")
    assert PartsClassifier.load(tmp_path / "model.npz").score(small.train, small.train_labels) > 0.9
