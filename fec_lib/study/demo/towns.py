"""Two simulated towns, scanned from above: sloping ground, flat and pitched roofs, trees, hedges and cars."""

import math
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import laspy
import numpy as np
from pyproj import CRS

from fec_lib.lidar.classes import BUILDING, GROUND, MEDIUM_VEGETATION, OTHER, VEGETATION

# A gently sloping town, and a steeper, greener, more sparsely scanned one
DEMO_TOWNS: dict[str, dict[str, Any]] = {
    "synthetic_town_1": {"seed": 1},
    "synthetic_town_2": {"seed": 2, "slope": 0.25, "hills": 5.0, "density": 3.0, "wooded": 0.45},
}

# Lengths are metres. A pair is the range from which a size is drawn.
_PLOT = 24.0  # each holds one house and a tree, or a grove, with a car and a hedge along its edges
_ORIGIN = (500_000.0, 4_000_000.0, 100.0)  # in UTM zone 28N this is open sea: the towns stand nowhere
_HALF_LENGTH, _HALF_WIDTH, _EAVES = (5, 8), (3.5, 5.5), (2.7, 9)
_PITCHES = [0, 0.4, 0.8]  # rise per metre
_CROWN_RADIUS, _TREE_HEIGHT = (2.5, 5), (8, 17)
_GROVE = 7  # seedlings
_DOME = 0.35  # of a tree's height is the rounded top of its crown
_ECHO_CHANCES = (0.9, 0.5, 0)  # near the top of a crown, and inside it; the last return has its own rule
_THROUGH_CHANCE = 0.45  # that a pulse which met leaves also reaches what is below
_RANGE_NOISE = 0.03


@dataclass(frozen=True)
class Town:
    """A simulated town with its truth.

    Attributes
    ----------
    points : laspy.LasData
        With true classes.
    trees : (trees, 4) array
        Each one's x, y, height and crown radius. Crowns overlap, but no trunk stands under another.
    houses : (houses, 3) array
        Each one's x, y and area.
    """

    points: laspy.LasData
    trees: np.ndarray
    houses: np.ndarray


def write_demo_towns(folder: Path) -> list[Path]:
    """Write the `DEMO_TOWNS` as LAZ files into `folder`."""
    folder.mkdir(parents=True, exist_ok=True)
    for name, settings in DEMO_TOWNS.items():
        simulate_town(**settings).write(folder / f"{name}.laz")
    return [folder / f"{name}.laz" for name in DEMO_TOWNS]


def simulate_town(seed: int, *settings: Any, **named: Any) -> laspy.LasData:
    """The points of `build_town`."""
    return build_town(seed, *settings, **named).points


def build_town(
    seed: int, plots: int = 5, density: float = 5.0, slope: float = 0.04, hills: float = 1.0, wooded: float = 0.2
) -> Town:
    """Build and scan a square town.

    Parameters
    ----------
    seed : int
    plots : int
        Along each side.
    density : float
        Pulses per square metre.
    slope : float
        The ground's rise per metre eastwards.
    hills : float
        Their height in metres.
    wooded : float
        The share of plots that hold a grove.

    Examples
    --------
    >>> town = build_town(seed=1, plots=2, wooded=0)
    >>> len(town.houses), len(town.trees)
    (4, 4)
    """
    rng = np.random.default_rng(seed)
    site = _Site(rng, plots * _PLOT, density, (slope, hills, seed))
    for corner in _PLOT * np.array(list(np.ndindex(plots, plots))):
        is_grove = rng.random() < wooded
        if not is_grove:
            site.add_house(corner + 13)
        site.add_car(np.add(corner, (rng.uniform(5, 19), 1.5)))
        site.add_hedge(np.add(corner, (1, 13)))
        for place in rng.uniform(3, 22, (_GROVE, 2)) if is_grove else rng.uniform(19, 23, (1, 2)):
            site.add_tree(corner + place)
    trees, houses = np.reshape(site.trees, (-1, 4)), np.reshape(site.houses, (-1, 3))
    trees[:, :2] += _ORIGIN[:2]
    houses[:, :2] += _ORIGIN[:2]
    return Town(site.scan(), trees, houses)


class _Site:
    """What each laser pulse would meet, as things are put up."""

    def __init__(self, rng: np.random.Generator, side: float, density: float, relief: tuple[float, ...]) -> None:
        self.rng, self.relief = rng, relief
        self.x, self.y = rng.uniform(0, side, (2, int(density * side**2)))
        self.ground = self.terrain(self.x, self.y)
        self.solid, self.kind = self.ground.copy(), np.full(len(self.x), GROUND)  # where it ends, leaves aside
        self.crown_top, self.crown_depth = np.full(len(self.x), -np.inf), np.zeros(len(self.x))
        self.trees: list[tuple[float, ...]] = []
        self.houses: list[tuple[float, ...]] = []

    def terrain(self, east: Any, north: Any) -> Any:
        slope, hills, phase = self.relief
        return slope * east + hills * np.sin(east / 31 + phase) * np.cos(north / 23)

    def add_house(self, centre: np.ndarray) -> None:
        half = self.rng.uniform(*_HALF_LENGTH), self.rng.uniform(*_HALF_WIDTH)
        rows, from_eaves = self._box(centre, half, self.rng.uniform(0, np.pi))
        eaves = self.ground[rows].max(initial=-np.inf) + self.rng.uniform(*_EAVES)
        self.solid[rows], self.kind[rows] = eaves + self.rng.choice(_PITCHES) * from_eaves, BUILDING
        self.houses.append((*centre, 4 * half[0] * half[1]))

    def add_car(self, centre: np.ndarray) -> None:
        rows, from_side = self._box(centre, (2.2, 0.9))
        self.solid[rows], self.kind[rows] = self.ground[rows] + 1.2 + 0.3 * from_side, OTHER

    def add_hedge(self, centre: np.ndarray) -> None:
        rows, _ = self._box(centre, (0.7, self.rng.uniform(3, 9)))
        self.solid[rows] = self.ground[rows] + self.rng.uniform(0.8, 1.6, len(rows))
        self.kind[rows] = MEDIUM_VEGETATION

    def add_tree(self, centre: np.ndarray) -> None:
        """A seedling dies if its trunk would be under another crown, or another's trunk under its own."""
        radius, height = self.rng.uniform(*_CROWN_RADIUS), self.rng.uniform(*_TREE_HEIGHT)
        if any(math.dist(centre, (x, y)) < max(radius, other) for x, y, _, other in self.trees):
            return
        self.trees.append((*centre, height, radius))
        off_centre = ((self.x - centre[0]) ** 2 + (self.y - centre[1]) ** 2) / radius**2
        bulge = np.sqrt(np.maximum(1 - off_centre, 0))
        top = np.where(bulge > 0, self.terrain(*centre) + height * (1 - _DOME + _DOME * bulge), -np.inf)
        self.crown_depth = np.where(top > self.crown_top, 0.5 * height * bulge, self.crown_depth)
        self.crown_top = np.maximum(top, self.crown_top)

    def scan(self) -> laspy.LasData:
        """A pulse may echo near the top of a crown, again inside it, and from whatever is below."""
        n, rng = len(self.x), self.rng
        upper = self.crown_top - rng.exponential(0.5, n)
        levels = np.column_stack([upper, upper - 1 - self.crown_depth * rng.random(n), self.solid])
        echoes = (levels > self.solid[:, None] + 1) & (rng.random(levels.shape) < _ECHO_CHANCES)
        echoes[:, 2] = ~echoes.any(axis=1) | (rng.random(n) < _THROUGH_CHANCE)
        pulse, layer = np.nonzero(echoes)
        z = levels[echoes] + rng.normal(0, _RANGE_NOISE, len(pulse))

        header = laspy.LasHeader(version="1.4", point_format=6)
        header.scales, header.offsets, header.system_identifier = np.full(3, 0.01), np.array(_ORIGIN), "synthetic"
        header.add_crs(CRS.from_epsg(32628))
        points = laspy.LasData(header)
        points.xyz = np.column_stack([self.x[pulse], self.y[pulse], z]) + _ORIGIN
        points.return_number, points.number_of_returns = echoes.cumsum(axis=1)[echoes], echoes.sum(axis=1)[pulse]
        points.classification = np.where(layer == 2, self.kind[pulse], VEGETATION)
        return points

    def _box(self, centre: np.ndarray, half: tuple[float, float], angle: float = 0) -> tuple[np.ndarray, np.ndarray]:
        """The pulses in a rectangle, and how far each is from its long sides."""
        dx, dy = self.x - centre[0], self.y - centre[1]
        along, across = dx * np.cos(angle) + dy * np.sin(angle), dy * np.cos(angle) - dx * np.sin(angle)
        rows = np.flatnonzero((np.abs(along) < half[0]) & (np.abs(across) < half[1]))
        return rows, half[1] - np.abs(across[rows])
