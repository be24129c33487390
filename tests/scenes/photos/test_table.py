import csv
import io

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

from fec_lib import InputError
from fec_lib.scenes.dataset import load_dataset
from fec_lib.scenes.photos.folders import dataset_files

CLASSES = ["007", "café, bar", "NA"]
ROWS = [(f"photos/{label}/{i}.png", label, "train" if i < 4 else "test") for label in CLASSES for i in range(6)]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder, rng = tmp_path_factory.mktemp("table"), np.random.default_rng(0)
    for name, *_ in ROWS:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(rng.integers(0, 256, (16, 16), np.uint8)).save(folder / name)
    return folder


def table(folder, rows, encoding="utf-8", before="", **dialect):
    text = io.StringIO()
    csv.writer(text, **dialect).writerows(rows)
    (folder / "labels.csv").write_bytes((before + text.getvalue()).encode(encoding))
    return folder / "labels.csv"


def test_without_a_split_a_table_gives_what_the_folder_gives(folder):
    path = table(folder, [("photo", "label"), *(row[:2] for row in reversed(ROWS))])
    found, expected = load_dataset(path), load_dataset(folder / "photos")
    assert (found.name, found.split, found.classes) == ("labels", "random", CLASSES)
    assert (found.train, found.test, found.test_fingerprint) == (
        expected.train,
        expected.test,
        expected.test_fingerprint,
    )
    assert set(dataset_files(path)) == {path, *found.train, *found.test}


@settings(max_examples=40)
@given(
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "cp1252"]),
    delimiter=st.sampled_from(",;\t"),
    newline=st.sampled_from(["\n", "\r\n", "\r"]),
    quoting=st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    before=st.sampled_from(["", "sep=;\n", "My photos, 2024\n\n"]),
    headings=st.sampled_from([("photo", "label", "split"), ("File name ", "Class", "SET")]),
    slash=st.sampled_from("/\\"),
    order=st.permutations(range(4)),
)
def test_however_it_is_saved_it_reads_the_same(
    folder, encoding, delimiter, newline, quoting, before, headings, slash, order
):
    rows = [(*headings, "note"), *((name.replace("/", slash), f" {label}", side, "a;b") for name, label, side in ROWS)]
    rows = [[row[i] for i in order] for row in rows] + [[""] * 4]
    dialect = {"delimiter": delimiter, "lineterminator": newline, "quoting": quoting}
    found = load_dataset(table(folder, rows, encoding, before, **dialect))
    assert (found.split, found.classes, found.skipped) == ("listed", CLASSES, [])
    assert found.test == [folder / name for name, _, side in ROWS if side == "test"]


def test_headings_may_be_missing_and_only_test_rows_marked(folder):
    rows = [(folder / name, label, side.replace("train", "").upper()) for name, label, side in ROWS]
    found = load_dataset(table(folder, rows))
    assert (len(found.train), len(found.test), found.skipped) == (12, 6, [])


def test_rows_that_are_not_used_are_named(folder):
    rows = [list(row) for row in ROWS]
    rows[0][1], rows[1][2], rows[4][2], rows[13][1] = "", "", "val", "na"
    rows[7][1] = "café,\N{NO-BREAK SPACE}bar"
    found = load_dataset(table(folder, [("photo", "label", "split"), *rows]))
    assert found.skipped == [(ROWS[0][0], "line 2 gives no label"), (ROWS[1][0], "line 3 gives no split")]
    assert found.classes == CLASSES and len(found.train) == 10
    assert found.warnings[:2] == ["The label na is counted as the class NA.", "The validation rows are not used: 1."]


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        (("photos/gone.png", "NA", "train"), "line 20: no such photo 'photos/gone.png'"),
        (("", "NA", "train"), "line 20: no photo is named"),
        ((ROWS[0][0], "NA", "train"), "has two labels, '007' on line 2 and 'NA' on line 20"),
        ((ROWS[0][0], "007", "tarin"), "line 20: the split must be train, test or val, not 'tarin'"),
        ((ROWS[0][0], "007", "train", "more"), "line 20: more cells than headings"),
    ],
)
def test_a_bad_row_gets_one_line(folder, row, cause):
    with pytest.raises(InputError, match=cause):
        load_dataset(table(folder, [("photo", "label", "split"), *ROWS, row]))


@pytest.mark.parametrize("content", [b"", b"x,y\n1,2\n", b"PK\x03\x04\0\xff" * 50])
def test_another_kind_of_file_is_refused(tmp_path, content):
    (tmp_path / "other.csv").write_bytes(content)
    with pytest.raises(InputError, match="no line has the headings photo and label"):
        load_dataset(tmp_path / "other.csv")
