import os
import shutil
import subprocess
import sys

import numpy as np
import pytest
from PIL import Image

from fec_lib import InputError
from fec_lib.study.checks.photos import validate
from fec_lib.study.commands.check_photos import check
from fec_lib.study.commands.cli import main
from fec_lib.study.running.runner import fingerprint


@pytest.fixture
def folder(tmp_path):
    rng = np.random.default_rng(0)
    for label, count in {"pier": 15, "red\x1b[31m": 5}.items():
        (tmp_path / label).mkdir()
        for i in range(count):
            Image.fromarray(rng.integers(0, 256, (20, 20), np.uint8)).save(tmp_path / label / f"{i}.png")
    (tmp_path / "pier/empty.jpg").touch()
    return tmp_path


def test_check_says_what_a_run_would_use(folder, capsys):
    before = sorted(folder.rglob("*"))
    check(folder)
    lines = capsys.readouterr().out.splitlines()
    assert lines[0] == f"{folder.name}: 2 classes, 16 training and 4 test photos"
    assert lines[3:7] == [
        "     12      3  pier",
        r"      4      1  red\x1b[31m",
        "Skipped files: 1",
        "  pier/empty.jpg: empty file",
    ]
    assert sorted(folder.rglob("*")) == before


def test_names_are_printed_in_any_locale(folder):
    (folder / "pier").rename(folder / "桟橋")
    command = [sys.executable, "-m", "fec_lib.study.commands.cli", "check", folder]
    assert "3  桟橋".encode() in subprocess.check_output(command, env=os.environ | {"PYTHONIOENCODING": "ascii"})


def test_validate_gives_a_few_harmless_lines(folder):
    assert validate(folder, {}) == [
        r"The class red\x1b[31m has only 4 training photos.",
        "Skipped files: 1, namely pier/empty.jpg (empty file).",
    ]
    for name in "abcdefg":
        shutil.copytree(folder / "red\x1b[31m", folder / name)
    lines = validate(folder, {})
    assert len(lines) == 8 and lines[5].startswith("Further warnings:") and lines[7].startswith("Duplicates: 35, such")


def test_validate_refuses_unknown_features(folder):
    with pytest.raises(InputError, match="features must be"):
        validate(folder, {"features": "sift"})


def test_validate_reads_the_split_parameters(folder):
    validate(folder, {"split": "random", "photos_per_class": None, "parts_per_class": 5})
    with pytest.raises(InputError, match="fold must be from 0 to 4"):
        validate(folder, {"fold": 7})
    with pytest.raises(InputError, match="fewer than two classes"):
        validate(folder / "pier", {})


@pytest.mark.parametrize(("suffix", "between"), [(".csv", ","), (".tsv", "\t")])
def test_a_table_stands_for_its_photos_in_check_and_in_the_cache(folder, capsys, suffix, between):
    photos = sorted(folder.glob("pier/*.png"))
    table = folder / f"labels{suffix}"
    rows = [("photo", "label"), *((f"pier/{photo.name}", "ab"[i % 2]) for i, photo in enumerate(photos))]
    table.write_text("\n".join(between.join(row) for row in rows))
    assert main(["check", str(table)]) == 0
    assert capsys.readouterr().out.startswith("labels: 2 classes")
    before = fingerprint(table)
    Image.new("L", (30, 30)).save(photos[0])
    assert fingerprint(table) != before
