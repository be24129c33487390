"""`fec-study check`: what a run would use and skip."""

import sys
from argparse import Namespace

from fec_lib.errors import FecError, InputError
from fec_lib.study.running.plan import commands_of, tiles_in


def run(args: Namespace) -> int:
    failed = False
    for path in args.paths:
        try:
            if not path.exists():
                raise InputError(f"{path}: no such file or folder")
            is_lidar = path.suffix.lower() != ".csv" if path.is_file() else tiles_in(path)
            failed |= bool(
                commands_of("lidar").check([path], args.crs) if is_lidar else commands_of("scenes").check(path)
            )
        except FecError as error:
            print(f"fec-study: {error}", file=sys.stderr)
            failed = True
    return int(failed)
