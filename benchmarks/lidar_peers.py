"""How right our LiDAR labels are, beside the rules alone, PDAL and WhiteboxTools. Nothing is timed here.

Every labeller gets the points with their classes wiped, and one set of defaults. PDAL is taken from $PDAL or the
PATH, and WhiteboxTools from the Python at $WHITEBOX_PYTHON or this one. A peer that is missing has no column.
"""

import json
import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from importlib.util import find_spec
from itertools import product
from pathlib import Path

import laspy
import numpy as np
import pandas as pd

from fec_lib.lidar import labelling
from fec_lib.lidar.classes import BRIDGE, BUILDING, GROUND, OTHER, WIRE, merged
from fec_lib.lidar.io.las import tile_from_las
from fec_lib.lidar.labelling import Description, Labels
from fec_lib.lidar.metrics import accuracy, ground_errors
from fec_lib.lidar.recipes import RECIPES, LidarRecipe

TOWNS = ("fusa", "montpellier", "sparse_town", "zurich", "delft", "fr_house", "us_brighton")
WILDS = ("forest", "lake", "nz_coromandel")  # no building stands in them
THINNED = ("montpellier", "zurich", "delft")
TOO_DENSE_FOR_WHITEBOX = ("zurich", "us_brighton")  # its time grows with density: 50 s of CPU on little fr_house
DENSITIES = (4.0, 1.0, 0.3)  # pulses per square metre
LEANS = (-1.0, 0.0, 1.0)  # the settings among which the other towns choose
CERTAINTIES = (0.75, 0.88, 0.95)

_IMPROVED = RECIPES["improved"]
_VIRTUAL = 66  # IGN's class for points that were added, not measured
_PYLON = 15


@dataclass(frozen=True)
class Sample:
    """A tile with its classes wiped, those classes, and what we make of it."""

    name: str
    wiped: laspy.LasData
    reference: np.ndarray
    description: Description
    labels: Labels

    @classmethod
    def of(cls, name: str, las: laspy.LasData) -> Sample:
        """Wipe and label a copy of `las`."""
        wiped = las[np.asarray(las.classification) != _VIRTUAL]
        reference = np.array(wiped.classification)
        wiped.classification = np.zeros_like(reference)
        description = labelling.describe(tile_from_las(wiped), _IMPROVED)
        return cls(name, wiped, reference, description, labelling.label(description, _IMPROVED, seed=0))

    def iou(self, recipe: LidarRecipe, clustered: bool = True) -> float:
        """The building IoU with other settings, or by the rules alone."""
        if clustered:
            return building_iou(self.reference, labelling.label(self.description, recipe, seed=0).classes)
        return building_iou(self.reference, labelling.label_by_rules(self.description, recipe).classes)


def tables(data: Path, peers: Path) -> dict[str, pd.DataFrame]:
    """Every table, by name, for the tiles that are in `data/lidar`, `data/lidar/varied` and `data/isprs`."""
    towns = samples(data, TOWNS)
    found = {
        "towns": town_table(towns, peers),
        "held_out": held_out_table(towns),
        "thinned": thinned_table([town for town in towns if town.name in THINNED]),
        "special": special_table(data),
        "isprs": isprs_table(data),
    }
    return {name: table.round(2) for name, table in found.items() if len(table)}


def samples(data: Path, names: Iterable[str]) -> list[Sample]:
    """Those of the named tiles that `data` has, labelled."""
    paths = [path for name in names for path in sorted((data / "lidar").rglob(f"{name}.laz"))[:1]]
    return [Sample.of(path.stem, laspy.read(path)) for path in paths]


def building_iou(reference: np.ndarray, labels: np.ndarray) -> float:
    """Intersection over union of class 6 in per cent, among points of reference classes 1 to 6.

    >>> building_iou(np.array([6, 6, 1, 9]), np.array([6, 5, 6, 6])).round(1).item()
    33.3
    """
    scored = (reference >= OTHER) & (reference <= BUILDING)
    actual, claimed = reference[scored] == BUILDING, labels[scored] == BUILDING
    return 100 * (actual & claimed).sum() / max((actual | claimed).sum(), 1)


def doubted_errors(reference: np.ndarray, labels: Labels) -> float:
    """Per cent of the errors that lie among the least confident tenth of the scored points."""
    scored = merged(reference) != OTHER
    wrong = (merged(reference) != merged(labels.classes))[scored]
    doubted = np.argsort(labels.confidence[scored], kind="stable")[: len(wrong) // 10]
    return 100 * wrong[doubted].sum() / max(wrong.sum(), 1)


def town_table(towns: list[Sample], peers: Path) -> pd.DataFrame:
    """Per town and on average: each labeller's accuracy and building IoU, and how well our confidence finds errors."""
    rows = {}
    for town in towns:
        rules = labelling.label_by_rules(town.description, _IMPROVED).classes
        found = {"ours": town.labels.classes, "rules alone": rules} | peer_labels(town, peers)
        row = {f"accuracy, {name}": accuracy(town.reference, classes) for name, classes in found.items()}
        row |= {f"building IoU, {name}": building_iou(town.reference, classes) for name, classes in found.items()}
        rows[town.name] = row | {"errors in the least confident tenth": doubted_errors(town.reference, town.labels)}
    table = _with_mean(rows, "town")
    if "accuracy, PDAL" in table:
        table["our error over PDAL's"] = (100 - table["accuracy, ours"]) / (100 - table["accuracy, PDAL"])
    return table


def held_out_table(towns: list[Sample]) -> pd.DataFrame:
    """Each town's building IoU with the `lean` and `certainty` that are best on the other towns.

    The rules alone choose their own `lean` in the same way. The features and the weights of the rules are not chosen
    again, and they were made while looking at all these towns.
    """
    if len(towns) < 2:
        return pd.DataFrame()
    voted, ruled = {}, {}
    for lean, certainty in product(LEANS, CERTAINTIES):
        recipe = _IMPROVED.override(lean=lean, certainty=certainty)
        voted[f"lean {lean:g}, certainty {certainty:g}"] = {town.name: town.iou(recipe) for town in towns}
    for lean in np.arange(min(LEANS), max(LEANS) + 0.1, 0.25):  # as many tries as the vote has
        recipe = _IMPROVED.override(lean=float(lean))
        ruled[f"lean {lean:g}"] = {town.name: town.iou(recipe, clustered=False) for town in towns}
    ours, rules = leave_one_out(pd.DataFrame(voted)), leave_one_out(pd.DataFrame(ruled))
    scores = {"building IoU, ours": ours["score"], "building IoU, rules alone": rules["score"]}
    table = pd.DataFrame(scores | {"clustering adds": ours["score"] - rules["score"]})
    table = _with_mean(table.to_dict("index"), "town left out")
    return table.assign(chosen=ours["choice"]).fillna({"chosen": ""})


def leave_one_out(scores: pd.DataFrame) -> pd.DataFrame:
    """For each row of `scores`, the column that is best on the other rows, and its score in this one.

    >>> leave_one_out(pd.DataFrame({"a": [9, 1, 1], "b": [0, 2, 2]})).to_numpy().tolist()
    [['b', 0], ['a', 1], ['a', 1]]
    """
    choices = {row: scores.drop(index=row).mean().idxmax() for row in scores.index}
    return pd.DataFrame({"choice": choices, "score": {row: scores.loc[row, best] for row, best in choices.items()}})


def thinned_table(towns: list[Sample]) -> pd.DataFrame:
    """The building IoU on copies of dense towns from which points were dropped at random."""
    rows = {}
    for town, density in product(towns, DENSITIES):
        share = density * tile_from_las(town.wiped).spacing() ** 2
        kept = np.random.default_rng(0).random(len(town.reference)) < share
        thinned = town.wiped[kept]
        thinned.classification = town.reference[kept]
        sample = Sample.of(town.name, thinned)
        rows[f"{town.name}, {density:g} pulses per m²"] = {
            "building IoU, ours": building_iou(sample.reference, sample.labels.classes),
            "building IoU, rules alone": sample.iou(_IMPROVED, clustered=False),
        }
    return _with_mean(rows, "thinned copy")


def special_table(data: Path) -> pd.DataFrame:
    """Wires, pylons, a bridge, a cliff, and land without buildings. Each row is a share of points in per cent."""
    questions = [  # tile, measure, the reference class that is asked about (None for all points), and our class
        ("nl_powerline", "wires found", WIRE, WIRE),
        ("nl_powerline", "pylons labelled other", _PYLON, OTHER),
        ("fr_bridge", "bridge labelled building", BRIDGE, BUILDING),
        ("fr_corsica", "ground found", GROUND, GROUND),
        *((name, "labelled building", None, BUILDING) for name in ("fr_corsica", *WILDS)),
    ]
    found = {sample.name: sample for sample in samples(data, {name for name, *_ in questions})}
    rows = []
    for name, measure, actual, claimed in questions:
        if name in found:
            classes = found[name].labels.classes
            asked = classes if actual is None else classes[found[name].reference == actual]
            rows.append({"tile": name, "measure": measure, "per cent": 100 * np.mean(asked == claimed)})
    return pd.DataFrame(rows, columns=["tile", "measure", "per cent"]).set_index("tile")


def isprs_table(data: Path) -> pd.DataFrame:
    """Ground errors in per cent on the ISPRS samples in `data/isprs`: ours and, if PDAL is there, its SMRF's."""
    rows = {}
    for path in sorted(data.glob("isprs/samp*.laz")):
        sample = Sample.of(path.stem, laspy.read(path))
        found = {"ours": sample.labels.classes}
        if pdal := find_pdal():
            found["SMRF"] = _smrf_classes(pdal, sample.wiped)
        rows[sample.name] = {
            f"{kind}, {name}": error
            for name, classes in found.items()
            for kind, error in ground_errors(sample.reference == GROUND, classes == GROUND).items()
        }
    return _with_mean(rows, "sample")


def find_pdal() -> str | None:
    """The PDAL program, if there is one."""
    return shutil.which(os.environ.get("PDAL", "pdal"))


def find_whitebox() -> str | None:
    """A Python that has whitebox-workflows, if there is one."""
    return os.environ.get("WHITEBOX_PYTHON") or (sys.executable if find_spec("whitebox_workflows") else None)


def peer_labels(sample: Sample, peers: Path) -> dict[str, np.ndarray]:
    """The classes that each installed peer gives the points."""
    whitebox = None if sample.name in TOO_DENSE_FOR_WHITEBOX else find_whitebox()
    pythons = {"PDAL": sys.executable if find_pdal() else None, "Whitebox": whitebox}
    found = {}
    with tempfile.TemporaryDirectory() as folder:
        given, result = Path(folder, "given.las"), Path(folder, "result.las")
        sample.wiped.write(given)
        for name, python in pythons.items():
            if python:
                script = peers / f"{name.lower()}_labels.py"
                subprocess.run([python, script, given, result], check=True, capture_output=True)
                found[name] = np.array(laspy.read(result).classification)
    return found


def _smrf_classes(pdal: str, wiped: laspy.LasData) -> np.ndarray:
    """The classes that `filters.smrf` gives with its defaults."""
    with tempfile.TemporaryDirectory() as folder:
        given, result = Path(folder, "given.las"), Path(folder, "result.las")
        wiped.write(given)
        single = {"type": "filters.assign", "value": ["ReturnNumber = 1", "NumberOfReturns = 1"]}
        stages = json.dumps([str(given), single, {"type": "filters.smrf"}, str(result)])
        subprocess.run([pdal, "pipeline", "--stdin"], input=stages, text=True, check=True, capture_output=True)
        return np.array(laspy.read(result).classification)


def _with_mean(rows: Mapping[str, Mapping[str, float]], name: str) -> pd.DataFrame:
    table = pd.DataFrame.from_dict(dict(rows), orient="index").rename_axis(name)
    if len(table):
        table.loc["mean"] = table.mean(skipna=False)  # a mean over fewer rows could not be compared
    return table
