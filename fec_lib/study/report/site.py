"""Executed notebooks and their index as HTML pages that need no script and no network."""

import html
import re
from collections.abc import Callable, Mapping, Sequence
from itertools import count
from pathlib import Path
from typing import Any
from urllib.parse import quote, unquote

import jinja2
from pygments import highlight
from pygments.formatters import HtmlFormatter
from pygments.lexers.python import PythonLexer

from fec_lib.study.report import markup, verdicts
from fec_lib.study.report.papers import PAPERS
from fec_lib.study.report.records import OVERVIEW, Record, main_page

Reader = Callable[[str], bytes | None]  # a file of the report by its place, or None if it is not there

_FORMATS = {".csv": "CSV", ".tex": "LaTeX", ".png": "PNG", ".pdf": "PDF", ".jpg": "JPEG"}
_TEMPLATES = jinja2.Environment(
    loader=jinja2.FileSystemLoader(Path(__file__).parent / "templates"),
    autoescape=True,
    trim_blocks=True,
    lstrip_blocks=True,
    undefined=jinja2.StrictUndefined,
)
_TEMPLATES.filters["table"] = markup.html_table


def cells_html(cells: Sequence[Any], short_names: Mapping[str, str]) -> str:
    """Prose and outputs, with the code folded. Each local path in `short_names` gives way to its name.

    Cells that only set the notebook up go to the end, so that the page opens with what it has to say.
    """
    parts, setup = [], []
    for cell in cells:
        tags = cell["metadata"].get("tags", [])
        if cell["cell_type"] == "markdown":
            parts.append(markup.prose(cell["source"]))
        elif cell["cell_type"] == "code" and "injected-parameters" not in tags:
            code = highlight(cell["source"], PythonLexer(), HtmlFormatter())
            if "parameters" in tags or _only_imports(cell["source"]):
                setup.append(code)
            else:
                parts.append(
                    f'<details class="code"{" open" * ("open" in tags)}><summary>Code</summary>{code}</details>'
                )
            parts.extend(_output_html(output) for output in cell["outputs"] if not says_where_saved(output))
    parts.append(f'<details class="code"><summary>Imports and default parameters</summary>{"".join(setup)}</details>')
    body = "\n".join(parts)
    for path, name in short_names.items():
        body = html.escape(name).join(re.split(rf"(?<![\w+/<]){re.escape(html.escape(path))}", body))
    return body


def _only_imports(source: str) -> bool:
    return all(re.match(r"from |import |\s|\)|$", line) for line in source.splitlines())


def says_where_saved(output: Mapping[str, Any]) -> bool:
    """Whether this is a page's last line, which helps in JupyterLab but names a path of one machine."""
    return output.get("data", {}).get("text/html", "").startswith('<p class="saved-in">')


def _output_html(output: Mapping[str, Any]) -> str:
    data = output.get("data", {})
    if "application/vnd.jupyter.widget-view+json" in data:
        return "<blockquote><p>These controls need a live notebook: open this one in JupyterLab.</p></blockquote>"
    if "text/html" in data:
        return data["text/html"]
    if "text/markdown" in data:
        return markup.prose(data["text/markdown"])
    for kind in ("image/png", "image/jpeg"):
        if kind in data:
            return f'<figure><img src="data:{kind};base64,{data[kind]}" alt="A figure"></figure>'
    text = output["text"] if output.get("name") == "stdout" else data.get("text/plain")
    return f"<pre>{html.escape(text)}</pre>" if text else ""


def title_of(body: str) -> str:
    found = re.search(r"<h1>(.*?)</h1>", body)
    return html.unescape(re.sub(r"<.*?>", "", found[1])) if found else ""


def page_html(body: str, page: Record, run: Record, runs: Mapping[str, Record]) -> str:
    """One notebook's page, between the previous and the next. The index stands before the first and after the last."""
    sources = [*reversed(list(runs.values())), run] if run["name"] == OVERVIEW else [run]
    links = {
        f"{other['notebook']}.ipynb": f"../{quote(one['name'])}/{quote(other['notebook'])}.html"
        for one in sources
        for other in one["pages"]
    }
    index = ("Index", "../index.html")
    order = [index, *((other["title"], f"{quote(other['notebook'])}.html") for other in run["pages"]), index]
    place = 1 + run["pages"].index(page)
    return _render(
        "page.html", body=_linked(body, page, links), page=page, run=run, around=order[place - 1 : place + 2 : 2]
    )


def lone_page_html(body: str, page: Record, run: Record) -> str:
    """The page of a notebook that is a whole report."""
    return _render("page.html", body=_linked(body, page, {}), page=page, run=run, around=[])


def _linked(body: str, page: Record, notebooks: Mapping[str, str]) -> str:
    """A link to a notebook leads to its page, and one to a file that the report lacks becomes text."""
    files = {*page["files"], *page["results"]}
    folders = {str(parent) for file in files for parent in Path(file).parents} - {"."}

    def relink(link: re.Match[str]) -> str:
        target = unquote(html.unescape(link[1]))
        if target.rstrip("/") in files | folders:
            return link[0]
        notebook = notebooks.get(Path(target).name)
        return f'<a href="{notebook}">{link[2]}</a>' if notebook else link[2]

    return re.sub(r'<a href="(?!https?:|#)([^"]*)">(.*?)</a>', relink, body, flags=re.S)


def index_html(runs: Mapping[str, Record], read: Reader) -> str:
    """The study's index, which opens with the two papers, or a user's, which opens with their own results."""
    results = [run for run in runs.values() if run["name"] != OVERVIEW]
    results.sort(key=lambda run: (run["synthetic"], run["study"] != "scenes", -len(run["pages"]), run["name"]))
    cards = [_card(run, read) for run in results]
    studies = []
    for study, paper in PAPERS.items():
        own = [run for run in results if run["study"] == study]
        if OVERVIEW in runs or verdicts.judged(own) or verdicts.judged(own, ours=True):
            studies.append(
                {
                    "paper": paper,
                    "picture": next((card["picture"] for card in cards if card["run"] in own and card["picture"]), ""),
                    "verdict": f"{verdicts.verdict_sentence(own)} {verdicts.key_figure(own)}",
                    "claims": verdicts.verdict_rows(own),
                    "hypotheses": verdicts.verdict_rows(own, ours=True),
                }
            )
    for card in cards:
        card["repeated"] = OVERVIEW in runs and any(card["picture"] == study["picture"] for study in studies)
    return _render("index.html", overview=runs.get(OVERVIEW), studies=studies, cards=cards)


def _card(run: Record, read: Reader) -> Record:
    """One data set's result: its answer, its picture, the warnings about it and its files."""

    def is_there(place: str) -> bool:
        return read(f"{run['name']}/{place}") is not None

    picture = ""
    for figure in (figure for page in run["pages"] for figure in page["figures"].values() if figure["picture"]):
        if content := read(f"{run['name']}/{figure['file']}"):
            picture = markup.html_figure(
                content, figure["caption"], [f"{run['name']}/{figure['file']}"], figure["photos"]
            )
    warnings = [*run["warnings"], *(warning for page in run["pages"] for warning in page["warnings"])]
    return {
        "run": run,
        "main": main_page(run),
        "picture": picture,
        "warnings": list(dict.fromkeys(warnings)),
        "results": [place for page in run["pages"] for place in page["results"] if is_there(place)],
    }


def _render(template: str, **values: Any) -> str:
    light, dark = (
        HtmlFormatter(style=style).get_token_style_defs(".highlight") for style in ("default", "github-dark")
    )
    page = _TEMPLATES.get_template(template).render(light_code=light, dark_code=dark, **values)
    numbers = count(1)

    def download(found: re.Match[str]) -> str:
        return f' <a class="download" href="{found[1]}" download>{_FORMATS[Path(found[1]).suffix]}</a>'

    def zoomable(image: re.Match[str]) -> str:
        name = f"figure-{next(numbers)}"
        opener = f'<a href="#{name}" title="Open at full size">{image[0]}</a>'
        return f'<div class="zoom" id="{name}">{opener}<a class="close" href="#closed">Close</a></div>'

    page = re.sub(r'<span data-download="([^"]+)"></span>', download, page)
    return re.sub(r"<img [^>]*>", zoomable, page)
