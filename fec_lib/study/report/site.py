"""Executed notebooks and their index as HTML pages that need no script and no network."""

import html
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any
from urllib.parse import quote

import jinja2
from pygments import highlight
from pygments.formatters import HtmlFormatter
from pygments.lexers.python import PythonLexer

from fec_lib.study.report import markup
from fec_lib.study.report.records import Record, dataset_rows
from fec_lib.study.report.verdicts import verdict_rows, verdict_sentence
from fec_lib.study.running.plan import MAIN_NOTEBOOK, OVERVIEW

_TEMPLATES = jinja2.Environment(
    loader=jinja2.FileSystemLoader(Path(__file__).parent / "templates"),
    autoescape=True,
    trim_blocks=True,
    lstrip_blocks=True,
    undefined=jinja2.StrictUndefined,
)
_TEMPLATES.filters["table"] = markup.html_table


def cells_html(cells: Sequence[Any], short_names: Mapping[str, str]) -> str:
    """Prose and outputs, with the code folded. Each local path in `short_names` gives way to its name."""
    parts = []
    for cell in cells:
        tags = cell["metadata"].get("tags", [])
        if cell["cell_type"] == "markdown":
            parts.append(markup.prose(cell["source"]))
        elif cell["cell_type"] == "code" and "injected-parameters" not in tags:
            label = "Default parameters" if "parameters" in tags else "Code"
            code, state = highlight(cell["source"], PythonLexer(), HtmlFormatter()), " open" if "open" in tags else ""
            parts.append(f'<details class="code"{state}><summary>{label}</summary>{code}</details>')
            parts.extend(map(_output_html, cell["outputs"]))
    body = "\n".join(parts)
    for path, name in short_names.items():
        body = html.escape(name).join(re.split(rf"(?<![\w+/<]){re.escape(html.escape(path))}", body))
    return body


def _output_html(output: Mapping[str, Any]) -> str:
    data = output.get("data", {})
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
    """One notebook's page. A link to another notebook leads to its page, and one with no page becomes text."""
    sources = [*reversed(list(runs.values())), run] if run["name"] == OVERVIEW else [run]
    targets = {other["notebook"]: f"../{quote(one['name'])}/" for one in sources for other in one["pages"]}

    def relink(link: re.Match[str]) -> str:
        stem = Path(html.unescape(link[1])).stem
        return f'<a href="{targets[stem]}{quote(stem)}.html">{link[2]}</a>' if stem in targets else link[2]

    body = re.sub(r'<a href="(?!https?:|#)([^"]*)">(.*?)</a>', relink, body, flags=re.S)
    stages = [["step", "seconds", "from the cache"]]
    stages += [[stage["step"], stage["seconds"], "yes" if stage["cached"] else "no"] for stage in page["stages"]]
    code_style = HtmlFormatter().get_style_defs(".highlight")
    return _TEMPLATES.get_template("page.html").render(
        body=body, page=page, run=run, stages=stages, code_style=code_style
    )


def index_html(runs: Mapping[str, Record]) -> str:
    """The verdict, then every data set's pages. Real data comes before synthetic."""
    studies = [run for run in runs.values() if run["name"] != OVERVIEW]
    studies.sort(key=lambda run: (run["synthetic"], run["study"] != "scenes", run["name"]))
    headlines = [
        (run, page)
        for run in studies
        for page in run["pages"]
        if page["notebook"].startswith(MAIN_NOTEBOOK[run["study"]]) and page["answer"]
    ]
    verdicts = [verdict_rows([run for run in studies if run["study"] == study]) for study in MAIN_NOTEBOOK]
    return _TEMPLATES.get_template("index.html").render(
        runs=studies,
        overview=runs.get(OVERVIEW),
        headlines=headlines,
        sentence=verdict_sentence(studies),
        verdicts=[rows for rows in verdicts if rows[1:]],
        datasets=dataset_rows(studies),
    )
