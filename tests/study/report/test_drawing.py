from functools import partial

import pytest
from matplotlib.figure import Figure

from fec_lib.errors import FecError
from fec_lib.study.report.drawing import Drawer
from fec_lib.study.report.figures import figure_files, use_style


@pytest.fixture
def drawer():
    drawer = Drawer()
    yield drawer
    with drawer._process:
        drawer._process.kill()


def chart(title):
    figure = Figure(layout="constrained")
    figure.add_subplot(title=title, yscale="log").plot(["few", "some", "many"], [1, 30, 200])
    return partial(figure_files, figure, photos=False, stamp="Synthetic")


def test_each_chart_comes_back_as_it_would_be_drawn_here(drawer):
    use_style()
    found = {}
    for title in ("$1 and $2", "b", "c"):
        drawer.submit(chart(title), partial(found.__setitem__, title))
    drawer._waiting[0][1].result()  # so that one is surely drawn over there
    drawer.finish()
    assert {title: files["png"] for title, files in found.items()} == {t: chart(t)()["png"] for t in found}
    assert len(found) == 3 and all(files["pdf"].startswith(b"%PDF") for files in found.values())


def test_an_error_over_there_is_raised_here_and_so_is_a_death(drawer):
    for draw, error in ((lambda: 1 / 0, ZeroDivisionError), (lambda: __import__("os")._exit(1), FecError)):
        drawer.submit(draw, print)
        drawer._waiting[0][1].exception()
        with pytest.raises(error):
            drawer.finish()
