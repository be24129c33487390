"""The paper's two raster features, and how its clusters are named."""

from functools import partial

import numpy as np

from fec_lib.lidar.classes import BUILDING, GROUND, VEGETATION
from fec_lib.lidar.features.grid import by_blocks, highest, raster_index
from fec_lib.lidar.terrain.density import cell_size

NAMES = ("pulse difference", "opened last pulse")
_DATUM = 10.0  # metres below the lowest ground: the normalised difference needs a zero, and the paper names none
_BITS = 10  # of each feature in a code
_LEVELS = (1 << _BITS) - 1
_BLOCK, _BUFFER = 512, 8  # cells
_NO_BIRDS = 0.999  # the quantile at which both features are cut off, or birds would set the scale
_DEVIATIONS = 8  # standard deviations between 0 and 1
_STEEP = 2  # cell widths of rise within 3 x 3 cells that make a wall
_OPENING = 5  # cells across the window that wipes out what is narrower than a house


def describe(xyz: np.ndarray, height: np.ndarray, spacing: float) -> np.ndarray:
    """The features of each point's cell, (n, 2). Both are standardised, then mapped from +-4 to 0..1.

    Parameters
    ----------
    xyz : (n, 3) ndarray
    height : ndarray
        Metres above the terrain, or above the tile's lowest level.
    spacing : float
        Metres between pulses.
    """
    cell = cell_size(spacing)
    features = by_blocks(partial(_block_features, cell=cell), xyz, height, size=_BLOCK * cell, buffer=_BUFFER * cell)
    features = np.minimum(features, np.quantile(features, _NO_BIRDS, axis=0))
    span = _DEVIATIONS * features.std(axis=0) + 1e-9
    return np.clip(0.5 + (features - features.mean(axis=0)) / span, 0, 1)


def _block_features(xyz: np.ndarray, height: np.ndarray, cell: float) -> np.ndarray:
    from scipy.ndimage import maximum_filter, minimum_filter

    i, j = raster_index(xyz, cell)
    z = np.maximum(height, 0) + _DATUM
    first, last = highest(i, j, z), -highest(i, j, -z)
    filled = np.isfinite(last)
    eroded = minimum_filter(last, _OPENING)
    opened = maximum_filter(np.where(filled, eroded, -np.inf), _OPENING)
    # A wall also parts first from last, so the difference is dropped where the opened surface is steep.
    rise = maximum_filter(np.where(filled, opened, -np.inf), 3) - minimum_filter(np.where(filled, opened, np.inf), 3)
    difference = (first[i, j] - last[i, j]) / (first[i, j] + last[i, j])
    return np.column_stack([np.where(rise[i, j] > _STEEP * cell, 0, difference), opened[i, j]])


def encode(features: np.ndarray) -> np.ndarray:
    """Round each row of `features` into one integer, so that a survey is summed up by a count of each.

    >>> decode(encode(np.array([[0.0, 1.0]]))).tolist()
    [[0.0, 1.0]]
    """
    difference, level = np.rint(features.astype(np.float32) * _LEVELS).astype(np.int32).T
    return (level << _BITS) | difference


def decode(codes: np.ndarray) -> np.ndarray:
    """The features, (n, 2), that `codes` stand for."""
    return np.column_stack([codes & _LEVELS, codes >> _BITS]) / _LEVELS


def name(signatures: np.ndarray) -> np.ndarray:
    """Vegetation where the pulses differ most. Of the rest, the high ones are buildings and the low ones ground.

    >>> name(np.array([[0.9, 0.5], [0.4, 0.9], [0.4, 0.4]])).tolist()
    [5, 6, 2]
    """
    difference, level = signatures.T
    leafy = difference > (difference.min() + difference.max()) / 2
    high = level > (level[~leafy].min() + level[~leafy].max()) / 2
    return np.where(leafy, VEGETATION, np.where(high, BUILDING, GROUND))
