"""`fec-study check`: what a run would use and skip."""

import sys
from argparse import Namespace
from pathlib import Path

from fec_lib.errors import FecError, InputError
from fec_lib.lidar.io.folders import tiles_in
from fec_lib.scenes.photos.folders import is_table


def run(args: Namespace) -> int:
    failed = False
    for path in args.paths:
        try:
            failed |= _fails(path, args.crs)
        except FecError as error:
            print(f"fec-study: {error}", file=sys.stderr)
            failed = True
    return int(failed)


def _fails(path: Path, crs: str) -> bool:
    """Each kind of data imports only its own libraries."""
    if not path.exists():
        raise InputError(f"{path}: no such file or folder")
    is_lidar = not is_table(path) if path.is_file() else tiles_in(path)
    if is_lidar:
        from fec_lib.study.commands import check_tiles

        return bool(check_tiles.check([path], crs))
    from fec_lib.study.commands import check_photos

    check_photos.check(path)
    return False
