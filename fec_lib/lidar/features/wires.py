"""Wires, which are long lines in open air, and the pylons that carry them. Lengths are metres."""

import numpy as np
from numpy import ndarray

from fec_lib.compiled import compiled_fast
from fec_lib.lidar.features.neighbours import linked
from fec_lib.lidar.features.voxels import Voxels

_LOWEST_WIRE = 3.5  # metres: above fences and washing lines
_THICKNESS = 0.5  # metres from the line: holds a bundle of conductors
_CLEARANCE = 2.0  # steps around a wire in which nothing else may lie; a roof's next scan line is closer
_STEEPEST_WIRE = 0.6  # sine of 37 degrees
_FEWEST_IN_LINE = 3  # neighbours; two lie in line by chance
_PARALLEL = 0.95  # cosine of 18 degrees
_SHORTEST_WIRE = 10.0  # metres: longer than a bare branch
_FEWEST_IN_WIRE = 8  # cubes
_OPEN_BELOW = 0.4  # the share of pulses around a wire that go on, at least

_LOWEST_PYLON = 6.0  # metres
_LONGEST_STRUT = 3.0  # metres between returns on one pylon
_LATTICE = 2.2  # steps to a cube's furthest neighbour, on average; foliage is denser
_HEAD = 0.75  # wires hang from above this share of a pylon's height


def find_wires(objects: Voxels, near: ndarray, open_below: ndarray) -> ndarray:
    """Which cubes lie on a wire.

    Parameters
    ----------
    objects : Voxels
        The cubes above the ground.
    near : (n, k) ndarray
        Rows of each cube's nearest cubes, itself first.
    open_below : ndarray
        The share of the pulses around each cube that reach something lower.
    """
    xyz = objects.xyz
    direction = _lone_lines(xyz, near, objects.height > _LOWEST_WIRE, _CLEARANCE * objects.step.astype(float))
    rows = np.flatnonzero(direction.any(axis=1))
    wire = np.zeros(len(xyz), bool)
    if len(rows) < _FEWEST_IN_WIRE:
        return wire

    others = near[rows]
    in_line = np.linalg.norm(np.cross(xyz[others] - xyz[rows, None], direction[rows, None]), axis=2) < _THICKNESS
    parallel = np.abs(np.einsum("pmi,pi->pm", direction[others], direction[rows])) > _PARALLEL
    line = linked(np.searchsorted(rows, others), in_line & parallel)

    count = np.bincount(line)
    offset = np.column_stack([axis - (np.bincount(line, axis) / count)[line] for axis in xyz[rows].T])
    length = np.sqrt(12 * np.bincount(line, (offset**2).sum(axis=1)) / count)  # of an even rod with that variance
    hangs = np.bincount(line, open_below[rows]) > _OPEN_BELOW * count
    found = (hangs & (count >= _FEWEST_IN_WIRE) & (length > _SHORTEST_WIRE))[line]
    wire[others[found][in_line[found]]] = True  # with the cubes in line that had no clearance, as at a crossing
    return wire


def find_pylons(objects: Voxels, near: ndarray, wire: ndarray) -> ndarray:
    """Which cubes belong to an open framework or a pole with wires at its head. The arguments are as above."""
    if not wire.any():
        return np.zeros(len(wire), bool)
    distance = np.column_stack([np.linalg.norm(objects.xyz[rows] - objects.xyz, axis=1) for rows in near.T])
    close = distance < _LONGEST_STRUT
    standing = ~wire & (objects.height > 1)  # grass would join everything
    thing = linked(near, close & standing[:, None] & standing[near])

    top, highest_wire = np.zeros((2, thing.max() + 1))
    np.maximum.at(top, thing, objects.height)
    np.maximum.at(highest_wire, thing, objects.height * (close & wire[near]).any(axis=1))
    gap = np.bincount(thing, distance.max(axis=1) / objects.step) / np.bincount(thing)
    return standing & ((top > _LOWEST_PYLON) & (highest_wire > _HEAD * top) & (gap > _LATTICE))[thing]


@compiled_fast
def _lone_lines(xyz: ndarray, near: ndarray, high: ndarray, clearance: ndarray) -> ndarray:
    """Per cube, the direction of the line with most neighbours on it and none close beside it; 0 if there is none."""
    direction = np.zeros((len(xyz), 3))
    for p in np.flatnonzero(high):
        most = _FEWEST_IN_LINE - 1
        for towards in near[p]:
            x, y, z = xyz[towards, 0] - xyz[p, 0], xyz[towards, 1] - xyz[p, 1], xyz[towards, 2] - xyz[p, 2]
            length = np.sqrt(x * x + y * y + z * z)
            if length < 2 * _THICKNESS or abs(z) > _STEEPEST_WIRE * length:
                continue
            x, y, z = x / length, y / length, z / length
            on_line = 0
            for q in near[p]:
                u, v, w = xyz[q, 0] - xyz[p, 0], xyz[q, 1] - xyz[p, 1], xyz[q, 2] - xyz[p, 2]
                squared = u * u + v * v + w * w
                if squared - (u * x + v * y + w * z) ** 2 < _THICKNESS**2:
                    on_line += q != p
                elif squared < clearance[p] ** 2:
                    on_line = 0
                    break
            if on_line > most:
                most, direction[p, 0], direction[p, 1], direction[p, 2] = on_line, x, y, z
    return direction
