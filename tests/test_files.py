import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from fec_lib.files import EDITED, FOREIGN, OTHER_SOURCE, OutputFolder, atomic, scratch


def write(folder, place, text, source=None):
    with OutputFolder(folder).write(place, source) as draft:
        draft.write_text(text)


def test_what_stands_in_the_way_is_named(tmp_path):
    for name in ("same", "edited", "other"):
        write(tmp_path, name, "ours", tmp_path / "2019")
    for name in ("edited", "foreign"):
        (tmp_path / name).write_text("mine")
    wanted = dict.fromkeys(["same", "edited", "foreign", "new"], tmp_path / "2019") | {"other": tmp_path / "2023"}
    assert OutputFolder(tmp_path).obstacles(wanted) == {"edited": EDITED, "foreign": FOREIGN, "other": OTHER_SOURCE}


def test_a_failed_write_leaves_the_old_file_and_nothing_else(tmp_path):
    (tmp_path / "file").write_text("old")
    with pytest.raises(OSError, match="full"), atomic(tmp_path / "file") as draft:
        draft.write_text("half")
        raise OSError("full")
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {"file": "old"}


def test_a_rerun_clears_what_a_killed_run_left_but_not_what_a_live_one_needs(tmp_path):
    killed = "import os, sys, pathlib, fec_lib.files as f\nwith f.scratch(pathlib.Path(sys.argv[1])): os._exit(0)"
    with scratch(tmp_path) as live:
        subprocess.run([sys.executable, "-c", killed, tmp_path], check=True)
        assert len(list(tmp_path.glob("*/"))) == 2
        write(tmp_path, "file", "new")
        assert list(tmp_path.glob("*/")) == [live]


def test_simultaneous_writers_all_reach_the_ledger(tmp_path):
    names = [f"{number}.txt" for number in range(24)]
    with ThreadPoolExecutor(6) as pool:
        list(pool.map(lambda name: write(tmp_path, name, name), names))
    assert [(tmp_path / name).read_text() for name in names] == names
    assert OutputFolder(tmp_path).obstacles(dict.fromkeys(names)) == {}
