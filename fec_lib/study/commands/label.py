"""`fec-study label`: a labelled copy of each tile."""

from argparse import Namespace
from collections.abc import Sequence
from pathlib import Path

from fec_lib.parallel import use_cluster
from fec_lib.study.mapping.copies import LabelledCopies


def run(args: Namespace) -> int:
    use_cluster(args.scheduler)
    return label(args.paths, args.out, args.crs, args.keep, args.examples)


def label(paths: Sequence[Path], out: Path, crs: str = "", keep: str = "", examples: Path | None = None) -> int:
    """Write `out/<stem>.laz` for every good tile, and say what became of each. The exit status is 1 if any was bad.

    The parameters are those of `LabelledCopies`.
    """
    copies = LabelledCopies(paths, out, crs=crs, keep=keep, examples=examples)
    return int(any(outcome.error for outcome in list(copies.announced(copies.make()))))
