"""How good the products of `fec-study map` are: footprints against a cadastre, trees against a known count, seams."""

import tempfile
from pathlib import Path

import geopandas as gpd
import numpy as np
import pandas as pd
import rasterio
import shapely

from benchmarks.lidar_races import cut_into_tiles
from fec_lib.study.demo.towns import DEMO_TOWNS, build_town
from fec_lib.study.mapping.job import MapJob
from fec_lib.study.mapping.summary import OBJECTS

_NEAR_CADASTRE = 3.0  # metres; the cadastre covers only a part of its tile, so only this close to it counts
_SAME_HEIGHT = 0.05  # metres
_SAME_BUILDING = 0.9  # intersection over union


def map_checks(data: Path) -> pd.DataFrame:
    """A row for each check, with its data, its measure and its value. Those whose files are absent are left out.

    Parameters
    ----------
    data : Path
        Holds lidar/montpellier.laz, and delft.laz with delft_outlines.gpkg in lidar/varied.
    """
    rows = []
    delft, montpellier = data / "lidar/varied/delft.laz", data / "lidar/montpellier.laz"
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        if delft.exists():
            MapJob([delft], folder / "delft", crs="EPSG:28992").run()
            cadastre = gpd.read_file(delft.with_name("delft_outlines.gpkg"), layer="buildings")
            overlap = footprint_overlap(_buildings(folder / "delft"), cadastre.geometry.to_numpy())
            rows.append(("delft", f"Footprints' IoU within {_NEAR_CADASTRE:g} m of the cadastre (%)", overlap))
        if montpellier.exists():
            rows += [("montpellier", *row) for row in seams(montpellier, folder / "seams").items()]
        for town, settings in DEMO_TOWNS.items():
            truth = build_town(**settings)
            truth.points.write(folder / f"{town}.laz")
            found = MapJob([folder / f"{town}.laz"], folder / town).run().trees
            rows.append(
                (town, f"Trees found, against the {len(truth.trees)} planted (%)", 100 * found / len(truth.trees))
            )
    return pd.DataFrame(rows, columns=["data", "measure", "value"]).round(1)


def footprint_overlap(found: np.ndarray, cadastre: np.ndarray) -> float:
    """Intersection over union in per cent, of what lies near the cadastre's buildings. Both are polygons in metres."""
    reference = shapely.union_all(cadastre)
    ours = shapely.union_all(found) & reference.buffer(_NEAR_CADASTRE)
    return 100 * (ours & reference).area / (ours | reference).area


def seams(tile: Path, folder: Path) -> dict[str, float]:
    """Map a tile in metres whole and cut in four, under `folder`, and say in per cent how far the two maps agree."""
    cut_into_tiles(tile, folder / "quarters", 2, 2)
    MapJob([tile], folder / "whole", 0.5).run()
    MapJob([folder / "quarters"], folder / "cut", 0.5).run()
    shares = {}
    for name in ("dtm", "dsm", "chm", "labels"):
        with rasterio.open(folder / f"whole/{name}.tif") as whole, rasterio.open(folder / f"cut/{name}.tif") as cut:
            same = np.isclose(whole.read(1), cut.read(1), rtol=0, atol=_SAME_HEIGHT, equal_nan=True)
        shares[f"Pixels of {name}.tif that stay when the tile is cut in four (%)"] = 100 * same.mean()
    before, after = _buildings(folder / "whole")[:, None], _buildings(folder / "cut")
    overlaps = shapely.area(shapely.intersection(before, after)) / shapely.area(shapely.union(before, after))
    kept = np.count_nonzero(overlaps >= _SAME_BUILDING) / max(*overlaps.shape, 1)
    return shares | {"Buildings that stay when the tile is cut in four (%)": 100 * kept}


def _buildings(out: Path) -> np.ndarray:
    return gpd.read_file(out / OBJECTS, layer="buildings").geometry.to_numpy()
