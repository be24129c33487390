"""The time and memory of each way in, and how they grow with the input."""

from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.bench import Bench
from benchmarks.lidar_races import write_mosaic
from benchmarks.scene_races import as_one, fit_and_predict, link_photos
from benchmarks.stopwatch import Timing, run_command, run_python

_ROWS = "import fec_lib, numpy; X = numpy.random.default_rng(0).normal(size=(100_000, 16)); fec_lib."
_FITS = {
    "BoostClustering": "(8).fit(X)",
    "ExemplarClustering": "().fit(X, X[:, 0] > 0, numpy.arange(len(X)) // 100)",
}


def timings(bench: Bench) -> pd.DataFrame:
    """A row for each command. It starts from an empty cache unless its name says "again"."""
    found: dict[str, Timing] = {}
    for commands in (_on_photos, _on_tiles, _on_no_data):
        found |= bench.measured(commands.__name__, partial(commands, bench))
    rows = [(name, timing.seconds, timing.gigabytes) for name, timing in found.items()]
    return pd.DataFrame(rows, columns=["command", "seconds", "GB"]).round(2)


def _on_photos(bench: Bench, scratch: Path) -> dict[str, Timing]:
    name = "sun16" if "sun16" in bench.scene_sets else bench.by_size()[0]
    folder, photos, out = bench.scene_sets[name], bench.split(name), scratch / "out"
    run, model = partial(run_command, cache=scratch / "cache"), out / name / "model.npz"
    one_class = link_photos(scratch / "linked", as_one([photos])) / "Images" / f"{name}_{photos.classes[0]}"
    return {
        f"PartsClassifier, {name}": fit_and_predict(scratch / "linked"),
        f"scenes {name} -p recipes improved": run_command(
            "scenes", folder, "--out", scratch / "improved", "-p", "recipes", "improved", cache=scratch / "other"
        ),
        f"scenes {name}": run("scenes", folder, "--out", out),
        f"scenes {name}, again": run("scenes", folder, "--out", out),
        "predict, 1 photo": run("predict", model, photos.test[0]),
        "predict --explain, 1 photo": run("predict", model, photos.test[0], "--explain", scratch / "why"),
        f"predict --top 3, {len(photos.train):,} photos": run("predict", model, *photos.train, "--top", 3),
        f"discover, one class of {name} against the rest": run(
            "discover", one_class.rename(scratch / "class"), "--against", one_class.parent, "--out", scratch / "found"
        ),
    }


def _on_tiles(bench: Bench, scratch: Path) -> dict[str, Timing]:
    tile, run = bench.dense_tile(), partial(run_command, cache=scratch / "cache")
    return {
        f"check {tile.stem}": run("check", tile),
        f"describe_points, {tile.stem}": run_python(
            "-c", "import sys, fec_lib; fec_lib.describe_points(sys.argv[1])", tile
        ),
        f"map {tile.stem}": run("map", tile, "--out", scratch / "map"),
        f"lidar {tile.stem}": run("lidar", tile, "--out", scratch / "out"),
    }


def _on_no_data(bench: Bench, scratch: Path) -> dict[str, Timing]:
    (scratch / "data").mkdir()
    return {
        "--help": run_command("--help"),
        "all, on the demo": run_command(
            "all", "--data", scratch / "data", "--out", scratch / "out", cache=scratch / "cache"
        ),
        **{f"{name}, 100,000 rows of 16": run_python("-c", _ROWS + name + fit) for name, fit in _FITS.items()},
    }


def growth(bench: Bench, most_points: int) -> pd.DataFrame:
    """Time and memory at a tenth of the largest input, and at the whole of it."""
    photos = len(bench.split(bench.by_size()[-1]).train)
    jobs = [("PartsClassifier", "training photos", _fit_on, photos), ("label", "points", _label_mosaic, most_points)]
    rows = []
    for work, unit, measure, most in jobs:
        for count in (most // 10, most):
            timing = bench.measured(("growth", work, count), partial(measure, bench, count))
            rows.append((work, f"{count:,} {unit}", timing.seconds, timing.gigabytes))
    return pd.DataFrame(rows, columns=["work", "input", "seconds", "GB"]).round(2)


def _fit_on(bench: Bench, count: int, scratch: Path) -> Timing:
    """No set has enough photos in a class, so the largest set's classes are merged into four."""
    data = bench.split(bench.by_size()[-1])
    chosen = np.random.default_rng(0).permutation(len(data.train))[:count]
    photos = [(data.train[i], str(data.classes.index(data.train_labels[i]) % 4)) for i in chosen]
    return fit_and_predict(link_photos(scratch, {"Train": photos, "Test": photos[: count // 4]}))


def _label_mosaic(bench: Bench, count: int, scratch: Path) -> Timing:
    write_mosaic(bench.dense_tile(), scratch / "mosaic.laz", count)
    return run_command("label", scratch / "mosaic.laz", "--out", scratch / "out")
