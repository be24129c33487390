"""`fec-study check` for tiles."""

import sys
from collections.abc import Sequence
from pathlib import Path

from fec_lib.errors import InputError
from fec_lib.lidar.io.folders import find_tiles, left_out
from fec_lib.lidar.io.las import read_tile
from fec_lib.lidar.io.units import given_units
from fec_lib.study.checks.tiles import facts


def check(paths: Sequence[Path], crs: str = "") -> int:
    """Print each tile's points, density, units and CRS. The exit status is 1 if any would be refused.

    Parameters
    ----------
    paths : sequence of Path
        Tiles, or folders of them.
    crs : str
        The CRS of files that declare none.
    """
    if crs:
        given_units(crs)
    failed = False
    for path in find_tiles(paths):
        try:
            tile = read_tile(path, crs)
        except InputError as error:
            failed = True
            print(f"fec-study: {error}", file=sys.stderr)
        else:
            print(f"{path}:", *(f"  {name}: {value}" for name, value in facts(tile).items()), sep="\n")
    if sentence := left_out(paths):
        print(sentence)
    return int(failed)
