"""A tile in memory: the columns that labelling needs, in true metres."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from fec_lib.lidar.classes import NOISE
from fec_lib.lidar.features.grid import cell_keys, point_spacing
from fec_lib.lidar.io.units import Units

MAX_EXTENT = 50_000  # metres, strays aside

_SAMPLE = 100_000  # points; enough to find where the bulk of a tile lies
_LEAST_MARGIN = 50.0  # metres around the bulk, so that the rim of a small tile is never taken for strays
_PATCH_CELL = 64.0  # metres; the sparsest survey has dozens of points in such a cell
_PATCH_POINTS = 8  # in one such cell; fewer, far from the bulk, are glitches of the positioning
_COLUMNS = ("xyz", "early", "classes", "withheld", "intensity", "colour", "returns")


@dataclass(frozen=True)
class Tile:
    """Points with what is known of each. An optional column is None where it would tell no two points apart.

    Attributes
    ----------
    xyz : (n, 3) float64
        True metres, with z up. The file's own coordinates are ``xyz / units.to_metres``.
    early : (n,) bool
        Whether a later return of the same pulse followed.
    classes : (n,) uint8
        The input's classes.
    units : Units
    withheld : (n,) bool or None
        The LAS flag for points that must not be used.
    intensity : (n,) uint16 or None
    colour : (n, 3) uint8 or None
    returns : (n,) uint8 or None
        How many returns the point's pulse had.

    Examples
    --------
    >>> tile = Tile(np.zeros((3, 3)), np.zeros(3, bool), np.array([2, 7, 6], np.uint8))
    >>> tile.select(~tile.ignored).classes.tolist()
    [2, 6]
    """

    xyz: np.ndarray
    early: np.ndarray
    classes: np.ndarray
    units: Units = field(default_factory=Units)
    withheld: np.ndarray | None = None
    intensity: np.ndarray | None = None
    colour: np.ndarray | None = None
    returns: np.ndarray | None = None

    @property
    def ignored(self) -> np.ndarray:
        """Which points are withheld, or classed as noise. They influence nothing, and keep their class."""
        noise = (self.classes == NOISE[0]) | (self.classes == NOISE[1])
        return noise if self.withheld is None else noise | self.withheld

    def spacing(self) -> float:
        """Typical metres between pulses."""
        last = ~self.early & ~self.ignored
        plan = self.xyz[:, :2].compress(last | ~last.any(), axis=0)
        plan -= self.centre()[:2]
        return point_spacing(plan)

    def centre(self) -> np.ndarray:
        """The middle of `bounds`, at a height of 0."""
        return np.append(self.bounds().mean(axis=0), 0)

    def bounds(self) -> np.ndarray:
        """[[west, south], [east, north]] of the bulk of the points, in metres."""
        used = ~self.ignored
        plan = self.xyz[:, :2] if used.all() or not used.any() else self.xyz[:, :2].compress(used, axis=0)
        low, high = np.quantile(plan[:: len(plan) // _SAMPLE + 1], [0.01, 0.99], axis=0, method="nearest")
        margin = max((high - low).max() / 2, _LEAST_MARGIN)
        edges = []
        for values, least, most in zip(plan.T, low - margin, high + margin, strict=True):
            near = (values >= least) & (values <= most)
            edges.append((values.min(where=near, initial=np.inf), values.max(where=near, initial=-np.inf)))
        return np.array(edges).T

    def real(self) -> np.ndarray:
        """Which points belong on a map: the bulk and every outlying patch, but no ignored point and no lone stray."""
        bounds, used = self.bounds(), ~self.ignored
        real = self.inside(bounds) & used
        if real.sum() == used.sum():
            return real
        outlying = np.flatnonzero(~real & used & self.inside(bounds + np.array([[-MAX_EXTENT], [MAX_EXTENT]])))
        places = np.unique(self.xyz[outlying, :2], axis=0)  # a glitch repeats one place
        cells, counts = np.unique(cell_keys(places, _PATCH_CELL), return_counts=True)
        patches = cells[counts >= _PATCH_POINTS]
        for step in np.ndindex(3, 3):  # a patch's edge may reach into the next cell
            moved = self.xyz[outlying, :2] + (np.array(step) - 1) * _PATCH_CELL
            real[outlying] |= np.isin(cell_keys(moved, _PATCH_CELL), patches)
        return real

    def inside(self, box: np.ndarray) -> np.ndarray:
        """Which points lie in [[west, south], [east, north]], in metres."""
        x, y = self.xyz[:, 0], self.xyz[:, 1]
        return (x >= box[0, 0]) & (x <= box[1, 0]) & (y >= box[0, 1]) & (y <= box[1, 1])

    def select(self, rows: np.ndarray | slice) -> Tile:
        """The points that a mask, indices or a slice pick."""
        columns = {name: getattr(self, name) for name in _COLUMNS}
        return replace(self, **{name: column[rows] for name, column in columns.items() if column is not None})

    @staticmethod
    def joined(tiles: Sequence[Tile]) -> Tile:
        """The points of all `tiles` in order, with the first's units and optional columns. Zeros fill the gaps."""
        columns: dict[str, Any] = {}
        for name in _COLUMNS:
            parts = [getattr(tile, name) for tile in tiles]
            like = np.zeros(0, bool) if name == "withheld" and any(part is not None for part in parts) else parts[0]
            if like is not None:
                columns[name] = np.concatenate(
                    [
                        np.zeros((len(tile.xyz), *like.shape[1:]), like.dtype) if part is None else part
                        for tile, part in zip(tiles, parts, strict=True)
                    ]
                )
        return replace(tiles[0], **columns)

    def notes(self) -> list[str]:
        """What a user should know about how the tile was read."""
        notes = [str(self.units)] if self.units.assumed or self.units.is_stretched else []
        return notes if self.early.any() else [*notes, "returns carry no information, so shape alone decides"]
