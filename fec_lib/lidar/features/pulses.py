"""The paper's two raster features, and how its clusters are named."""

from functools import partial

import numpy as np

from fec_lib.lidar.classes import BUILDING, GROUND, VEGETATION
from fec_lib.lidar.features.grid import by_blocks, dilate, erode, highest, raster_index
from fec_lib.lidar.terrain.ground import cell_size

NAMES = ("pulse difference", "opened last pulse")
_DATUM = 10.0  # metres below the lowest ground: the normalised difference needs a zero, and the paper names none


def describe(xyz: np.ndarray, height: np.ndarray, early: np.ndarray, spacing: float) -> np.ndarray:
    """The features of each point's cell, (n, 2). Both are standardised, then mapped from +-4 to 0..1."""
    cell = cell_size(spacing)
    features = by_blocks(partial(_block_features, cell=cell), xyz, height, size=512 * cell, buffer=8 * cell)
    features = np.minimum(features, np.quantile(features, 0.999, axis=0))  # birds would set the scale
    return np.clip(0.5 + (features - features.mean(axis=0)) / (8 * features.std(axis=0) + 1e-9), 0, 1)


def _block_features(xyz: np.ndarray, height: np.ndarray, cell: float) -> np.ndarray:
    i, j = raster_index(xyz, cell)
    z = np.maximum(height, 0) + _DATUM
    first, last = highest(i, j, z), -highest(i, j, -z)
    opened = dilate(np.where(np.isfinite(last), erode(last, 2), -np.inf), 2)
    # A wall also parts first from last, so the difference is dropped where the opened surface is steep.
    opened = np.where(np.isfinite(last), opened, np.nan)
    rise = dilate(np.nan_to_num(opened, nan=-np.inf), 1) - erode(np.nan_to_num(opened, nan=np.inf), 1)
    difference = (first[i, j] - last[i, j]) / (first[i, j] + last[i, j])
    return np.column_stack([np.where(rise[i, j] > 2 * cell, 0, difference), opened[i, j]])


def name(signatures: np.ndarray) -> np.ndarray:
    """Vegetation where the pulses differ most. Of the rest, the high ones are buildings and the low ones ground."""
    difference, level = signatures.T
    leafy = difference > (difference.min() + difference.max()) / 2
    high = level > (level[~leafy].min() + level[~leafy].max()) / 2
    return np.where(leafy, VEGETATION, np.where(high, BUILDING, GROUND))
