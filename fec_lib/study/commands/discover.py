"""`fec-study discover`: what recurs in one folder of photos and not in another, as a one-page report."""

from argparse import Namespace

from fec_lib.errors import InputError
from fec_lib.study.running.notebooks import NOTEBOOKS
from fec_lib.study.running.plan import typed_parameters
from fec_lib.study.running.runner import run_page


def run(args: Namespace) -> int:
    notebook = (args.notebooks or NOTEBOOKS) / "discover.ipynb"
    if not notebook.is_file():
        raise InputError(f"{notebook}: no such notebook; `fec-study init` copies them out")
    parameters = typed_parameters("scenes", notebook, args.parameters)
    parameters |= {"data": str(args.path.absolute()), "against": str(args.against.absolute())}
    if args.scheduler:
        parameters["scheduler"] = args.scheduler
    run_page(notebook, parameters, args.out)
    print(args.out / "index.html")
    return 0
