"""Tables for a paper. Each has a label, and fits the text block of an A4 page."""

import re

from fec_lib.study.report.markup import Table, numeric_columns, texts

_ESCAPES = str.maketrans(
    {sign: "\\" + sign for sign in "&%$#_{}"}
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "|": r"\textbar{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "[": "{[}", "*": "{*}", "\n": " "}
    | {"σ": r"$\sigma$", "β": r"$\beta$", "−": "$-$", "≥": r"$\geq$", "≤": r"$\leq$", "≈": r"$\approx$"}
)
_TEXT_WIDTH = 345  # points: the article class on A4, the narrowest block in common use
_LETTER = 4.9  # points for a letter or digit of \footnotesize, with some room for wide ones
_GAP = 6  # points between columns
_LONGEST_WORD = 14  # letters; a longer word may break anywhere
_LONGEST_UNWRAPPED = 34  # letters
_LINES_ON_A_PAGE = 48
_MOST_FLOATS = 10  # LaTeX can hold only a few dozen tables that wait for a place


def latex_text(value: object) -> str:
    return str(value).translate(_ESCAPES)


def latex_table(rows: Table, caption: str, label: str) -> str:
    """A `table` for the booktabs package, labelled `tab:<label>`.

    Text wraps. A table that is still too wide, or too long for a page, goes on in further tables that repeat its
    first column and its header.
    """
    cells, numeric = texts(rows), numeric_columns(rows)
    columns = list(zip(*cells))
    narrowest = [_narrowest(column, is_number) for column, is_number in zip(columns, numeric)]
    label = "tab:" + re.sub(r"[^A-Za-z0-9]+", "-", label).strip("-")
    tables: list[str] = []
    for group in _column_groups(narrowest):
        widths = _widths([narrowest[i] for i in group], [_widest(columns[i]) for i in group])
        header, *body = ([row[i] for i in group] for row in cells)
        for page in _pages(body, widths):
            title = f"{caption} (Continued.)" if tables else caption
            name = f"{label}-{len(tables) + 1}" if tables else label
            tables.append(_table([header, *page], widths, [numeric[i] for i in group], title, name))
    return ("\\clearpage\n" if len(tables) > _MOST_FLOATS else "\n").join(tables)


def _narrowest(column: tuple[str, ...], is_number: bool) -> float:
    """Points for the longest word. A number never breaks."""
    words = [min(len(word), _LONGEST_WORD) for cell in column for word in cell.split()]
    numbers = [len(cell) for cell in column[1:] if is_number]
    return _LETTER * (1 + max([1, *words, *numbers]))


def _widest(column: tuple[str, ...]) -> float:
    return _LETTER * (1 + max(map(len, column)))


def _column_groups(narrowest: list[float]) -> list[list[int]]:
    groups = [[0]]
    for column in range(1, len(narrowest)):
        if sum(narrowest[i] + _GAP for i in [*groups[-1], column]) > _TEXT_WIDTH and len(groups[-1]) > 1:
            groups.append([0])
        groups[-1].append(column)
    return groups if narrowest else []


def _widths(narrowest: list[float], widest: list[float]) -> list[float]:
    """Share the room that is left among the columns that would wrap."""
    spare = _TEXT_WIDTH - sum(narrowest) - _GAP * len(narrowest)
    wishes = [max(min(wide, _LETTER * _LONGEST_UNWRAPPED * 3) - narrow, 0) for narrow, wide in zip(narrowest, widest)]
    granted = min(1, max(spare, 0) / (sum(wishes) or 1))
    return [narrow + granted * wish for narrow, wish in zip(narrowest, wishes)]


def _pages(body: list[list[str]], widths: list[float]) -> list[list[list[str]]]:
    pages: list[list[list[str]]] = [[]]
    used = 0
    for row in body:
        lines = 1 + max(int(len(cell) * _LETTER / width) for cell, width in zip(row, widths))
        if used + lines > _LINES_ON_A_PAGE and pages[-1]:
            pages.append([])
            used = 0
        pages[-1].append(row)
        used += lines
    return pages


def _table(rows: list[list[str]], widths: list[float], numeric: list[bool], caption: str, label: str) -> str:
    def cell(text: str, is_number: bool) -> str:
        return (r"\raggedleft " if is_number else r"\raggedright ") + " ".join(map(_breakable, text.split()))

    header, *body = (" & ".join(map(cell, row, numeric)) + r" \tabularnewline" for row in rows)
    columns = "".join(f"p{{{width:.0f}pt}}" for width in widths)
    lines = [
        r"\begin{table}",
        rf"\centering\footnotesize\setlength{{\tabcolsep}}{{{_GAP / 2:g}pt}}",
        rf"\caption{{{latex_text(caption)}}}",
        rf"\label{{{label}}}",
        rf"\begin{{tabular}}{{@{{}}{columns}@{{}}}}",
        *(r"\toprule", header, r"\midrule", *body, r"\bottomrule"),
        r"\end{tabular}",
        r"\end{table}",
    ]
    return "\n".join(lines) + "\n"


def _breakable(word: str) -> str:
    return r"\allowbreak{}".join(map(latex_text, word)) if len(word) > _LONGEST_WORD else latex_text(word)
