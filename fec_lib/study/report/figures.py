"""One look for every figure, and how a figure becomes files."""

import io
from typing import Any

import matplotlib as mpl
from matplotlib.collections import Collection
from matplotlib.figure import Figure
from matplotlib.rcsetup import cycler
from matplotlib.ticker import LogFormatter, LogFormatterMathtext, StrMethodFormatter
from PIL.Image import Image

from fec_lib.fonts import font_families

DPI = 100
PHOTO_DPI = 2 * DPI  # photos have no PDF, so the bitmap itself must be fit for print
_JPEG_QUALITY = 80
_MOST_VECTOR_MARKS = 2000


def use_style() -> None:
    colours = ["#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#6b6b6b", "#7b4fa3"]
    mpl.rcParams["text.parse_math"] = False  # A `$` in a class name is not mathematics.
    mpl.rc("axes", prop_cycle=cycler(color=colours), titlesize=11, axisbelow=True)
    mpl.rc("axes.spines", top=False, right=False)
    mpl.rc("figure", figsize=(8, 4))
    mpl.rc("font", family=font_families())
    mpl.rc("pdf", fonttype=42)


def shows_photos(figure: Figure) -> bool:
    return any(len(image.get_shape()) == 3 for axes in figure.axes for image in axes.images)


def figure_files(figure: Figure, *, photos: bool, stamp: str = "") -> dict[str, bytes]:
    """Photos as JPEG, and anything else as PNG and PDF, by suffix, with `stamp` underneath."""
    _plain_log_ticks(figure)
    for marks in figure.findobj(Collection):
        if max(len(marks.get_offsets()), len(marks.get_paths())) > _MOST_VECTOR_MARKS:  # type: ignore[arg-type]
            marks.set_rasterized(True)
    # Lay the figure out once, where `bbox_inches="tight"` would do so again for each format.
    figure.set_dpi(DPI)
    if engine := figure.get_layout_engine():
        engine.execute(figure)
    figure.set_layout_engine(None)
    for legend in figure.legends:  # Otherwise it would follow the edge of the cropped figure, and meet the stamp.
        anchor = legend.get_bbox_to_anchor().transformed(figure.transFigure.inverted())
        legend.set_bbox_to_anchor(anchor.bounds, figure.transFigure)
    box = figure.get_tightbbox()
    if stamp:
        x, y = (box.x1, box.y0 - 0.03) / figure.get_size_inches()
        label = figure.text(x, y, stamp, ha="right", va="top", color="#9a5b00", fontsize=8)
        box = box.union([box, label.get_window_extent().transformed(figure.dpi_scale_trans.inverted())])
    options: dict[str, dict[str, Any]] = {
        "png": {"dpi": DPI},
        "pdf": {"dpi": DPI, "metadata": {"CreationDate": None}},
    }
    if photos:
        options = {"jpg": {"dpi": PHOTO_DPI, "pil_kwargs": {"quality": _JPEG_QUALITY}}}
    files = {suffix: io.BytesIO() for suffix in options}
    for suffix, file in files.items():
        figure.savefig(file, format=suffix, bbox_inches=box.padded(0.08), **options[suffix])
    return {suffix: file.getvalue() for suffix, file in files.items()}


def jpeg(image: Image) -> bytes:
    file = io.BytesIO()
    image.convert("RGB").save(file, "jpeg", quality=_JPEG_QUALITY)
    return file.getvalue()


def _plain_log_ticks(figure: Figure) -> None:
    """matplotlib labels logarithmic axes with mathematics, which the style has switched off."""
    for axis in (axis for axes in figure.axes for axis in (axes.xaxis, axes.yaxis)):
        if isinstance(axis.get_major_formatter(), LogFormatterMathtext):
            axis.set_major_formatter(StrMethodFormatter("{x:,.10g}"))
        if isinstance(axis.get_minor_formatter(), LogFormatterMathtext):
            axis.set_minor_formatter(_PlainMinorTicks())


class _PlainMinorTicks(LogFormatter):
    def __call__(self, x: float, pos: int | None = None) -> str:
        return super().__call__(x, pos) and f"{x:,.10g}"
