"""RESULTS.md: a replication article whose every figure comes from the records of finished runs."""

import html
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any
from urllib.parse import quote

import jinja2

from fec_lib.errors import InputError
from fec_lib.files import as_bytes, read_json
from fec_lib.study.report import markup, verdicts
from fec_lib.study.report.markup import Table, markdown_table, markdown_text
from fec_lib.study.report.papers import PAPERS
from fec_lib.study.report.records import OVERVIEW, Record, read_runs

_TEMPLATES = jinja2.Environment(
    loader=jinja2.FileSystemLoader(Path(__file__).parent / "templates"),
    trim_blocks=True,
    lstrip_blocks=True,
    keep_trailing_newline=True,
    undefined=jinja2.StrictUndefined,
)
_TEMPLATES.filters["text"] = markdown_text


def article_files(run_folder: Path) -> dict[str, bytes]:
    """RESULTS.md with its tables and plots, by their places. Nothing is computed."""
    results = run_folder / "results"
    runs = [run for run in read_runs(results).values() if run["name"] != OVERVIEW and not run["synthetic"]]
    if not runs:
        raise InputError(f"{results} holds no finished run; give the data's folder, as in make results DATA=...")
    record = run_folder / "benchmark" / "records" / "benchmark.json"
    benchmark = read_json(record) if record.exists() else None
    if benchmark and (benchmark["synthetic"] or not benchmark["answer"]):
        benchmark = None
    article = _Article(results, runs, benchmark)
    text = _TEMPLATES.get_template("RESULTS.md").render(
        article=article, runs=runs, benchmark=benchmark, papers=PAPERS, verdicts=verdicts
    )
    return article.files | {"RESULTS.md": as_bytes(re.sub(r"\n{3,}", "\n\n", text))}


class _Article:
    """What the template calls. Each table or plot that it asks for is added to `files`."""

    def __init__(self, results: Path, runs: Sequence[Record], benchmark: Record | None) -> None:
        self.files: dict[str, bytes] = {}
        self._results, self._runs, self._benchmark = results, runs, benchmark

    def runs_of(self, study: str) -> list[Record]:
        return [run for run in self._runs if run["study"] == study]

    def claims(self, study: str) -> str:
        rows = verdicts.verdict_rows(self.runs_of(study))
        return markdown_table(rows) if rows[1:] else "The claims were not tested."

    def hypotheses(self) -> str:
        rows = verdicts.verdict_rows(self._runs, ours=True)
        return markdown_table(rows) if rows[1:] else "None was tested."

    def evidence(self) -> str:
        return self._csv("claims", verdicts.claim_rows(page for run in self._runs for page in run["pages"]))

    def side_by_side(self, study: str, name: str, column: str, caption: str) -> str:
        """One column of a kind of table, with the data sets next to each other."""
        tables = self._kind(study, name)
        if not tables:
            return ""
        values: dict[tuple[str, str], Any] = {}
        for dataset, table in tables.items():
            header, *body = table["rows"]
            values |= {(row[0], dataset): row[header.index(column)] for row in body}
        methods = dict.fromkeys(method for method, _ in values)
        body = [[method, *(values.get((method, dataset)) for dataset in tables)] for method in methods]
        return f"{caption} ({self._stacked(study, name)})\n\n{markdown_table([[header[0], *tables], *body])}"

    def table(self, study: str, name: str, dataset: str = "") -> str:
        """A kind of table, under its own caption, for the named data set or else the first."""
        tables = self._kind(study, name)
        if not tables:
            return ""
        table = tables.get(dataset, next(iter(tables.values())))
        return f"{markdown_text(table['caption'])} ({self._stacked(study, name)})\n\n{markdown_table(table['rows'])}"

    def other_tables(self) -> str:
        """Links to the kinds of headline table that have not been shown."""
        pages = [(run["study"], page) for run in self._runs for page in run["pages"]]
        kinds = dict.fromkeys(
            (study, name) for study, page in pages for name, table in page["tables"].items() if table["headline"]
        )
        links = [self._stacked(study, name) for study, name in kinds if f"tables/{study}_{name}.csv" not in self.files]
        return f"Further tables: {', '.join(links)}." if links else ""

    def plot(self, study: str, name: str) -> str:
        """The headline plot of that name, from the first data set that has one."""
        for run in self.runs_of(study):
            for figure in filter(None, (page["figures"].get(name) for page in run["pages"])):
                if figure["headline"]:
                    place = f"plots/{study}_{name}.png"
                    self.files[place] = (self._results / run["name"] / figure["file"]).read_bytes()
                    return (
                        f"![{name}]({quote(place)})\n\n{markdown_text(run['name'])}: {markdown_text(figure['caption'])}"
                    )
        return ""

    def measured(self, name: str, rows: Sequence[str] | None = None) -> str:
        """A table of the benchmark. `rows` names those to show, if not all."""
        table = self._benchmark["tables"].get(name) if self._benchmark else None
        if not table:
            return ""
        header, *body = table["rows"]
        shown = [row for row in body if rows is None or row[0] in rows]
        sentence = f"{markdown_text(table['caption'])} ({self._csv(name, table['rows'])})"
        return f"{sentence}\n\n{markdown_table([header, *shown])}" if shown else sentence

    def machines(self) -> list[str]:
        """The hardware and the versions, once for each different set of them."""
        records = [*self._runs, *filter(None, [self._benchmark])]
        versions = [", ".join(map(" ".join, record["versions"].items())) for record in records]
        return list(
            dict.fromkeys(f"Run on {one['hardware']}, with {listed}." for one, listed in zip(records, versions))
        )

    def plain(self, answer: str) -> str:
        """A page's answer without its markup."""
        return markdown_text(html.unescape(re.sub(r"<[^>]*>", "", answer)))

    def _kind(self, study: str, name: str) -> dict[str, Record]:
        """Each data set's table of that name. A later notebook's replaces an earlier one's."""
        pages = ((run["name"], page) for run in self.runs_of(study) for page in run["pages"])
        return {dataset: page["tables"][name] for dataset, page in pages if page["tables"].get(name, {}).get("rows")}

    def _stacked(self, study: str, name: str) -> str:
        rows: list[dict[str, Any]] = []
        for dataset, table in self._kind(study, name).items():
            header, *body = table["rows"]
            rows += [{"data set": dataset, **dict(zip(header, row))} for row in body]
        columns = list(dict.fromkeys(column for row in rows for column in row))
        return self._csv(f"{study}_{name}", [columns, *([row.get(column) for column in columns] for row in rows)])

    def _csv(self, name: str, rows: Table) -> str:
        self.files[f"tables/{name}.csv"] = as_bytes(markup.csv_table(rows))
        return f"[{markdown_text(name)}.csv](tables/{quote(name)}.csv)"
