"""The parts of a LAS file around its points, as bytes (LAS 1.4 R15, sections 2.4 to 2.7).

laspy interprets these parts, refuses some legal ones, and rebuilds others with losses. A copy needs them as they are.
"""

import struct
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, BinaryIO

# Each field of the header that is read or changed: its offset, its format, and the LAS 1.x that brought it.
_FIELDS = {
    "encoding": (6, "H", 0),
    "minor_version": (25, "B", 0),
    "software": (58, "32s", 0),
    "header_size": (94, "H", 0),
    "points_start": (96, "I", 0),
    "n_records": (100, "I", 0),
    "point_format": (104, "B", 0),
    "point_size": (105, "H", 0),
    "legacy_count": (107, "I", 0),
    "legacy_by_return": (111, "5I", 0),
    "extremes": (179, "6d", 0),  # greatest x, least x, greatest y, and so on
    "waveform_start": (227, "Q", 3),
    "extended_start": (235, "Q", 4),
    "n_extended": (243, "I", 4),
    "count": (247, "Q", 4),
    "by_return": (255, "15Q", 4),
}
_SHORTEST_HEADER = 227  # bytes
_RECORD = struct.Struct("<2x16sHH32s")
_EXTENDED_RECORD = struct.Struct("<2x16sHQ32s")

COMPRESSED = 0b1000_0000  # in `point_format`
INTERNAL_WAVEFORMS, WKT = 0b10, 0b1_0000  # in `encoding`

# Kinds of record: whose it is, and its number
EXTRA_BYTES = b"LASF_Spec", 4
WAVEFORMS = b"LASF_Spec", 65535
LASZIP = b"laszip encoded", 22204


class Header:
    """The fixed header, whose fields are read and set by name. One that the version lacks reads as 0.

    Examples
    --------
    >>> header = Header(bytes(227))
    >>> header["point_size"] = 28
    >>> header["point_size"], header["n_extended"]
    (28, 0)
    """

    def __init__(self, data: bytes) -> None:
        self.data = bytearray(data)

    def __getitem__(self, name: str) -> Any:
        offset, form, since = _FIELDS[name]
        if since and self["minor_version"] < since:
            return 0
        values = struct.unpack_from(f"<{form}", self.data, offset)
        return values[0] if len(values) == 1 else values

    def __setitem__(self, name: str, value: Any) -> None:
        offset, form, since = _FIELDS[name]
        if self["minor_version"] >= since:
            struct.pack_into(f"<{form}", self.data, offset, *(value if isinstance(value, list) else [value]))


@dataclass(frozen=True)
class LasRecord:
    """A variable-length record. An extended one may hold gigabytes, so its data stays in the file, at `span`."""

    user: bytes
    number: int
    description: bytes
    data: bytes = b""
    span: range = range(0)

    @property
    def kind(self) -> tuple[bytes, int]:
        return self.user, self.number

    def packed(self) -> bytes:
        """The record as it stands before the points."""
        return _RECORD.pack(self.user, self.number, len(self.data), self.description) + self.data

    def extended_heading(self) -> bytes:
        """What precedes the record's data after the points."""
        return _EXTENDED_RECORD.pack(self.user, self.number, len(self.span), self.description)

    def loaded(self, file: BinaryIO) -> LasRecord:
        """An extended record with its data."""
        file.seek(self.span.start)
        return replace(self, data=file.read(len(self.span)))


@dataclass(frozen=True)
class Sections:
    """A file's header, its records, the bytes between those and the points, and the records after the points."""

    header: Header
    records: list[LasRecord]
    padding: bytes
    extended: list[LasRecord]
    points_end: int


def read_sections(file: BinaryIO) -> Sections:
    """Split an open LAS or LAZ file into its parts. A damaged one raises `ValueError` or `struct.error`."""
    size = file.seek(0, 2)
    file.seek(0)
    header = Header(file.read(_SHORTEST_HEADER))
    if len(header.data) < _SHORTEST_HEADER or not header["header_size"] <= header["points_start"] <= size:
        raise ValueError("it ends before its points begin")
    header.data += file.read(max(header["header_size"] - _SHORTEST_HEADER, 0))

    records = []
    for _ in range(header["n_records"]):
        user, number, length, description = _RECORD.unpack(file.read(_RECORD.size))
        records.append(LasRecord(_text(user), number, _text(description), file.read(length)))
        if file.tell() > header["points_start"]:
            raise ValueError("its records run into its points")
    padding = file.read(header["points_start"] - file.tell())

    extended = _extended_records(file, header["extended_start"], header["n_extended"], size)
    # LAS 1.3 has only a pointer to its waveforms, and writers often leave their length empty.
    waveforms = header["waveform_start"]
    listed = any(record.span.start - _EXTENDED_RECORD.size == waveforms for record in extended)
    if header["points_start"] < waveforms <= size - _EXTENDED_RECORD.size and not listed:
        file.seek(waveforms)
        description = _EXTENDED_RECORD.unpack(file.read(_EXTENDED_RECORD.size))[-1]
        later = [record.span.start - _EXTENDED_RECORD.size for record in extended if record.span.start > waveforms]
        if header["encoding"] & INTERNAL_WAVEFORMS:
            extended.append(
                LasRecord(*WAVEFORMS, _text(description), span=range(file.tell(), min(later, default=size)))
            )
    points_end = min((record.span.start - _EXTENDED_RECORD.size for record in extended), default=size)
    return Sections(header, records, padding, extended, points_end)


def packed_front(header: Header, records: Sequence[LasRecord], padding: bytes = b"") -> bytes:
    """All that precedes the points. `header` is brought up to date."""
    rest = b"".join(record.packed() for record in records) + padding
    header["n_records"], header["points_start"] = len(records), len(header.data) + len(rest)
    return bytes(header.data) + rest


def _extended_records(file: BinaryIO, start: int, count: int, size: int) -> list[LasRecord]:
    records = []
    for _ in range(count):
        file.seek(min(start, size))
        user, number, length, description = _EXTENDED_RECORD.unpack(file.read(_EXTENDED_RECORD.size))
        start = file.tell() + length
        if start > size:
            raise ValueError("it ends inside a record")
        records.append(LasRecord(_text(user), number, _text(description), span=range(file.tell(), start)))
    return records


def _text(field: bytes) -> bytes:
    return field.partition(b"\0")[0]


def as_utf8(text: bytes, room: int) -> bytes:
    """A name or description in at most `room` bytes of UTF-8, without which laspy refuses a whole file.

    >>> as_utf8("été".encode("latin-1"), 4).decode()
    'ét'
    """
    try:
        decoded = _text(text).decode()
    except UnicodeDecodeError:
        decoded = _text(text).decode("latin-1")
    return decoded.encode()[:room].decode(errors="ignore").encode()
