"""`fec-study map`: a survey's terrain, buildings and trees, with a one-page report."""

import sys
from argparse import Namespace
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from fec_lib.errors import InputError
from fec_lib.parallel import use_cluster
from fec_lib.study.mapping.job import MapJob
from fec_lib.study.running.execution import Kernel
from fec_lib.study.running.notebooks import NOTEBOOKS
from fec_lib.study.running.runner import run_page


def run(args: Namespace) -> int:
    use_cluster(args.scheduler)
    options = {"crs": args.crs, "keep": args.keep, "examples": args.examples}
    return make_map(args.paths, args.out, args.resolution, args.notebooks, **options)


def make_map(
    paths: Sequence[Path], out: Path, resolution: float | None = None, notebooks: Path | None = None, **options: Any
) -> int:
    """Do a `MapJob` with these `options`, then run map.ipynb for its report. The exit status is 1 if a tile was bad."""
    notebook = (notebooks or NOTEBOOKS) / "map.ipynb"
    if not notebook.is_file():
        raise InputError(f"{notebook} does not exist; `fec-study init` copies the notebooks out")
    job = MapJob(paths, out, resolution, **options)
    with Kernel() as kernel:
        kernel.start(imports=["fec_lib.lidar.plots.survey", "fec_lib.study.report.page"])  # it gets ready meanwhile
        summary = job.run(announce=True)
        for warning in summary.warnings:
            print(f"fec-study: {warning}", file=sys.stderr)
        given = {"resolution": summary.resolution, "crs": options.get("crs", ""), "keep": options.get("keep", "")}
        run_page(notebook, {"data": str(job.source), "remake": False, **given}, out, kernel)
    print(f"buildings: {summary.buildings:,}; trees: {summary.trees:,}; report: {out / 'index.html'}")
    return int(bool(summary.failures))
