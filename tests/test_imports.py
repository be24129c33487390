"""Using the library changes nothing that belongs to the whole process."""

import gc
import subprocess
import sys

import numba
import pytest

from fec_lib.compiled import compiled
from fec_lib.study.commands.cli import main

CHECK = """
import gc, importlib, logging, os, pkgutil, sys, warnings
import cv2, matplotlib, PIL.Image

def state():
    PIL.Image.init()
    return {
        "pixels": PIL.Image.MAX_IMAGE_PIXELS,
        "formats": sorted(PIL.Image.OPEN),
        "Pillow's warnings": [rule for rule in warnings.filters if "PIL" in repr(rule)],
        "threads": cv2.getNumThreads(),
        "gc": gc.get_threshold(),
        "blocked modules": [name for name, module in sys.modules.items() if module is None],
        "papermill's log": logging.getLogger("papermill").level,
        "fonts": matplotlib.rcParams["font.family"],
    }

before = state()
import fec_lib
for module in pkgutil.walk_packages(fec_lib.__path__, "fec_lib."):
    try:
        importlib.import_module(module.name)
    except ModuleNotFoundError as error:
        assert error.name in ("torch", "transformers")
assert state() == before, {name: value for name, value in state().items() if value != before[name]}
"""


def test_importing_every_module_changes_nothing_global():
    done = subprocess.run([sys.executable, "-c", CHECK], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


def test_a_command_leaves_the_garbage_collector_as_it_was():
    before = gc.get_threshold(), gc.get_freeze_count()
    assert main(["cache"]) == 0
    assert (gc.get_threshold(), gc.get_freeze_count()) == before


def test_a_loop_compiles_where_its_code_cannot_be_kept():
    namespace = {}
    exec("def double(x): return 2 * x", namespace)  # Like a read-only install, it has no folder for numba's cache.
    with pytest.raises(RuntimeError, match="cannot cache"):
        numba.njit(namespace["double"], cache=True)
    assert compiled(namespace["double"])(2) == 4
