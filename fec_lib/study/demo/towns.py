"""Two simulated towns, scanned from above: sloping ground, flat and pitched roofs, trees, hedges and cars."""

from pathlib import Path

import laspy
import numpy as np
from pyproj import CRS

from fec_lib.lidar.classes import BUILDING, GROUND, MEDIUM_VEGETATION, OTHER, VEGETATION

_PLOT = 24.0  # metres; each holds one house or a grove, with a car and a hedge along its edges
_ORIGIN = (500_000.0, 4_000_000.0, 100.0)  # in UTM zone 28N this is open sea: the towns stand nowhere


def write_demo_towns(folder: Path) -> list[Path]:
    """Write a gently sloping town and a steeper, greener, more sparsely scanned one."""
    folder.mkdir(parents=True, exist_ok=True)
    towns = simulate_town(seed=1), simulate_town(seed=2, slope=0.25, hills=5.0, density=3.0, wooded=0.45)
    paths = [folder / f"synthetic_town_{number}.laz" for number in (1, 2)]
    for town, path in zip(towns, paths, strict=True):
        town.write(path)
    return paths


def simulate_town(
    seed: int, plots: int = 5, density: float = 5.0, slope: float = 0.04, hills: float = 1.0, wooded: float = 0.2
) -> laspy.LasData:
    """A square of `plots` x `plots`, with true classes. `density` is pulses per m2; `wooded` the share of groves."""
    rng = np.random.default_rng(seed)
    side = plots * _PLOT
    x, y = rng.uniform(0, side, (2, int(density * side**2)))

    def terrain(east: np.ndarray, north: np.ndarray) -> np.ndarray:
        return slope * east + hills * np.sin(east / 31 + seed) * np.cos(north / 23)

    ground = terrain(x, y)
    z, kind = ground.copy(), np.full(len(x), GROUND)  # where each pulse would end if there were no leaves
    crown_top, crown_depth = np.full(len(x), -np.inf), np.zeros(len(x))

    def box(centre: np.ndarray, half: tuple[float, float], angle: float) -> tuple[np.ndarray, np.ndarray]:
        dx, dy = x - centre[0], y - centre[1]
        along, across = dx * np.cos(angle) + dy * np.sin(angle), dy * np.cos(angle) - dx * np.sin(angle)
        rows = np.flatnonzero((np.abs(along) < half[0]) & (np.abs(across) < half[1]))
        return rows, half[1] - np.abs(across[rows])

    for corner in _PLOT * np.array(list(np.ndindex(plots, plots))):
        grove = rng.random() < wooded
        if not grove:
            half = rng.uniform(5, 8), rng.uniform(3.5, 5.5)
            rows, from_eaves = box(corner + 13, half, rng.uniform(0, np.pi))
            eaves = ground[rows].max(initial=-np.inf) + rng.uniform(2.7, 9)
            z[rows], kind[rows] = eaves + rng.choice([0, 0.4, 0.8]) * from_eaves, BUILDING
        rows, from_side = box(np.add(corner, (rng.uniform(5, 19), 1.5)), (2.2, 0.9), 0)
        z[rows], kind[rows] = ground[rows] + 1.2 + 0.3 * from_side, OTHER
        rows, _ = box(np.add(corner, (1, 13)), (0.7, rng.uniform(3, 9)), 0)
        z[rows], kind[rows] = ground[rows] + rng.uniform(0.8, 1.6, len(rows)), MEDIUM_VEGETATION
        for centre in corner + (rng.uniform(3, 22, (7, 2)) if grove else rng.uniform(19, 23, (1, 2))):
            radius, height = rng.uniform(2.5, 5), rng.uniform(8, 17)
            bulge = np.sqrt(np.maximum(1 - ((x - centre[0]) ** 2 + (y - centre[1]) ** 2) / radius**2, 0))
            top = np.where(bulge > 0, terrain(*centre) + height * (0.65 + 0.35 * bulge), -np.inf)
            crown_depth = np.where(top > crown_top, 0.5 * height * bulge, crown_depth)
            crown_top = np.maximum(top, crown_top)

    # A pulse may echo near the top of a crown, again inside it, and from whatever is below.
    upper = crown_top - rng.exponential(0.5, len(x))
    levels = np.column_stack([upper, upper - 1 - crown_depth * rng.random(len(x)), z])
    echoes = (levels > z[:, None] + 1) & (rng.random(levels.shape) < (0.9, 0.5, 0))
    echoes[:, 2] = ~echoes.any(axis=1) | (rng.random(len(x)) < 0.45)
    pulse, layer = np.nonzero(echoes)

    header = laspy.LasHeader(version="1.4", point_format=6)
    header.scales, header.offsets, header.system_identifier = np.full(3, 0.01), np.array(_ORIGIN), "synthetic"
    header.add_crs(CRS.from_epsg(32628))
    town = laspy.LasData(header)
    town.xyz = np.column_stack([x[pulse], y[pulse], levels[echoes] + rng.normal(0, 0.03, len(pulse))]) + _ORIGIN
    town.return_number, town.number_of_returns = echoes.cumsum(axis=1)[echoes], echoes.sum(axis=1)[pulse]
    town.classification = np.where(layer == 2, kind[pulse], VEGETATION)
    return town
