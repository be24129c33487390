"""The records that pages leave, and the tables that are made from them."""

import platform
import re
import sys
from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import joblib
import psutil

from fec_lib.files import read_json

Record = dict[str, Any]
OVERVIEW = "overview"  # the folder of the pages that belong to no data set
MAIN_NOTEBOOK = {"scenes": "4", "lidar": "2"}  # It gives the result, and those after it need --full.
INTERACTIVE = "interactive"  # the folder of the runs that were made by hand
NOT_RUN = "not run"
_PAPERS_DATASETS = {"MIT Indoor 67": ("mit67", "mitindoor67", "indoorcvpr09"), "Outdoor Sight 20": ("outdoorsight20",)}


def papers_name(dataset: str) -> str | None:
    """Which of the FEC paper's data sets a folder's name stands for, if any."""
    plain = re.sub(r"[\W_]", "", dataset.lower())
    return next((title for title, names in _PAPERS_DATASETS.items() if plain in names), None)


def read_runs(out: Path) -> dict[str, Record]:
    """The run record of each data set under `out`. Its `pages` are the records of its notebooks."""
    runs = {}
    for path in sorted(out.glob("*/run.json")):
        with suppress(ValueError, LookupError, TypeError):  # Some other program's run.json.
            run = read_json(path)
            if run["name"] == path.parent.name and run["pages"]:
                runs[run["name"]] = {"warnings": []} | run | {"pages": [_up_to_date(page) for page in run["pages"]]}
    return runs


def _up_to_date(page: Record) -> Record:
    """A folder may hold reports of release 0.1. Their pages stay listed, but their claims were counted otherwise."""
    return page if "results" in page else page | {"claims": {}, "figures": {}, "results": [], "warnings": []}


def read_all_runs(out: Path) -> list[Record]:
    """The data sets that were run into `out` by a command, and then those whose notebooks were run by hand."""
    runs = [run for run in read_runs(out).values() if run["name"] != OVERVIEW]
    for folder in sorted([*out.glob("*/records"), *out.glob(f"{INTERACTIVE}/*/records")]):
        if folder.parent.name == OVERVIEW or (folder.parent / "run.json").exists():
            continue
        name = f"{folder.parent.name} (by hand)"
        pages = [read_json(path) | {"dataset": name} for path in sorted(folder.glob("*.json"))]
        if finished := [page for page in pages if page.get("finished") and page["study"]]:
            last = max(finished, key=lambda page: page["finished"])
            runs.append(
                {key: last[key] for key in ("study", "synthetic", "finished")} | {"name": name, "pages": finished}
            )
    return runs


def hardware() -> str:
    described = Path("/proc/cpuinfo").read_text() if sys.platform == "linux" else ""
    model = re.search(r"model name\s*: (.+)", described)
    processor = model[1] if model else platform.machine()
    memory = psutil.virtual_memory().total / 2**30
    return f"{processor}, {joblib.cpu_count()} cores, {memory:.0f} GiB, {platform.system()}"


def now() -> str:
    return datetime.now(UTC).strftime("%Y-%m-%d %H:%M UTC")


def dataset_rows(runs: Sequence[Record]) -> list[list[Any]]:
    """What was run, after the two data sets of the FEC paper, which are listed whether or not they were."""

    def row(run: Record, title: str = "") -> list[Any]:
        kind = ("synthetic " if run["synthetic"] else "") + ("photos" if run["study"] == "scenes" else "LiDAR")
        return [title or run["name"], kind, "run", len(run["pages"]), run["finished"]]

    rows, others = [], list(runs)
    for title in _PAPERS_DATASETS:
        found = [run for run in runs if papers_name(run["name"]) == title and run["study"] == "scenes"]
        rows += [row(run, f"{title} ({run['name']})") for run in found] or [[title, "photos", NOT_RUN, None, None]]
        others = [run for run in others if run not in found]
    return [["data set", "kind", "status", "notebooks", "finished"], *rows, *map(row, others)]


def main_page(run: Record) -> Record:
    """The page that gives a data set's result."""
    numbered = (page for page in run["pages"] if page["notebook"].startswith(MAIN_NOTEBOOK.get(run["study"], "")))
    return next(numbered, run["pages"][-1])
