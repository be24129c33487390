import struct
from contextlib import nullcontext

import laspy
import numpy as np
import pytest

from fec_lib import InputError, label_points
from fec_lib.lidar.io import las
from fec_lib.lidar.io.reader import opened
from fec_lib.lidar.io.tile import Tile


def small_file(path, version="1.2", point_format=3):
    las = laspy.create(point_format=point_format, file_version=version)
    las.xyz = np.random.default_rng(0).uniform(0, 90, (200, 3))
    las.classification, las.intensity, las.withheld = np.arange(200) % 9, np.arange(200), np.arange(200) < 9
    las.write(path)
    return path


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda data: data[:-340], "truncated or damaged"),
        (lambda data: b"x,y,z\n" + b"770500.25,6277500.5,21.3\n" * 50, "text, not a LAS.*pdal translate"),
        (lambda data: data[:107] + struct.pack("<I", 100) + data[111:], "more points than the 100"),
        (lambda data: b"", "not a LAS"),
        (lambda data: b"<html>404</html>" * 30, "not a LAS"),
        (lambda data: data[:107] + struct.pack("<I", las.MAX_POINTS + 1) + data[111:], "more than the limit"),
        (lambda data: data[:131] + struct.pack("<d", 0) + data[139:], "scale is zero"),
        (lambda data: data[:131] + struct.pack("<d", 100) + data[139:], "limit of 50 km"),
    ],
)
def test_a_bad_file_is_named_with_its_cause(tmp_path, spoil, cause):
    path = small_file(tmp_path / "bad.las")
    path.write_bytes(spoil(path.read_bytes()))
    with pytest.raises(InputError, match=rf"bad\.las: .*{cause}"):
        las.read_tile(path)


@pytest.mark.parametrize(("version", "point_format"), [("1.2", 1), ("1.4", 6)])
@pytest.mark.parametrize("counted", [20_000, 50_000, 50_900, 51_000])
def test_uncounted_points_are_found_in_laz_too(tmp_path, version, point_format, counted):
    points = laspy.create(point_format=point_format, file_version=version)
    points.xyz = np.random.default_rng(0).uniform(0, 90, (51_000, 3))
    points.write(tmp_path / "a.laz")
    data = bytearray((tmp_path / "a.laz").read_bytes())
    struct.pack_into("<I", data, 247 if version == "1.4" else 107, counted)
    (tmp_path / "a.laz").write_bytes(data)
    refusal = pytest.raises(InputError, match="more points than") if counted < 51_000 else nullcontext()
    with refusal:
        assert np.array_equal(las.read_tile(tmp_path / "a.laz").xyz, points.xyz)


@pytest.mark.parametrize("point_format", [0, 3])
@pytest.mark.parametrize("size", [1, 2, 30, 49_999, 50_000, 50_001, 100_030])
def test_laz_is_read_whole_wherever_its_last_chunk_ends(tmp_path, point_format, size):
    points = laspy.create(point_format=point_format)
    points.xyz = np.random.default_rng(0).uniform(0, 90, (size, 3))
    points.write(tmp_path / "a.laz")
    with opened(tmp_path / "a.laz") as reader:
        assert np.array_equal(np.concatenate([chunk.array for chunk in reader.chunks()]), points.points.array)


def test_columns_that_say_nothing_are_none(tmp_path):
    tile = las.read_tile(small_file(tmp_path / "a.las"))
    assert tile.colour is tile.returns is None
    assert tile.intensity.tolist() == list(range(200))
    assert np.flatnonzero(tile.withheld).tolist() == list(range(9))
    assert np.array_equal(tile.ignored, (np.arange(200) < 9) | (np.arange(200) % 9 == 7))


@pytest.mark.parametrize("factor", [1, 257])
def test_colour_of_8_or_16_bits_becomes_8(factor):
    points = laspy.create(point_format=3)
    points.xyz = np.eye(3)
    points.green = np.array([0, 100, 255]) * factor
    assert las.tile_from_las(points).colour[:, 1].tolist() == [0, 100, 255]


def test_joined_tiles_keep_every_column(tmp_path):
    full = las.read_tile(small_file(tmp_path / "a.las"))
    bare = Tile(full.xyz[:2], full.early[:2], full.classes[:2])
    assert Tile.joined([full, bare]).intensity[-3:].tolist() == [199, 0, 0]
    assert Tile.joined([bare, full]).withheld.sum() == 9


def test_scales_may_be_a_list():
    points = laspy.create()
    points.header.scales, points.header.offsets = [0.01, 0.01, 0.01], [0, 0, 0]
    points.x, points.y, points.z = np.mgrid[:20, :20, :1].reshape(3, -1)
    assert set(label_points(points)) == {2}


def test_an_outlying_patch_is_real_and_a_stray_is_not():
    rng = np.random.default_rng(0)
    bulk, patch = rng.uniform(0, 60, (10_000, 3)), rng.uniform(0, 9, (70, 3)) + np.array([828, 0, 0])
    strays = np.array([[-3000.0, 0, 0]] * 20 + [[0, 900, 0]])
    tile = las.tile_from_arrays(np.vstack([bulk, patch, strays]), None, None)
    assert tile.real().tolist() == [True] * 10_070 + [False] * 21
