"""Growing, scoring and choosing clusters, on points that can be checked by hand or with plain NumPy."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.spatial.distance import cdist
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.svm import LinearSVC
from sklearn.utils.estimator_checks import parametrize_with_checks

from fec_lib import ExemplarClustering
from fec_lib.scenes import scoring
from fec_lib.scenes.baselines.exemplar_svm import small_svm, train_exemplars
from fec_lib.scenes.clustering import Clusters, grow_clusters, validation_photos
from fec_lib.scenes.patches import Patches
from fec_lib.scenes.recipes import scene_recipe
from fec_lib.scenes.selection import best_distinct, choose_parts, gather_evidence

LABELS, PHOTOS = np.repeat([0, 1], 12), np.repeat(np.arange(24), 10)
POINTS = np.random.default_rng(0).normal(size=(240, 6)) + 1.5 * LABELS[PHOTOS, None]


def patches_of(points, photos):
    return Patches.from_vectors(np.array(points, float), np.array(photos))


def grown(learn=grow_clusters, points=POINTS, **changes):
    recipe = scene_recipe("paper", **changes)
    held_out = validation_photos(LABELS, recipe, 0)
    return learn(patches_of(points, PHOTOS), LABELS, held_out, recipe, 0), held_out


def test_two_rounds_worked_by_hand():
    # From 0, the nearest is 2. Their mean is 1, which is nearer to 4 than to -3, though 0 was not.
    patches, recipe = patches_of([[0], [2], [-3], [4], [1]], range(5)), scene_recipe("paper", neighbours=1)
    clusters = grow_clusters(patches, np.array([0, 0, 0, 0, 1]), np.zeros(5, bool), recipe, 0)
    ball = clusters[clusters.members[:, 0] == 0]
    assert ball.members.tolist() == [[0, 1, 3]]
    assert (ball.centres[0, 0], ball.radii[0]) == pytest.approx((2, 2), abs=0.01)


def test_growth_matches_plain_numpy_and_leaves_the_validation_part_out():
    clusters, held_out = grown()
    assert held_out.reshape(2, 12).sum(1).tolist() == [6, 6] and len(clusters) == 120
    for members, centre, radius, label in zip(clusters.members, clusters.centres, clusters.radii, clusters.labels):
        pool, expected = np.flatnonzero((LABELS[PHOTOS] == label) & ~held_out[PHOTOS]), [members[0]]
        for _ in range(2):
            left = np.setdiff1d(pool, expected)
            expected += list(left[np.argsort(cdist([POINTS[expected].mean(0)], POINTS[left])[0])[:10]])
        assert set(members) == set(expected)
        assert radius == pytest.approx(cdist([centre], POINTS[expected]).max(), abs=0.01)


def test_one_member_per_photo_even_when_photos_run_out():
    for members in grown(one_per_photo=True)[0].members:
        assert len(set(PHOTOS[members[members >= 0]])) == (members >= 0).sum() == 6


def test_bare_seeds_share_a_radius_and_converged_clusters_coincide():
    bare, converged = grown(rounds=0)[0], grown(converge=True)[0]
    assert np.ptp(bare.radii) < 1e-3 and bare.centres == pytest.approx(POINTS[bare.members[:, 0]], abs=1e-3)
    assert len(np.unique(np.sort(converged.members), axis=0)) < len(np.unique(np.sort(grown()[0].members), axis=0))


def test_counts_worked_by_hand():
    patches = patches_of([[0.1], [0.2], [0.3], [0.5], [9], [0.4]], [0, 0, 0, 1, 2, 3])
    centres = np.array([[0.0, 0], [50, 0]])  # radius 1; the second is empty
    balls = Clusters(centres, ((centres**2).sum(1) - 1) / 2, np.array([0, 0]), np.zeros((2, 1), int))
    counts = scoring.count_inside(patches, np.array([0, 0, 0, 1]), balls)
    assert counts.accuracy.tolist() == [4 / 5, 0]
    assert counts.variance == pytest.approx([np.var([3, 1, 0]), 0])


def test_the_race_is_exact_for_pure_balls_and_close_for_the_rest():
    rng = np.random.default_rng(0)
    labels, photos = np.repeat([0, 1], [10, 200]), np.repeat(np.arange(210), 50)
    patches = patches_of(rng.normal(size=(len(photos), 6)) + (labels[photos, None] == 0), photos)
    clusters = grow_clusters(patches, labels, labels < 0, scene_recipe("paper"), 0, only=0)
    raced, exact = (scoring.count_inside(patches, labels, clusters, race) for race in (True, False))
    inside = cdist(clusters.centres, patches.vectors()) <= clusters.radii[:, None]
    assert exact.inside == pytest.approx(inside.sum(1), abs=2)
    assert (raced.hits == exact.hits).all() and (raced.variance == exact.variance).all()
    pure = exact.inside - exact.hits < scoring.ENOUGH_STRANGERS
    assert pure.sum() > 20 and (raced.inside[pure] == exact.inside[pure]).all()
    errors = raced.inside[~pure] / exact.inside[~pure] - 1
    assert np.count_nonzero(errors) > 50 and np.abs(errors).mean() < 0.15 and abs(errors.mean()) < 0.05


def test_repeats_are_skipped_and_come_last_if_too_few_are_distinct():
    members = np.array([[0, 1, 2, 3], [1, 2, 3, 4], [3, 4, 5, 6], [7, 8, -1, -1], [9, 10, -1, -1]])
    scores = np.array([5, 4, 3, 2, 1])
    assert best_distinct(scores, members, 3, max_overlap=1).tolist() == [0, 1, 2]
    assert best_distinct(scores, members, 3, max_overlap=0.25).tolist() == [0, 2, 3]  # a skipped one bars nothing
    assert best_distinct(scores, members, 9, max_overlap=0).tolist() == [0, 3, 4, 1, 2]  # padding is not shared


@pytest.mark.parametrize("changes", [{}, {"rounds": 0}, {"selection": "random"}, {"selection": "accuracy"}])
def test_every_variant_gets_the_rule_for_repeats(changes):
    patches, most_shared = patches_of(POINTS, PHOTOS), {}
    for overlap in (0, 1):
        recipe = scene_recipe("paper", neighbours=3, parts_per_class=3, max_overlap=overlap, **changes)
        clusters = grow_clusters(patches, LABELS, LABELS < 0, recipe, 0)
        copies = clusters[np.repeat(np.arange(len(clusters)), 30)[:900]]
        evidence = gather_evidence(patches, LABELS, copies, recipe, 0)
        members = choose_parts(patches, LABELS, copies, evidence, recipe, 0).parts.members
        most_shared[overlap] = np.unique(members, return_counts=True)[1].max()
        assert members.shape == (3, 7)
    assert most_shared[0] == 1 and (most_shared[1] > 1 or recipe.selection == "random")


def test_coverage_judges_a_member_without_its_own_share_of_the_centre():
    # The centre is 1, and closeness is x c - x² / 2. The member at 2 is judged against c = 0, and so falls behind.
    patches, labels = patches_of([[0], [2], [1.2], [2.5], [-0.2], [40]], range(6)), np.array([0, 0, 0, 1, 1, 1])
    ball = Clusters.around(np.array([[1.0, 0]]), np.array([[0, 1]]), 0, patches)
    x, c = np.array([0, 2, 1.2, 2.5, -0.2, 40]), np.array([2, 0, 1, 1, 1, 1])
    closeness = x * c - x**2 / 2
    ahead = (closeness[3:] >= closeness[:3, None]).sum(1)
    assert ahead.tolist() == [0, 2, 0]
    assert scoring.coverage(patches, labels, ball, 0)[0][0] == pytest.approx(1 / (1 + ahead / 2))


def test_repulsion_moves_a_part_away_from_its_look_alikes_and_keeps_its_members_inside():
    points = [[1, 0], [3, 0], *[[2, 1]] * 10, [2, -50]]
    patches, labels = patches_of(points, range(13)), np.repeat([0, 1], [2, 11])
    ball = Clusters.around(np.array([[2.0, 0]]), np.array([[0, 1]]), 0, patches)
    recipe = scene_recipe("improved", selection="random", repulsion=0.5)
    part = choose_parts(patches, labels, ball, None, recipe, 0).parts
    assert part.centres[0] == pytest.approx([2, -1], abs=1e-3) and part.radii[0] == pytest.approx(2**0.5, abs=0.01)


def test_m_and_n_are_recovered():
    variance = np.linspace(0, 20, 50)
    counts = scoring.Counts(np.ones(50), np.log(3 / (variance + 2) + 1), variance, np.ones(50))
    assert scoring.fit_constants(counts) == pytest.approx((3, 2), rel=1e-3)


def chosen(evidence, centres, **changes):
    n = len(centres)
    clusters = Clusters(np.array(centres, float), np.zeros(n), np.zeros(n, int), np.arange(n)[:, None])
    return choose_parts(
        None, np.zeros(3, int), clusters, evidence, scene_recipe("paper", **changes), 0
    ).indices.tolist()


def test_equation_1_prefers_hits_spread_over_photos():
    counts = scoring.Counts(np.full(4, 20), np.array([20, 19, 14, 2]), np.array([30, 0.5, 2, 40]), np.ones(4))
    assert chosen(counts, np.eye(4), parts_per_class=1) == [1]
    assert chosen(counts, np.eye(4), parts_per_class=1, selection="accuracy") == [0]


def test_coverage_turns_to_photos_still_missed_and_passes_over_copies():
    covered = np.array([[1, 1, 0], [1, 0.95, 0], [0, 0.8, 1], [0, 0.9, 1]])
    assert chosen([covered], [[1, 0, 0], [0, 1, 0], [0, 0, 1], [1, 0, 0.1]], parts_per_class=2) == [0, 2]


def test_exemplar_svms_take_fecs_seeds_and_tell_the_classes_apart():
    points = (POINTS - 0.75) / np.linalg.norm(POINTS - 0.75, axis=1, keepdims=True)
    svms, balls = (grown(learn, points, seeds_per_class=3)[0] for learn in (train_exemplars, grow_clusters))
    assert svms.members.shape == (6, 21) and (svms.members[:, 0] == balls.members[:, 0]).all()
    counts = scoring.count_inside(patches_of(points, PHOTOS), LABELS, svms)
    assert counts.hits.min() >= 21 and counts.accuracy.mean() > 0.9
    tightest = Clusters.around(svms.centres, svms.members, 0, patches_of(points, PHOTOS))
    assert (svms.radii > tightest.radii).all()  # an SVM reaches its boundary, beyond its weakest member


@pytest.mark.parametrize("positives", [1, 21])
def test_the_small_svm_is_scikit_learns(positives):
    is_positive = np.arange(200) < positives
    features = np.random.default_rng(0).normal(size=(200, 30)) + is_positive[:, None]
    theirs = LinearSVC(class_weight="balanced", dual=False, tol=1e-9).fit(features, is_positive)
    weights, bias, in_margin = small_svm(features, is_positive)
    assert weights == pytest.approx(theirs.coef_[0], abs=1e-4)
    assert bias == pytest.approx(theirs.intercept_[0], abs=1e-4)
    assert (in_margin == (np.where(is_positive, 1, -1) * theirs.decision_function(features) < 1)).all()


@parametrize_with_checks([ExemplarClustering()])
def test_scikit_learns_checks(estimator, check):
    check(estimator)


def test_grid_search_over_a_pipeline():
    pipeline = make_pipeline(ExemplarClustering(), LinearSVC())
    search = GridSearchCV(pipeline, {"exemplarclustering__parts_per_class": [2, 5]}, cv=2, error_score="raise")
    assert search.fit(POINTS, LABELS[PHOTOS], exemplarclustering__groups=PHOTOS).best_score_ > 0.85


@settings(max_examples=15)
@given(st.floats(-1e6, 1e6), st.sampled_from([2.0**-20, 1, 2.0**20]), st.sampled_from(["paper", "improved"]))
def test_units_origin_and_names_do_not_matter(shift, scale, recipe):
    plain = ExemplarClustering(recipe, 4).fit(POINTS, LABELS[PHOTOS], PHOTOS)
    moved = ExemplarClustering(recipe, 4).fit(
        (POINTS + shift) * scale, np.array(["a", "b"])[LABELS[PHOTOS]], PHOTOS + 7
    )
    assert moved.transform((POINTS + shift) * scale) / scale == pytest.approx(plain.transform(POINTS), abs=1e-2)
