"""The improved recipe's five features of what stands above the ground, and how its clusters are named."""

from functools import partial

import numpy as np

from fec_lib.lidar.classes import BUILDING, OTHER, VEGETATION
from fec_lib.lidar.features import neighbours
from fec_lib.lidar.features.grid import by_blocks, dilate, highest, number, raster_index

NAMES = ("height", "roof cover", "smoothness", "patch size", "early returns")
WEIGHTS = np.array([1, 1, 1, 0.5, 0.5])  # each feature runs from 0 to its weight

_VOXEL = 0.5  # metres; denser data is averaged down to this, so that one set of thresholds serves all
_STOREY = 3.0
_NEIGHBOURS = 10
_SMALLEST_ROOF = 12.0  # square metres: more than a van's


def describe(xyz: np.ndarray, height: np.ndarray, early: np.ndarray, spacing: float) -> np.ndarray:
    """The features of each point, (n, 5) in the order of `NAMES`; NaN for a lone point high in the air."""
    step = max(_VOXEL, spacing)
    return by_blocks(partial(_block_features, step=step), xyz, height, early, size=160 * step, buffer=12 * step)


def _block_features(xyz: np.ndarray, height: np.ndarray, early: np.ndarray, step: float) -> np.ndarray:
    i, j = raster_index(xyz, _VOXEL)
    _, voxel = number(((i * (j.max() + 1) + j) << 32) + np.floor(height / _VOXEL).astype(np.int64))
    count = np.bincount(voxel)
    x, y, z, height, early = (np.bincount(voxel, values) / count for values in (*xyz.T, height, early))
    xyz = np.column_stack([x, y, z])

    near = neighbours.nearest(xyz, _NEIGHBOURS, column=2 * step, reach=8 * step)
    planes = neighbours.fit_planes(xyz, near, 8 if step < 1 else 7)  # a plane must fit on one face of a roof
    owner, misfit = neighbours.best_planes(xyz, near, planes)
    tolerance = min(0.02 + 0.05 * step, 0.2)  # the sensor's noise, and a roof's unevenness over that distance
    patch = _flat_patches(xyz, near, planes[owner, :3], misfit < tolerance, tolerance)

    size = np.bincount(patch)[patch]
    roof = size >= max(8, _SMALLEST_ROOF / step**2)
    roof &= np.bincount(patch, height)[patch] > 2 * size
    roof &= np.bincount(patch, early)[patch] < 0.5 * size
    i, j = raster_index(xyz, step)
    roof_level = highest(i, j, np.where(roof, z, -np.inf))
    covered = dilate(roof_level, 1)[i, j] > z - 2.5  # walls, eaves and chimneys

    smoothness = 0.5 - np.log2(np.clip(misfit / tolerance, 0.25, 4)) / 4
    features = np.column_stack([height / _STOREY, covered, smoothness, np.log10(size) / 2, early])
    features = features.clip(0, 1).astype(np.float32)
    for _ in range(2):
        features[:, 1:] = neighbours.average(features[:, 1:].copy(), near)
    if step >= 1:  # in sparse data a car's nearest neighbours are on the house beside it
        features[(height < 1.8) & (roof_level[i, j] < z), 1] = 0
    features[(near[:, 2] == near[:, 0]) & (height > 10 * _STOREY)] = np.nan
    return (features * WEIGHTS).astype(np.float16).take(voxel, axis=0)


def _flat_patches(
    xyz: np.ndarray, near: np.ndarray, normals: np.ndarray, flat: np.ndarray, tolerance: float
) -> np.ndarray:
    """Number the points so that those on one plane share a number."""
    rows = np.flatnonzero(flat)
    here, normal = xyz[rows], normals[rows]
    first, second = [], []
    for other in near[rows, 1:6].T:
        parallel = np.abs(np.einsum("ij,ij->i", normal, normals.take(other, axis=0))) > 0.97  # 14 degrees
        in_plane = np.abs(np.einsum("ij,ij->i", normal, xyz.take(other, axis=0) - here)) < 2 * tolerance
        joined = flat[other] & parallel & in_plane
        first.append(rows[joined])
        second.append(other[joined])
    return neighbours.components(len(xyz), np.concatenate(first), np.concatenate(second))


def name(signatures: np.ndarray) -> np.ndarray:
    """A building has most of the signs of one. What is low and smooth, such as a car, is other.

    >>> roof, crown, car = [1, 1, 0.9, 0.5, 0], [1, 0, 0.2, 0, 0.3], [0.4, 0, 0.7, 0.2, 0]
    >>> name(np.array([roof, crown, car])).tolist()
    [6, 5, 1]
    >>> crown_in_full_leaf, small_roof = [1, 0, 0.8, 0.2, 0.15], [1, 0, 0.8, 0.2, 0]
    >>> name(np.array([crown_in_full_leaf, small_roof])).tolist()
    [5, 6]
    """
    height, cover, smoothness, patch, early = signatures.T
    building = height + cover + smoothness + patch - early > 1.75
    building &= (height > 0.8) | (cover > 0.5)  # what is low belongs to a building only under its roof
    building &= (cover > 0.25) | (early < 0.05)  # a crown in full leaf is smooth too, but pulses enter it
    car = (height < 0.7) & (smoothness > 0.6)
    return np.where(building, BUILDING, np.where(car, OTHER, VEGETATION))
