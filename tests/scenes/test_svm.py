import numpy as np
import pytest
from sklearn.multiclass import OneVsRestClassifier
from sklearn.svm import SVC

from fec_lib import InputError
from fec_lib.scenes.evaluation import Result
from fec_lib.scenes.svm import check_size, fit_svm


def problem(width, labels):
    vectors = (np.random.default_rng(0).normal(size=(len(labels), width)) + np.eye(width)[labels]).astype("f")
    centred = vectors - vectors.mean(0)
    return vectors, centred / np.sqrt(centred.var(0).sum())


def test_hinge_matches_scikit_learn():
    labels = np.arange(60) % 3
    vectors, scaled = problem(21, labels)
    expected = OneVsRestClassifier(SVC(kernel="linear", C=2)).fit(scaled, labels).decision_function(scaled)
    assert fit_svm([vectors], labels, "hinge", 2).scores(vectors) == pytest.approx(expected, abs=0.01)


@pytest.mark.parametrize("width", [5, 601], ids=["more photos", "more features"])
@pytest.mark.parametrize("counts", [[300, 100, 50], [400, 50]], ids=["three classes", "two"])
def test_least_squares_matches_numpy_with_classes_weighted_equally(width, counts):
    labels = np.repeat(np.arange(len(counts)), counts)
    vectors, scaled = problem(width, labels)
    costs, design = 2 * (np.mean(counts) / counts)[labels], np.c_[scaled, np.ones(450)]
    targets = 2 * np.eye(len(counts))[labels] - 1
    ridge = np.diag([1] * width + [0])  # The bias is free.
    solution = np.linalg.solve(design.T * costs @ design + ridge, design.T * costs @ targets)
    given = vectors.copy()
    assert fit_svm([vectors], labels, "squares", 2).scores(vectors) == pytest.approx(design @ solution, abs=5e-3)
    assert np.array_equal(vectors, given)


def test_joined_descriptions_count_equally_whatever_their_scale():
    labels = np.arange(60) % 3
    first, second = np.hsplit(problem(20, labels)[0], 2)
    one, other = (fit_svm([first, k * second], labels, "squares", 1).scores(np.c_[first, k * second]) for k in (1, 10))
    assert one == pytest.approx(other, abs=0.01)


def test_too_many_photos_for_the_hinge_solver_are_refused():
    with pytest.raises(InputError, match="squares"):
        check_size(20_001, "hinge")


def test_accuracy_is_the_mean_over_classes_with_wilsons_interval():
    assert Result(np.array(list("aaab")), np.array(list("aaaa")), 0).accuracy()[0] == 50
    truth = np.arange(100) % 2
    assert Result(truth, np.where(np.arange(100) < 80, truth, 2), 0).accuracy() == pytest.approx(
        (80, 71.12, 86.66), abs=0.01
    )
