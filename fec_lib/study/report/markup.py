"""Prose and tables as HTML, Markdown and CSV. In each of them, a user's text stays text."""

import base64
import csv
import html
import io
import re
from collections.abc import Iterable, Mapping, Sequence
from numbers import Integral, Real
from string import Formatter
from typing import Any
from urllib.parse import quote

from latex2mathml.converter import convert
from markdown_it import MarkdownIt
from mdit_py_plugins.dollarmath import dollarmath_plugin

from fec_lib.files import as_bytes

Table = Sequence[Sequence[Any]]  # A header, then the body. None is a missing value.

_MARKDOWN = MarkdownIt("commonmark").enable("table")
_MARKDOWN.use(
    dollarmath_plugin,
    double_inline=True,
    renderer=lambda tex, options: convert(tex, display="block" if options["display_mode"] else "inline"),
)
_MARKDOWN.add_render_rule("table_open", lambda *_: '<div class="table"><table>')
_MARKDOWN.add_render_rule("table_close", lambda *_: "</table></div>")
_LONG_CELL = 40  # letters; such a cell keeps some width on a phone, and its table scrolls
VERDICT_STYLES = {"holds": "holds", "fails": "fails", "depends": "depends", "cannot tell": "unsure"}


def html_text(value: object) -> str:
    # The spans stop JupyterLab's MathJax from pairing dollars and brackets.
    return re.sub(r"[$\\]", r"<span>\g<0></span>", html.escape(str(value)))


def markdown_text(value: object) -> str:
    return re.sub(
        r"[\\`*\[\]<>|$&~#]|\b_+|_+\b", lambda found: "\\" + "\\".join(found[0]), " ".join(str(value).split())
    )


def csv_text(text: str) -> str:
    """A leading apostrophe keeps a spreadsheet from running the text as a formula."""
    return "'" + text if re.match(r"\s*[=+\-@]|[\t\r]", text) and not re.fullmatch(r"[+-][\d.]+", text) else text


def prose(template: str, **values: Any) -> str:
    """Markdown as HTML, with TeX as MathML. Values fill `str.format` fields once the Markdown has been read."""
    if not values:
        return _MARKDOWN.render(template)
    filled: list[str] = []

    class Placeholders(Formatter):
        def format_field(self, value: Any, format_spec: str) -> str:
            filled.append(html_text(_without_minus_zero(format(value, format_spec), value)))
            return f"FECVALUE{len(filled) - 1}X"

    page = _MARKDOWN.render(Placeholders().format(template, **values))
    return re.sub(r"FECVALUE(\d+)X", lambda found: filled[int(found[1])], page)


def _without_minus_zero(text: str, value: Any) -> str:
    return text[1:] if _is_number(value) and re.fullmatch(r"-[0.]+%?", text) else text


def shown(column: Sequence[Any]) -> list[str]:
    """Cells for reading. Their numbers get the same decimals: enough for three figures of each, but at most three.

    >>> shown([86.875, -0.01, 2.0, 12345, None, "NA"]), shown([90.625, 8.0])
    (['86.88', '-0.01', '2.00', '12,345', '', 'NA'], ['90.6', '8.0'])
    """
    fractions = [value for value in column if _is_number(value) and not isinstance(value, Integral)]
    rounded = (f"{value:.1f}" if abs(value) >= 10 else f"{float(f'{value:.3g}'):.3f}" for value in fractions)
    decimals = max((len(text.rstrip("0").partition(".")[2]) for text in rounded), default=0)

    def cell(value: Any) -> str:
        if _is_number(value):
            return f"{value:z,.{0 if isinstance(value, Integral) else decimals}f}"
        return "" if value is None else str(value)

    return list(map(cell, column))


def texts(rows: Table) -> list[tuple[str, ...]]:
    return list(zip(*map(shown, zip(*rows))))


def _is_number(value: Any) -> bool:
    return isinstance(value, Real) and not isinstance(value, bool)


def numeric_columns(rows: Table) -> list[bool]:
    return [any(map(_is_number, column[1:])) for column in zip(*rows)]


def html_table(rows: Table, caption: str = "", files: Sequence[str] = ()) -> str:
    numeric, (header, *body) = numeric_columns(rows), texts(rows)

    def line(row: Sequence[str], tag: str) -> str:
        cells = ""
        for value, right in zip(row, numeric):
            style = "number" if right else "long" if len(value) > _LONG_CELL else VERDICT_STYLES.get(value)
            cells += (f'<{tag} class="{style}">' if style else f"<{tag}>") + f"{html_text(value)}</{tag}>"
        return f"<tr>{cells}</tr>\n"

    lines = "".join(line(row, "td") for row in body)
    table = f'<div class="table"><table><thead>{line(header, "th")}</thead><tbody>{lines}</tbody></table></div>'
    return f"<figure>{_caption(caption, files)}{table}</figure>" if caption else table


def html_figure(bitmap: bytes, caption: str, files: Sequence[str] = (), photos: bool = False) -> str:
    """A PNG plot, or a JPEG of photos. That has twice the pixels, for print, and is shown at half its size."""
    kind = "photos" if photos else "plot"
    return f'<figure class="{kind}">{_image(bitmap, caption, photos)}{_caption(caption, files)}</figure>'


def html_gallery(groups: Mapping[str, Sequence[tuple[bytes, str]]], caption: str) -> str:
    """Groups of small JPEGs with a few words each. Only the first group starts unfolded."""
    sections: list[str] = []
    for title, pictures in groups.items():
        cards = "".join(
            f"<div>{_image(jpeg, words, True)}<small>{html_text(words)}</small></div>" for jpeg, words in pictures
        )
        grid = f'<div class="gallery" style="display: flex; flex-wrap: wrap; gap: .5rem 1rem">{cards}</div>'
        sections.append(f"<details{'' if sections else ' open'}><summary>{html_text(title)}</summary>{grid}</details>")
    return f'<figure class="photos">{_caption(caption, [])}{"".join(sections)}</figure>'


def _image(bitmap: bytes, words: str, photos: bool) -> str:
    from PIL import Image

    source = f"data:image/{'jpeg' if photos else 'png'};base64,{base64.b64encode(bitmap).decode()}"
    width = Image.open(io.BytesIO(bitmap)).width // (2 if photos else 1)
    return f'<img src="{source}" alt="{html.escape(words)}" width="{width}" style="display: block; max-width: 100%">'


def html_claims(claims: Mapping[str, Mapping[str, Any]], caption: str, files: Sequence[str] = ()) -> str:
    """Each claim's record as a card: its verdict, the paper's words, and a table of its checks."""
    cards = []
    for statement, claim in claims.items():
        verdict = f'<span class="{VERDICT_STYLES.get(claim["verdict"], "unsure")}">{claim["verdict"]}</span>'
        depends = f" ({html_text(claim['depends'])})" if claim["depends"] else ""
        columns = {"reading": "reading", "measure": "measure", "measured": "found (95% interval)", "rule": "needed"}
        keys = [key for key in columns if any(check[key] for check in claim["checks"])]
        rows = [[columns[key] for key in keys], *([check[key] for key in keys] for check in claim["checks"])]
        cards.append(
            f'<div class="claim"><p><strong>{html_text(statement)}</strong>: {verdict}{depends}</p>'
            f"<p><em>{html_text(claim['source'] or 'Our own hypothesis')}</em> · {html_text(claim['experiment'])}</p>"
            f"{html_table(rows)}</div>"
        )
    return f"<figure>{_caption(caption, files)}{''.join(cards)}</figure>"


def _caption(caption: str, files: Sequence[str]) -> str:
    """A report's page turns the empty spans into links. In JupyterLab they would lead nowhere."""
    downloads = "".join(f'<span data-download="{quote(as_bytes(file))}"></span>' for file in files)
    return f"<figcaption>{html_text(caption)}{downloads}</figcaption>"


def markdown_table(rows: Table) -> str:
    header, *body = (list(map(markdown_text, row)) for row in texts(rows))
    rule = ["---:" if right else "---" for right in numeric_columns(rows)]
    return "".join(f"| {' | '.join(row)} |\n" for row in (header, rule, *body))


def csv_table(rows: Iterable[Sequence[Any]]) -> str:
    """Only an empty field is a missing value: `NA` is a name."""

    def field(value: Any) -> Any:
        return csv_text(value) if isinstance(value, str) else f"{value:.10g}" if isinstance(value, float) else value

    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows([field(value) for value in row] for row in rows)
    return text.getvalue()
