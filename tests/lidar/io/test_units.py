import laspy
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from laspy.vlrs.known import GeoKeyDirectoryVlr, WktCoordinateSystemVlr
from pyproj import CRS, Geod, Transformer

from fec_lib import InputError
from fec_lib.lidar.io.units import given_units, read_units, with_true_scale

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


@pytest.mark.parametrize(("bit", "expected"), [(True, (US_FOOT, 2263)), (False, (1, 32618))])
def test_the_wkt_bit_decides_between_wkt_and_keys(bit, expected):
    header = header_with({1024: 1, 3072: 32618}, CRS("EPSG:2263+6360").to_wkt())
    header.global_encoding.wkt = bit
    units = read_units(header)
    assert (units.xy, units.crs.to_epsg()) == pytest.approx(expected)
    assert units.z == pytest.approx(units.xy)


def test_degrees_in_the_overruled_record_do_not_count():
    header = header_with({1024: 2, 2048: 4326}, CRS("EPSG:2154").to_wkt())
    header.global_encoding.wkt = True
    assert read_units(header).crs.to_epsg() == 2154


def test_a_given_crs_serves_only_files_without_one():
    assert read_units(header_with(), "EPSG:2263").xy == pytest.approx(US_FOOT)
    assert read_units(header_with({1024: 1, 3072: 32618}), "EPSG:2263").crs.to_epsg() == 32618
    only_a_unit = read_units(header_with({1024: 1, 3072: 32767, 3076: 9002}), "EPSG:2991")
    assert only_a_unit.xy == only_a_unit.crs.axis_info[0].unit_conversion_factor == 0.3048
    for bad in ("EPSG:4326", "metres"):
        with pytest.raises(InputError, match="projected CRS"):
            given_units(bad)


@pytest.mark.parametrize("declared", [{"wkt": CRS("EPSG:2154+5715").to_wkt()}, {"keys": {3072: 2154, 4096: 5715}}])
def test_depths_become_heights(declared):
    units = read_units(header_with(**declared))
    assert units.to_metres.tolist() == [1, 1, -1]
    assert units.vertical.name == "MSL depth"


@pytest.mark.parametrize(
    ("code", "place"), [(3857, (10, 60)), (3857, (-70, -33)), (4087, (10, 50)), (6933, (10, 55)), (3031, (0, -85))]
)
def test_lengths_are_true_in_stretched_projections(code, place):
    project = Transformer.from_crs(4326, code, always_xy=True).transform
    start = np.array(project(*place))
    units = with_true_scale(given_units(f"EPSG:{code}"), *start)
    for azimuth in (0, 50, 90):
        end = project(*Geod(ellps="WGS84").fwd(*place, azimuth, 100)[:2])
        assert np.hypot(*(end - start) * units.to_metres[:2]) == pytest.approx(100, abs=0.5)


@pytest.mark.parametrize(
    ("code", "place"), [(2154, (770_500, 6_277_500)), (27572, (600_000, 2_200_000)), (2154, (9, 9))]
)
def test_national_grids_stay_as_they_are_even_on_local_coordinates(code, place):
    assert not with_true_scale(given_units(f"EPSG:{code}"), *place).is_stretched


def test_one_crs_in_two_spellings_is_one_frame():
    by_keys = read_units(header_with({1024: 1, 3072: 2154}))
    assert by_keys.same_frame(read_units(header_with(wkt=CRS("EPSG:2154+5720").to_wkt("WKT1_ESRI"))))
    assert not by_keys.same_frame(given_units("EPSG:32631"))
    assert not given_units("EPSG:2154+5720").same_frame(given_units("EPSG:2154+5721"))
