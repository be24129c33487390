"""The improved recipe's measures of each cube above the ground: its shape, its segment and its surroundings."""

import numpy as np
from numpy import ndarray

from fec_lib.lidar.classes import OTHER, WIRE
from fec_lib.lidar.features.context import Plan, roof_chance, sparseness
from fec_lib.lidar.features.decks import find_decks
from fec_lib.lidar.features.grid import by_blocks
from fec_lib.lidar.features.neighbours import average, closeness, cover, nearest
from fec_lib.lidar.features.outlines import car_or_fence
from fec_lib.lidar.features.segments import find_segments
from fec_lib.lidar.features.voxels import Voxels
from fec_lib.lidar.features.wires import find_pylons, find_wires

NAMES = (
    "height",
    "headroom",
    "smoothness",
    "segment size",
    "upright",
    "early returns",
    "split pulses",
    "depth",
    "open ground",
    "roof cover",
    "roof share",
    "outline",
    "sparseness",
    "intensity",
    "greenness",
)
RANKED = ("intensity", "greenness")  # in the sensor's own unit until the whole survey is known

_NEIGHBOURS = 12
_REACH = 8.0  # steps within which neighbours are sought
_LEAST_REACH = 10.0  # metres; returns from a thin wire are far apart
_CLOSE, _WIDE = 3.0, 5.0  # steps: the radii of the two discs over which surroundings are summed
_BLOCK = 512  # steps along a block's side
_BUFFER = 12.0  # metres around a block: most of a house
_TALLEST = 31.0  # metres at which the height's scale ends
_HEAD_HEIGHT = 1.5  # metres; headroom rises from 0 to 1 over the next metre
_LARGE_SEGMENT = 32  # cubes; no crown holds a larger plane
_DEEPEST = 7.0  # cubes in a column at which the depth's scale ends
_UPRIGHT = 0.25  # cosine of 76 degrees
_LEVEL = 0.98  # cosine of 11 degrees
_FEWEST_LEVEL = 8  # cubes in a segment that could be part of a road
_SPREAD = 6  # averagings that carry a segment's size over its edges and its clutter
_FAINT = 0.1  # a smaller chance of being a roof covers nothing
_ROOF_REACH = 2.0  # metres beyond three steps at which a roof's cover has faded: a balcony's depth
_BIRDS = 30.0  # metres above which a lone return is no tree
_PARAPET = 2.0  # metres above and beside a deck that belong to the bridge


def describe(voxels: Voxels) -> tuple[ndarray, ndarray]:
    """Measure the cubes that are not ground.

    Parameters
    ----------
    voxels : Voxels
        With the ground's.

    Returns
    -------
    measures : (n, len(NAMES)) ndarray
        From 0 to 1, but for those in `RANKED`.
    settled : (n,) ndarray
        The class of cubes that need no vote: wires, pylons, bridge decks and birds. 0 for the rest.
    """
    rows = np.flatnonzero(~voxels.ground)
    if not len(rows):
        return np.zeros((0, len(NAMES)), np.float16), np.zeros(0, np.uint8)
    table = _by_blocks(voxels).take(rows, axis=0)
    measures, settled, level = table[:, :-2].copy(), table[:, -2].astype(np.uint8), table[:, -1] > 0

    objects = voxels.select(rows)
    decks = find_decks(objects, level, voxels.xyz[voxels.ground])  # not in the blocks, as a bridge can be longer
    if len(decks):
        reach, strength = _PARAPET + objects.step, np.ones(len(decks))
        not_above = cover(objects.xyz, 0 * reach, reach, decks, strength) > 0
        not_below = cover(-objects.xyz, 0 * reach, reach, -decks, strength) > 0
        settled[not_above & not_below & (settled == 0)] = OTHER
        beneath = cover(objects.xyz, 0 * reach, 2 * reach, decks, strength) > 0
        for name in ("roof cover", "roof share"):  # what stands under a deck is not under a roof
            measures[beneath, NAMES.index(name)] = 0
    return measures, settled


def _by_blocks(voxels: Voxels) -> ndarray:
    step = 2.0 ** np.round(np.log2(np.median(voxels.step)))
    size, buffer = _BLOCK * step, max(_BUFFER, _REACH * step)
    half_width = max(-voxels.xyz[0, 0], voxels.xyz[-1, 0])  # the cubes are in order from west to east
    across = np.ceil(2 * half_width / size)
    shift = size / 2 if across % 2 else 0  # so that the fewest blocks cover a tile around the origin
    return by_blocks(_measure_block, *voxels.arrays(), size=size, buffer=buffer, shift=shift)


def _measure_block(*arrays: ndarray) -> ndarray:
    """A row per cube: its measures, its settled class, and whether it is level. The ground's rows are 0."""
    voxels = Voxels(*arrays)
    table = np.zeros((len(voxels.xyz), len(NAMES) + 2), np.float16)
    rows = np.flatnonzero(~voxels.ground)
    if not len(rows):
        return table
    objects, plan = voxels.select(rows), Plan(voxels)
    xyz, height, step = objects.xyz, objects.height, objects.step

    # Shapes, and what the pulses met around them.
    near = nearest(xyz, _NEIGHBOURS, 2 * float(np.median(step)), np.maximum(_REACH * step, _LEAST_REACH))
    segments = find_segments(xyz, near, step)
    facing_up = np.abs(segments.normal[:, 2])
    ground, early, depth = plan.around(_CLOSE, objects.early, np.ones(len(rows)))
    early /= depth

    # Roofs, and how near each cube is to one.
    wire = find_wires(objects, near, np.maximum(ground, early))
    roof = np.where(wire, 0, roof_chance(objects, segments, early, ground))
    roofs, others = roof > _FAINT, roof < 1 - _FAINT  # a sure roof covers itself
    roof_cover, reach = roof.copy(), _ROOF_REACH + _CLOSE * step[others]
    roof_cover[others] = cover(xyz[others], 0 * reach, reach, xyz[roofs], roof[roofs])
    open_ground, roof_share = plan.around(_WIDE, roof * facing_up)

    # What needs no vote. Wires must hang free, as a scan line along a facade is straight too.
    free = roof_cover < 0.5
    wire &= free
    bird = (near[:, 2] == near[:, 0]) & (height > _BIRDS)
    settled = np.select([wire, bird | (free & find_pylons(objects, near, wire))], [WIRE, OTHER])
    level = (facing_up > _LEVEL) & (segments.size >= _FEWEST_LEVEL) & ~wire

    weights = closeness(xyz, near, step)

    def smoothed(values: ndarray, times: int = 1) -> ndarray:
        for _ in range(times):
            values = average(values.astype(np.float32, copy=False), near, weights)
        return values

    measures = {
        "height": np.clip(np.log1p(np.maximum(height, 0)) / np.log1p(_TALLEST), 0, 1),
        "headroom": np.clip(height - _HEAD_HEIGHT, 0, 1),
        "smoothness": smoothed(segments.support),
        "segment size": smoothed(np.minimum(np.log(segments.size) / np.log(_LARGE_SEGMENT), 1), _SPREAD),
        "upright": smoothed(segments.support * (facing_up < _UPRIGHT)),
        "early returns": early,
        "split pulses": smoothed(objects.split),
        "depth": np.minimum(np.log1p(depth) / np.log1p(_DEEPEST), 1),
        "open ground": open_ground,
        "outline": car_or_fence(objects, near),
        "roof cover": roof_cover,
        "roof share": np.minimum(roof_share, 1),
        "sparseness": sparseness(step),
        "intensity": smoothed(objects.looks[:, 0]),
        "greenness": smoothed(objects.looks[:, 1]),
    }
    table[rows] = np.stack([*(measures[name] for name in NAMES), settled, level], axis=1, dtype=np.float32)
    return table
