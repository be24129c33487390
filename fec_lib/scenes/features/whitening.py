"""The space in which patches are compared: unit vectors, whitened if the recipe asks.

Whitening discounts what all patches share, such as long straight edges, so that a plain distance finds what is
unusual about two patches. A cluster's mean is then what linear discriminant analysis would learn for it.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from fec_lib.parallel import spread
from fec_lib.scenes.features.integer_product import Packed
from fec_lib.scenes.features.windows import Source, WindowGrid, Windows
from fec_lib.scenes.recipes import SceneRecipe

_PHOTOS, _WINDOWS_PER_PHOTO = 150, 100  # the sample: many times more windows than they have dimensions
_LEAST_VARIANCE = 1e-6  # as a share of the largest: below it an axis holds only rounding
_DAMPING = 4  # times the weakest variance kept is added to each, so that the noisiest axes count for less


class Described(NamedTuple):
    """All the windows of one photo as unit vectors, of whose dimensions mirroring leaves the first `n_even` alone."""

    features: Packed
    n_even: int
    grid: WindowGrid
    source: Source


@dataclass(frozen=True)
class Whitening:
    """A projection and a shift for each half of a window. With none, windows stay as they are.

    Parameters
    ----------
    projections : tuple of ndarray
        For each half, [dimensions kept, width of the half].
    shifts : tuple of ndarray
        For each half, its projected mean.

    Examples
    --------
    >>> windows = Windows(np.zeros((60, 60, 3), np.uint8), SceneRecipe("plain", window_cells=2))
    >>> features, n_even = Whitening().describe(windows)
    >>> features.width, n_even
    (124, 62)
    """

    projections: tuple[np.ndarray, ...] = ()
    shifts: tuple[np.ndarray, ...] = ()

    @cached_property
    def _axes(self) -> list[Packed]:
        return [Packed.of(projection) for projection in self.projections]

    def describe(self, windows: Windows, chosen: np.ndarray | slice = slice(None)) -> tuple[Packed, int]:
        """Unit rows for the chosen windows, and how many of their dimensions mirroring leaves alone."""
        halves = windows.halves(chosen)
        if not self.projections:
            if windows.recipe.centred:
                halves[0] = halves[0].centred()  # a constant is its own mirror image, so it lies in the even half
            return Packed.side_by_side(halves), halves[0].width
        pieces = [half.dot(axes) - shift for half, axes, shift in zip(halves, self._axes, self.shifts)]
        return Packed.of(np.hstack(pieces), unit=True), pieces[0].shape[1]

    def describe_all(self, windows: Windows) -> Described:
        """The same for every window, with all else that encoding the photo needs."""
        return Described(*self.describe(windows), windows.grid, windows.source)


def fit_whitening(sources: Sequence[Source], recipe: SceneRecipe, seed: int) -> Whitening:
    """Principal axes of a sample of the training photos' windows, each scaled down by its spread.

    Parameters
    ----------
    sources : sequence
        The photos, or a backbone's tokens for them.
    recipe : SceneRecipe
        Its `whitened_dimensions` are kept.
    seed : int
        For drawing the sample.

    Examples
    --------
    >>> photo = np.random.default_rng(0).integers(0, 256, (60, 60, 3), np.uint8)
    >>> len(fit_whitening([photo], SceneRecipe("plain", window_cells=2, whitened_dimensions=8), seed=0).projections)
    2
    """
    if not recipe.whitened_dimensions:
        return Whitening()
    picks = np.random.default_rng(seed).permutation(len(sources))[:_PHOTOS]
    samples = spread(partial(_sample, recipe), [(sources[i], [seed, i]) for i in picks])
    axes = spread(_principal_axes, [(Packed.joined(half), i == 0) for i, half in enumerate(zip(*samples))])
    ranked = np.sort(np.concatenate([variances for _, variances, _ in axes]))[::-1]
    weakest = ranked[: recipe.whitened_dimensions][-1]
    damping = max(weakest, _LEAST_VARIANCE * ranked[0], 1e-12) * _DAMPING
    projections, shifts = [], []
    for mean, variances, vectors in axes:
        kept = max(2, int(np.sum(variances >= weakest)) // 2 * 2)  # products take dimensions in pairs
        projection = vectors[:kept] / np.sqrt(variances[:kept, None].clip(0) + damping)
        projections.append(projection.astype(np.float32))
        shifts.append((projection * mean).sum(1).astype(np.float32))
    return Whitening(tuple(projections), tuple(shifts))


def _sample(recipe: SceneRecipe, job: tuple[Source, list[int]]) -> list[Packed]:
    windows = Windows(job[0], recipe)
    return windows.halves(np.random.default_rng(job[1]).permutation(len(windows))[:_WINDOWS_PER_PHOTO])


def _principal_axes(job: tuple[Packed, bool]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Mean, variances and axes, the widest first. With mirror images counted in, an odd half's mean is zero."""
    sample = job[0].floats()
    mean = sample.mean(0) * job[1]
    sample -= mean
    variances, vectors = np.linalg.eigh((sample.T @ sample).astype(np.float64) / len(sample))
    return mean, variances[::-1], vectors.T[::-1]
