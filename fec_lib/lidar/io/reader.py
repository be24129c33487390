"""Opening a LAS or LAZ file. Whatever is wrong with it comes out as one `InputError` that names it."""

import io
import os
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from os import PathLike
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import laspy
import lazrs
from laspy.vlrs.known import vlr_factory

from fec_lib.errors import InputError
from fec_lib.lidar.io.sections import LASZIP, Header, LasRecord, Sections, packed_front, read_sections

CHUNK = 1_000_000  # points decoded at a time
EVERYTHING = laspy.DecompressionSelection.all()

_PROJECTION_USERS = (b"LASF_Projection", b"liblas")
_UNCHUNKED, _LAYERED = 1, 3  # LAZ compressors: of LASzip 1, and of point formats 6 to 10
_TABLE_OFFSET = 8  # bytes before the first LAZ chunk, which say where the table of chunks is
_CODER_SLACK = 8  # bytes at the end of a LAZ chunk; without them its last point cannot be decoded
_OUT_OF_MEMORY = ("bad_alloc", "ThreadPoolBuildError", "memory allocation")  # in the words of C++ and Rust
_ROOM = 256 << 20  # bytes of decoded points that may wait for their copy to be written
_TO_LAS = "convert it with `pdal translate points.txt points.laz` (its first line must be X,Y,Z) or LAStools' txt2las"


class _Version(NamedTuple):
    path: str
    modified: int
    decoded_bytes: int


class _Chunk(NamedTuple):
    span: range  # of bytes in the file
    n_points: int  # going by the header
    most_points: int


class _LoneChunk(io.BytesIO):
    """One LAZ chunk as a whole stream. Reads stop short of its slack, so the position shows if that was needed."""

    def __init__(self, chunk: bytes, compression: bytes) -> None:
        end = _TABLE_OFFSET + len(chunk)
        self.slack_start = end - _CODER_SLACK
        self.write(end.to_bytes(_TABLE_OFFSET, "little") + chunk)
        lazrs.write_chunk_table(self, [(0, len(chunk))], lazrs.LazVlr(compression))
        self.seek(0)

    def readinto(self, buffer: Any) -> int:
        before_slack = self.slack_start - self.tell()
        return super().readinto(memoryview(buffer)[:before_slack] if before_slack > 0 else buffer)


_rooms: list[dict[_Version, list[Any]]] = []  # one for each open `decoding_once`


class OpenFile:
    """An open file.

    Attributes
    ----------
    sections : Sections
        Its parts as bytes.
    header : laspy.LasHeader
        With the records of its CRS. To laspy, a point's extra bytes are plain bytes, whatever describes them.
        It is shared, and must not be changed.
    """

    def __init__(self, file: BinaryIO) -> None:
        _check_signature(file.read(512))
        self.file, self.sections = file, read_sections(file)
        self.header = _laspy_header(file, self.sections)
        self._compression = next((record.data for record in self.sections.records if record.kind == LASZIP), b"")

    @property
    def has_waveforms(self) -> bool:
        return self.header.point_format.has_waveform_packet

    def chunks(self, wanted: laspy.DecompressionSelection = EVERYTHING, limit: int | None = None) -> Iterator[Any]:
        """The points, or the first `limit`, as laspy's records. Attributes that are not `wanted` may be rubbish."""
        if not _rooms or limit or not self.header.are_points_compressed:
            return self._decoded(wanted, limit)
        room, status = _rooms[-1], os.fstat(self.file.fileno())
        key = _Version(self.file.name, status.st_mtime_ns, self.header.point_count * self.header.point_format.size)
        if wanted == EVERYTHING:  # for the copy, after which they are not needed again
            return iter(room.pop(key, None) or self._decoded(wanted))
        if key not in room and sum(other.decoded_bytes for other in [key, *room.copy()]) <= _ROOM:
            room[key] = list(self._decoded(EVERYTHING))
        return iter(room.get(key) or self._decoded(wanted))

    def _decoded(self, wanted: laspy.DecompressionSelection, limit: int | None = None) -> Iterator[Any]:
        header, total = self.header, min(self.header.point_count, limit or self.header.point_count)
        with _decoding():
            last = None if limit else self._open_ended_chunk()
            total -= last.n_points if last else 0
            backend = self._backend(total, to_the_end=not limit) if total else None
            self.file.seek(header.offset_to_point_data)
            source = backend.create_reader(self.file, header, wanted) if backend else None
        for start in range(0, total, CHUNK):
            n = min(CHUNK, total - start)
            with _decoding():
                data = source.read_n_points(n) if source else self.file.read(n * header.point_format.size)
                if len(data) < n * header.point_format.size:
                    raise EOFError("it holds fewer points than its header says")
            yield self._as_points(data)
        if last:
            yield self._as_points(self._checked_points(last))

    def _as_points(self, data: bytes | bytearray) -> Any:
        header = self.header
        points = laspy.PackedPointRecord.from_buffer(data, header.point_format)
        return laspy.ScaleAwarePointRecord(points.array, header.point_format, header.scales, header.offsets)

    def check_count(self) -> None:
        """Refuse a file with more points than its header counts, as readers would silently drop them.

        In a LAZ file of point format 0 to 5, a few more show only on decoding. Then `chunks` refuses it, at its end.
        """
        with _decoding():
            more = self._has_more_chunked() if self.header.are_points_compressed else self._has_more_plain()
        if more:
            raise self._miscounted()

    def _miscounted(self) -> InputError:
        return InputError(
            f"it holds more points than the {self.header.point_count:,} that its header counts; "
            "correct the header, for example with LAStools' `lasinfo -repair_counters`"
        )

    def _backend(self, n_points: int, to_the_end: bool) -> laspy.LazBackend | None:
        if not self.header.are_points_compressed:
            return None
        # lazrs panics on files of LASzip 1, and mixes up the waveform packets of two scanner channels.
        by_laszip = self._compression[0] == _UNCHUNKED or (self.has_waveforms and self.header.point_format.id > 5)
        if by_laszip:
            return laspy.LazBackend.Laszip
        one_chunk = n_points <= lazrs.LazVlr(self._compression).chunk_size() < CHUNK
        if one_chunk or not to_the_end or not self._chunk_table():
            return laspy.LazBackend.Lazrs
        return laspy.LazBackend.LazrsParallel

    def _chunk_table(self) -> list[tuple[int, int]]:
        """The points and bytes of each chunk; nothing if the table is missing, as after an interrupted write."""
        try:
            self.file.seek(self.header.offset_to_point_data)
            return lazrs.read_chunk_table(self.file, lazrs.LazVlr(self._compression))
        except lazrs.LazrsError:
            return []
        finally:
            self.file.seek(self.header.offset_to_point_data)

    def _has_more_plain(self) -> bool:
        size = self.header.point_format.size
        end = self.header.offset_to_point_data + self.header.point_count * size
        self.file.seek(end)
        return self.sections.points_end - end >= size and any(self.file.read(size))  # zeros are only padding

    def _has_more_chunked(self) -> bool:
        if not (last := self._last_chunk()):
            return False
        if last.n_points <= 0 or lazrs.LazVlr(self._compression).uses_variable_size_chunks():
            return last.n_points < last.most_points
        if self._compression[0] != _LAYERED:
            return False
        self.file.seek(last.span.start + self.header.point_format.size)  # its count follows its first point
        return last.n_points < int.from_bytes(self.file.read(4), "little")

    def _last_chunk(self) -> _Chunk | None:
        is_chunked = self.header.are_points_compressed and self._compression[0] != _UNCHUNKED
        table = self._chunk_table() if is_chunked else []
        table = [(points, size) for points, size in table if size >= self.header.point_format.size]
        if not table:
            return None
        *earlier, (most_points, size) = table
        start = self.header.offset_to_point_data + _TABLE_OFFSET + sum(size for _, size in earlier)
        n_points = self.header.point_count - sum(points for points, _ in earlier)
        return _Chunk(range(start, start + size), n_points, most_points)

    def _open_ended_chunk(self) -> _Chunk | None:
        """The last chunk, if only decoding it can show that it holds more points than the header leaves for it."""
        last = self._last_chunk()
        if not last or self._compression[0] == _LAYERED or not 0 < last.n_points < last.most_points:
            return None
        return last if len(last.span) >= self.header.point_format.size + 2 * _CODER_SLACK else None

    def _checked_points(self, chunk: _Chunk) -> bytearray:
        """The decoded points of an open-ended chunk, which must use up its bytes."""
        with _decoding():
            self.file.seek(chunk.span.start)
            source = _LoneChunk(self.file.read(len(chunk.span)), self._compression)
            data = bytearray(chunk.n_points * self.header.point_format.size)
            lazrs.LasZipDecompressor(source, self._compression).decompress_many(data)
        if source.tell() <= source.slack_start:
            raise self._miscounted()
        return data


@contextmanager
def opened(path: str | PathLike[str]) -> Iterator[OpenFile]:
    """Yield an `OpenFile`. An `InputError` inside the block gets the file's name."""
    try:
        with _decoding():
            file = Path(path).open("rb")  # noqa: SIM115
        with file:
            with _decoding():
                reader = OpenFile(file)
            yield reader
    except InputError as error:
        raise InputError(f"{path}: {error}") from None


@contextmanager
def decoding_once() -> Iterator[None]:
    """In this block, the points of LAZ files that are read wait in memory to be copied, as far as there is room.

    That saves decoding them again, which is a tenth of the time of labelling.
    """
    _rooms.append({})
    try:
        yield
    finally:
        _rooms.pop()


def is_out_of_memory(error: BaseException) -> bool:
    """Whether an error of lazrs or LASzip, which have types of their own, means that memory ran out."""
    return isinstance(error, MemoryError) or any(words in str(error) for words in _OUT_OF_MEMORY)


@contextmanager
def _decoding() -> Iterator[None]:
    try:
        yield
    except KeyboardInterrupt, SystemExit, InputError:
        raise
    except BaseException as error:  # a panic in lazrs is no Exception
        if is_out_of_memory(error):
            raise MemoryError from None
        if isinstance(error, OSError) and error.strerror:
            raise InputError(f"cannot be read: {error.strerror}") from None
        cause = " ".join(str(error).split())[:80]
        raise InputError(f"truncated or damaged, or not a LAS or LAZ file ({cause})") from None


def _check_signature(start: bytes) -> None:
    if start.startswith(b"LASF"):
        return
    if not start:
        raise InputError("it is empty, not a LAS or LAZ file")
    numeric = sum(byte in b"0123456789+-.,; \t\r\n" for byte in start)
    if numeric > 0.7 * len(start):
        raise InputError(f"it is text, not a LAS or LAZ file; {_TO_LAS}")
    raise InputError("not a LAS or LAZ file")


def _laspy_header(file: BinaryIO, sections: Sections) -> laspy.LasHeader:
    extended = [record.loaded(file) for record in sections.extended if record.user in _PROJECTION_USERS]
    needed = (one for one in [*sections.records, *extended] if one.user in _PROJECTION_USERS or one.kind == LASZIP)
    return _interpreted(bytes(sections.header.data), tuple(needed))


@lru_cache(1024)  # a tile is opened several times, and for a small one this is a third of the work
def _interpreted(fixed: bytes, records: tuple[LasRecord, ...]) -> laspy.LasHeader:
    fields = Header(fixed)
    header = laspy.LasHeader.read_from(io.BytesIO(packed_front(Header(fixed), [])))
    header.offset_to_point_data = fields["points_start"]
    header.point_count = header.point_count or fields["legacy_count"]
    for record in records:
        header.vlrs.append(vlr_factory(laspy.VLR(record.user.decode(), record.number, "", record.data)))
    return header
