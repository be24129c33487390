"""The records that pages leave, and the tables that are made from them."""

import math
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from fec_lib.study import markup
from fec_lib.study.files import read_json, write_text

Record = dict[str, Any]
NO_VERDICT = "no verdict (synthetic)"


def read_records(folder: Path) -> list[Record]:
    """The records of a data set's finished pages, in the notebooks' order."""
    records = (read_json(path) for path in sorted((folder / "records").glob("*.json")))
    return [record for record in records if record["answer"] is not None]


def save_table(rows: markup.Rows, stem: Path, caption: str) -> None:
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
    estimate, low, high = (markup.shown(check[end]) for end in ("estimate", "low", "high"))
    interval = f"{low} to {high}" if math.isfinite(check["high"] - check["low"]) else "no interval"
    return f"{check['measure']}: {estimate} ({interval}), needed {check['rule']}"
