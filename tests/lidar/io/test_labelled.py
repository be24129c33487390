import errno
import json
import shutil
import struct
import subprocess
from pathlib import Path

import laspy
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fec_lib.lidar.io.labelled import write_labelled
from fec_lib.lidar.io.las import read_header, read_tile
from fec_lib.lidar.io.reader import decoding_once

N = 120
BACKENDS = laspy.LazBackend.Laszip, laspy.LazBackend.Lazrs
FORMATS = [("1.1", 0), ("1.2", 1), ("1.2", 2), ("1.2", 3), ("1.3", 4), ("1.3", 5), *(("1.4", n) for n in range(11))]
TYPES = {"u1": 1, "i2": 4, "u4": 5, "i8": 8, "f8": 10, "3u2": 23}


def record(user, number, data, description=b"", length="H"):
    return struct.pack(f"<2x16sH{length}32s", user, number, len(data), description) + data


def descriptor(name, dtype, description=b"", options=0, no_data=0):
    return struct.pack("<2xBB32s4xq16x96x32s", TYPES[dtype], options, name, no_data, description)


def las_file(path, version="1.4", point_format=6, extra=0, records=(), extended=(), seed=0):
    """A file put together by hand, whose every bit but the coordinates is random. Returns its points' bytes."""
    points = laspy.create(point_format=point_format, file_version=version)
    rng, size = np.random.default_rng(seed), points.point_format.size
    array = rng.integers(0, 256, (N, size), np.uint8).view(points.point_format.dtype()).ravel()
    points.points = laspy.PackedPointRecord(array, points.point_format)
    points.X, points.Y, points.Z = rng.integers(0, 9000, (3, N))
    points.write(path)
    header = bytearray(path.read_bytes()[: -N * size])
    rows = np.hstack([array.view(np.uint8).reshape(N, -1), rng.integers(0, 100, (N, extra), np.uint8)])
    start = len(header) + sum(map(len, records))
    struct.pack_into("<IIBH", header, 96, start, len(records), point_format, size + extra)
    if extended and version == "1.4":
        struct.pack_into("<QI", header, 235, start + rows.size, len(extended))
    if extended and extended[0].startswith(b"\0\0LASF_Spec"):  # waveforms
        header[6] |= 2
        struct.pack_into("<Q", header, 227, start + rows.size)
    path.write_bytes(b"".join([header, *records, rows.tobytes(), *extended]))
    return rows


def labelled(folder, **options):
    write_labelled(folder / "in.las", folder / "out.laz", np.full(N, 6), **options)
    return laspy.read(folder / "out.laz")


@settings(max_examples=60)
@given(
    st.sampled_from(FORMATS),
    st.lists(st.sampled_from(list(TYPES)), max_size=3),
    st.sampled_from([0, 1, 3, 8, 16, 24, 29]),
    st.integers(0, 99),
)
def test_the_copy_is_the_input_plus_our_attributes(tmp_path_factory, kind, types, undocumented, seed):
    folder = tmp_path_factory.mktemp("copy")
    descriptors = b"".join(descriptor(b"a%d" % place, dtype, b"Mine") for place, dtype in enumerate(types))
    extra = sum(np.dtype(dtype).itemsize for dtype in types) + undocumented
    records = [record(b"someone", 7, b"\0kept\xff", b"x" * 32), *[record(b"LASF_Spec", 4, descriptors)] * bool(types)]
    rows = las_file(folder / "in.las", *kind, extra, records, seed=seed)
    height, confidence = np.linspace(-1, 40, N), np.linspace(0, 1, N)
    write_labelled(folder / "in.las", folder / "out.laz", np.full(N, 6), height=height, confidence=confidence)

    assert records[0] in (folder / "out.laz").read_bytes()
    for backend in BACKENDS:
        copy = laspy.read(folder / "out.laz", laz_backend=backend)
        assert np.array_equal(copy.classification, np.where(copy.withheld, copy.input_class, 6))
        assert np.allclose(copy.HeightAboveGround, height, atol=0.002)
        assert np.allclose(copy.confidence, confidence, atol=0.005)
        assert np.allclose([copy.header.mins, copy.header.maxs], [copy.xyz.min(axis=0), copy.xyz.max(axis=0)])
        assert list(copy.point_format.extra_dimension_names)[: len(types)] == [f"a{n}" for n in range(len(types))]
        copy.classification = copy.input_class
        assert np.array_equal(copy.points.array.view(np.uint8).reshape(N, -1)[:, : rows.shape[1]], rows)


def test_a_subset_in_chunks_and_a_second_labelling(tmp_path, monkeypatch):
    monkeypatch.setattr("fec_lib.lidar.io.reader.CHUNK", 32)
    las_file(tmp_path / "in.las", "1.2", 3)
    once, keep = labelled(tmp_path, confidence=np.ones(N)), np.arange(N) >= 70
    write_labelled(tmp_path / "out.laz", tmp_path / "twice.laz", np.full(50, 2), keep, confidence=np.zeros(50))
    twice = laspy.read(tmp_path / "twice.laz")
    assert np.array_equal(twice.xyz, once.xyz[keep])
    assert np.array_equal(twice.input_class_2, np.array(once.classification)[keep])
    assert (np.min(twice.confidence), np.max(twice.confidence_2)) == (1, 0)


def test_points_that_waited_in_memory_give_the_same_copy_unless_the_file_changed(tmp_path):
    las_file(tmp_path / "in.las", "1.4", 7, extra=3)
    source, classes = tmp_path / "out.laz", np.full(N, 2)
    labelled(tmp_path)
    write_labelled(source, tmp_path / "plain.laz", classes)
    with decoding_once():
        read_tile(source)
        write_labelled(source, tmp_path / "waited.laz", classes)
        read_tile(source)
        las_file(tmp_path / "in.las", "1.4", 7, extra=3, seed=9)
        changed = labelled(tmp_path)
        assert np.array_equal(read_tile(source).xyz, changed.xyz)
    assert (tmp_path / "waited.laz").read_bytes() == (tmp_path / "plain.laz").read_bytes()


def test_descriptions_stay_and_ranges_are_true(tmp_path):
    first = descriptor(b"tree", "u1", "Numéro".encode("latin-1"), options=0b111, no_data=98)
    records = [record(b"LASF_Spec", 4, first), record(b"LASF_Spec", 4, descriptor(b"Confidence", "i2"))]
    values = las_file(tmp_path / "in.las", extra=3, records=records, seed=1)[:, -3]
    assert values.max() == 98
    copy = labelled(tmp_path, confidence=np.full(N, 0.5))
    assert list(copy.point_format.extra_dimension_names) == ["tree", "Confidence", "input_class", "confidence_2"]
    tree, *_, ours = copy.vlrs.get("ExtraBytesVlr")[0].extra_bytes_structs
    assert (tree.description.decode(), tree.no_data) == ("Numéro", 98)
    assert (tree.min, tree.max) == (values.min(), values[values != 98].max())
    assert (ours.min, ours.max) == (0.5, 0.5)


@pytest.mark.parametrize("kind", [("1.3", 4), ("1.4", 9)])
def test_waveforms_and_extended_records_come_along(tmp_path, kind):
    extended = [record(b"LASF_Spec", 65535, bytes(range(200)), length="Q")]
    extended += [record(b"someone", 1, b"notes", "Relevé".encode("latin-1"), "Q")] * (kind[0] == "1.4")
    las_file(tmp_path / "in.las", *kind, extended=extended)
    header = labelled(tmp_path).header
    assert (tmp_path / "out.laz").read_bytes()[header.start_of_waveform_data_packet_record :] == b"".join(extended)
    assert len(header.evlrs or extended) == len(extended)
    assert len(laspy.read(tmp_path / "out.laz", laz_backend=laspy.LazBackend.Laszip)) == N


@pytest.mark.parametrize("kind", [("1.2", 1), ("1.4", 6)])
def test_a_given_crs_is_declared_and_heights_are_in_its_unit(tmp_path, kind):
    las_file(tmp_path / "in.las", *kind)
    copy = labelled(tmp_path, height=np.full(N, 3.048), crs="EPSG:2222")
    assert np.allclose(copy.HeightAboveGround, 10)
    assert read_header(tmp_path / "out.laz")[1].crs.to_epsg() == copy.header.parse_crs().to_epsg() == 2222


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs a device that is always full")
@pytest.mark.parametrize("kind", [("1.4", 6), ("1.3", 4)])
def test_a_full_disk_is_the_systems_error(tmp_path, kind):
    las_file(tmp_path / "in.las", *kind)
    with pytest.raises(OSError, match="space") as raised:
        write_labelled(tmp_path / "in.las", Path("/dev/full"), np.full(N, 6))
    assert raised.value.errno == errno.ENOSPC


def test_a_compressor_without_memory_raises_memory_error(tmp_path, monkeypatch):
    def exhausted(*_):
        raise RuntimeError("std::bad_alloc")

    las_file(tmp_path / "in.las")
    monkeypatch.setattr("lazrs.LasZipCompressor", exhausted)
    with pytest.raises(MemoryError):
        labelled(tmp_path)


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("pdal"), reason="needs PDAL")
@pytest.mark.parametrize("kind", [("1.2", 3), ("1.4", 7)])
def test_pdal_reads_our_attributes(tmp_path, kind):
    las_file(tmp_path / "in.las", *kind, extra=16)
    labelled(tmp_path, height=np.full(N, 2.5), confidence=np.full(N, 0.75))
    command = ["pdal", "info", "-p", "0", "--readers.las.use_eb_vlr=true", tmp_path / "out.laz"]
    point = json.loads(subprocess.run(command, capture_output=True, check=True).stdout)["points"]["point"]
    assert (point["HeightAboveGround"], point["confidence"]) == (2.5, 0.75)
