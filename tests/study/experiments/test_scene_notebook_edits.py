"""Real scene notebooks, run cell by cell in this process as a reader would run and edit them."""

import re

import pytest
from PIL import Image

from fec_lib import PartsClassifier
from fec_lib.files import read_json
from fec_lib.study.demo import demo_scenes
from fec_lib.study.running.notebooks import NOTEBOOKS

SMALL = {"photos_per_class": 8, "parts_per_class": 3, "seeds_per_class": 50, "smallest_patch": 100}


@pytest.fixture
def shown(monkeypatch):
    """The HTML that the pages show."""
    shown = []
    monkeypatch.setattr("fec_lib.study.report.page._show", shown.append)
    return shown


def run(name, **parameters):
    """The notebook's variables after all its cells, and those cells."""
    namespace, cells = {}, read_json(NOTEBOOKS / f"scenes/{name}.ipynb")["cells"]
    sources = ["".join(cell["source"]) for cell in cells if cell["cell_type"] == "code"]
    for source in sources:
        exec(source, namespace)
        if source.startswith("begin_parameters"):
            namespace |= SMALL | parameters
    return namespace, sources


def test_the_plain_sieves_are_the_librarys(tmp_path, shown):
    notebook, _ = run("1_select_patches", out=str(tmp_path), recipes="paper", duplicate_distance=14.0)
    assert set(notebook["fates"]) == {0, 1, 2, 3}
    assert (notebook["fates"] == notebook["sieved"].fates).all()


def test_notebook_4_works_a_right_answer_and_then_any_other_photo(tmp_path, shown):
    given = {"recipes": "improved", "example_class": "street", "thumbnails": True}
    notebook, sources = run("4_classify_scenes", out=str(tmp_path), **given)
    assert notebook["truth"] == notebook["scores"].idxmax() == "street"
    assert PartsClassifier.load(tmp_path / "model.npz").plot_parts("street")
    assert len((tmp_path / "tables/answers.csv").read_text().splitlines()) == 1 + len(notebook["dataset"].test)
    gallery = next(html for html in shown if "<details" in html)
    assert all(name in gallery for name in notebook["dataset"].classes) and gallery.count("<img") == 5 * 3

    Image.open(next(demo_scenes().glob("train/kitchen/*"))).crop((0, 0, 90, 150)).save(tmp_path / "mine.png")
    first = next(i for i, source in enumerate(sources) if source.startswith("photo = "))
    for edit, photo in ((repr(str(tmp_path / "mine.png")), tmp_path / "mine.png"), ("2", notebook["dataset"].test[2])):
        before = (tmp_path / "figures/bag_of_one_part.jpg").read_bytes()
        for source in [re.sub("^photo = .*", f"photo = {edit}", sources[first]), *sources[first + 1 : first + 3]]:
            exec(source, notebook)
        classifier = notebook["classifier"]
        assert notebook["photo"] == photo and (tmp_path / "figures/bag_of_one_part.jpg").read_bytes() != before
        assert notebook["scores"].to_numpy() == pytest.approx(classifier.decision_function([photo])[0], abs=1e-2)
        assert notebook["cosines"].max() == pytest.approx(classifier.detect([photo], [notebook["part"]]).score[0], 1e-2)


@pytest.mark.slow
def test_the_browser_opens_a_saved_model(tmp_path, shown):
    run("4_classify_scenes", out=str(tmp_path), recipes="improved", parts_per_class=2)
    notebook, _ = run("browse", out=str(tmp_path), model=str(tmp_path / "model.npz"), example_class="street")
    assert len(notebook["browser"].part_menu.options) == 2 and "part 6 of street" in shown[-2]
