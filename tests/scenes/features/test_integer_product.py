import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fec_lib.scenes.features.integer_product import Packed, product


@given(st.integers(1, 120), st.integers(1, 70), st.integers(1, 70), st.sampled_from([1e-6, 1, 1e6]))
def test_products_match_numpy_at_any_shape_and_scale(n, width, m, scale):
    rng = np.random.default_rng(n)
    a, b = scale * rng.normal(size=(n, width)), rng.normal(size=(m, width))
    lengths = np.outer(np.linalg.norm(a, axis=1), np.linalg.norm(b, axis=1))
    assert np.abs((product(a, b) - a @ b.T) / lengths).max() < 2e-4


@pytest.mark.parametrize("width", [2, 20_000])
def test_the_largest_product_does_not_overflow(width):
    same = np.ones((1, width))
    assert product(same, np.vstack([same, -same]))[0] == pytest.approx([width, -width], rel=0.01)


def test_reductions_match_numpy():
    rng = np.random.default_rng(0)
    a, b, offsets, group = (
        rng.normal(size=(200, 10)),
        rng.normal(size=(37, 10)),
        rng.normal(size=200),
        np.arange(200) % 7,
    )
    rows, columns, plain = Packed.of(a), b, a @ b.T + offsets[:, None]
    mirrored = np.maximum(a @ b.T, (a * np.repeat([1, -1], [4, 6])) @ b.T)
    best, where = rows.best_per_group(columns, group, offsets)
    counts = rows.count_per_group(columns, group, 7, offsets, np.full(37, 2.5))
    for g in range(7):
        assert best[g] == pytest.approx(plain[group == g].max(0), abs=2e-3)
        assert (where[g] == g + 7 * plain[group == g].argmax(0)).all()
        assert (counts[g] == (plain[group == g] >= 2.5).sum(0)).all()
        assert rows.max_per_group(columns, group, 7, 4)[g] == pytest.approx(mirrored[group == g].max(0), abs=2e-3)


def test_widths_that_differ_are_refused():
    with pytest.raises(ValueError, match="width"):
        product(np.ones((1, 4)), np.ones((1, 8)))


def test_sums_over_members_match_numpy_and_skip_padding():
    a, members = np.random.default_rng(0).normal(size=(9, 6)), np.array([[0, 3, 8], [5, 2, -1]])
    means = Packed.of(a).means(members)
    assert means == pytest.approx(np.array([a[[0, 3, 8]].mean(0), a[[5, 2]].mean(0)]), abs=1e-3)
    assert Packed.of(a).dot_members(members, means)[0] == pytest.approx(a[[0, 3, 8]] @ means[0], abs=1e-3)
