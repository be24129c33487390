"""Putting finished files into a folder that may also hold the user's own.

A ledger in the folder lists what the study wrote, with checksums. Only those files, unchanged, are ever replaced
or deleted. Anything else that is in the way is renamed.
"""

import sys
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack, suppress
from itertools import count
from pathlib import Path

from filelock import FileLock
from xxhash import xxh3_128_hexdigest as checksum

from fec_lib.errors import InputError
from fec_lib.files import atomic, read_json, write_json
from fec_lib.study.report import site
from fec_lib.study.report.records import read_runs
from fec_lib.study.running.plan import OVERVIEW, Job

LEDGER = ".fec-study.json"


def check_destination(out: Path, jobs: Sequence[Job]) -> None:
    """Refuse a place where the report would mix with the data, or replace the report of other data."""
    earlier = read_runs(out)
    folders = [(out / job.name).resolve() for job in jobs]
    for job, folder in zip(jobs, folders):
        if blocker := next((path for path in (folder, *folder.parents) if path.is_file()), None):
            raise InputError(f"{blocker} is a file, not a folder; choose another --out")
        if not job.data:
            continue
        if any(place.is_relative_to(job.data) or job.data.is_relative_to(place) for place in folders):
            raise InputError(f"a report in {out} would be written among the data {job.data}; choose another --out")
        if (run := earlier.get(job.name)) and not run["synthetic"]:
            other = Path(run["data"])
            if other.exists() and not other.samefile(job.data):
                raise InputError(f"{out / job.name} holds the report of {other}; choose another --out, or remove it")
    out.mkdir(parents=True, exist_ok=True)
    with _lock(out):  # Find out now, and not after the work, whether OUT can be written.
        pass


def publish(out: Path, runs: Mapping[str, dict], files: Mapping[str, bytes]) -> None:
    """Replace the folders of `runs` with `files`, and write the index of everything that `out` then holds."""
    with _lock(out):
        # An earlier overview would describe the reports that are being replaced.
        kept = {name: run for name, run in read_runs(out).items() if name != OVERVIEW}
        index = site.index_html(kept | dict(runs)).encode(errors="backslashreplace")
        replace_files(out, {**files, "index.html": index}, lambda place: place.split("/")[0] in {*runs, OVERVIEW})


def replace_files(folder: Path, files: Mapping[str, bytes], is_outdated: Callable[[str], bool]) -> None:
    """Write `files`, the last of them last, and delete the study's earlier files that are outdated."""
    ledger: dict[str, list[str]] = read_json(folder / LEDGER) if (folder / LEDGER).exists() else {}
    new = {place: [checksum(data)] for place, data in files.items()}
    outdated = [place for place in ledger if is_outdated(place) and place not in files]

    def is_ours(place: str) -> bool:
        path = folder / place
        return path.is_file() and checksum(path.read_bytes()) in ledger.get(place, []) + new.get(place, [])

    # Everything is written under temporary names first, so a full disk leaves the old report whole.
    with ExitStack() as renames:
        for place in reversed(list(files)):
            renames.enter_context(atomic(folder / place)).write_bytes(files[place])
        for place in files:
            if (folder / place).exists() and not is_ours(place):
                _move_aside(folder / place)
        write_json(folder / LEDGER, ledger | {place: ledger.get(place, []) + new[place] for place in new})
        (folder / list(files)[-1]).unlink(missing_ok=True)
    for place in filter(is_ours, outdated):
        (folder / place).unlink()
        with suppress(OSError):
            (folder / place).parent.rmdir()
    write_json(folder / LEDGER, {place: ledger[place] for place in ledger.keys() - outdated} | new)


def _move_aside(path: Path) -> None:
    names = (path.with_name(f"{path.stem}.kept-{number}{path.suffix}") for number in count(1))
    kept = path.rename(next(name for name in names if not name.exists()))
    print(f"{path} was not written by the study, or was edited: it is kept as {kept.name}", file=sys.stderr)


def _lock(out: Path) -> FileLock:
    return FileLock(out / ".fec-study.lock")
