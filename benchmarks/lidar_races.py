"""`fec-study label` and `map` beside PDAL, each in a fresh process, and the large inputs that they are timed on."""

import copy
from functools import partial
from pathlib import Path

import laspy
import numpy as np
import pandas as pd

from benchmarks.bench import Bench
from benchmarks.stopwatch import run_command, run_python

_SMALL_TILES = 20, 10  # columns and rows into which one file is cut


def warm_up(bench: Bench, scratch: Path) -> None:
    run_command("map", bench.dense_tile(), "--out", scratch)


def races(bench: Bench, points: int) -> pd.DataFrame:
    """Each tile, then a mosaic of `points` points: as one file, as small tiles, and through `map`."""
    rows = {tile.stem: bench.measured(("label", tile), partial(_race, bench, tile)) for tile in bench.tiles}
    rows[f"these {len(rows)} tiles together"] = pd.DataFrame(rows.values())[["our s", "its s"]].sum(
        min_count=1
    ).to_dict() | {"against": "PDAL"}
    rows |= bench.measured(("mosaic", points), partial(_on_a_mosaic, bench, points))
    table = pd.DataFrame.from_dict(rows, orient="index").rename_axis("work")
    table["ratio"] = table["our s"] / table["its s"]
    return table[["our s", "our GB", "against", "its s", "ratio"]].round(2).reset_index()


def _race(bench: Bench, tile: Path, scratch: Path) -> dict[str, object]:
    ours, script = run_command("label", tile, "--out", scratch / "ours"), bench.peers / "pdal_labels.py"
    theirs = run_python(script, tile, scratch / "pdal.laz").seconds if bench.pdal and script.exists() else np.nan
    return {"our s": ours.seconds, "our GB": ours.gigabytes, "against": "PDAL", "its s": theirs}


def _on_a_mosaic(bench: Bench, points: int, scratch: Path) -> dict[str, dict[str, object]]:
    mosaic, title = scratch / "mosaic.laz", f"{points:,} points"
    write_mosaic(bench.dense_tile(), mosaic, points)
    count = len(cut_into_tiles(mosaic, scratch / "tiles", *_SMALL_TILES))
    rows = {title: _race(bench, mosaic, scratch)}
    others = {
        f"the same in {count} tiles": run_command("label", scratch / "tiles", "--out", scratch / "small"),
        f"map, {title}": run_command("map", mosaic, "--out", scratch / "map"),
    }
    baseline = {"against": "label, one file", "its s": rows[title]["our s"]}
    return rows | {name: {"our s": one.seconds, "our GB": one.gigabytes, **baseline} for name, one in others.items()}


def write_mosaic(source: Path, path: Path, points: int) -> None:
    """Write `points` points as a square mosaic of `source`, mirrored at each edge so that the terrain joins up."""
    las = laspy.read(source)
    copies = -(-points // len(las.points))
    low, high = (np.array([extreme(las.X), extreme(las.Y)], int) for extreme in (np.min, np.max))
    size = high - low + 1
    across = int(np.ceil(np.sqrt(copies * size[1] / size[0])))
    with laspy.open(path, "w", header=copy.deepcopy(las.header)) as writer:
        for place in range(copies):
            still_wanted = points - place * len(las.points)
            piece = laspy.PackedPointRecord(las.points.array[:still_wanted].copy(), las.point_format)
            row, column = divmod(place, across)
            for axis, (name, step) in enumerate([("X", column), ("Y", row)]):
                inside = low[axis] + high[axis] - piece[name] if step % 2 else piece[name]
                piece[name] = step * size[axis] + inside
            writer.write_points(piece)


def cut_into_tiles(source: Path, folder: Path, columns: int, rows: int) -> list[Path]:
    """Write each cell of a grid over `source` that holds points as a file of its own."""
    las = laspy.read(source)
    column, row = (
        (values - values.min()) * count // (np.ptp(values) + 1)
        for values, count in ((np.array(las.X, int), columns), (np.array(las.Y, int), rows))
    )
    folder.mkdir(parents=True)
    paths = []
    for cell, members in pd.Series(row * columns + column).groupby(row * columns + column).indices.items():
        paths.append(folder / f"tile_{cell:03}.laz")
        laspy.LasData(copy.deepcopy(las.header), las.points[members]).write(paths[-1])
    return paths
