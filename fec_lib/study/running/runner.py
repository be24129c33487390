"""Running a plan. Notebooks write into temporary folders, and OUT changes only once all of them have finished."""

import json
import os
import sys
import tempfile
import time
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import replace
from datetime import UTC, datetime
from functools import cache, partial
from pathlib import Path
from typing import Any, NamedTuple

from fec_lib.files import write_json
from fec_lib.parallel import connect
from fec_lib.study.cache import Cache, digest, versions
from fec_lib.study.demo import is_synthetic
from fec_lib.study.report import site
from fec_lib.study.report.records import Record, hardware, read_runs
from fec_lib.study.running.notebooks import NOTEBOOKS, declared_parameters
from fec_lib.study.running.output import check_destination, publish
from fec_lib.study.running.plan import OVERVIEW, Job


class Finished(NamedTuple):
    """What one notebook left: its cells as HTML, and its files by their place under the data set's folder."""

    body: str
    files: dict[str, bytes]


def run(jobs: Sequence[Job], out: Path) -> None:
    """Run the jobs and add their reports to `out`, beside those of any other data set that it holds."""
    jobs = _with_distinct_names(jobs)
    check_destination(out, jobs)
    for address in {given.get("scheduler") for job in jobs for given in job.notebooks.values()} - {None, ""}:
        connect(str(address)).close()
    runs: dict[str, Record] = {}
    finished: dict[str, dict[str, Finished]] = {}
    with ExitStack() as stack:

        @cache
        def kernels() -> Any:
            from fec_lib.study.running.execution import Kernels  # Not needed when every page is in the cache.

            return stack.enter_context(Kernels())

        for job in jobs:
            # The overview's input is the other runs, as a data set's is its files.
            source = fingerprint(job.data) if job.data else _without_dates(read_runs(out) | runs)
            finished[job.name], pages = {}, []
            for notebook in job.notebooks:
                result, page = _run_page(job, notebook, source, partial(_execute, kernels, job, notebook, source))
                finished[job.name][notebook.stem] = result
                pages.append(page)
            runs[job.name] = _run_record(job, pages)
    files = {
        f"{name}/{place}": data for name in runs for one in finished[name].values() for place, data in one.files.items()
    }
    for name, record in runs.items():
        files[f"{name}/run.json"] = json.dumps(record, indent=1).encode()
        for page in record["pages"]:
            html = site.page_html(finished[name][page["notebook"]].body, page, record, runs)
            files[f"{name}/{page['notebook']}.html"] = html.encode(errors="backslashreplace")
    publish(out, runs, files)


def _with_distinct_names(jobs: Sequence[Job]) -> list[Job]:
    taken, named = {OVERVIEW, "index.html"}, []
    for job in jobs:
        stem = job.name.encode(errors="replace").decode()  # A file name need not be valid text.
        name, count = stem, 1
        while job.data and name.casefold() in taken:
            count += 1
            name = f"{stem}-{count}"
        taken.add(name.casefold())
        named.append(replace(job, name=name))
    return named


def fingerprint(data: Path) -> list[Any]:
    """Changes whenever anything in `data` does: unlike the modification time, ctime cannot be set back."""
    below = [Path(top, name) for top, folders, files in os.walk(data, followlinks=True) for name in folders + files]
    stats = {str(path): path.stat() for path in [data, *below] if path.exists()}
    return sorted((path, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns) for path, stat in stats.items())


def _without_dates(runs: dict[str, Record]) -> str:
    return json.dumps({name: run | {"finished": ""} for name, run in runs.items() if name != OVERVIEW}, sort_keys=True)


def _run_page(job: Job, notebook: Path, source: Any, execute: Any) -> tuple[Finished, Record]:
    start, memo = time.perf_counter(), Cache()
    # A user's copy may read anything, so only the study's own notebooks are taken from the cache.
    key = (job.name, source, digest([notebook]), job.notebooks[notebook])
    is_own = notebook.is_relative_to(NOTEBOOKS)
    result, seconds = memo("report.page", key, execute) if is_own else (execute(), time.perf_counter() - start)
    reused = any(stage["cached"] for stage in memo.stages.values())
    print(f"{job.name}: {notebook.stem}, {'unchanged' if reused else f'{seconds:.0f} s'}", file=sys.stderr)
    page = {
        "notebook": notebook.stem,
        "answer": "",
        "claims": {},
        "tables": {},
        "figures": {},
        "stages": [],
        "results": [],
        "warnings": [],
    }
    page |= json.loads(result.files.get(f"records/{notebook.stem}.json", "{}"))
    defaults = {name: parameter.default for name, parameter in declared_parameters(notebook).items()}
    parameters = defaults | job.notebooks[notebook]
    return result, page | {
        "dataset": job.name,
        "title": site.title_of(result.body) or notebook.stem,
        "parameters": {name: value for name, value in parameters.items() if value not in (None, "")},
        "seconds": seconds,
        "files": sorted(place for place in result.files if not place.startswith("records/")),
    }


def _execute(kernels: Any, job: Job, notebook: Path, source: Any) -> Finished:
    with tempfile.TemporaryDirectory() as temporary:
        out = Path(temporary, job.name)
        out.mkdir()
        places = {"out": str(out), "data": str(job.data)} if job.data else {"out": str(out), "reports": temporary}
        for name, record in ({} if job.data else json.loads(source)).items():
            write_json(Path(temporary, name, "run.json"), record)
        executed = kernels().execute(notebook, job.notebooks[notebook] | places, f"{job.name}: {notebook.stem}")
        files = {path.relative_to(out).as_posix(): path.read_bytes() for path in out.rglob("*") if path.is_file()}
    files = {place: data for place, data in files.items() if not place.startswith(".fec-")}
    files[f"{notebook.stem}.ipynb"] = json.dumps(executed, indent=1).encode()
    short_names = {str(out): job.name} | ({str(job.data): job.data.name} if job.data else {})
    return Finished(site.cells_html(executed["cells"], short_names), files)


def _run_record(job: Job, pages: list[Record]) -> Record:
    changed = {name: value for given in job.notebooks.values() for name, value in given.items()}
    return {
        "name": job.name,
        "study": job.study,
        "data": str(job.data or ""),
        "synthetic": bool(job.data and is_synthetic(job.data)),
        "parameters": changed,
        "seed": next((page["parameters"]["seed"] for page in pages if "seed" in page["parameters"]), None),
        "finished": datetime.now(UTC).strftime("%Y-%m-%d %H:%M UTC"),
        "hardware": hardware(),
        "versions": versions(),
        "pages": pages,
    }
