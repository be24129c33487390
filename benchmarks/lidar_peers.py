"""Our labels beside PDAL's, and a large tile to time both on. PDAL is taken from $PDAL or the PATH."""

import copy
import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import laspy
import numpy as np
import pandas as pd

from fec_lib.lidar.classes import BUILDING, GROUND, SCORED, merged
from fec_lib.lidar.io.folders import find_tiles
from fec_lib.lidar.labelling import label_points
from fec_lib.lidar.metrics import accuracy, ground_errors

_FEC_STUDY = "from fec_lib.study.commands.cli import main; raise SystemExit(main())"


def find_pdal() -> str | None:
    return shutil.which(os.environ.get("PDAL", "pdal"))


def isprs_table(data: Path) -> pd.DataFrame:
    """Ground errors in per cent on the ISPRS samples in `data/formats`: ours and, if PDAL is there, its SMRF's."""
    rows = []
    for sample in sorted(data.glob("formats/samp*.txt")):
        table = np.loadtxt(sample)
        found = {"ours": label_points(table[:, :3]) == GROUND}
        if pdal := find_pdal():
            found["PDAL SMRF"] = _smrf_ground(pdal, table[:, :3])
        rows += [
            {"sample": sample.stem, "filter": name, **ground_errors(table[:, 3] == 0, ground)}
            for name, ground in found.items()
        ]
    return pd.DataFrame(rows).round(1)


def pdal_table(data: Path, peers: Path) -> pd.DataFrame:
    """Accuracy and seconds per tile of `data/lidar`, with its classes wiped, each labeller in a fresh process.

    A tile whose reference lacks one of the three classes gets no accuracy, only its share of building.
    """
    rows = []
    for tile in find_tiles([data / "lidar"]):
        las = laspy.read(tile)
        reference = np.array(las.classification)
        scored = np.isin(list(SCORED), merged(reference)).all()
        las.classification = np.zeros_like(reference)
        row: dict[str, object] = {"tile": tile.stem, "points": len(reference)}
        with tempfile.TemporaryDirectory() as folder:
            wiped, labelled = Path(folder, "tile.laz"), Path(folder, "out", "tile.laz")
            las.write(wiped)
            commands = {"our": ["-c", _FEC_STUDY, "label", wiped, "--out", labelled.parent]}
            if find_pdal() and (peers / "pdal_labels.py").exists():
                commands["PDAL"] = [peers / "pdal_labels.py", wiped, labelled]
            for name, command in commands.items():
                start = time.perf_counter()
                subprocess.run([sys.executable, *map(str, command)], check=True, capture_output=True)
                seconds, labels = time.perf_counter() - start, np.array(laspy.read(labelled).classification)
                row[f"{name} accuracy"] = accuracy(reference, labels) if scored else np.nan
                row |= {f"{name} building %": 100 * np.mean(labels == BUILDING), f"{name} seconds": seconds}
        rows.append(row)
    return pd.DataFrame(rows).round(2)


def write_large_tile(source: Path, path: Path, points: int) -> None:
    """Write `points` points as a square mosaic of `source`, mirrored at each edge so that the terrain joins up."""
    las = laspy.read(source)
    copies = -(-points // len(las.points))
    low, high = (np.array([extreme(las.X), extreme(las.Y)], int) for extreme in (np.min, np.max))
    size = high - low + 1
    across = int(np.ceil(np.sqrt(copies * size[1] / size[0])))
    with laspy.open(path, "w", header=copy.deepcopy(las.header)) as writer:
        for place in range(copies):
            piece = laspy.PackedPointRecord(
                las.points.array[: points - place * len(las.points)].copy(), las.point_format
            )
            for axis, (name, step) in enumerate(zip("XY", divmod(place, across)[::-1], strict=True)):
                piece[name] = step * size[axis] + (low[axis] + high[axis] - piece[name] if step % 2 else piece[name])
            writer.write_points(piece)


def _smrf_ground(pdal: str, xyz: np.ndarray) -> np.ndarray:
    """Which points `filters.smrf`, with its defaults, calls ground."""
    with tempfile.TemporaryDirectory() as folder:
        given, result = Path(folder, "given.las"), Path(folder, "result.las")
        las = laspy.create()
        las.header.offsets = xyz.min(axis=0).round()
        las.xyz, las.return_number, las.number_of_returns = xyz, *np.ones((2, len(xyz)), int)
        las.write(given)
        stages = json.dumps([str(given), {"type": "filters.smrf"}, str(result)])
        subprocess.run([pdal, "pipeline", "--stdin"], input=stages, text=True, check=True, capture_output=True)
        return np.array(laspy.read(result).classification) == GROUND
