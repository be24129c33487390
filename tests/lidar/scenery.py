"""Drawn landscapes for the tests of labelling."""

import laspy
import numpy as np
from pyproj import CRS


def scan(surface, side, density, seed=0):
    """Points on `surface(x, y)`, in a square around the origin."""
    rng = np.random.default_rng(seed)
    x, y = rng.uniform(-side / 2, side / 2, (2, int(density * side**2)))
    return np.column_stack([x, y, surface(x, y) + rng.normal(0, 0.03, len(x))])


def as_las(xyz, classes=0, epsg=32628):
    header = laspy.LasHeader(version="1.4", point_format=6)
    header.scales, header.offsets = np.full(3, 0.01), np.round(xyz[0])
    if epsg:
        header.add_crs(CRS.from_epsg(epsg))
    las = laspy.LasData(header)
    las.xyz = xyz
    las.classification = np.broadcast_to(classes, len(xyz))
    return las


def moved(town, shift, epsg=32628):
    """A copy of a simulated town, with its south-west corner shifted, in another CRS or none."""
    las = as_las(town.xyz + shift, town.classification, epsg)
    las.return_number, las.number_of_returns = town.return_number, town.number_of_returns
    return las
