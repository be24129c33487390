"""`fec-study results`: every experiment on real data, and RESULTS.md made from the records that they leave."""

import subprocess
from argparse import Namespace
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path

from fec_lib.errors import InputError
from fec_lib.files import OutputFolder
from fec_lib.lidar.io.folders import tiles_in
from fec_lib.study.report.article import article_files
from fec_lib.study.running import plan, runner
from fec_lib.study.running.notebooks import NOTEBOOKS

# The scene sets on which the paper's claims are tested, with their parameters. Others get the improved recipe alone.
CLAIM_SETS: dict[str, dict[str, str]] = {"sun16": {}, "landmarks13": {}, "uc_merced": {}, "mit67": {}}
# The towns whose references can be trusted. With none of them at hand, every tile that has a reference counts.
_TOWNS = ("fusa", "montpellier", "sparse_town", "zurich", "fr_house")
_WORKED_TILE = "montpellier"


def run(args: Namespace) -> None:
    if args.data:
        for job in [*experiments(args.data), plan.overview_job()]:  # One by one, so that a failure loses little.
            runner.run([job], args.out / "run" / "results")
    replace_committed(args.out, article_files(args.out / "run"), lambda place: not place.startswith("example/"))
    print(args.out / "RESULTS.md")


def experiments(data: Path) -> list[plan.Job]:
    """Each set in `data/scenes`, all the towns in `data/lidar` together, and one of them step by step."""
    jobs = []
    for folder in plan.scene_sets_in(data / "scenes"):
        texts = CLAIM_SETS.get(folder.name, {"recipes": "improved"})
        jobs += plan.plan_study("scenes", [folder], texts, full=folder.name in CLAIM_SETS)
    if tiles := tiles_in(data / "lidar"):
        tile = next((tile for tile in tiles if tile.stem == _WORKED_TILE), tiles[0])
        towns = ",".join(town for town in _TOWNS if any((data / "lidar").rglob(f"{town}.laz")))
        jobs += [
            plan.lone_job("lidar", "towns", data / "lidar", NOTEBOOKS / "lidar" / "towns.ipynb", {"towns": towns}),
            *plan.plan_study("lidar", [tile], {}, full=True),
            plan.lone_job("lidar", f"{tile.stem}_map", tile, NOTEBOOKS / "map.ipynb", {}),
        ]
    if not jobs:
        raise InputError(f"{data} holds neither scenes/<set>/ nor lidar/<tile>.laz")
    return jobs


def replace_committed(reports: Path, files: Mapping[str, bytes], is_outdated: Callable[[str], bool]) -> None:
    """Write into `reports`. A fresh clone has no ledger, but a file that git holds unchanged is safe to replace."""
    folder = OutputFolder(reports)
    folder.prepare()
    with suppress(OSError, subprocess.CalledProcessError):
        committed = _git(reports, "ls-tree", "-r", "HEAD") - _git(reports, "diff", "--relative", "HEAD")
        folder.adopt(place for place in committed if place.startswith(("RESULTS.md", "tables/", "plots/", "example/")))
    folder.replace(files, is_outdated=is_outdated)


def _git(folder: Path, *command: str) -> set[str]:
    done = subprocess.run(
        ["git", command[0], "--name-only", "-z", *command[1:]], cwd=folder, capture_output=True, check=True
    )
    return set(done.stdout.decode().split("\0"))
