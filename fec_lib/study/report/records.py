"""The records that pages leave, and the tables that are made from them."""

import math
import platform
import re
import sys
from collections import Counter
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import joblib
import psutil

from fec_lib.files import read_json, write_text
from fec_lib.study.report import markup

Record = dict[str, Any]
NO_VERDICT = "no verdict (synthetic)"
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
                runs[run["name"]] = run
    return runs


def hardware() -> str:
    described = Path("/proc/cpuinfo").read_text() if sys.platform == "linux" else ""
    model = re.search(r"model name\s*: (.+)", described)
    processor = model[1] if model else platform.machine()
    memory = psutil.virtual_memory().total / 2**30
    return f"{processor}, {joblib.cpu_count()} cores, {memory:.0f} GiB, {platform.system()}"


def save_table(rows: markup.Table, stem: Path, caption: str) -> None:
    write_text(stem.with_name(stem.name + ".csv"), markup.csv_table(rows))
    write_text(stem.with_name(stem.name + ".tex"), markup.latex_table(rows, caption))


def claim_rows(records: Iterable[Record]) -> list[list[Any]]:
    """One row for each claim and data set, with the rows of a claim together."""
    by_claim: dict[str, list[list[Any]]] = {}
    for record in records:
        for statement, claim in record["claims"].items():
            evidence = "; ".join(map(_evidence, claim["checks"]))
            row = [statement, record["dataset"], claim["verdict"], evidence, claim["experiment"]]
            by_claim.setdefault(statement, []).append(row)
    header = ["claim", "data set", "verdict", "evidence (95% interval)", "experiment"]
    return [header, *(row for rows in by_claim.values() for row in rows)]


def _evidence(check: dict[str, Any]) -> str:
    width = check["high"] - check["low"]
    estimate, low, high = (f"{check[end]:z,.{1 if width > 2 else 2}f}" for end in ("estimate", "low", "high"))
    interval = f"{low} to {high}" if math.isfinite(width) else "no interval"
    return f"{check['measure']}: {estimate} ({interval}), needed {check['rule']}"


def verdict_rows(runs: Iterable[Record]) -> list[list[Any]]:
    """A row for each claim, and a column of verdicts for each real data set that tested any."""
    verdicts = {
        (statement, run["name"]): claim["verdict"]
        for run in runs
        for page in run["pages"]
        for statement, claim in page["claims"].items()
        if not run["synthetic"]
    }
    statements, names = (dict.fromkeys(key[part] for key in verdicts) for part in (0, 1))
    body = ([statement, *(verdicts.get((statement, name), NOT_RUN) for name in names)] for statement in statements)
    return [["claim", *names], *body]


def verdict_sentence(runs: Sequence[Record]) -> str:
    header, *rows = verdict_rows(runs)
    if rows:
        counts = Counter(verdict for row in rows for verdict in row[1:] if verdict != NOT_RUN)
        tally = ", ".join(f"{counts[verdict]} “{verdict}”" for verdict in markup.VERDICT_STYLES)
        return f"The claims were tested on {', '.join(header[1:])}. The verdicts: {tally}."
    if not runs:
        return "Nothing has been run yet."
    if all(run["synthetic"] for run in runs):
        return "Only synthetic data was run. It shows the methods at work, and gives no verdict on either paper."
    return "These are the methods' results. The papers' claims were not tested on real data: --full tests them."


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
