"""The `fec-study` command. Each body imports what it needs, so that `--help` and mistakes answer at once."""

import argparse
import io
import signal
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NoReturn

from fec_lib import FecError, InputError, __version__


def main(argv: Sequence[str] | None = None) -> int:
    previous = signal.signal(signal.SIGTERM, signal.default_int_handler)
    if isinstance(sys.stdout, io.TextIOWrapper):  # Whatever the locale, any name can be printed.
        sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace")
    try:
        args = parse(sys.argv[1:] if argv is None else argv)
        return args.body(args) or 0
    except (FecError, OSError) as error:
        print("fec-study:", *str(error).splitlines(), file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        print("fec-study: interrupted; run the same command to carry on", file=sys.stderr)
        return 130
    finally:
        signal.signal(signal.SIGTERM, previous)


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"{self.prog}: {message} (see {self.prog} --help)\n")


def parse(argv: Sequence[str]) -> argparse.Namespace:
    parser = _Parser(prog="fec-study", description="Fast Exemplar Clustering of photos, and boost-clustering of LiDAR.")
    parser.add_argument("--version", action="version", version=__version__)
    commands = parser.add_subparsers(dest="command", metavar="COMMAND", required=True)

    def command(name: str, body: Any, about: str) -> Any:
        subparser = commands.add_parser(name, help=about, description=about)
        subparser.set_defaults(body=body)
        return subparser.add_argument

    every = command("all", _study, "run every notebook on the demo and on whatever is in data/")
    scenes = command("scenes", _study, "run the scene notebooks on folders of photos")
    lidar = command("lidar", _study, "run the LiDAR notebooks on LAS or LAZ tiles")
    label = command("label", _label, "classify tiles into OUT/<stem>.laz, with no report")
    every("--data", type=Path, metavar="DIR", help="another folder than data/")
    scenes("paths", nargs="+", type=Path, metavar="DIR", help="a folder with a subfolder for each class")
    scenes("--full", action="store_true", help="also compare methods and test the paper's claims")
    lidar("paths", nargs="+", type=Path, metavar="FILE")
    lidar("--full", action="store_true", help="also test the paper's claims")
    label("paths", nargs="+", type=Path, metavar="PATH", help="a tile, or a folder of neighbouring tiles")
    label("--out", type=Path, required=True)
    for add in (every, scenes, lidar):
        add("--out", type=Path, default=Path("reports/run"), help="where the report goes (default: reports/run)")
        add("-p", nargs=2, action="append", default=[], metavar=("NAME", "VALUE"), help="set a notebook parameter")
        add("--notebooks", type=Path, metavar="DIR", help="run your copies, made by init")
    for add in (every, scenes, lidar, label):
        add("--scheduler", default="", metavar="ADDRESS", help="spread the work over a Dask cluster")

    add = command("predict", _predict, "classify photos, as CSV on standard output")
    add("model", type=Path, metavar="MODEL", help="model.npz from a scene report")
    add("photos", nargs="+", type=Path, metavar="PHOTO")
    add("--explain", type=Path, metavar="DIR", help="draw the parts that decided each photo into DIR")
    add = command("check", _check, "say what a run would use and skip")
    add("paths", nargs="+", type=Path, metavar="PATH", help="a folder of photos, a tile or a folder of tiles")
    add = command("fetch", _fetch, "download a data set into data/")
    add("name", choices=["mit67", "montpellier"])
    add(
        "source", nargs="?", type=Path, metavar="SOURCE", help="a copy that you have: a folder, or for mit67 an archive"
    )
    add("--data", type=Path, default=Path("data"), metavar="DIR", help="another folder than data/")
    add = command("init", _init, "copy the notebooks out for editing")
    add("folder", type=Path, metavar="DIR")
    add = command("cache", _cache, "show the cache's place and size, or clear it")
    add("action", nargs="?", choices=["size", "clear"], default="size")
    add = command("results", _results, "run every experiment on real data, and write RESULTS.md")
    add("data", nargs="?", type=Path, metavar="DATA", help="holds scenes/ and lidar/; without it, nothing is run")
    add("--peers", type=Path, metavar="DIR", help="the peers' scripts (default: peers/ beside DATA)")
    add("--out", type=Path, default=Path("reports"), help="where RESULTS.md goes (default: reports)")

    # argparse would take a value such as -5,0,20,30 for an option, unless it starts with a space.
    args = parser.parse_args([f" {word}" if i > 1 and argv[i - 2] == "-p" else word for i, word in enumerate(argv)])
    args.parameters = {name: value.removeprefix(" ") for name, value in getattr(args, "p", [])}
    return args


def _study(args: argparse.Namespace) -> None:
    from fec_lib.study import plan, runner

    texts = args.parameters | ({"scheduler": args.scheduler} if args.scheduler else {})
    if args.command == "all":
        jobs = plan.plan_everything(args.data, texts, args.out, args.notebooks)
    else:
        jobs = plan.plan_study(args.command, args.paths, texts, args.full, args.notebooks)
    runner.run(jobs, args.out)
    print(args.out / "index.html")


def _label(args: argparse.Namespace) -> int:
    from fec_lib.parallel import use_cluster
    from fec_lib.study.lidar_commands import label

    use_cluster(args.scheduler)
    return label(args.paths, args.out)


def _predict(args: argparse.Namespace) -> int:
    from fec_lib.study.predict import predict

    return predict(args.model, args.photos, args.explain)


def _check(args: argparse.Namespace) -> int:
    from fec_lib.study.plan import commands_of, tiles_in

    failed = False
    for path in args.paths:
        try:
            if not path.exists():
                raise InputError(f"{path}: no such file or folder")
            is_lidar = path.is_file() or tiles_in(path)
            failed |= bool(commands_of("lidar").check([path]) if is_lidar else commands_of("scenes").check(path))
        except FecError as error:
            print(f"fec-study: {error}", file=sys.stderr)
            failed = True
    return int(failed)


def _fetch(args: argparse.Namespace) -> None:
    from fec_lib.study.fetch import fetch_mit67, fetch_montpellier

    print((fetch_mit67 if args.name == "mit67" else fetch_montpellier)(args.data, args.source))


def _init(args: argparse.Namespace) -> None:
    from fec_lib.study.notebooks import copy_notebooks

    copy_notebooks(args.folder)
    print(f"Edit the notebooks in {args.folder}, then run them with --notebooks {args.folder}")


def _cache(args: argparse.Namespace) -> None:
    from fec_lib.study.cache import cache_folder, cache_size, clear_cache

    if args.action == "clear":
        clear_cache()
    print(f"{cache_folder()}: {cache_size() / 1e6:,.1f} MB")


def _results(args: argparse.Namespace) -> None:
    from fec_lib.study.results import run_experiments, write_results

    if args.data:
        run_experiments(args.data, args.peers or args.data.resolve().parent / "peers", args.out / "run")
    print(write_results(args.out))


if __name__ == "__main__":
    sys.exit(main())
