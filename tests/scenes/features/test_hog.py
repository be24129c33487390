"""Cells, windows, whitening and patch selection."""

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view
from scipy.spatial.distance import pdist
from skimage import data, feature

from fec_lib.scenes import patches
from fec_lib.scenes.features import gradients, hog, texture
from fec_lib.scenes.features.whitening import Whitening, fit_whitening
from fec_lib.scenes.features.windows import Windows
from fec_lib.scenes.recipes import RECIPES, scene_recipe

PAPER, IMPROVED = RECIPES["paper"], RECIPES["improved"]
PHOTO = data.astronaut()[:320:2, :480:2].copy()


def test_gradient_histograms_match_scikit_image():
    gray = data.camera()[100:196, 200:296].copy()
    fine = feature.hog(gray.astype(float), 180, (8, 8), (1, 1), block_norm="L1", feature_vector=False)[:, :, 0, 0]
    apart = np.abs((np.arange(180)[:, None] + 0.5 - 20 * np.arange(9) + 90) % 180 - 90)
    expected = fine @ (1 - apart / 20).clip(0)  # one-degree bins, shared between our nine orientations
    ours = gradients.gradient_histograms(gray, 8).reshape(12, 12, 2, 9).sum(2)
    # scikit-image keeps one component of the gradient on the border, where we keep none.
    assert (ours / ours.sum(2, keepdims=True))[1:-1, 1:-1] == pytest.approx(expected[1:-1, 1:-1], abs=0.02)


def test_a_step_edge_votes_for_its_own_direction():
    step = np.repeat(np.array([[0, 80]], np.uint8), 12, axis=1).repeat(24, axis=0)
    assert gradients.gradient_histograms(step, 8)[1, 1] == pytest.approx(20 * (np.arange(18) == 0))
    assert gradients.gradient_histograms(80 - step, 8)[1, 1] == pytest.approx(20 * (np.arange(18) == 9))


def test_block_normalisation_matches_plain_numpy():
    histograms = np.random.default_rng(0).gamma(0.3, 20, (5, 6, 18)).astype(np.float32)
    orientations = histograms[..., :9] + histograms[..., 9:]
    energy = np.pad((orientations**2).sum(2), 1, mode="edge")
    blocks = sliding_window_view(energy, (2, 2)).sum((2, 3))
    norms = np.sqrt(sliding_window_view(blocks, (2, 2)).reshape(5, 6, 4, 1) + 16)
    signed, unsigned = (np.minimum(bins[:, :, None] / norms, 0.2) for bins in (histograms, orientations))
    assert 0 < (signed == 0.2).mean() < 0.5
    expected = np.dstack([signed.sum(2) / 2, unsigned.sum(2) / 2, signed.sum(3) / np.sqrt(18)])
    assert gradients.normalised_by_blocks(histograms) == pytest.approx(expected + 0.001, abs=1e-5)


def test_block_normalisation_clips_a_lone_edge_whatever_its_contrast():
    for contrast in (10, 200):
        histograms = np.zeros((3, 3, 18), np.float32)
        histograms[1, 1, 11] = contrast
        expected = np.zeros(31)
        expected[[11, 18 + 2]], expected[27:] = 4 * 0.2 / 2, 0.2 / np.sqrt(18)
        assert gradients.normalised_by_blocks(histograms)[1, 1] == pytest.approx(expected, abs=0.002)


def test_root_normalisation_gives_shares_of_the_cell_and_its_surroundings():
    histograms = np.random.default_rng(0).gamma(1, 5, (3, 3, 18)).astype(np.float32)
    bins, total = histograms[1, 1], histograms[1, 1].sum() + histograms.sum() / 9 + 2
    expected = np.sqrt(np.r_[bins, bins[:9] + bins[9:]] / total)
    assert gradients.normalised_by_roots(histograms)[1, 1] == pytest.approx(expected, abs=0.002)


def test_the_outermost_pixels_have_no_pattern():
    counted = texture.pattern_histograms(data.camera()[100:112, 200:216].copy())[..., :10].sum(2) * 16
    assert counted.tolist() == [[9, 12, 12, 9], [12, 16, 16, 12], [9, 12, 12, 9]]


def test_patterns_match_plain_numpy():
    gray = data.camera()[100:124, 200:224].copy()
    around = [(-1, -1), (-1, 0), (-1, 1), (0, 1), (1, 1), (1, 0), (1, -1), (0, -1)]
    ring = np.stack([gray[8 + y : 16 + y, 8 + x : 16 + x].astype(int) - gray[8:16, 8:16] for y, x in around])
    expected = []
    for marked in (ring > 2, ring < -2):
        shape = np.where((marked != np.roll(marked, 1, 0)).sum(0) <= 2, marked.sum(0), 9)
        expected += list(np.bincount(shape.ravel(), minlength=10) / 64)
    assert texture.pattern_histograms(gray)[2:4, 2:4].mean((0, 1)) == pytest.approx(expected)


@pytest.mark.parametrize("side", [3, 4])
def test_windows_keep_the_distances_between_plain_hog_vectors(side):
    windows = Windows(PHOTO, scene_recipe("paper", window_cells=side, centred=False))
    plain = np.array([windows.maps[0][0:side, x : x + side].ravel() for x in range(8)])
    plain /= np.linalg.norm(plain, axis=1, keepdims=True)
    assert pdist(Whitening().describe(windows, np.arange(8))[0].floats()) == pytest.approx(pdist(plain), abs=2e-3)


@pytest.mark.parametrize("recipe", RECIPES.values(), ids=RECIPES)
def test_mirroring_a_photo_flips_only_the_odd_half(recipe):
    whitening = fit_whitening([PHOTO], recipe, 0)
    original, flipped = Windows(PHOTO, recipe), Windows(PHOTO[:, ::-1], recipe)
    row = np.arange(original.maps[0].shape[1] - recipe.window_cells + 1)
    (first, n_even), (second, _) = whitening.describe(original, row), whitening.describe(flipped, row[::-1])
    signs = np.where(np.arange(first.values.shape[1]) < n_even, 1, -1)
    assert (first.floats() * signs * second.floats()).sum(1).min() > 0.99
    assert (first.floats() * second.floats()).sum(1).min() < 0.9


def test_patches_are_squares_of_the_papers_four_sizes():
    boxes = Windows(PHOTO, PAPER).grid.boxes
    widths, heights = ((boxes[:, 2:] - boxes[:, :2]) * [1.5, 1] * PAPER.short_side).T
    assert np.unique(heights.round()) == pytest.approx([80, 120, 180, 270], rel=0.05)
    assert widths == pytest.approx(heights, rel=0.06)


def test_whitening_evens_out_the_variance():
    def unevenness(whitening):
        spreads = np.linalg.svd(whitening.describe(Windows(PHOTO, IMPROVED))[0].floats(), compute_uv=False)
        return spreads[1] / spreads[40]

    assert unevenness(fit_whitening([PHOTO] * 20, IMPROVED, 0)) < unevenness(Whitening()) / 2


def test_the_edge_band_keeps_the_middle_half():
    sieved = patches.sieve(PHOTO, PAPER, Whitening(), 0)
    density = patches.edge_density(patches.edges(PHOTO, PAPER), sieved.boxes)
    few, kept, many = (density[sieved.fates == fate] for fate in (patches.FEW_EDGES, patches.KEPT, patches.MANY_EDGES))
    assert few.max() <= kept.min() < kept.max() <= many.min()
    assert (len(few), len(kept), len(many)) == (60, 120, 60)


def test_edge_density_follows_scikit_images_canny():
    boxes, gray = Windows(PHOTO, PAPER).grid.boxes, hog.rescaled(PHOTO, 300).mean(2) / 255
    ours, theirs = (patches.edge_density(edges, boxes) for edges in (patches.edges(PHOTO, PAPER), feature.canny(gray)))
    assert np.corrcoef(ours, theirs)[0, 1] > 0.95


@pytest.mark.parametrize("recipe", RECIPES.values(), ids=RECIPES)
def test_a_blank_photos_patches_are_mostly_duplicates(recipe):
    blank = np.full((90, 120, 3), 128, np.uint8)
    sieved = patches.sieve(blank, recipe, fit_whitening([PHOTO], recipe, 0), 0)
    kept = sieved.features[sieved.fates == patches.KEPT]
    assert 1 <= len(kept) <= 0.25 * len(sieved.fates) and kept.squared_lengths() == pytest.approx(1, abs=1e-3)
