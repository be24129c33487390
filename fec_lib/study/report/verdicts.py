"""Claims as the records keep them, and their verdicts over several data sets. Each claim counts once."""

import math
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any

from fec_lib.study.claims import CANNOT_TELL, DEPENDS, FAILS, HOLDS, Check, Claim, agreed
from fec_lib.study.report.records import NOT_RUN, Record

NO_VERDICT = "no verdict (synthetic)"
_TALLIES = {
    HOLDS: ("holds", "hold"),
    FAILS: ("fails", "fail"),
    DEPENDS: ("depends on the reading or the data", "depend on the reading or the data"),
    CANNOT_TELL: ("cannot be told", "cannot be told"),
}


def claim_record(claim: Claim, synthetic: bool) -> Record:
    return {
        "experiment": claim.experiment,
        "source": claim.source,
        "headline": claim.headline,
        "verdict": NO_VERDICT if synthetic else claim.verdict,
        "readings": {} if synthetic else claim.readings,
        "depends": "" if synthetic else claim.depends_on,
        "checks": [_check_record(check) for check in claim.checks],
    }


def _check_record(check: Check) -> Record:
    low, high = check.interval.low, check.interval.high
    decimals = 1 if high - low > 2 else 2
    ends = f"{low:z,.{decimals}f} to {high:z,.{decimals}f}" if math.isfinite(high - low) else "no interval"
    return {
        "reading": check.reading,
        "measure": check.measure,
        "rule": check.rule,
        "measured": f"{check.interval.estimate:z,.{decimals}f} ({ends})",
        **check.interval._asdict(),
    }


def claim_rows(pages: Iterable[Record]) -> list[list[Any]]:
    """One row for each claim and data set, with the rows of a claim together."""
    by_claim: dict[str, list[list[Any]]] = {}
    for page in pages:
        for statement, claim in page["claims"].items():
            evidence = "; ".join(map(_evidence, claim["checks"]))
            source = claim["source"] or "our own hypothesis"
            row = [statement, page["dataset"], claim["verdict"], evidence, claim["experiment"], source]
            by_claim.setdefault(statement, []).append(row)
    header = ["claim", "data set", "verdict", "evidence (95% interval)", "experiment", "source"]
    return [header, *(row for rows in by_claim.values() for row in rows)]


def _evidence(check: Record) -> str:
    reading = f"{check['reading']}, " if check["reading"] else ""
    return f"{reading}{check['measure']}: {check['measured']}, needed {check['rule']}"


def judged(runs: Iterable[Record], ours: bool = False) -> dict[str, dict[str, Record]]:
    """The paper's claims, or else our own hypotheses, each with its record on every real data set that tested it."""
    found: dict[str, dict[str, Record]] = {}
    for run in runs:
        for page in [] if run["synthetic"] else run["pages"]:
            for statement, claim in page["claims"].items():
                if bool(claim["source"]) != ours:
                    found.setdefault(statement, {})[run["name"]] = claim
    return found


def overall(by_dataset: dict[str, Record]) -> str:
    return agreed(claim["verdict"] for claim in by_dataset.values())


def on_what(by_dataset: dict[str, Record]) -> str:
    """What a verdict of "depends" depends on."""
    if overall(by_dataset) != DEPENDS:
        return ""
    where: dict[str, dict[str, list[str]]] = {}  # for each verdict and reading, the data sets
    for name, claim in by_dataset.items():
        for reading, verdict in claim["readings"].items():
            where.setdefault(verdict, {}).setdefault(reading, []).append(name)
    sentences = []
    for verdict in (HOLDS, FAILS):
        alike: dict[str, list[str]] = {}  # readings that give this verdict on the same data sets
        for reading, names in where.get(verdict, {}).items():
            alike.setdefault("" if len(names) == len(by_dataset) else f" on {listed(names)}", []).append(reading)
        cases = [f"under {listed(readings)}" * any(readings) + sets for sets, readings in alike.items()]
        if cases:
            sentences.append(f"{verdict.capitalize()} {'; '.join(map(str.strip, cases))}.")
    return " ".join(sentences + ["Otherwise we cannot tell."] * (CANNOT_TELL in where))


def verdict_rows(runs: Iterable[Record], ours: bool = False) -> list[list[Any]]:
    """A row for each claim: where the paper makes it, its one verdict, and what that depends on."""
    rows = [["claim", "in the paper", "verdict", "on what it depends"]]
    for statement, by_dataset in judged(runs, ours).items():
        source = next(iter(by_dataset.values()))["source"]
        rows.append([statement, source, overall(by_dataset), on_what(by_dataset)])
    filled = [any(column[1:]) for column in zip(*rows)]
    return [[cell for cell, keep in zip(row, filled) if keep] for row in rows]


def verdict_sentence(runs: Sequence[Record]) -> str:
    """The verdict on one paper, from the runs of its study."""
    claims = judged(runs)
    if claims:
        counts = Counter(map(overall, claims.values()))
        tally = [
            f"{counts[verdict]} {words[counts[verdict] > 1]}" for verdict, words in _TALLIES.items() if counts[verdict]
        ]
        names = listed(list(dict.fromkeys(name for by_dataset in claims.values() for name in by_dataset)))
        tested = "the paper's one claim that was" if len(claims) == 1 else f"the paper's {len(claims)} claims that were"
        return f"Of {tested} tested on {names}, {listed(tally)}."
    if not runs:
        return f"This study was {NOT_RUN}."
    if all(run["synthetic"] for run in runs):
        return "Only synthetic data was run. It shows the method at work, and gives no verdict on the paper."
    return "The paper's claims were not tested on real data: --full tests them."


def key_figure(runs: Sequence[Record]) -> str:
    """The paper's central claim with its measured figures, under the study's own reading if there are several."""
    for statement, by_dataset in judged(runs).items():
        if any(claim["headline"] for claim in by_dataset.values()):
            figures = []
            for name, claim in by_dataset.items():
                check = next((check for check in claim["checks"] if check["reading"] == "paper"), claim["checks"][0])
                figures.append(f"{check['measured']} on {name}")
            measure = f"Measured ({check['measure']}): {listed(figures)}"
            return f"The central claim is “{statement}”. {measure}. Verdict: {overall(by_dataset)}."
    return ""


def listed(words: Sequence[str]) -> str:
    """
    >>> listed(["a", "b", "c"])
    'a, b and c'
    """
    return " and ".join(filter(None, [", ".join(words[:-1]), *words[-1:]]))
