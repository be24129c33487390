"""The checks before a study of a tile, and the facts that they find."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from fec_lib.errors import InputError
from fec_lib.lidar.classes import NAMES, merged
from fec_lib.lidar.io.las import read_tile
from fec_lib.lidar.io.tile import Tile
from fec_lib.lidar.io.units import given_units


def validate(path: Path, parameters: Mapping[str, Any]) -> list[str]:
    """Raise `InputError` if the study cannot run on this tile with its `crs` and `bbox`; else return warnings."""
    crs = parameters.get("crs") or ""
    if crs:
        given_units(crs)
    tile = read_tile(path, crs)
    subset(tile, parameters.get("bbox") or "")
    return tile.notes()


def facts(tile: Tile) -> dict[str, str]:
    """What a run would use of a tile, in true metres.

    >>> lawn = np.mgrid[:31, :21, :1].reshape(3, -1).T.astype(float)
    >>> facts(Tile(lawn, np.zeros(651, bool), np.zeros(651, np.uint8)))["extent"]
    '30 x 20 m'
    """
    real = tile.real()
    width, depth = np.ptp(tile.xyz[real, :2] if real.any() else tile.bounds(), axis=0)
    early = f"{tile.early.mean():.0%} of points are followed by a later return"
    crs = tile.units.full_crs
    return {
        "points": f"{len(tile.xyz):,}, of which {tile.ignored.sum():,} are flagged as noise or withheld",
        "extent": f"{width:,.0f} x {depth:,.0f} m",
        "density": f"{tile.spacing() ** -2:.3g} pulses per square metre",
        "units": str(tile.units),
        "CRS": crs.name if crs else "none that can be read",
        "returns": early if tile.early.any() else tile.notes()[-1],
        "input classes": class_shares(np.bincount(tile.classes, minlength=256)),
    }


def subset(tile: Tile, bbox: str) -> np.ndarray:
    """Which points lie in "west,south,east,north", given in the file's own coordinates; all, if `bbox` is empty."""
    if not bbox:
        return np.ones(len(tile.xyz), bool)
    try:
        box = np.array(str(bbox).strip("()[]").replace(",", " ").split(), float).reshape(2, 2)
    except ValueError:
        raise InputError(f"bbox must be four numbers, west,south,east,north, not {bbox!r}") from None
    to_metres = tile.units.to_metres[:2]
    inside = tile.inside(box * to_metres)
    if not inside.any():
        covered = ",".join(f"{edge:.0f}" for edge in (tile.bounds() / to_metres).ravel())
        raise InputError(f"no point lies in bbox {bbox}; the tile covers {covered}")
    return inside


def class_shares(counts: np.ndarray) -> str:
    """The share of each main class, from the points per LAS class.

    >>> class_shares(np.array([0, 0, 2, 1, 0, 1]))
    '50% ground, 50% vegetation, 0% building, 0% other'
    """
    totals = np.bincount(merged(np.arange(len(counts))), counts, minlength=max(NAMES) + 1)
    return ", ".join(f"{totals[code] / counts.sum():.0%} {name}" for code, name in NAMES.items())
