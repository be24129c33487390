from io import BytesIO

import numpy as np
import pandas as pd
import pytest
from PIL import Image

from fec_lib.fonts import font_families
from fec_lib.scenes import crops
from fec_lib.scenes.plots import charts, sheets


@pytest.mark.parametrize("box", [(0.5, 0.25, 0.75, 0.75), (0.9, 0, 1, 0.2), (0.3, 0.4, 0.35, 0.5)])
def test_a_crop_shows_its_box_unfaded(box):
    pixels, box = np.zeros((100, 200, 3), np.uint8), np.array(box)
    left, top, right, bottom = np.rint(box * [200, 100, 200, 100]).astype(int)
    pixels[top:bottom, left:right, 0] = 255

    def red(image):
        return (np.abs(np.asarray(image) - np.array([255, 0, 0])).max(2) < 60).mean()

    assert red(crops.crop(pixels, box)) > 0.8
    assert red(crops.in_context(pixels, box)) == pytest.approx(1 if bottom - top == 50 else 0.22, abs=0.04)


def test_a_box_follows_its_photo_onto_the_mount():
    mount = np.asarray(crops.framed(np.zeros((200, 100), np.uint8), 60, [np.array([0, 0.5, 0.5, 1])], ["red"]))
    rows, columns = np.nonzero((mount == [255, 0, 0]).all(2))
    assert [columns.min(), rows.min(), columns.max(), rows.max()] == pytest.approx([50, 60, 80, 120], abs=1)


def test_hog_strokes_run_along_the_edges():
    y, x = np.indices((72, 72))
    stripes = Image.fromarray((127 + 100 * np.sin((x - y) / 3)).astype(np.uint8)).convert("RGB")
    cell = np.asarray(sheets.hog_picture([stripes], 3, 48).convert("L"))[32:64, 32:64]
    assert np.trace(cell) > 2 * np.trace(cell[::-1])


def test_charts_of_very_many_classes_keep_the_hardest():
    names = [f"class {i}" for i in range(300)]
    counts = pd.DataFrame(5 * np.eye(300, dtype=int), names, names)
    counts.iloc[299, 0] = 20
    right = pd.DataFrame({"paper": 100 * np.diag(counts) / counts.sum(axis=1)})
    for figure in (charts.confusion(counts), charts.per_class(right)):
        shown = [label.get_text() for label in figure.axes[0].get_yticklabels()]
        assert len(shown) == charts.MOST_CLASSES and "class 299" in shown and figure.get_figheight() < 15


@pytest.mark.parametrize("dpi", [200, 70])
def test_a_sheet_is_drawn_as_matplotlib_would_draw_it(dpi):
    ramp = Image.linear_gradient("L").convert("RGB")
    figure = sheets.sheet([sheets.Strip("", [sheets.Thumbnail(ramp), sheets.Thumbnail(ramp.rotate(90))])])
    (axes,) = figure.axes
    (canvas,) = axes.images
    ours = drawn(figure, dpi)
    axes.imshow(canvas.get_array(), extent=canvas.get_extent(), aspect="auto")
    assert np.abs(ours - drawn(figure, dpi)).mean() < 1.5 < ours.std()


def test_chinese_names_get_real_letters():
    if len(font_families()) == 1:
        pytest.skip("needs a Chinese font")
    one, other = (drawn(sheets.sheet([sheets.Strip(name, [])])) for name in ("港口", "厨房"))
    assert (one != other).any()  # two missing letters would be the same boxes


def drawn(figure, dpi=100):
    file = BytesIO()
    figure.savefig(file, dpi=dpi)
    return np.asarray(Image.open(file), float)
