import numpy as np
import pytest
from scipy.ndimage import gaussian_filter
from skimage import data
from skimage.feature import fisher_vector
from sklearn.mixture import GaussianMixture

from fec_lib.scenes.baselines import fisher, global_hog, llc, sift


def test_sift_agrees_with_plain_numpy():
    gray = data.camera()[100:161, 200:275]
    dy, dx = np.gradient(gaussian_filter(gray.astype(float), 1, mode="mirror"))
    turn = (np.arctan2(dy, dx)[..., None] * 4 / np.pi - np.arange(8) + 4) % 8 - 4
    votes = np.hypot(dx, dy)[..., None] * np.maximum(1 - abs(turn), 0)
    offsets = np.arange(4) - 1.5

    def shares(length, centre):
        distance = ((np.arange(length) + 0.5)[:, None] - centre * length) / sift.CELL - offsets
        return np.maximum(1 - abs(distance), 0) * np.exp(-(offsets**2) / 8)

    descriptors, places = sift.gray_sift(gray)
    assert len(descriptors) == 7 * 9
    for found, (x, y) in zip(descriptors, places):
        expected = np.einsum("yxd,yi,xj->ijd", votes, shares(61, y), shares(75, x), optimize=True).ravel()
        expected = np.minimum(expected, 0.2 * np.linalg.norm(expected))
        np.testing.assert_allclose(found**2, expected / (expected.sum() + 1), atol=1e-5)


def test_the_fisher_vector_agrees_with_scikit_image():
    rng = np.random.default_rng(0)
    gmm = GaussianMixture(6, covariance_type="diag", random_state=0).fit(rng.normal(size=(600, 5)))
    points = rng.normal(0.3, 1.2, (1500, 5))
    found = fisher.fisher_vector(np.float32(points), gmm)
    # scikit-image also has gradients by weight, which come first, and gives those by deviation the opposite sign.
    expected = fisher_vector(points, gmm, improved=True)[6:] * np.repeat([1, -1], 30)
    np.testing.assert_allclose(found / np.linalg.norm(found), expected / np.linalg.norm(expected), atol=1e-3)


def test_the_mixture_recovers_two_gaussians():
    rng = np.random.default_rng(0)
    points = np.float32(np.vstack([rng.normal(0, 0.5, (3000, 2)), rng.normal(5, 1.5, (1000, 2))]))
    mixture = fisher.fit_mixture(points, 2, rng)
    weights, means, variances = mixture.weights_, mixture.means_, mixture.covariances_
    order = np.argsort(-weights)
    np.testing.assert_allclose(weights[order], [0.75, 0.25], atol=0.01)
    np.testing.assert_allclose(means[order], [[0, 0], [5, 5]], atol=0.15)
    np.testing.assert_allclose(variances[order], [[0.25] * 2, [2.25] * 2], rtol=0.1)


def test_llc_codes_agree_with_plain_numpy():
    rng = np.random.default_rng(0)
    words, descriptors = rng.random((50, 16), np.float32), rng.random((600, 16), np.float32)
    descriptors[1] = descriptors[0]
    for x, nearest, weights in zip(descriptors, *llc.codes(descriptors, words), strict=True):
        assert list(nearest) == list(np.argsort(np.linalg.norm(words - x, axis=1))[:5])
        products = (words[nearest] - x) @ (words[nearest] - x).T
        expected = np.linalg.solve(products + llc.RIDGE * np.trace(products) * np.eye(5), np.ones(5))
        np.testing.assert_allclose(weights, expected / expected.sum(), atol=1e-4)


def test_llc_pools_the_strongest_weight_of_each_region():
    places = np.array([[0.1, 0.1], [0.9, 0.1], [0.6, 0.4]])
    found = llc.pooled(np.array([[0], [0], [1]]), np.float32([[0.5], [-0.75], [1]]), places, 2).reshape(21, 2)
    expected = np.zeros((21, 2))
    expected[[0, 1, 2, 5, 8, 11]] = [[0.75, 1], [0.5, 0], [0.75, 1], [0.5, 0], [0.75, 0], [0, 1]]
    assert np.array_equal(found, expected)


def test_global_hog_sees_the_layout_but_not_the_size_or_contrast():
    upright = np.tile(np.repeat(np.uint8([60, 180]), 100), (200, 1))
    rows, _ = global_hog.vectors([upright, upright[::2, ::2] // 2, upright.T], [upright])
    bins = rows[0].reshape(7, 7, 2, 2, 9)
    assert (bins[:, 2:5, :, :, 0] ** 2).sum() == pytest.approx(1, abs=1e-3)  # Only the middle, and only upright edges.
    assert rows[0] @ rows[1] > 0.99 and rows[0] @ rows[2] < 0.01


@pytest.mark.parametrize("method", [global_hog, llc, fisher])
def test_rows_have_unit_length_find_their_texture_and_ignore_test_photos(method):
    textures = [data.brick(), data.grass(), data.gravel()]
    train, test = [texture[:200, :200] for texture in textures], [texture[4:204, 4:204] for texture in textures]
    awkward = [np.full((50, 50), 128, np.uint8), textures[0][:3, :4], textures[1][:20]]
    rows, test_rows = method.vectors(train, test + awkward, 0)
    assert rows.dtype == test_rows.dtype == np.float32
    np.testing.assert_allclose(np.linalg.norm(np.vstack([rows, test_rows]), axis=1), 1, atol=1e-4)
    assert list((test_rows[:3] @ rows.T).argmax(1)) == [0, 1, 2]
    again, alone = method.vectors(train, test[1:2], 0)
    assert np.array_equal(again, rows) and np.array_equal(alone[0], test_rows[1])


@pytest.mark.filterwarnings("ignore:Number of distinct clusters", "ignore:invalid value")
@pytest.mark.parametrize("method", [llc, fisher])
def test_blank_training_photos_give_finite_rows(method):
    blanks = [np.zeros((30, 30), np.uint8)] * 2
    assert np.isfinite(np.vstack(method.vectors(blanks, [data.brick()], 0))).all()
