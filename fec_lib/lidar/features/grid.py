"""Square cells and buffered blocks. Only occupied ones exist, so a stray point costs nothing."""

from collections.abc import Callable
from functools import partial

import numpy as np

from fec_lib.parallel import spread

ROW = 1 << 32  # from a cell's key to that of its eastern neighbour
AROUND = np.array([east * ROW + north for east in (-1, 0, 1) for north in (-1, 0, 1)])  # to the 3 x 3 cells around it
_SPACING_CELLS = 8, 16, 32, 64  # metres; the first that holds enough points gives the spacing
_ENOUGH_IN_CELL = 8
_POINTS_IN_FLIGHT = 3_000_000  # buffered blocks are copies, so only so many exist at once


def cell_keys(xyz: np.ndarray, size: float) -> np.ndarray:
    """One integer per point for its cell. A corner of the grid is at the origin.

    >>> np.diff(cell_keys(np.array([[0.5, 0.5], [1.5, 1.5], [1.5, 2.5]]), size=2)).tolist()
    [0, 1]
    """
    keys = np.floor(xyz[:, 0] / size).astype(np.int64)
    keys *= ROW
    keys += np.floor(xyz[:, 1] / size).astype(np.int64)
    return keys


def number(keys: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The distinct keys, and each key's place among them: `np.unique`, in a third of its time and memory.

    >>> [a.tolist() for a in number(np.array([7, 3, 7]))]
    [[3, 7], [1, 0, 1]]
    """
    distinct = np.sort(keys)
    distinct = distinct[np.append(True, distinct[1:] != distinct[:-1])]
    return distinct, np.searchsorted(distinct, keys)


def point_spacing(xyz: np.ndarray) -> float:
    """Metres between points in plan, around the typical point: lakes and strays do not count.

    >>> point_spacing(np.mgrid[:32:2, :32:2].reshape(2, -1).T)
    2.0
    """
    for size in _SPACING_CELLS:
        counts = np.unique(cell_keys(xyz, size), return_counts=True)[1]
        typical = np.quantile(counts, 0.5, weights=counts, method="inverted_cdf")
        if typical >= _ENOUGH_IN_CELL:
            break
    return size / float(np.sqrt(typical))


def raster_index(xyz: np.ndarray, size: float, align: int = 1) -> tuple[np.ndarray, np.ndarray]:
    """Each point's place (x, y) in a raster over one block, whose corner is a multiple of `align` cells."""
    i, j = (np.floor(xyz[:, axis] / size).astype(np.int64) for axis in (0, 1))
    return i - i.min() // align * align, j - j.min() // align * align


def highest(i: np.ndarray, j: np.ndarray, values: np.ndarray) -> np.ndarray:
    """A raster of the greatest value in each cell; -inf where there is none."""
    shape = i.max() + 1, j.max() + 1
    raster = np.full(shape[0] * shape[1], -np.inf)
    np.maximum.at(raster, i * shape[1] + j, values.astype(float))
    return raster.reshape(shape)


def by_blocks(
    function: Callable[..., np.ndarray],
    xyz: np.ndarray,
    *columns: np.ndarray,
    size: float,
    buffer: float,
    shift: float = 0,
) -> np.ndarray:
    """Run a function of points on every core, in square blocks with a buffer around each.

    Parameters
    ----------
    function : callable
        Called as ``function(xyz, *columns)`` with a block's own points first. It returns a row per point.
    xyz : (n, 3) ndarray
    *columns : ndarray
        Each with a row per point.
    size, buffer : float
        A block's side, and how far around it the function sees, in metres.
    shift : float
        A corner of the blocks is at (-shift, -shift).

    Examples
    --------
    >>> company = lambda xyz: np.full(len(xyz), len(xyz) - 1)
    >>> by_blocks(company, np.array([[9.0, 0, 0], [11, 0, 0], [35, 0, 0]]), size=10, buffer=2).tolist()
    [1, 1, 0]
    """
    keys, block = number(cell_keys(xyz[:, :2] + shift if shift else xyz, size))
    order = np.argsort(block.astype(np.min_scalar_type(len(keys))), kind="stable")
    members = dict(zip(keys.tolist(), np.split(order, np.cumsum(np.bincount(block))[:-1]), strict=True))
    del block

    def gather(key: int) -> tuple[int, list[np.ndarray]]:
        core = members[key]
        centre = (np.floor((xyz[core[0], :2] + shift) / size) + 0.5) * size - shift
        chosen = [core]
        for step in AROUND[AROUND != 0].tolist():
            near = members.get(key + step, core[:0])
            for axis in (0, 1):
                near = near[np.abs(xyz[:, axis][near] - centre[axis]) < size / 2 + buffer]
            chosen.append(near)
        rows = np.concatenate(chosen)
        return len(core), [array.take(rows, axis=0) for array in (xyz, *columns)]

    result = np.empty(0)
    for batch in batches({key: len(rows) for key, rows in members.items()}, _POINTS_IN_FLIGHT):
        for key, part in zip(batch, spread(partial(_core_rows, function), map(gather, batch)), strict=True):
            if not len(result):
                result = np.empty((len(xyz), *part.shape[1:]), part.dtype)
            result[members[key]] = part
    return result


def batches[Item](sizes: dict[Item, int], limit: int) -> list[list[Item]]:
    """The keys of `sizes` in order, in runs whose sizes add up to `limit` at most, or of one key.

    >>> batches({"a": 2, "b": 1, "c": 9, "d": 1}, 3)
    [['a', 'b'], ['c'], ['d']]
    """
    runs: list[list[Item]] = []
    room = -1
    for item, size in sizes.items():
        if size > room:
            runs.append([])
            room = limit
        runs[-1].append(item)
        room -= size
    return runs


def _core_rows(function: Callable[..., np.ndarray], block: tuple[int, list[np.ndarray]]) -> np.ndarray:
    n_core, arrays = block
    return function(*arrays)[:n_core].copy()
