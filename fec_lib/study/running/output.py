"""Putting finished reports into OUT, beside those of other data and the user's own files."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from fec_lib.errors import InputError
from fec_lib.files import OutputFolder, as_bytes
from fec_lib.study.report import site
from fec_lib.study.report.records import OVERVIEW, Record, read_runs
from fec_lib.study.running.plan import Job


def check_destination(out: Path, jobs: Sequence[Job]) -> None:
    """Refuse a place where the report would mix with the data, or replace the report of other data."""
    folders = [(out / job.name).resolve() for job in jobs]
    for job, folder in zip(jobs, folders):
        if folder.is_file():
            raise InputError(f"{folder} is a file, not a folder; choose another --out")
        if job.data and any(place.is_relative_to(job.data) or job.data.is_relative_to(place) for place in folders):
            raise InputError(f"a report in {out} would be written among the data {job.data}; choose another --out")
    _refuse_other_data(out, {job.name: str(job.data or "") for job in jobs})
    OutputFolder(out).prepare()


def add_reports(out: Path, runs: Mapping[str, Record], files: Mapping[str, bytes]) -> None:
    """Replace the folders of `runs` with `files`, and write the index of everything that `out` then holds."""
    folder = OutputFolder(out)
    with folder.lock():
        _refuse_other_data(out, {name: run["data"] for name, run in runs.items()})  # Another run may have been quicker.
        # An earlier overview would describe the reports that are being replaced.
        kept = {name: run for name, run in read_runs(out).items() if name != OVERVIEW}

        def read(place: str) -> bytes | None:
            if place in files or place.split("/")[0] in runs:
                return files.get(place)
            return (out / place).read_bytes() if (out / place).is_file() else None

        index = as_bytes(site.index_html(kept | dict(runs), read))
        replaced = {*runs, OVERVIEW}
        folder.replace({**files, "index.html": index}, is_outdated=lambda place: place.split("/")[0] in replaced)


def _refuse_other_data(out: Path, data_by_name: Mapping[str, str]) -> None:
    earlier = {name.casefold(): run for name, run in read_runs(out).items()}
    for name, data in data_by_name.items():
        run = earlier.get(name.casefold())
        if data and run and run["data"] and not run["synthetic"]:
            other = Path(run["data"])
            if other.exists() and not other.samefile(data):
                raise InputError(f"{out / name} holds the report of {other}; choose another --out, or remove it")
