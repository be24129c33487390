import json
import shutil
import signal
import subprocess
from types import SimpleNamespace

import geopandas as gpd
import laspy
import numpy as np
import pytest
import rasterio
from pyproj import CRS, Transformer

from fec_lib import FecError, InputError
from fec_lib.lidar.io.rasters import writing_raster
from fec_lib.lidar.io.units import Units
from fec_lib.lidar.products.pixels import Grid
from fec_lib.study.commands.cli import main
from fec_lib.study.demo.towns import build_town
from fec_lib.study.mapping.job import MapJob
from fec_lib.study.running.notebooks import NOTEBOOKS
from fec_lib.study.running.runner import run_page

TOWN = build_town(seed=1, plots=2, wooded=0)
LOCAL = TOWN.points.xyz - (500_000, 4_000_000, 0)
US_FOOT = 1200 / 3937


def write(path, xyz=TOWN.points.xyz, crs="EPSG:32628", rows=slice(None), classes=TOWN.points.classification):
    header = laspy.LasHeader(point_format=6, version="1.4")
    header.offsets = xyz[0].round()
    points = laspy.LasData(header)
    points.xyz, points.classification = xyz, classes
    points.return_number, points.number_of_returns = TOWN.points.return_number, TOWN.points.number_of_returns
    if crs:
        points.header.add_crs(CRS(crs))
    path.parent.mkdir(exist_ok=True)
    points[rows].write(path)
    return path


def layer(out, name):
    return gpd.read_file(out / "objects.gpkg", layer=name)


def mercator():
    x, y = Transformer.from_crs(32628, 3857, always_xy=True).transform(*(LOCAL[:, :2] + (500_000, 6_650_000)).T)
    return np.column_stack([x, y, LOCAL[:, 2]])


@pytest.mark.parametrize(
    ("crs", "xyz", "pixel", "unit", "z_metres"),
    [
        ("EPSG:32628", TOWN.points.xyz, 0.5, "metre", 1),
        ("EPSG:2263+6360", LOCAL / US_FOOT + (1e6, 2e5, 0), 0.5 / US_FOOT, "US survey foot", US_FOOT),
        ("EPSG:32628+5715", TOWN.points.xyz * (1, 1, -1), 0.5, "metre", -1),
        ("EPSG:3857", mercator(), 1.0, "metre", 1),
    ],
    ids=["metres", "feet", "depths", "mercator"],
)
def test_the_files_have_the_inputs_crs_and_true_sizes(tmp_path, crs, xyz, pixel, unit, z_metres):
    west = LOCAL[:, 0] < 13  # the cut runs through two houses
    tiles = [write(tmp_path / f"{number}.laz", xyz, crs, rows) for number, rows in enumerate([west, ~west])]
    summary = MapJob(tiles, tmp_path / "out", 0.5).run()
    with rasterio.open(tmp_path / "out/dtm.tif") as dtm, rasterio.open(tmp_path / "out/chm.tif") as chm:
        assert dtm.tags(ns="IMAGE_STRUCTURE")["LAYOUT"] == "COG"
        assert CRS(dtm.crs.to_wkt()).name == CRS(crs).name
        assert dtm.res == pytest.approx((pixel, pixel), rel=0.005)
        assert dtm.bounds.left / dtm.res[0] == pytest.approx(round(dtm.bounds.left / dtm.res[0]), abs=1e-4)
        assert dtm.units == chm.units == (unit,)
        ground = xyz[TOWN.points.classification == 2][::50]
        assert np.nanmean(np.abs(np.ravel(list(dtm.sample(ground[:, :2]))) - ground[:, 2])) * abs(z_metres) < 0.05
        assert np.nanmax(chm.read(1)) * abs(z_metres) == pytest.approx(TOWN.trees[:, 2].max(), abs=0.5)
    buildings = layer(tmp_path / "out", "buildings")
    assert buildings.crs.to_epsg() == int(crs[5:].partition("+")[0])
    assert sorted(buildings["area_m2"]) == pytest.approx(sorted(TOWN.houses[:, 2]), rel=0.1)
    assert buildings.area.sum() * (0.5 / pixel) ** 2 == pytest.approx(buildings["area_m2"].sum(), rel=0.01)
    assert (summary.area, summary.density) == pytest.approx((48**2, 5), rel=0.05)
    assert summary.terrain_rmse < 0.06


def test_what_cannot_be_mapped_is_refused_before_any_work(tmp_path):
    tile, other = write(tmp_path / "a.laz"), write(tmp_path / "b.laz", crs="EPSG:32629")
    far = write(tmp_path / "far.laz", TOWN.points.xyz + np.array([9000, 9000, 0]))
    (tmp_path / "points.xyz").write_text("1.5 2.5 3.5\n" * 99)
    for tiles, resolution, cause in [
        ([tile, other], None, "different CRSs.*28N.*29N"),
        ([tile, write(tmp_path / "c.laz", crs="")], None, "has none.*--crs"),
        ([tile, far], 0.1, "pixels, more than the limit"),
        ([tile], 0, "resolution must be from"),
        ([tmp_path / "points.xyz"], None, "not a LAS.*pdal translate"),
    ]:
        with pytest.raises(InputError, match=cause):
            MapJob(tiles, tmp_path / "out", resolution)
    assert not (tmp_path / "out").exists()


def test_a_bare_field_with_a_stray_point_gets_empty_layers(tmp_path):
    xyz = TOWN.points.xyz * (1, 1, 0)
    xyz[-1] = 0
    summary = MapJob([write(tmp_path / "a.laz", xyz, "", classes=np.zeros(len(xyz), int))], tmp_path, 0.5).run()
    assert gpd.list_layers(tmp_path / "objects.gpkg").to_numpy().tolist() == [
        ["buildings", "Polygon"],
        ["trees", "Point"],
    ]
    assert layer(tmp_path, "buildings").empty
    assert "height_m" in layer(tmp_path, "buildings")
    assert (summary.area, summary.disagreements) == (pytest.approx(48**2, rel=0.01), None)


def test_kept_ground_is_the_terrain(tmp_path):
    classes = np.array(TOWN.points.classification)
    x, y = TOWN.houses[0, :2]
    classes[(classes == 6) & (np.hypot(*(TOWN.points.xyz[:, :2] - (x, y)).T) < 11)] = 2
    MapJob([write(tmp_path / "a.laz", classes=classes)], tmp_path, keep="2").run()
    assert np.array_equal(laspy.read(tmp_path / "labelled/a.laz").classification == 2, classes == 2)
    with rasterio.open(tmp_path / "dtm.tif") as dtm:
        assert next(dtm.sample([(x, y)]))[0] > 102.5
    assert len(layer(tmp_path, "buildings")) == 3


def test_no_map_of_other_tiles_and_no_edit_is_lost(tmp_path):
    tiles, out = [write(tmp_path / f"{name}.laz") for name in "ab"], tmp_path / "out"
    MapJob(tiles[:1], out).run()
    (warning,) = MapJob(tiles, tmp_path / "both").run().warnings
    assert warning.startswith("a.laz, b.laz cover the same ground")
    for others in (tiles[1:], tiles):
        with pytest.raises(InputError, match=r"dtm\.tif was made from another input"):
            MapJob(others, out)
    (out / "objects.gpkg").write_text("corrected")
    MapJob(tiles[:1], out).run()
    assert (out / "objects.kept-1.gpkg").read_text() == "corrected"


@pytest.mark.parametrize("room", [300, 100_000, 1_500_000])
def test_a_raster_that_does_not_fit_on_the_disk_is_an_error(tmp_path, room):
    grid = Grid(9.0, 9.0, 1.0, (700, 700))
    resource = pytest.importorskip("resource")
    limits, handler = resource.getrlimit(resource.RLIMIT_FSIZE), signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    resource.setrlimit(resource.RLIMIT_FSIZE, (room, limits[1]))
    try:
        with pytest.raises((OSError, FecError)), writing_raster(tmp_path / "a.tif", grid, Units(), "height") as file:
            file.put(grid, np.ones(grid.shape, np.float32))
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        signal.signal(signal.SIGXFSZ, handler)


def test_a_nearly_full_disk_is_told_before_gdal_meets_it(tmp_path, monkeypatch):
    grid = Grid(9.0, 9.0, 1.0, (700, 700))
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=2_000_000))
    with pytest.raises(OSError, match="No space"), writing_raster(tmp_path / "a.tif", grid, Units(), "height") as file:
        file.put(grid, np.ones(grid.shape, np.float32))


@pytest.mark.slow
def test_a_bad_tile_is_named_and_leaves_a_gap_on_the_page(tmp_path, capfd, browse):
    west, out = LOCAL[:, 0] < 24, tmp_path / "out"
    write(tmp_path / "in/good <b>.laz", rows=west)
    bad = write(tmp_path / "in/bad.laz", rows=~west)
    bad.write_bytes(bad.read_bytes()[:9000])
    assert main(["map", str(tmp_path / "in"), "--out", str(out), "--resolution", "1"]) == 1
    (complaint,) = capfd.readouterr().err.splitlines()
    assert "bad.laz: truncated" in complaint
    with rasterio.open(out / "dsm.tif") as dsm:
        assert np.isnan(dsm.read(1)).mean(axis=0).round().tolist() == [0] * 24 + [1] * 24
    (page,) = browse(out).values()
    assert page["images"] == 2
    assert all(words in page["text"] for words in ("bad.laz", "1 of 2 used", "Canopy cover", "RMSE", "objects.gpkg"))


@pytest.mark.slow
def test_the_notebook_does_the_job_alone_and_gdal_opens_its_files(tmp_path):
    tile = write(tmp_path / "feet.laz", LOCAL / US_FOOT + (1e6, 2e5, 0), crs="")
    run_page(NOTEBOOKS / "map.ipynb", {"data": str(tile), "crs": "EPSG:2263+6360"}, tmp_path / "out")
    assert len(layer(tmp_path / "out", "buildings")) == 4
    if not shutil.which("gdalinfo"):
        pytest.skip("needs GDAL's programs")
    info = json.loads(subprocess.check_output(["gdalinfo", "-json", tmp_path / "out/dsm.tif"]))
    assert info["bands"][0]["unit"] == "US survey foot"
    assert all(name in info["coordinateSystem"]["wkt"] for name in ("Long Island", "NAVD88"))
    said = subprocess.run(
        ["ogrinfo", "-so", "-al", tmp_path / "out/objects.gpkg"], capture_output=True, text=True, check=True
    )
    assert (said.stdout.count('ID["EPSG",2263]'), said.stderr) == (3, "")


@pytest.mark.slow
def test_a_cluster_gives_the_same_map(tmp_path):
    distributed, joblib = pytest.importorskip("distributed"), pytest.importorskip("joblib")
    far = write(tmp_path / "in/b.laz", TOWN.points.xyz + np.array([600, 0, 0]))
    tiles = [write(tmp_path / "in/a.laz"), far]
    MapJob(tiles, tmp_path / "here").run()
    with (
        distributed.Client(n_workers=1, dashboard_address=None) as client,
        joblib.parallel_config("dask", client=client),
    ):
        MapJob(tiles, tmp_path / "there").run()
    assert (tmp_path / "here/dtm.tif").read_bytes() == (tmp_path / "there/dtm.tif").read_bytes()
    assert layer(tmp_path / "here", "buildings").equals(layer(tmp_path / "there", "buildings"))
