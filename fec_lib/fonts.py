"""Fonts for users' text in figures."""

from functools import cache

from matplotlib.font_manager import fontManager

# For letters that matplotlib's own font lacks, such as Chinese: the usual fonts of Linux, macOS and Windows.
_FALLBACKS = (
    *("Noto Sans CJK SC", "Noto Sans CJK JP", "WenQuanYi Zen Hei", "WenQuanYi Micro Hei", "Droid Sans Fallback"),
    *("PingFang SC", "Hiragino Sans GB", "Arial Unicode MS", "Microsoft YaHei", "Yu Gothic", "Malgun Gothic"),
)


@cache
def font_families() -> list[str]:
    """matplotlib's own font, then the installed ones that it tries in turn for each letter that is missing."""
    installed = set(fontManager.get_font_names())
    return ["DejaVu Sans", *(font for font in _FALLBACKS if font in installed)]
