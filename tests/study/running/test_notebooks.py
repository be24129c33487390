from typing import Literal

import nbformat
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fec_lib import InputError
from fec_lib.files import read_json
from fec_lib.study.commands.cli import main
from fec_lib.study.running.notebooks import NOTEBOOKS, Parameter, declared_parameters


def test_parameters_are_typed_by_annotation_or_default(tmp_path):
    source = 'a: int | None = None\nb = 0.5  # a comment\nc: Literal["x", "y"] = "x"\nd: str = ""'
    cells = [nbformat.v4.new_code_cell(source, metadata={"tags": ["parameters"]}), nbformat.v4.new_code_cell("e = 1")]
    nbformat.write(nbformat.v4.new_notebook(cells=cells), tmp_path / "n.ipynb")
    expected = {"a": (int, None), "b": (float, 0.5), "c": (Literal["x", "y"], "x"), "d": (str, "")}
    assert declared_parameters(tmp_path / "n.ipynb") == expected


@given(st.booleans() | st.integers(-(2**62), 2**62) | st.floats(allow_nan=False, allow_infinity=False) | st.text())
def test_a_typed_value_survives_the_command_line(value):
    parsed = Parameter(type(value), value).parse("name", str(value))
    assert parsed == value and type(parsed) is type(value)


@given(st.sampled_from([bool, int, float]), st.text() | st.sampled_from(["nan", "inf", "1e999", "1.5", "9" * 400]))
def test_any_text_is_parsed_or_refused_by_name(kind, text):
    try:
        assert type(Parameter(kind, kind()).parse("name", text)) is kind
    except InputError as error:
        assert str(error).startswith("name must be") and "\n" not in str(error)


def test_a_damaged_notebook_is_named(tmp_path):
    (tmp_path / "n.ipynb").write_text("{")
    with pytest.raises(InputError, match=r"n\.ipynb"):
        declared_parameters(tmp_path / "n.ipynb")


def test_init_copies_the_notebooks_and_spares_edits(tmp_path):
    assert main(["init", str(tmp_path)]) == 0
    assert (tmp_path / "summary.ipynb").read_bytes() == (NOTEBOOKS / "summary.ipynb").read_bytes()
    (tmp_path / "summary.ipynb").write_text("edited")
    assert main(["init", str(tmp_path)]) == 1
    assert (tmp_path / "summary.ipynb").read_text() == "edited"


def test_notebooks_are_stored_without_outputs():
    assert not [path for path in NOTEBOOKS.rglob("*.ipynb") if any(c.get("outputs") for c in read_json(path)["cells"])]
