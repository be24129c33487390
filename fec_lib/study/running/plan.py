"""What a command will run, with everything checked that can be before a notebook starts."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from importlib import import_module
from pathlib import Path
from typing import Any

from fec_lib.errors import InputError
from fec_lib.files import distinct_names
from fec_lib.lidar.io.folders import find_tiles, tiles_in
from fec_lib.recipe import checked, look_up_all, refuse_unknown
from fec_lib.study.demo import demo_scenes, demo_towns
from fec_lib.study.report.records import MAIN_NOTEBOOK, OVERVIEW
from fec_lib.study.running.notebooks import NOTEBOOKS, Parameter, declared_parameters

_MAY_BE_PATHS = {"features", "example_photo"}
_SET_BY_THE_RUNNER = ("data", "out", "reports")


@dataclass(frozen=True)
class Job:
    """The notebooks for one data set, each with the parameters that it is given. No `data` means the demo."""

    study: str
    name: str
    data: Path | None
    notebooks: dict[Path, dict[str, Any]]
    warnings: Sequence[str] = ()


def scene_sets_in(folder: Path) -> list[Path]:
    """The subfolders that hold files in folders of their own. One with only empty class folders is absent."""
    sets = (path for path in folder.glob("[!.]*") if path.is_dir() and path.name != "lidar")
    return sorted(path for path in sets if any(path.glob("[!.]*/[!.]*")))


def plan_study(
    study: str, paths: Sequence[Path], texts: Mapping[str, str], full: bool = False, notebooks: Path | None = None
) -> list[Job]:
    """The jobs of `fec-study scenes` or `fec-study lidar`. `texts` are the parameters as typed."""
    chosen = _numbered(study, notebooks, full)
    refuse_unknown(texts, _accepted(study, chosen), "parameter")
    return _jobs(study, find_tiles(paths) if study == "lidar" else paths, chosen, texts)


def plan_everything(data: Path | None, texts: Mapping[str, str], out: Path, notebooks: Path | None = None) -> list[Job]:
    """The jobs of `fec-study all`: the user's data, the demo, and last the overview."""
    if data and not data.is_dir():
        raise InputError(f"{data}: no such folder")
    data, root = data or Path("data"), notebooks or NOTEBOOKS
    if out.resolve().is_relative_to(data.resolve()):
        raise InputError(f"{out} is inside the data folder {data}; choose another --out")
    scenes, lidar = _numbered("scenes", notebooks, True), _numbered("lidar", notebooks, True)
    for_demo = [*scenes, *sorted(root.glob("scenes/[!.0-9]*.ipynb"))]
    refuse_unknown(texts, _accepted("scenes", for_demo) | _accepted("lidar", lidar), "parameter")
    tiles = tiles_in(data) + tiles_in(data / "lidar")
    towns = data / "lidar" if len(tiles_in(data / "lidar")) > 1 else None
    jobs = [
        *_jobs("scenes", scene_sets_in(data), scenes, texts),
        *_jobs("lidar", tiles, lidar, texts),
        *([lone_job("lidar", "towns", towns, root / "lidar" / "towns.ipynb", texts)] if towns else []),
        *_jobs("scenes", [demo_scenes()], for_demo, texts),
        lone_job("scenes", "synthetic_discovery", None, root / "discover.ipynb", texts),
        *_jobs("lidar", demo_towns()[:1], lidar, texts),
        lone_job("lidar", "synthetic_towns", None, root / "lidar" / "towns.ipynb", texts),
        lone_job("lidar", "synthetic_map", None, root / "map.ipynb", texts),
        overview_job(root),
    ]
    return [job for job in jobs if any(map(Path.exists, job.notebooks))]  # A user's copies may lack some.


def lone_job(study: str, name: str, data: Path | None, notebook: Path, texts: Mapping[str, str]) -> Job:
    """One notebook that checks its own data. It gets those of `texts` that it declares."""
    declared = declared_parameters(notebook) if notebook.exists() else {}
    given = {key: declared[key].parse(key, text) for key, text in texts.items() if key in declared}
    return Job(study, name, data and data.resolve(), {notebook: given})


def overview_job(root: Path = NOTEBOOKS) -> Job:
    notebooks = (root / "0_start_here.ipynb", root / "summary.ipynb")
    return Job(OVERVIEW, OVERVIEW, None, {path: {} for path in notebooks if path.exists()})


def _numbered(study: str, notebooks: Path | None, full: bool) -> list[Path]:
    folder = (notebooks or NOTEBOOKS) / study
    found = [path for path in sorted(folder.glob("[0-9]*.ipynb")) if full or path.name[0] <= MAIN_NOTEBOOK[study]]
    if not found:
        raise InputError(f"{folder} holds no numbered notebook; make copies with fec-study init")
    return found


def _recipes(study: str) -> dict[str, Any]:
    return import_module(f"fec_lib.{study}.recipes").RECIPES


def _settings(study: str) -> dict[str, Parameter]:
    return {spec.name: Parameter(spec.type) for spec in fields(_recipes(study)["paper"]) if spec.metadata}


def _accepted(study: str, notebooks: Sequence[Path]) -> dict[str, Parameter]:
    declared = {name: kind for notebook in notebooks for name, kind in declared_parameters(notebook).items()}
    return {name: kind for name, kind in (declared | _settings(study)).items() if name not in _SET_BY_THE_RUNNER}


def typed_parameters(study: str, notebook: Path, texts: Mapping[str, str]) -> dict[str, Any]:
    """The values of `-p NAME VALUE` for one notebook, which may be any setting of the study's recipes."""
    refuse_unknown(texts, _accepted(study, [notebook]), "parameter")
    return _values(study, [notebook], texts)


def _values(study: str, notebooks: Sequence[Path], texts: Mapping[str, str]) -> dict[str, Any]:
    accepted, recipes, settings = _accepted(study, notebooks), _recipes(study), _settings(study)
    values = {name: accepted[name].parse(name, text) for name, text in texts.items() if name in accepted}
    for name in _MAY_BE_PATHS & values.keys():
        if values[name] not in (None, "", "hog", "dinov2") and Path(values[name]).exists():
            values[name] = str(Path(values[name]).resolve())  # The kernel has another working folder.
    checked("seed", values.get("seed", 0), int, 0, 2**31 - 1)
    changes = {name: value for name, value in values.items() if name in settings}
    chosen = look_up_all(recipes, values.get("recipes", ",".join(recipes)), **changes)
    return values | ({"recipes": ",".join(chosen)} if "recipes" in values else {})


def _jobs(study: str, paths: Sequence[Path], notebooks: Sequence[Path], texts: Mapping[str, str]) -> list[Job]:
    values, settings = _values(study, notebooks, texts), _settings(study)
    given = {
        notebook: {name: value for name, value in values.items() if name in declared_parameters(notebook) | settings}
        for notebook in notebooks
    }
    paths = list({path.resolve(): path for path in paths}.values())
    checks = import_module(f"fec_lib.study.checks.{'photos' if study == 'scenes' else 'tiles'}")
    warnings = [checks.validate(path, values) for path in paths]
    names = distinct_names(path.stem for path in paths) if study == "lidar" else [_set_name(path) for path in paths]
    return [Job(study, name, path.resolve(), given, said) for name, path, said in zip(names, paths, warnings)]


def _set_name(path: Path) -> str:
    return path.stem if path.is_file() else path.resolve().name
