"""Several towns together. Seeds on one tile say nothing of the next, so here the town is the unit."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from fec_lib.errors import InputError
from fec_lib.files import distinct_names
from fec_lib.lidar.classes import SCORED, merged
from fec_lib.lidar.io.folders import first_few, tiles_below, tiles_in
from fec_lib.lidar.io.las import read_header
from fec_lib.lidar.recipes import LidarRecipe
from fec_lib.recipe import checked, refuse_unknown
from fec_lib.steps import Memo
from fec_lib.study.cache import Cache
from fec_lib.study.demo import demo_towns, is_synthetic
from fec_lib.study.experiments.lidar_study import TileRuns, chosen_recipes
from fec_lib.study.report.page import Page
from fec_lib.study.running.parameters import Namespace, project_path, take_parameters

_DEFAULTS: dict[str, Any] = {
    "data": "",
    "out": "",
    "towns": "",
    "crs": "",
    "seed": 0,
    "n_seeds": 10,
    "ablation_seeds": 3,
    "scheduler": "",
}
_RAREST_CLASS = 0.001  # share of a tile's points; with fewer, its reference does not really mark that class
_SAME_PLACE = 100.0  # metres; tiles that are nearer than this are one town, and no independent test


class TownsStudy:
    """The parameters, towns and page of the notebook on all the towns.

    Parameters
    ----------
    namespace : dict
        The notebook's `globals()`, just after the parameters cell. A parameter may be any setting of a recipe.

    Attributes
    ----------
    towns : Towns
    paper, improved : LidarRecipe
        With the overrides.
    seeds, ablation_seeds : range
    page : Page
    """

    def __init__(self, namespace: Namespace) -> None:
        given = take_parameters(namespace, _DEFAULTS, LidarRecipe.setting_names())
        seed = checked("seed", given["seed"], int, 0, 2**31 - 1)
        self.seeds = range(seed, seed + checked("n_seeds", given["n_seeds"], int, 2))
        self.ablation_seeds = range(seed, seed + checked("ablation_seeds", given["ablation_seeds"], int, 1))
        self.paper, self.improved = chosen_recipes("paper,improved", given).values()
        names = [name.strip() for name in given["towns"].split(",") if name.strip()]
        if given["data"]:
            folder = project_path(given["data"])
        else:  # the demo's towns stand on one spot, but are different towns
            folder, names = demo_towns()[0].parent, names or [path.stem for path in demo_towns()]
        memo = Cache()
        self.towns = Towns(folder, names, memo, given["crs"])
        self.page = Page(
            given["out"],
            "towns",
            dataset="towns" if given["data"] else folder.name,
            data=folder,
            study="lidar",
            synthetic=any(is_synthetic(runs.path) for runs in self.towns.runs.values()),
            parameters=given,
            scheduler=given["scheduler"],
        )
        self.page.memo = memo


class Towns:
    """The tiles under a folder that can test the paper: the largest of each place.

    A tile needs first and last pulses, and a reference with ground, vegetation and building.

    Parameters
    ----------
    folder : Path
        Its sub-folders are searched too.
    names : sequence of str
        The tiles to use, without their suffixes, wherever they lie. If empty, they are chosen as above.
    memo : Memo
    crs : str
        For files that declare none.

    Attributes
    ----------
    runs : dict
        The `TileRuns` of each town, by name.
    left_out : dict
        The reason for each tile that is not used.

    Examples
    --------
    >>> towns = Towns(demo_towns()[0].parent, [], Cache())
    >>> list(towns.runs), towns.left_out
    (['synthetic_town_1'], {'synthetic_town_2': 'the same place as synthetic_town_1'})
    """

    def __init__(self, folder: Path, names: Sequence[str], memo: Memo, crs: str = "") -> None:
        if not folder.is_dir():
            raise InputError(f"{folder} is not a folder; data must be a folder of LAS or LAZ tiles")
        found = tiles_in(folder) + tiles_below(folder)
        paths = dict(zip(distinct_names(path.stem for path in found), found, strict=True))
        refuse_unknown(names, list(paths), "town")
        self.runs: dict[str, TileRuns] = {}
        self.left_out = {name: "not listed in towns" for name in paths if names and name not in names}
        for name in sorted(set(names or paths), key=lambda name: (-_point_count(paths[name], crs), name)):
            try:
                runs = TileRuns(paths[name], "", memo, crs)
            except InputError as error:
                self.left_out[name] = str(error).replace(f"{folder}{os.sep}", "")
                continue
            reason = _unsuitable(runs) or ("" if names else self._repeats(runs))
            if reason:
                self.left_out[name] = reason
            else:
                self.runs[name] = runs
        self.runs, self.left_out = dict(sorted(self.runs.items())), dict(sorted(self.left_out.items()))
        if not self.runs:
            reasons = first_few([f"{name} ({reason})" for name, reason in self.left_out.items()]) or "it has no tiles"
            raise InputError(f"no tile in {folder} can be scored on ground, vegetation and building: {reasons}")

    def accuracies(self, recipes: Mapping[str, LidarRecipe], seeds: Sequence[int], scoring: str) -> pd.DataFrame:
        """Accuracy in per cent, with a row per town and seed, and a column per recipe."""
        by_town = {name: runs.accuracies(recipes, seeds, scoring) for name, runs in self.runs.items()}
        return pd.concat(by_town, names=["town"])

    def _repeats(self, runs: TileRuns) -> str:
        low, high = runs.tile.bounds()
        for name, other in self.runs.items():
            other_low, other_high = other.tile.bounds()
            gaps = np.maximum(low - other_high, other_low - high)
            if (gaps < _SAME_PLACE).all() and runs.tile.units.same_frame(other.tile.units):
                return f"the same place as {name}"
        return ""


def _point_count(path: Path, crs: str) -> int:
    try:
        return int(read_header(path, crs)[0].point_count)
    except InputError:  # reading it says why
        return 0


def _unsuitable(runs: TileRuns) -> str:
    truth = merged(runs.reference)
    missing = [name for code, name in SCORED.items() if np.mean(truth == code) < _RAREST_CLASS]
    if missing:
        return f"its reference has no {' or '.join(missing)}"
    return "" if runs.tile.early.any() else "it has no first and last pulses, which the paper's features compare"
