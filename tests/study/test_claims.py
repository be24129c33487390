import numpy as np
import pytest
from scipy import stats

from fec_lib.study import claims
from fec_lib.study.claims import Claim, Interval, accuracy_gap


def test_the_paired_interval_is_scipys():
    first, second = np.random.default_rng(0).normal(size=(2, 6))
    assert claims.paired_interval(first, second)[1:] == pytest.approx(
        stats.ttest_rel(first, second).confidence_interval()
    )


def test_ratios_are_geometric_and_symmetric():
    slow, fast = [10, 80, 20], [1, 2, 1]
    there, back = claims.ratio_interval(slow, fast), claims.ratio_interval(fast, slow)
    assert there.estimate == pytest.approx(20)
    assert (there.low, there.high) == pytest.approx((1 / back.high, 1 / back.low))


def test_one_pair_cannot_tell():
    assert claims.beats(claims.paired_interval([90], [10]), "gap").verdict == "cannot tell"


def test_the_accuracy_gap_weighs_classes_equally():
    gap = claims.accuracy_gap([True] * 10, [False] * 2 + [True] * 8, ["rare"] * 2 + ["common"] * 8)
    assert gap.estimate == pytest.approx(50)


def test_the_accuracy_interval_covers_the_truth_nineteen_times_in_twenty():
    random, labels = np.random.default_rng(0), np.repeat(np.arange(8), [10, 20, 20, 20, 20, 20, 20, 60])
    rate, covered = np.linspace(0.5, 0.85, 8)[labels], []
    for _ in range(600):
        difficulty = random.random(labels.size)
        second = np.where(random.random(labels.size) < 0.5, difficulty, random.random(labels.size))
        gap = claims.accuracy_gap(difficulty < rate + 0.05, second < rate, labels)
        covered.append(gap.low <= 5 <= gap.high)
    assert 0.93 < np.mean(covered) < 0.98


def test_agreeing_on_a_few_photos_proves_no_equality():
    few, many = (claims.accuracy_gap([1] * n, [1] * n, np.arange(n) % 2) for n in (20, 2000))
    assert [claims.within(gap, 2, "gap").verdict for gap in (few, many)] == ["cannot tell", "holds"]


@pytest.mark.parametrize(
    ("low", "high", "verdicts"),
    [(0, 0, "fhhfh"), (1, 1.5, "hhhfh"), (-1, 3, "??h??"), (2.5, 4, "hfhhf"), (-5, -3, "ffffh"), (-3, 1, "???fh")],
)
def test_the_rules(low, high, verdicts):
    gap = Interval((low + high) / 2, low, high)
    with_margin = [claims.within, claims.no_worse_than, claims.at_least, claims.at_most]
    checks = [claims.beats(gap, ""), *(rule(gap, 2, "") for rule in with_margin)]
    assert "".join({"holds": "h", "fails": "f", "cannot tell": "?"}[check.verdict] for check in checks) == verdicts


def test_a_claim_needs_all_of_its_checks():
    good, unsure, bad = (claims.beats(Interval(0, low, low + 2), "") for low in (1, -1, -3))
    verdicts = [Claim("", "", checks).verdict for checks in ([good, good], [good, unsure], [unsure, bad], [])]
    assert verdicts == ["holds", "cannot tell", "fails", "cannot tell"]


def test_a_photo_that_is_tested_in_several_splits_counts_once():
    first, second = np.random.default_rng(0).random((2, 60)) < [[0.8], [0.65]]
    labels, names = np.arange(60) % 3, np.arange(60)
    thrice = [np.tile(column, 3) for column in (first, second, labels, names)]
    assert accuracy_gap(*thrice) == pytest.approx(accuracy_gap(first, second, labels))
    assert accuracy_gap(*thrice[:3]).low > accuracy_gap(*thrice).low
