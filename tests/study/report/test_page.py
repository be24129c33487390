import csv
import html
import re

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from fec_lib import InputError
from fec_lib.files import read_json
from fec_lib.study.claims import Claim, beats, paired_interval
from fec_lib.study.report import markup
from fec_lib.study.report.page import Page
from fec_lib.study.report.records import read_all_runs

NAMES = ["a $\\bad{$ b", "<b>", "_under", "=1+1", "NA", "café & 50%"]
awkward_text = st.text("ab1 $\\<>&*_`[](){}|#~!=é", min_size=1).map(lambda text: " ".join(text.split())).filter(bool)


@pytest.fixture(autouse=True)
def own_style():
    with plt.rc_context():
        yield


def visible(page):
    return html.unescape(re.sub(r"<[^>]*>", "", page)).strip()


@given(awkward_text)
def test_values_stay_text_in_prose(text):
    assert visible(markup.prose("*a* {x} and `{x}`, {y:.1f}", x=text, y=1.25)) == f"a {text} and {text}, 1.2"


@given(awkward_text)
def test_values_stay_text_in_markdown_tables(text):
    assert visible(markup.prose(markup.markdown_table([["name"], [text]]))).split("\n")[-1] == text


def test_tex_becomes_mathml():
    assert markup.prose(r"$$\frac{a}{b}$$ and $x^2$").count("<math") == 2


def test_a_table_keeps_names_and_runs_no_formula(tmp_path):
    frame = pd.DataFrame({"score": [-1.5, np.nan, 1, 2, 3, 4]}, index=pd.Index(NAMES, name="class"))
    Page(tmp_path, "1", dataset="d").table(frame, "t", "100% <b>")
    with (tmp_path / "tables/t.csv").open(encoding="utf-8") as file:
        header, *rows = csv.reader(file)
    assert header == ["class", "score"]
    assert [row[0] for row in rows] == [*NAMES[:3], "'=1+1", *NAMES[4:]]
    assert [row[1] for row in rows[:2]] == ["-1.5", ""]
    latex = (tmp_path / "tables/t.tex").read_text("utf-8")
    assert r"a \$\textbackslash{}bad\{\$ b &" in latex and r"café \& 50\%" in latex and r"100\%" in latex


def test_plots_are_png_and_pdf_and_photos_are_jpeg(tmp_path):
    page = Page(tmp_path, "1", dataset="d")
    figure, axes = plt.subplots()
    axes.semilogy(NAMES, 10.0 ** np.arange(6))
    page.figure(figure, "plot", "", headline=True)
    assert "1,000" in [label.get_text() for label in axes.get_yticklabels()]
    figure, axes = plt.subplots()
    axes.imshow(np.zeros((4, 4, 3)))
    page.figure(figure, "photo", "", headline=True)
    assert sorted(path.name for path in (tmp_path / "figures").iterdir()) == ["photo.jpg", "plot.pdf", "plot.png"]
    assert [one["headline"] for one in read_json(tmp_path / "records/1.json")["figures"].values()] == [True, False]


@pytest.mark.parametrize("synthetic", [False, True])
def test_synthetic_data_is_labelled_and_gives_no_verdict(tmp_path, synthetic):
    page = Page(tmp_path, "1", dataset="d", synthetic=synthetic)
    page.claims([Claim("It wins", "seeds", [beats(paired_interval([5, 6, 5]), "gap")])])
    page.figure(plt.subplots()[0], "empty", "")
    verdict = pd.read_csv(tmp_path / "tables/1_claims.csv").verdict[0]
    assert verdict == ("no verdict (synthetic)" if synthetic else "holds")
    assert ("Synthetic data" in (tmp_path / "tables/1_claims.tex").read_text()) == synthetic
    red, _, blue = np.asarray(Image.open(tmp_path / "figures/empty.png").convert("RGB"), int).T
    assert ((red - blue > 50).sum() > 100) == synthetic  # The stamp is the only coloured thing.


def test_by_default_a_page_disturbs_no_report(tmp_path, monkeypatch):
    (tmp_path / "notebooks/scenes").mkdir(parents=True)
    monkeypatch.chdir(tmp_path / "notebooks/scenes")
    assert Page("", "1", dataset="d").folder == tmp_path / "reports/run/interactive/d"


@pytest.fixture
def photos(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for year in ("2019", "2023"):
        (tmp_path / year / "photos").mkdir(parents=True)
    return tmp_path / "2019/photos", tmp_path / "2023/photos"


def save(out, data, text):
    page = Page(out, "4", dataset="photos", data=data, study="scenes")
    with page.file("model.npz") as draft:
        draft.write_text(text)
    page.answer("Done.")
    return page.folder


def test_two_folders_of_one_name_keep_a_model_each_and_are_both_listed(photos, tmp_path):
    first, second, again = save("", photos[0], "old"), save("", photos[1], "2023"), save("", photos[0], "2019")
    assert first == again and [(one / "model.npz").read_text() for one in (first, second)] == ["2019", "2023"]
    assert [run["name"] for run in read_all_runs(tmp_path / "reports/run")] == [
        "photos (by hand)",
        "photos_2 (by hand)",
    ]


def test_a_page_keeps_the_users_file_and_that_of_other_data(photos, tmp_path):
    (tmp_path / "out").mkdir()
    (tmp_path / "out/model.npz").write_text("mine")
    for data, text in [(photos[0], "old"), (photos[0], "2019"), (photos[1], "2023")]:
        save("out", data, text)
    assert [path.read_text() for path in sorted(tmp_path.glob("out/model*"))] == ["mine", "2019", "2023"]


def test_a_page_does_not_become_a_class(photos):
    with pytest.raises(InputError, match="would become a class"):
        save(photos[0] / "out", photos[0], "")
    assert not list(photos[0].iterdir())


def test_a_value_that_rounds_to_zero_has_no_minus():
    assert visible(markup.prose("{a:.2f} {b:.0%} {c:.1f} {d}", a=-0.001, b=-0.001, c=-0.1, d="-0")) == "0.00 0% -0.1 -0"
