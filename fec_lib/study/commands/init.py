"""`fec-study init`: copies of the notebooks, for editing."""

from argparse import Namespace

from fec_lib.study.running.notebooks import copy_notebooks


def run(args: Namespace) -> None:
    copy_notebooks(args.folder)
    print(f"Edit the notebooks in {args.folder}, then run them with --notebooks {args.folder}")
