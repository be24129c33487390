"""Running a plan. Notebooks write into temporary folders, and OUT changes only once all of them have finished."""

import json
import sys
import tempfile
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from fec_lib.files import OutputFolder, as_bytes, distinct_names, scratch, write_json
from fec_lib.parallel import connect
from fec_lib.scenes.photos.folders import dataset_files, is_table
from fec_lib.study.cache import Cache, digest, versions
from fec_lib.study.demo import is_synthetic
from fec_lib.study.report import site
from fec_lib.study.report.records import INTERACTIVE, OVERVIEW, Record, hardware, now, read_all_runs
from fec_lib.study.running.execution import Kernel
from fec_lib.study.running.notebooks import declared_parameters, is_own
from fec_lib.study.running.output import add_reports, check_destination
from fec_lib.study.running.plan import Job

_EMPTY_PAGE: Record = {
    "answer": "",
    "claims": {},
    "tables": {},
    "figures": {},
    "stages": [],
    "results": [],
    "warnings": [],
}


class Finished(NamedTuple):
    """What one notebook left: its cells as HTML, and its files by their place under the data set's folder."""

    body: str
    files: dict[str, bytes]


def run(jobs: Sequence[Job], out: Path, kernel: Kernel | None = None) -> None:
    """Run the jobs and add their reports to `out`, beside those of any other data set that it holds.

    `kernel` is one that was started while other work was being done.
    """
    jobs = _with_distinct_names(jobs)
    check_destination(out, jobs)
    for address in {given.get("scheduler") for job in jobs for given in job.notebooks.values()} - {None, ""}:
        connect(str(address)).close()
    runs: dict[str, Record] = {}
    bodies: dict[tuple[str, str], str] = {}
    files: dict[str, bytes] = {}
    with kernel or Kernel() as kernel:
        for job in jobs:
            for warning in job.warnings:
                print(f"{job.name}: {warning}", file=sys.stderr)
            # The overview's input is the other runs, as a data set's is its files.
            source = _other_runs(out, runs) if job.study == OVERVIEW else job.data and fingerprint(job.data)
            pages = []
            for notebook in job.notebooks:
                execute = partial(_execute, kernel, job, notebook, source)
                finished, seconds = _cached(job, notebook, source, execute)
                bodies[job.name, notebook.stem] = finished.body
                files |= {f"{job.name}/{place}": content for place, content in finished.files.items()}
                pages.append(_page_record(job, notebook, finished, seconds))
            runs[job.name] = _run_record(job, pages)
    for name, record in runs.items():
        files[f"{name}/run.json"] = json.dumps(record, indent=1).encode()
        for page in record["pages"]:
            html = site.page_html(bodies[name, page["notebook"]], page, record, runs)
            files[f"{name}/{page['notebook']}.html"] = as_bytes(html)
    add_reports(out, runs, files)


def run_page(notebook: Path, parameters: Mapping[str, Any], out: Path, kernel: Kernel | None = None) -> None:
    """Execute one notebook that writes straight into `out`, and make its page `out/index.html`.

    Parameters
    ----------
    notebook : Path
    parameters : dict
        Plain values, with absolute paths as text. `out` is added.
    out : Path
    kernel : Kernel, optional
        One that was started while other work was being done.
    """
    start, out = time.perf_counter(), out.resolve()
    with ExitStack() as stack:
        kernel = kernel or stack.enter_context(Kernel())
        executed = kernel.execute(notebook, {**parameters, "out": str(out)}, notebook.stem)
    paths = {name: text for name, text in parameters.items() if isinstance(text, str) and Path(text).is_absolute()}
    body = site.cells_html(executed["cells"], {text: Path(text).name for text in [str(out), *paths.values()]})
    record = out / "records" / f"{notebook.stem}.json"
    files = {f"records/{record.name}": record.read_bytes()} if record.exists() else {}
    written = json.loads(files.get(f"records/{record.name}", "{}"))
    data = Path(paths["data"]) if "data" in paths else None
    given = {name: value for name, value in parameters.items() if name not in paths}
    job = Job(written.get("study", ""), written.get("dataset", notebook.stem), None, {notebook: given})
    page = _page_record(job, notebook, Finished(body, files), time.perf_counter() - start)
    run = _run_record(job, [page]) | {"synthetic": written.get("synthetic", False)}
    html = site.lone_page_html(body, page | {"files": page["results"]}, run)
    OutputFolder(out).replace({"index.html": as_bytes(html)}, source=data)


def fingerprint(data: Path) -> list[Any]:
    """Changes whenever anything in `data` does: unlike the modification time, ctime cannot be set back."""
    files = [data, *dataset_files(data)] if data.is_dir() or is_table(data) else [data]
    stats = {str(path): path.stat() for path in files if path.exists()}
    return sorted((path, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns) for path, stat in stats.items())


def _with_distinct_names(jobs: Sequence[Job]) -> list[Job]:
    # A file's name need not be valid text.
    stems = (job.name.encode(errors="replace").decode() for job in jobs if job.study != OVERVIEW)
    names = iter(distinct_names(stems, reserved={OVERVIEW, INTERACTIVE, "index.html"}, separator="-"))
    return [replace(job, name=next(names)) if job.study != OVERVIEW else job for job in jobs]


def _other_runs(out: Path, runs: Mapping[str, Record]) -> str:
    """As JSON without their dates, so that an unchanged study finds its overview in the cache."""
    every = {run["name"]: run for run in read_all_runs(out)} | dict(runs)
    return json.dumps({name: run | {"finished": ""} for name, run in every.items()}, sort_keys=False)


def _cached(job: Job, notebook: Path, source: Any, execute: Callable[[], Finished]) -> tuple[Finished, float]:
    start, memo = time.perf_counter(), Cache()
    if is_own(notebook):
        finished, seconds = memo(
            "report.page", (job.name, source, digest([notebook]), job.notebooks[notebook]), execute
        )
    else:  # A user's copy may read anything.
        finished, seconds = execute(), time.perf_counter() - start
    reused = any(stage["cached"] for stage in memo.stages.values())
    print(f"{job.name}: {notebook.stem}, {'unchanged' if reused else f'{seconds:.0f} s'}", file=sys.stderr)
    return finished, seconds


def _execute(kernel: Kernel, job: Job, notebook: Path, source: Any) -> Finished:
    with scratch(Path(tempfile.gettempdir())) as temporary:
        out = temporary / job.name
        out.mkdir()
        places = {"out": str(out)} | ({"data": str(job.data)} if job.data else {})
        if job.study == OVERVIEW:
            places["reports"] = str(temporary)
            for name, record in json.loads(source).items():
                write_json(temporary / name / "run.json", record)
        executed = kernel.execute(notebook, job.notebooks[notebook] | places, f"{job.name}: {notebook.stem}")
        written = (path for path in sorted(out.rglob("*")) if path.is_file() and not path.name.startswith(".fec-"))
        files = {path.relative_to(out).as_posix(): path.read_bytes() for path in written}
    for cell in executed["cells"]:  # The files are about to move.
        if "outputs" in cell:
            cell["outputs"] = [output for output in cell["outputs"] if not site.says_where_saved(output)]
    files[f"{notebook.stem}.ipynb"] = json.dumps(executed, indent=1).encode()
    short_names = {str(out): job.name} | ({str(job.data): job.data.name} if job.data else {})
    return Finished(site.cells_html(executed["cells"], short_names), files)


def _page_record(job: Job, notebook: Path, finished: Finished, seconds: float) -> Record:
    written = json.loads(finished.files.get(f"records/{notebook.stem}.json", "{}"))
    defaults = {name: parameter.default for name, parameter in declared_parameters(notebook).items()}
    parameters = defaults | job.notebooks[notebook]
    return {
        **_EMPTY_PAGE,
        **written,
        "notebook": notebook.stem,
        "dataset": job.name,
        "title": site.title_of(finished.body) or notebook.stem,
        "parameters": {name: value for name, value in parameters.items() if value not in (None, "")},
        "seconds": seconds,
        "files": sorted(place for place in finished.files if not place.startswith("records/")),
    }


def _run_record(job: Job, pages: list[Record]) -> Record:
    changed = {name: value for given in job.notebooks.values() for name, value in given.items()}
    return {
        "name": job.name,
        "study": job.study,
        "data": str(job.data or ""),
        "synthetic": job.study != OVERVIEW and is_synthetic(job.data or ""),
        "warnings": list(job.warnings),
        "parameters": changed,
        "seed": next((page["parameters"]["seed"] for page in pages if "seed" in page["parameters"]), None),
        "finished": now(),
        "hardware": hardware(),
        "versions": versions(),
        "pages": pages,
    }
