"""The bodies of `fec-study label` and of `check` for tiles, and the checks before a LiDAR study."""

import gc
import sys
import tempfile
from argparse import Namespace
from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from fec_lib.errors import InputError
from fec_lib.files import atomic, distinct_names
from fec_lib.lidar.classes import NAMES, merged
from fec_lib.lidar.io.folders import find_tiles
from fec_lib.lidar.io.las import Tile, is_labelled_copy, read_tile, write_labelled
from fec_lib.lidar.recipes import RECIPES
from fec_lib.parallel import use_cluster


def run(args: Namespace) -> int:
    use_cluster(args.scheduler)
    return label(args.paths, args.out)


def label(paths: Sequence[Path], out: Path) -> int:
    """Write `out/<stem>.laz` for every good tile. The exit code is 1 if any was bad."""
    # numba's imports make many objects. Sweeping them, now and at exit, is a fifth of a small tile's time.
    gc.set_threshold(1_000_000)
    from fec_lib.lidar.survey import label_tiles

    tiles = find_tiles(paths)
    targets = {
        tile: out / f"{name}.laz" for tile, name in zip(tiles, distinct_names(tile.stem for tile in tiles), strict=True)
    }
    inputs = {_identity(tile) for tile in tiles if tile.exists()}
    for target in filter(Path.exists, targets.values()):
        if _identity(target) in inputs:
            raise InputError(f"{target} is an input, and would be overwritten; choose another --out")
        if not is_labelled_copy(target):
            raise InputError(f"{target} exists, and fec-study did not write it; move it or choose another --out")
    out.mkdir(parents=True, exist_ok=True)

    failures = 0
    write = partial(_write, {tile.absolute(): target.absolute() for tile, target in targets.items()})
    given = {tile.absolute(): tile for tile in tiles}  # a cluster's workers have their own working folders
    with tempfile.TemporaryDirectory(prefix=".labelling-", dir=out) as scratch:  # the system's may be in memory
        for outcome in label_tiles(list(given), write, Path(scratch), RECIPES["improved"]):
            tile = given[outcome.path]
            if outcome.counts is None:
                failures += 1
                print(f"fec-study: {outcome.error.replace(str(outcome.path), str(tile), 1)}", file=sys.stderr)
            else:
                print(f"{tile} -> {targets[tile]}: {'; '.join([_shares(outcome.counts), *outcome.notes])}", flush=True)
    gc.freeze()
    return int(failures > 0)


def check(paths: Sequence[Path]) -> int:
    """Print each tile's points, density, units and CRS. The exit code is 1 if any would be refused."""
    failures = 0
    for path in find_tiles(paths):
        try:
            tile = read_tile(path)
        except InputError as error:
            failures += 1
            print(f"fec-study: {error}", file=sys.stderr)
        else:
            print(f"{path}:", *(f"  {name}: {value}" for name, value in facts(tile).items()), sep="\n")
    return int(failures > 0)


def facts(tile: Tile) -> dict[str, str]:
    """What a run would use of a tile."""
    width, depth = np.ptp(tile.bounds(), axis=0)
    early = f"{tile.early.mean():.0%} of points are followed by a later return"
    return {
        "points": f"{len(tile.xyz):,}, of which {tile.noise.sum():,} are flagged as noise",
        "extent": f"{width:,.0f} x {depth:,.0f} m",
        "density": f"{tile.spacing() ** -2:.3g} pulses per square metre",
        "units": str(tile.units),
        "CRS": tile.units.crs.name if tile.units.crs else "none that can be read",
        "returns": early if tile.early.any() else tile.notes()[-1],
        "input classes": _shares(np.bincount(tile.classes, minlength=256)),
    }


def validate(path: Path, parameters: Mapping[str, Any]) -> None:
    """Raise `InputError` if the study cannot run on this tile with these parameters."""
    subset(read_tile(path), parameters.get("bbox") or "")


def subset(tile: Tile, bbox: str) -> np.ndarray:
    """Which points lie in "west,south,east,north", given in the file's own coordinates; all, if `bbox` is empty."""
    if not bbox:
        return np.ones(len(tile.xyz), bool)
    try:
        box = np.array(str(bbox).strip("()[]").replace(",", " ").split(), float).reshape(2, 2)
    except ValueError:
        raise InputError(f"bbox must be four numbers, west,south,east,north, not {bbox!r}") from None
    inside = tile.inside(box * tile.units.xy)
    if not inside.any():
        covered = ",".join(f"{edge:.0f}" for edge in tile.bounds().ravel() / tile.units.xy)
        raise InputError(f"no point lies in bbox {bbox}; the tile covers {covered}")
    return inside


def _write(targets: dict[Path, Path], source: Path, classes: np.ndarray) -> None:
    with atomic(targets[source]) as draft:
        write_labelled(source, draft, classes)


def _identity(path: Path) -> tuple[int, int]:
    status = path.stat()
    return status.st_dev, status.st_ino


def _shares(counts: np.ndarray) -> str:
    totals = np.bincount(merged(np.arange(len(counts))), counts)
    return ", ".join(f"{totals[code] / counts.sum():.0%} {name}" for code, name in NAMES.items())
