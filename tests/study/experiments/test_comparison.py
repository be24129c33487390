"""The code between results and verdicts."""

from types import SimpleNamespace

import numpy as np
import pytest
from PIL import Image

from fec_lib.scenes.dataset import load_dataset
from fec_lib.scenes.evaluation import Result, evaluate, evaluate_baseline
from fec_lib.scenes.recipes import RECIPES, scene_recipe
from fec_lib.steps import uncached
from fec_lib.study.cache import Cache
from fec_lib.study.experiments import literature, scene_measurements, variants
from fec_lib.study.experiments.comparison import Comparison
from fec_lib.study.experiments.variants import Variant, evaluate_together

SMALL = {"short_side": 100, "smallest_patch": 60, "patch_sizes": 2, "parts_per_class": 4, "patches_per_photo": 12}
PAPER = scene_recipe("paper", **SMALL)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """Three classes of noise, split half and half, so that any change of method changes some answers."""
    root, rng = tmp_path_factory.mktemp("uc_merced"), np.random.default_rng(0)
    for side in ("train", "test"):
        for label in "abc":
            (root / side / label).mkdir(parents=True)
            for i in range(6):
                noise = Image.fromarray(rng.integers(0, 256, (12, 12, 3), np.uint8))
                noise.resize((64, 64)).save(root / side / label / f"{side}{i}.png")
    return root


def comparison(folder, splits=1, exemplar_seeds=5, **changes):
    study = SimpleNamespace(
        seed=0,
        page=SimpleNamespace(memo=Cache()),
        fold=lambda k: load_dataset(folder, fold=k),
        recipe=lambda name: scene_recipe(name, **SMALL | changes),
    )
    return Comparison(study, 0, splits, exemplar_seeds)


def test_testing_the_same_photos_again_narrows_no_interval(folder):
    two, four = comparison(folder, splits=2), comparison(folder, splits=4)  # the third and fourth repeat those two
    assert len(four.pooled(PAPER).truth) == 72 and len(four.pooled(PAPER).by_photo()[0]) == 36
    assert four.pooled(PAPER).accuracy() == pytest.approx(two.pooled(PAPER).accuracy())
    other = PAPER.override(rounds=0)
    assert four.gap(PAPER, other) == pytest.approx(two.gap(PAPER, other))
    assert four.pooled("global_hog").accuracy() == pytest.approx(two.pooled("global_hog").accuracy())


def test_a_photo_counts_with_its_mean_result():
    truth = np.array(list("ab"))
    first = Result(truth, np.array(list("ab")), 1, photos=np.array(["x", "y"]))
    second = Result(truth, np.array(list("bb")), 3, photos=np.array(["x", "z"]))
    pooled = Result.pooled([first, second])
    assert (pooled.accuracy()[0], pooled.seconds) == (75, 2)


@pytest.mark.parametrize(("exemplar_seeds", "cap", "expected"), [(5, 0, 5), (0, 0, 0), (0, 7, 7), (9, 7, 7)])
def test_the_exemplar_svm_differs_from_fec_only_in_its_learner(folder, exemplar_seeds, cap, expected):
    runs = comparison(folder, exemplar_seeds=exemplar_seeds, seeds_per_class=cap)
    assert runs.exemplar_svm.differences(runs.same_seeds) == {"learner": "exemplar_svm"}
    assert runs.same_seeds.seeds_per_class == expected


@pytest.mark.parametrize("most_cosines", [1, 2**28])
def test_variants_answer_together_as_they_do_alone(folder, monkeypatch, most_cosines):
    monkeypatch.setattr(variants, "_MOST_COSINES", most_cosines)
    data = load_dataset(folder)
    recipes = [*comparison(folder).readings.values(), PAPER.override(selection="random"), PAPER.override(rounds=0)]
    together = evaluate_together(data, [*map(Variant, recipes), Variant(PAPER, "global_hog")], 0, uncached)
    alone = [evaluate(data, recipe) for recipe in recipes] + [evaluate_baseline(data, "global_hog", joined_with=PAPER)]
    names = [*map(Variant, recipes), Variant(PAPER, "global_hog")]
    assert [together[name].predicted.tolist() for name in names] == [result.predicted.tolist() for result in alone]
    assert len({tuple(result.predicted) for result in alone}) > 3


def test_the_ablation_ends_at_improved_and_names_every_change():
    changes = dict(scene_measurements.ablation(RECIPES["paper"], RECIPES["improved"]))
    assert list(changes) == list(scene_measurements.ABLATION)
    assert list(changes.values())[-1].settings() == RECIPES["improved"].settings()


def test_balls_of_noise_are_purer_where_they_were_made(folder):
    seen, unseen = scene_measurements.ball_accuracies(load_dataset(folder), PAPER.override(neighbours=2), 0, uncached)
    assert (seen > unseen).all()


def test_classes_are_timed_on_their_own_seeds(folder):
    times = scene_measurements.class_times(load_dataset(folder), PAPER.override(seeds_per_class=7), 0, uncached)
    assert times.seeds.tolist() == [7, 7, 7]


def test_uc_merced_is_run_under_each_published_protocol(folder):
    table = literature.uc_merced_table(folder, [PAPER], repeats=2, seed=0, memo=uncached)
    ours = table[table.source == "this run"]
    assert ours.protocol.tolist() == ["80% to train, 2 random splits", "60% to train, the folder's test list"]
    each = [evaluate(load_dataset(folder, "random", seed=seed), PAPER).accuracy()[0] for seed in (0, 1)]
    assert ours.accuracy.iloc[0] == f"{np.mean(each):.1f} ± {np.std(each, ddof=1):.1f}"
