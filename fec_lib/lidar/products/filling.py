"""Filling the holes of a raster as a stretched membrane would, from coarse pixels to fine ones.

GDAL's `fillnodata` looks along a few directions only, which draws stars under large roofs.
"""

import numpy as np
from scipy import ndimage

from fec_lib.compiled import compiled


def filled(raster: np.ndarray, sweeps: int, levels: int | None = None) -> np.ndarray:
    """`raster` with a smooth surface in place of its NaNs.

    Parameters
    ----------
    raster : 2-D array
    sweeps : int
        How often each hole's pixel becomes the mean of its neighbours, at each level of coarseness.
    levels : int, optional
        Halve the raster only so often, and start from zero there. A value then reaches no further than
        ``(sweeps + 2) * 2**levels`` pixels, so blocks with such a margin fit together exactly.

    Examples
    --------
    >>> filled(np.array([[0, np.nan, np.nan, 3]]), sweeps=50).round(2).tolist()
    [[0.0, 1.0, 2.0, 3.0]]
    """
    raster = raster.astype(np.float32)
    holes = np.isnan(raster)
    if not holes.any():
        return raster
    if levels == 0 or holes.all():
        return np.zeros_like(raster)
    guess = _doubled(filled(_halved(raster), sweeps, levels and levels - 1), *raster.shape)
    return _relaxed(np.where(holes, guess, raster), holes, sweeps)


def closed(mask: np.ndarray, radius: int) -> np.ndarray:
    """`mask` with its gaps of up to twice `radius` pixels closed.

    >>> closed(np.array([[1, 0, 0, 1, 0, 0, 0]], bool), 1).astype(int).tolist()
    [[1, 1, 1, 1, 0, 0, 0]]
    """
    return ndimage.minimum_filter(ndimage.maximum_filter(mask, 2 * radius + 1), 2 * radius + 1)


@compiled
def _halved(raster: np.ndarray) -> np.ndarray:
    """The mean of the values in each 2 x 2 pixels."""
    shape = (raster.shape[0] + 1) // 2, (raster.shape[1] + 1) // 2
    total, count = np.zeros(shape, np.float32), np.zeros(shape, np.float32)
    for row in range(raster.shape[0]):
        for column in range(raster.shape[1]):
            if not np.isnan(raster[row, column]):
                total[row // 2, column // 2] += raster[row, column]
                count[row // 2, column // 2] += 1
    return total / count


@compiled
def _doubled(coarse: np.ndarray, n_rows: int, n_columns: int) -> np.ndarray:
    """Bilinear interpolation at the centres of pixels half as large."""
    fine = np.empty((n_rows, n_columns), np.float32)
    for row in range(n_rows):
        near, far = coarse[row // 2], coarse[min(max(row // 2 + 2 * (row % 2) - 1, 0), len(coarse) - 1)]
        for column in range(n_columns):
            own = column // 2
            other = min(max(own + 2 * (column % 2) - 1, 0), len(near) - 1)
            fine[row, column] = (9 * near[own] + 3 * near[other] + 3 * far[own] + far[other]) / 16
    return fine


@compiled
def _relaxed(raster: np.ndarray, holes: np.ndarray, sweeps: int) -> np.ndarray:
    last_row, last_column = raster.shape[0] - 1, raster.shape[1] - 1
    updated = raster.copy()
    for _ in range(sweeps):
        for row in range(last_row + 1):
            above, here, below = raster[max(row - 1, 0)], raster[row], raster[min(row + 1, last_row)]
            for column in range(last_column + 1):
                if holes[row, column]:
                    beside = here[max(column - 1, 0)] + here[min(column + 1, last_column)]
                    # With the pixel itself in the mean, no chequered pattern survives.
                    updated[row, column] = (above[column] + below[column] + beside + here[column]) / 5
        raster, updated = updated, raster
    return raster
