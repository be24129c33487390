"""`make results`: every experiment on real data, and RESULTS.md made from the records that they leave."""

import sys
from argparse import Namespace
from collections.abc import Iterable
from contextlib import redirect_stdout
from io import StringIO
from pathlib import Path
from typing import Any
from urllib.parse import quote

from fec_lib.errors import InputError
from fec_lib.files import OutputFolder, read_json
from fec_lib.study.report import markup
from fec_lib.study.report.latex import latex_table
from fec_lib.study.report.markup import markdown_table, markdown_text
from fec_lib.study.report.records import Record, dataset_rows, read_runs
from fec_lib.study.report.verdicts import claim_rows, verdict_rows, verdict_sentence
from fec_lib.study.running import plan, runner

CLAIM_SETS = ("sun16", "landmarks13")  # The scene sets on which the paper's claims are tested, over three splits.
_PEERS = "lidar_peers"


def run(args: Namespace) -> None:
    if args.data:
        run_experiments(args.data, args.peers or args.data.resolve().parent / "peers", args.out / "run")
    print(write_results(args.out))


def run_experiments(data: Path, peers: Path, run_folder: Path) -> None:
    """Run the notebooks on `data/scenes/*` and `data/lidar/*.laz`. What an earlier run finished is not repeated."""
    jobs = []
    for folder in plan.scene_sets_in(data / "scenes"):
        full = folder.name in CLAIM_SETS
        jobs += plan.plan_study("scenes", [folder], {"splits": "3"} if full else {}, full)
    if tiles := plan.tiles_in(data / "lidar"):
        jobs += plan.plan_study("lidar", tiles, {}, full=True)
    if not jobs:
        raise InputError(f"{data} holds neither scenes/<set>/ nor lidar/<tile>.laz")
    for job in jobs:
        runner.run([job], run_folder / "results")
    _compare_with_pdal(data, peers, run_folder / _PEERS)


def _compare_with_pdal(data: Path, peers: Path, out: Path) -> None:
    from benchmarks.lidar_peers import find_pdal, isprs_table, pdal_table
    from fec_lib.study.report.page import Page

    if not ((peers / "pdal_labels.py").exists() and find_pdal() and plan.tiles_in(data / "lidar")):
        print(
            f"The comparison with PDAL is not run: it needs tiles, {peers / 'pdal_labels.py'} and pdal on PATH",
            file=sys.stderr,
        )
        return
    key = [runner.fingerprint(place) for place in (data / "lidar", data / "formats", peers)]
    page = Page(out, _PEERS, dataset=_PEERS)
    with redirect_stdout(StringIO()):  # Outside a notebook, a page prints what it would show.
        table, _ = page.memo("lidar.pdal_table", key, lambda: pdal_table(data, peers))
        page.table(table, "pdal", "Labelling whole tiles, beside PDAL.", headline=True)
        if any(data.glob("formats/samp*.txt")):
            table, _ = page.memo("lidar.isprs_table", key, lambda: isprs_table(data))
            page.table(table, "isprs", "The terrain filter on ISPRS's samples, beside PDAL's SMRF.", headline=True)
        page.answer("Finished.")


def write_results(reports: Path) -> Path:
    """Write RESULTS.md, with its tables and plots, from what lies under `reports/run`. Nothing is computed."""
    results = reports / "run" / "results"
    runs = [run for run in read_runs(results).values() if run["data"] and not run["synthetic"]]
    runs.sort(key=lambda run: run["study"] != "scenes")
    if not runs:
        raise InputError(f"{results} holds no finished run; give the data's folder, as in make results DATA=...")
    document = _Document()
    document.add("# Results", "Written by `make results`; do not edit.", "## The papers' claims")
    document.add(markdown_text(verdict_sentence(runs)))
    for study, title in (("scenes", "Fast Exemplar Clustering"), ("lidar", "Boost-clustering")):
        rows = verdict_rows(run for run in runs if run["study"] == study)
        if rows[1:]:
            document.table(rows, f"{study}_verdicts", f"{title}: the verdict on each data set.")
    document.add("The interval behind each verdict is under [Evidence](#evidence).")
    for run in runs:
        document.add(f"## {'Scenes' if run['study'] == 'scenes' else 'LiDAR'}: {markdown_text(run['name'])}")
        document.headlines(run["pages"], results / run["name"])
    for title, folder in (("LiDAR beside PDAL", _PEERS), ("Benchmark", "benchmark")):
        document.add(f"## {title}")
        records = map(read_json, sorted((reports / "run" / folder).glob("records/*.json")))
        finished = [record for record in records if record["answer"] is not None]
        if not finished:
            document.add("Not run.")
        for record in finished:
            document.headlines([record], reports / "run" / folder, everything=True)
            document.add(markdown_text(f"Measured on {record['hardware']}."))
    document.add("## Evidence")
    claims = claim_rows(page for run in runs for page in run["pages"])
    document.table(
        claims, "claims", "A claim holds if every interval lies in its needed range, and fails if one lies outside."
    )
    document.add("## How this was made", "```console\nmake results DATA=...\nmake benchmark DATA=... PEERS=...\n```")
    document.table(dataset_rows(runs), "datasets", "Data sets.")
    header = ["data set", "command", "seed", "hardware"]
    document.table(
        [header, *([run["name"], _command(run), run["seed"], run["hardware"]] for run in runs)], "runs", "Runs."
    )
    for versions in dict.fromkeys(", ".join(map(" ".join, run["versions"].items())) for run in runs):
        document.add(markdown_text(f"Versions: {versions}."))
    text = "\n\n".join(part.strip() for part in document.parts) + "\n"
    OutputFolder(reports).replace(document.files | {"RESULTS.md": text.encode()}, is_outdated=lambda place: True)
    return reports / "RESULTS.md"


def _command(run: Record) -> str:
    full = ["--full"] if run["pages"][-1]["notebook"][0] > plan.MAIN_NOTEBOOK[run["study"]] else []
    parameters = (f"-p {name} {value}" for name, value in run["parameters"].items())
    return " ".join(["fec-study", run["study"], f"DATA/{run['study']}/{Path(run['data']).name}", *full, *parameters])


class _Document:
    """The paragraphs of RESULTS.md, and the files that they link to."""

    def __init__(self) -> None:
        self.parts: list[str] = []
        self.files: dict[str, bytes] = {}

    def add(self, *parts: str) -> None:
        self.parts += parts

    def table(self, rows: markup.Table, name: str, caption: str) -> None:
        stem = f"tables/{name}"
        self.files[f"{stem}.csv"] = markup.csv_table(rows).encode()
        self.files[f"{stem}.tex"] = latex_table(rows, caption, name).encode()
        self.add(
            f"{markdown_text(caption)} ([CSV]({quote(stem)}.csv), [LaTeX]({quote(stem)}.tex))", markdown_table(rows)
        )

    def headlines(self, pages: Iterable[Record], folder: Path, everything: bool = False) -> None:
        """The pages' headline tables and plots. A later page's table or plot replaces one of the same name."""
        tables: dict[str, Any] = {}
        figures: dict[str, Any] = {}
        for page in pages:
            tables |= page["tables"]
            figures |= page["figures"]
        for name, table in tables.items():
            if everything or table["headline"] or name == "accuracy":
                self.table(table["rows"], f"{folder.name}_{name}", table["caption"])
        for name, figure in figures.items():
            if (everything or figure["headline"]) and not figure["photos"]:
                stem, caption = f"plots/{folder.name}_{name}", markdown_text(figure["caption"])
                for suffix in (".png", ".pdf"):
                    self.files[stem + suffix] = (folder / "figures" / (name + suffix)).read_bytes()
                self.add(f"![{markdown_text(name)}]({quote(stem)}.png)", f"{caption} ([PDF]({quote(stem)}.pdf))")
