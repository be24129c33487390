"""The labelled copy of a file: its own bytes, with new classes and a few more attributes, as LAZ."""

import io
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any, BinaryIO

import laspy
import lazrs
import numpy as np
from laspy.vlrs.geotiff import create_geotiff_projection_vlrs

from fec_lib.errors import InputError
from fec_lib.lidar.io import extra_bytes, sections
from fec_lib.lidar.io.reader import OpenFile, is_out_of_memory, opened
from fec_lib.lidar.io.sections import Header, LasRecord
from fec_lib.lidar.io.units import Units, given_units, read_units

INPUT_CLASS, HEIGHT, CONFIDENCE = "input_class", "HeightAboveGround", "confidence"

_SOFTWARE = b"fec-study label"
_HEIGHT_STEP = 1 / 256  # of the height unit; finer than any scanner, and a power of two leaves bits that compress
_CONFIDENCE_STEP = 0.01
_LONGEST_RECORD = 65_535  # bytes
_COPY_BLOCK = 1 << 24  # bytes of an extended record in memory at a time
_PROJECTION = b"LASF_Projection"


def write_labelled(
    source: str | PathLike[str],
    target: Path,
    classes: np.ndarray,
    keep: np.ndarray | None = None,
    *,
    height: np.ndarray | None = None,
    confidence: np.ndarray | None = None,
    crs: str | None = "",
    on_chunk: Callable[[Any], None] | None = None,
) -> None:
    """Copy a LAS or LAZ file to LAZ with new classes. The old ones go to the attribute `input_class`.

    Parameters
    ----------
    source, target : path
    classes : (n,) int
        One for each point that is written. Withheld points keep their own.
    keep : bool array, optional
        Which of the source's points to write; by default all.
    height : (n,) float, optional
        Metres above the ground. It is written as `HeightAboveGround`, in the file's height unit.
    confidence : (n,) float, optional
        From 0 to 1. It is written as `confidence`.
    crs : str
        The CRS of a source that declares none. The copy then declares it.
    on_chunk : callable, optional
        Is shown the source's points as they are decoded, which spares a caller decoding them again.

    Raises
    ------
    InputError
        If the source cannot be copied whole.
    OSError
        If the target cannot be written, as on a full disk.

    Examples
    --------
    >>> write_labelled("tile.laz", Path("labelled.laz"), label_points("tile.laz"))  # doctest: +SKIP
    """
    with opened(source) as reader, _Target(target, "w+") as file:
        if len(classes) != (reader.header.point_count if keep is None else keep.sum()):
            raise InputError("it has changed since it was read")
        reader.check_count()
        units = read_units(reader.header, crs)
        measures = _measures(height, confidence, units)
        old_class = extra_bytes.descriptor(INPUT_CLASS, "u1", "Class before labelling")
        copy = _Copy(reader, [old_class, *(descriptor for descriptor, _ in measures)])
        if crs and read_units(reader.header).assumed:
            copy.declare(given_units(crs))
        try:
            copy.write(file, _labelled_points(reader, classes, keep, [values for _, values in measures], on_chunk))
        except KeyboardInterrupt, SystemExit, InputError, OSError:
            raise
        except BaseException as error:  # lazrs and LASzip have error types of their own
            file.check()
            if is_out_of_memory(error):
                raise MemoryError from None
            raise InputError(f"it cannot be copied whole ({' '.join(str(error).split())[:80]})") from None


def is_labelled_copy(path: Path) -> bool:
    """Whether `write_labelled` wrote this file, though it may have been edited since."""
    try:
        with opened(path) as reader:
            return reader.header.generating_software == _SOFTWARE.decode()
    except InputError:
        return False


def _measures(height: np.ndarray | None, confidence: np.ndarray | None, units: Units) -> list[tuple[np.ndarray, Any]]:
    """Each optional attribute's descriptor, and its values as they are stored."""
    measures = []
    if height is not None:
        steps = np.rint(np.asarray(height, "<f4") / np.float32(units.z * _HEIGHT_STEP))
        descriptor = extra_bytes.descriptor(HEIGHT, "f4", "In the unit of Z")
        measures.append((descriptor, steps * np.float32(_HEIGHT_STEP)))
    if confidence is not None:
        steps = np.rint(np.nan_to_num(confidence).clip(0, 1) / _CONFIDENCE_STEP)
        descriptor = extra_bytes.descriptor(CONFIDENCE, "u1", "In the class, from 0 to 1", _CONFIDENCE_STEP)
        measures.append((descriptor, steps.astype(np.uint8)))
    return measures


def _labelled_points(
    reader: OpenFile,
    classes: np.ndarray,
    keep: np.ndarray | None,
    measures: list[np.ndarray],
    on_chunk: Callable[[Any], None] | None,
) -> Iterator[tuple[Any, np.ndarray]]:
    """Chunk by chunk: the copies of the points, as laspy's view of them and as bytes, (n, point size)."""
    read = written = 0
    for chunk in reader.chunks():
        if on_chunk:
            on_chunk(chunk)
        chosen = slice(None) if keep is None else keep[read : read + len(chunk)]
        read += len(chunk)
        before = np.array(chunk["classification"], np.uint8)[chosen]
        if not len(before):
            continue
        rows = slice(written, written + len(before))
        written += len(before)
        new = [_bytes_of(values[rows]) for values in measures]
        data = np.hstack([_bytes_of(chunk.array)[chosen], _bytes_of(before), *new])
        points = laspy.PackedPointRecord(
            data[:, : chunk.array.itemsize].view(chunk.array.dtype)[:, 0], chunk.point_format
        )
        points["classification"] = np.where(np.asarray(points["withheld"]), before, classes[rows])
        yield points, data


def _bytes_of(values: np.ndarray) -> np.ndarray:
    return values.view(np.uint8).reshape(len(values), -1)


class _Target(io.FileIO):
    """A file that keeps an error of the disk until `check`. lazrs would disguise it, and LASzip lose it."""

    _failure: OSError | None = None

    def write(self, data: Any) -> int:
        left = memoryview(data).cast("B")
        size = len(left)
        try:
            while len(left) and not self._failure:
                left = left[super().write(left) :]
        except OSError as error:
            self._failure = error
        return size

    def check(self) -> None:
        if self._failure:
            raise self._failure


class _Copy:
    """The header and records of the copy, which are completed as its points are written."""

    def __init__(self, reader: OpenFile, added: list[np.ndarray]) -> None:
        self._reader, source = reader, reader.sections
        point_format = reader.header.point_format
        in_extended = [record.loaded(reader.file) for record in source.extended if record.kind == sections.EXTRA_BYTES]
        old = extra_bytes.described([*source.records, *in_extended], point_format.num_extra_bytes)
        self._table = extra_bytes.with_distinct_names(old + added, len(old), point_format.standard_dimension_names)
        if self._table.nbytes > _LONGEST_RECORD:
            raise InputError("it has so many extra attributes that LAS has no room to describe more")
        self._n_extra = sum(map(extra_bytes.size_of, self._table))

        self._records, self._extended = _carried_over(source.records), _carried_over(source.extended)
        self._header = Header(bytes(source.header.data))
        self._header["software"] = _SOFTWARE
        self._header["minor_version"] = max(self._header["minor_version"], 1)  # 1.0 stores alike; few can write it
        self._header["point_format"] = point_format.id
        self._header["point_size"] = point_format.num_standard_bytes + self._n_extra
        self._header["waveform_start"] = self._header["extended_start"] = self._header["n_extended"] = 0

    def declare(self, units: Units) -> None:
        """State a CRS, in place of any record that fails to."""
        self._records = [record for record in self._records if record.user != _PROJECTION]
        self._extended = [record for record in self._extended if record.user != _PROJECTION]
        crs = units.full_crs
        assert crs is not None
        assert units.crs is not None
        if self._header["minor_version"] >= 4:
            self._header["encoding"] |= sections.WKT
        elif units.crs.to_epsg() and units.crs.name.isascii():  # older versions know only GeoTIFF keys
            for keys in create_geotiff_projection_vlrs(units.crs):
                self._records.append(LasRecord(_PROJECTION, keys.record_id, b"", keys.record_data_bytes()))
        wkt = crs.to_wkt("WKT1_GDAL") or crs.to_wkt()
        self._records.append(LasRecord(_PROJECTION, 2112, b"OGC WKT", wkt.encode() + b"\0"))

    def write(self, file: _Target, chunks: Iterable[tuple[Any, np.ndarray]]) -> None:
        compress, finish, compression = self._compressor(file)
        ranges, by_return, extremes = extra_bytes.Ranges(self._table), np.zeros(16, int), []
        for points, data in chunks:
            compress(data.reshape(-1))
            file.check()
            ranges.add(data[:, -self._n_extra :])
            by_return += np.bincount(points["return_number"], minlength=16)
            xyz = np.array([points[axis] for axis in "XYZ"])
            extremes += [xyz.min(axis=1), xyz.max(axis=1)]
        finish()
        file.check()
        self._append_extended(file)
        self._summarise(by_return, np.array(extremes or [np.zeros(3, int)]))
        self._table = ranges.declared()
        file.seek(0)
        file.write(self._front(compression))
        file.check()

    def _front(self, compression: bytes | None) -> bytes:
        records = [*self._records, LasRecord(*sections.EXTRA_BYTES, b"Extra Bytes Record", self._table.tobytes())]
        if compression:
            records.append(LasRecord(*sections.LASZIP, b"http://laszip.org", compression))
            self._header["point_format"] |= sections.COMPRESSED
        return sections.packed_front(self._header, records, self._reader.sections.padding)

    def _compressor(self, file: _Target) -> tuple[Any, Any, bytes]:
        """Write a first version of the front. Return how to add points, how to finish, and the LAZ record's data."""
        if self._reader.has_waveforms:  # lazrs writes waveform packets that LASzip refuses, or with wrong values
            import laszip

            self._summarise(np.array([0, self._reader.header.point_count] + [0] * 14), np.zeros((1, 3)))
            zipper = laszip.LasZipper(file, self._front(None))
            return zipper.compress, zipper.done, self._compression_by_laszip()
        record = lazrs.LazVlr.new_for_compression(self._reader.header.point_format.id, self._n_extra)
        file.write(self._front(record.record_data()))
        one_chunk = self._reader.header.point_count <= record.chunk_size()
        compressor = (lazrs.LasZipCompressor if one_chunk else lazrs.ParLasZipCompressor)(file, record)
        return compressor.compress_many, compressor.done, record.record_data()

    def _compression_by_laszip(self) -> bytes:
        """The LAZ record that LASzip writes for this header, read back from a file without points."""
        import laszip

        trial = io.BytesIO()
        laszip.LasZipper(trial, self._front(None)).done()
        written = sections.read_sections(trial)
        (compression,) = (record.data for record in written.records if record.kind == sections.LASZIP)
        self._header["point_format"] = self._reader.header.point_format.id
        if written.header["points_start"] != len(self._front(compression)):
            raise InputError("it cannot be copied whole, as LASzip would rearrange its records")
        return compression

    def _append_extended(self, file: _Target) -> None:
        file.seek(0, io.SEEK_END)
        if self._extended:
            self._header["extended_start"], self._header["n_extended"] = file.tell(), len(self._extended)
        for record in self._extended:
            if record.kind == sections.WAVEFORMS:
                self._header["waveform_start"] = file.tell()
            file.write(record.extended_heading())
            _copy_bytes(self._reader.file, record.span, file)

    def _summarise(self, by_return: np.ndarray, raw_extremes: np.ndarray) -> None:
        header, source = self._header, self._reader.header
        header["count"], header["by_return"] = int(by_return.sum()), by_return[1:].tolist()
        legacy = by_return * (header["minor_version"] < 4 or source.point_format.id < 6)
        header["legacy_count"], header["legacy_by_return"] = int(legacy.sum()), legacy[1:6].tolist()
        corners = raw_extremes * source.scales + source.offsets
        header["extremes"] = np.column_stack([corners.max(axis=0), corners.min(axis=0)]).ravel().tolist()


def _carried_over(records: list[LasRecord]) -> list[LasRecord]:
    """All but the records that are written anew, and a COPC index, which would point at bytes that have moved."""
    return [
        replace(record, user=sections.as_utf8(record.user, 16))
        for record in records
        if record.kind not in (sections.EXTRA_BYTES, sections.LASZIP) and record.user != b"copc"
    ]


def _copy_bytes(source: BinaryIO, span: range, target: _Target) -> None:
    source.seek(span.start)
    for start in span[::_COPY_BLOCK]:
        target.write(source.read(min(_COPY_BLOCK, span.stop - start)))
        target.check()
