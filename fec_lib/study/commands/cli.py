"""The `fec-study` command line. A command's module is imported only to run it, so `--help` answers at once."""

import argparse
import atexit
import errno
import gc
import io
import signal
import sys
from collections.abc import Sequence
from importlib import import_module
from pathlib import Path
from typing import Any, NoReturn

from fec_lib import FecError, __version__

_OBJECTS_BETWEEN_SWEEPS = 1_000_000


def main(argv: Sequence[str] | None = None) -> int:
    """Run a command, and return its exit status. A failure that we can name ends in one line."""
    previous = signal.signal(signal.SIGTERM, signal.default_int_handler)
    # numba's imports make many objects. Sweeping them, now and at exit, is a fifth of a small job's time.
    thresholds = gc.get_threshold()
    gc.set_threshold(_OBJECTS_BETWEEN_SWEEPS)
    if argv is None:
        atexit.register(gc.freeze)
    if isinstance(sys.stdout, io.TextIOWrapper):  # Whatever the locale, any name can be printed.
        sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace")
    try:
        args = parse(sys.argv[1:] if argv is None else argv)
        return import_module(f"fec_lib.study.commands.{args.module}").run(args) or 0
    except (FecError, OSError, MemoryError) as error:
        print("fec-study:", *_cause(error).splitlines(), file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        print("fec-study: interrupted; run the same command to carry on", file=sys.stderr)
        return 130
    finally:
        gc.set_threshold(*thresholds)
        signal.signal(signal.SIGTERM, previous)


def _cause(error: Exception) -> str:
    if isinstance(error, MemoryError):
        return "out of memory; close other programs, or give it less data at a time"
    if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT):
        return f"the disk is full ({error}); make room, then run the same command to carry on"
    return str(error)


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"{self.prog}: {message} (see {self.prog} --help)\n")


def parse(argv: Sequence[str]) -> argparse.Namespace:
    parser = _Parser(prog="fec-study", description="Fast Exemplar Clustering of photos, and boost-clustering of LiDAR.")
    parser.add_argument("--version", action="version", version=__version__)
    commands = parser.add_subparsers(dest="command", metavar="COMMAND", required=True)

    def command(name: str, module: str, about: str) -> Any:
        subparser = commands.add_parser(name, help=about, description=about)
        subparser.set_defaults(module=module)
        return subparser.add_argument

    every = command("all", "notebooks", "run every notebook on the demo and on whatever is in data/")
    every("--data", type=Path, metavar="DIR", help="another folder than data/")

    scenes = command("scenes", "notebooks", "run the scene notebooks on folders of photos")
    scenes("paths", nargs="+", type=Path, metavar="DIR", help="a folder with a subfolder for each class, or a CSV file")
    scenes("--full", action="store_true", help="also compare methods and test the paper's claims")

    predict = command("predict", "predict", "classify photos, as CSV on standard output")
    predict("model", type=Path, metavar="MODEL", help="model.npz from a scene report")
    predict("photos", nargs="+", type=Path, metavar="PHOTO", help="a photo, a folder of them, or a wildcard")
    predict("--top", type=int, metavar="K", help="add the K likeliest classes, with their probabilities")
    predict("--explain", type=Path, metavar="DIR", help="draw the parts that decided each photo into DIR")

    discover = command("discover", "discover", "find what recurs in one folder of photos and not in another")
    discover("path", type=Path, metavar="DIR", help="the photos to describe")
    discover("--against", type=Path, required=True, metavar="DIR", help="the photos to tell them from")

    mapping = command("map", "map", "make a survey's terrain, buildings and trees, with a one-page report")
    mapping("--resolution", type=float, metavar="R", help="the rasters' pixel, in metres (default: by the density)")

    label = command("label", "label", "classify tiles into OUT/<stem>.laz, with no report")

    lidar = command("lidar", "notebooks", "run the LiDAR notebooks on LAS or LAZ tiles")
    lidar("paths", nargs="+", type=Path, metavar="PATH", help="a tile, or a folder of tiles to study one by one")
    lidar("--full", action="store_true", help="also run the experiments on boosting")

    check = command("check", "check", "say what a run would use and skip")
    check("paths", nargs="+", type=Path, metavar="PATH", help="a folder of photos, a tile or a folder of tiles")

    for add in (mapping, label):
        add("paths", nargs="+", type=Path, metavar="PATH", help="a tile, or a folder of neighbouring tiles")
        add("--keep", default="", metavar="CLASSES", help="input classes to leave exactly as they are, as in 2,9,17")
        add("--examples", type=Path, metavar="FILE", help="polygons with a `class` field, to teach the naming")
    for add in (mapping, label, lidar, check):
        add("--crs", default="", help="the CRS of files that declare none, as in EPSG:2263")
    for add in (mapping, label, discover):
        add("--out", type=Path, required=True, help="where the results go")
    for add in (every, scenes, lidar):
        add("--out", type=Path, default=Path("reports/run"), help="where the report goes (default: reports/run)")
    for add in (every, scenes, lidar, discover):
        add("-p", nargs=2, action="append", default=[], metavar=("NAME", "VALUE"), help="set a notebook parameter")
    for add in (every, scenes, lidar, discover, mapping):
        add("--notebooks", type=Path, metavar="DIR", help="run your copies, made by init")
    for add in (every, scenes, lidar, discover, mapping, label):
        add("--scheduler", default="", metavar="ADDRESS", help="spread the work over a Dask cluster")

    fetch = command("fetch", "fetch", "download a data set into data/")
    fetch("name", choices=["uc_merced", "mit67", "montpellier"])
    fetch("source", nargs="?", type=Path, metavar="SOURCE", help="a copy that you have: a folder or an archive")
    fetch("--data", type=Path, default=Path("data"), metavar="DIR", help="another folder than data/")

    init = command("init", "init", "copy the notebooks out for editing")
    init("folder", type=Path, metavar="DIR")

    cache = command("cache", "cache", "show the cache's place and size, or clear it")
    cache("action", nargs="?", choices=["size", "clear"], default="size")

    results = command("results", "results", "run every experiment on real data, and write RESULTS.md")
    results("data", nargs="?", type=Path, metavar="DATA", help="holds scenes/ and lidar/; without it, nothing is run")
    results("--out", type=Path, default=Path("reports"), help="where RESULTS.md goes (default: reports)")

    # argparse would take a value such as -5,0,20,30 for an option, unless it starts with a space.
    args = parser.parse_args([f" {word}" if i > 1 and argv[i - 2] == "-p" else word for i, word in enumerate(argv)])
    args.parameters = {name: value.removeprefix(" ") for name, value in getattr(args, "p", [])}
    return args


if __name__ == "__main__":
    sys.exit(main())
