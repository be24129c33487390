import struct

import laspy
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from laspy.vlrs.known import GeoKeyDirectoryVlr, WktCoordinateSystemVlr
from pyproj import CRS

from fec_lib import InputError
from fec_lib.lidar.io import las
from fec_lib.lidar.io.units import read_units

US_FOOT = 1200 / 3937
UNIT_KEYS = {9001: 1.0, 9002: 0.3048, 9003: US_FOOT}


def header_with(keys=None, wkt=None):
    header = laspy.LasHeader(version="1.4", point_format=1)
    if keys:
        record = GeoKeyDirectoryVlr()
        rows = [(1, 1, 0, len(keys)), *((key, 0, 1, value) for key, value in keys.items())]
        record.parse_record_data(np.array(rows, "<u2").tobytes())
        header.vlrs.append(record)
    if wkt:
        header.vlrs.append(WktCoordinateSystemVlr(wkt))
    return header


def small_file(path, version="1.2", point_format=3):
    las = laspy.create(point_format=point_format, file_version=version)
    las.xyz = np.random.default_rng(0).uniform(0, 90, (200, 3))
    las.classification, las.intensity, las.withheld = np.arange(200) % 9, np.arange(200), np.arange(200) < 9
    las.write(path)
    return path


@settings(max_examples=15)
@given(st.sampled_from(list(UNIT_KEYS)), st.sampled_from([None, *UNIT_KEYS]), st.sampled_from([32128, 2263, 32767]))
def test_unit_keys_overrule_the_crs_and_height_follows_the_plan(xy, z, crs):
    units = read_units(header_with({1024: 1, 3072: crs, 3076: xy} | ({4099: z} if z else {})))
    assert (units.xy, units.z) == pytest.approx((UNIT_KEYS[xy], UNIT_KEYS[z or xy]))
    assert crs == 32767 or units.crs.axis_info[0].unit_conversion_factor == pytest.approx(UNIT_KEYS[xy])


@pytest.mark.parametrize("style", ["WKT1_GDAL", "WKT2_2019"])
@pytest.mark.parametrize(
    ("code", "expected"), [("2263", (US_FOOT,) * 2), ("26918+6360", (1, US_FOOT)), ("2263+5703", (US_FOOT, 1))]
)
def test_units_in_wkt_even_if_it_is_malformed(code, expected, style):
    wkt = CRS(f"EPSG:{code}").to_wkt(style)
    for text in (wkt, wkt[:-1]):
        units = read_units(header_with(wkt=text))
        assert (units.xy, units.z) == pytest.approx(expected)


def test_degrees_are_never_read_as_metres():
    bare = header_with()
    bare.scales, bare.mins, bare.maxs = (
        np.array([1e-7, 1e-7, 0.01]),
        np.array([3.87, 43.6, 0]),
        np.array([3.88, 43.61, 9]),
    )
    for header in (header_with({1024: 2, 2048: 4326}), header_with(wkt=CRS("EPSG:4326+5703").to_wkt()), bare):
        with pytest.raises(InputError, match=r"degrees.*reproject"):
            read_units(header)


@pytest.mark.parametrize(
    ("version", "point_format"), [("1.1", 0), ("1.2", 3), ("1.3", 4), ("1.3", 5), ("1.4", 6), ("1.4", 9)]
)
def test_writing_keeps_every_attribute_and_each_earlier_class(tmp_path, monkeypatch, version, point_format):
    monkeypatch.setattr("fec_lib.lidar.io.reader.CHUNK", 64)
    source = small_file(tmp_path / "in.las", version, point_format)
    las.write_labelled(source, tmp_path / "once.laz", np.full(200, 6))
    las.write_labelled(tmp_path / "once.laz", tmp_path / "twice.laz", np.full(100, 2), keep=np.arange(200) >= 100)
    before, after = laspy.read(source)[100:], laspy.read(tmp_path / "twice.laz")
    for name in set(before.point_format.dimension_names) - {"classification"}:
        assert np.array_equal(before[name], after[name]), name
    assert np.array_equal(after.input_class, before.classification)
    assert (set(after.input_class_2), set(np.array(after.classification))) == ({6}, {2})


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda data: data[:-340], "truncated or damaged"),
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
