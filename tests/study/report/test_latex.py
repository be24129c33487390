import re

import pytest

from fec_lib.study.report.latex import latex_table

SENTENCE = "Two rounds beat none by 3.5 (1.2 to 5.8) points, needed above 0; σ² & 50% of it_all. "
TABLES = {
    "plain": [["method", "accuracy"], ["paper", 61.25]],
    "wordy": [
        ["claim", "data set", "verdict", "evidence", "experiment"],
        *[[SENTENCE, "sun16", "holds", SENTENCE * 4, SENTENCE]] * 9,
    ],
    "wide": [
        ["true class", *(f"a_long_class_name_{i}" for i in range(30))],
        *([f"class {i}", *range(30)] for i in range(70)),
    ],
    "paths": [["file", "reason"], ["IMAGES/WINDMILL/" * 9 + "photo.jpg", "truncated"]],
    "capitals": [["IFV", "MMM WWW", *"ABCDEFGHIJ"], ["DINOV2", 1_000_000.5, *[123.4] * 10]],
    "long": [["part", "weight"], *([i, 0.5] for i in range(3450))],
    "empty": [["warning"]],
}


def test_a_wide_table_goes_on_in_parts_with_their_own_labels_and_loses_no_cell():
    text = latex_table(TABLES["wide"], "Wide.", "my set-wide")
    labels = re.findall(r"\\label\{(.*?)\}", text)
    assert labels[0] == "tab:my-set-wide" and len(set(labels)) == len(labels) == text.count(r"\begin{table}") > 1
    assert len(re.findall(r"\\raggedleft \d+ ", text)) == 30 * 70


@pytest.mark.parametrize("name", TABLES)
def test_a_table_compiles_and_fits_an_a4_page(name, compile_latex):
    assert compile_latex([latex_table(TABLES[name], SENTENCE, name)]) == []
