"""Bridge decks. From above they are flat roofs, but one can drive onto them. Lengths are metres."""

import numpy as np
from numpy import ndarray

from fec_lib.lidar.features.grid import cell_keys
from fec_lib.lidar.features.neighbours import cover, linked, nearest
from fec_lib.lidar.features.voxels import Voxels

_CELL = 2.0  # metres; one cube in such a cell is enough to follow a road
_NEIGHBOURS = 9
_KERB = 0.3  # metres: the largest step in a road
_ABUTMENT = 4.0  # steps between a deck's last level cube and the ground, at most
_GRADIENT = 0.1  # of the steepest ramp
_LOWEST_DECK = 1.5  # metres above the terrain at its highest; anything lower is no building anyway
_SMALLEST_DECK = 20.0  # square metres
_WIDEST_DECK = 40.0  # metres: a motorway. A hall with a ramp is wider
_LANDING = 0.8  # of its width, a road meets the ground; a roof may touch a bank with a corner
_SHORTEST_VIADUCT = 30.0  # metres, for a deck of which only one end is seen
_SLENDER = 3.0  # and its length over its width
_OPPOSITE = -0.8  # cosine of 143 degrees, between two ends as seen from the middle
_MOST_CONTACTS = 500  # that are compared in pairs
_ONE_SIDED = 0.5  # the mean of the directions to all contacts is longer where a house is built into a slope


def find_decks(objects: Voxels, level: ndarray, ground: ndarray) -> ndarray:
    """Points on the level surfaces that run onto the ground at opposite ends, or at one end of a long, narrow strip.

    Parameters
    ----------
    objects : Voxels
        The cubes above the ground.
    level : ndarray of bool
        Which of them lie in a level segment.
    ground : (m, 3) ndarray
        Points on the ground.

    Returns
    -------
    (k, 3) ndarray
        A point every 2 m on each deck.
    """
    rows = np.flatnonzero(level)
    if not len(rows):
        return np.zeros((0, 3))
    rows = rows[np.argsort(-objects.height[rows], kind="stable")]
    nodes = objects.select(rows[np.unique(cell_keys(objects.xyz[rows], _CELL), return_index=True)[1]])
    xyz, spacing = nodes.xyz, np.maximum(nodes.step, _CELL)

    near = nearest(xyz, _NEIGHBOURS, 2 * _CELL, 2 * spacing)
    run = np.linalg.norm(xyz[near, :2] - xyz[:, None, :2], axis=2)
    surface = linked(near, np.abs(xyz[near, 2] - xyz[:, None, 2]) < _KERB + _GRADIENT * run)
    lands = _meets_ground(xyz, _ABUTMENT * nodes.step, ground)

    area = np.bincount(surface, spacing**2)
    candidates = (area > _SMALLEST_DECK) & (np.bincount(surface, lands) > 0)
    candidates &= np.bincount(surface, nodes.height > _LOWEST_DECK) > 0
    deck = np.zeros(len(xyz), bool)
    for number in np.flatnonzero(candidates):
        members = np.flatnonzero(surface == number)
        deck[members] = _is_deck(xyz[members, :2], lands[members], spacing[members])
    return xyz[deck]


def _meets_ground(xyz: ndarray, reach: ndarray, ground: ndarray) -> ndarray:
    """Which points have ground beside them that is less than a kerb's height lower."""
    stretch = np.array([1, 1, _CELL / _KERB])  # a kerb's height then counts as much as a cell's width
    return cover(xyz * stretch, 0 * reach, reach, ground * stretch, np.ones(len(ground))) > 0


def _is_deck(plan: ndarray, lands: ndarray, spacing: ndarray) -> bool:
    plan = plan - plan.mean(axis=0)
    along = plan @ np.linalg.eigh(plan.T @ plan)[1][:, -1]
    length = np.ptp(along) + _CELL
    width = (spacing**2).sum() / length
    if width > _WIDEST_DECK or spacing[lands].sum() < _LANDING * width:
        return False
    if length > max(_SHORTEST_VIADUCT, _SLENDER * width) and (np.abs(along[lands]) > length / 4).all():
        return True
    ends = plan[lands] / np.maximum(np.linalg.norm(plan[lands], axis=1, keepdims=True), _CELL)
    ends = ends[:: len(ends) // _MOST_CONTACTS + 1]
    return bool((ends @ ends.T).min() < _OPPOSITE and np.linalg.norm(ends.mean(axis=0)) < _ONE_SIDED)
