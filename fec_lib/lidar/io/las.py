"""Reading a LAS or LAZ file into metres, and writing it back with new classes."""

import copy
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from itertools import count
from os import PathLike
from pathlib import Path
from typing import Any

import laspy
import numpy as np
from laspy.vlrs.vlrlist import VLRList
from numpy.typing import ArrayLike

from fec_lib.errors import InputError
from fec_lib.lidar.classes import NOISE
from fec_lib.lidar.features.grid import point_spacing
from fec_lib.lidar.io.units import Units, read_units

MAX_POINTS = 200_000_000
MAX_EXTENT = 50_000  # metres, strays aside
KEPT_CLASS = "input_class"
_SOFTWARE = "fec-study label"
_CHUNK = 1_000_000


@dataclass(frozen=True)
class Tile:
    """Points (n, 3) in metres, whether each return was followed by another, and the input's classes."""

    xyz: np.ndarray
    early: np.ndarray
    classes: np.ndarray
    units: Units = field(default_factory=Units)

    @property
    def noise(self) -> np.ndarray:
        return (self.classes == NOISE[0]) | (self.classes == NOISE[1])

    def classes_of_noise(self) -> np.ndarray:
        """The class of flagged noise and 0 elsewhere: all that labelling may know of the input's classes."""
        return self.classes * self.noise

    def spacing(self) -> float:
        """Typical metres between pulses."""
        last = ~self.early & ~self.noise
        plan = self.xyz[:, :2].compress(last | ~last.any(), axis=0)
        plan -= self.centre()[:2]
        return point_spacing(plan)

    def centre(self) -> np.ndarray:
        return np.append(self.bounds().mean(axis=0), 0)

    def bounds(self) -> np.ndarray:
        """[[west, south], [east, north]] in metres, without points that lie far from the rest."""
        sample = self.xyz[:: len(self.xyz) // 100_000 + 1, :2]
        low, high = np.quantile(sample, [0.01, 0.99], axis=0, method="nearest")
        margin = max((high - low).max() / 2, 50)
        near = (
            (column, (column >= a - margin) & (column <= b + margin))
            for column, a, b in zip(self.xyz.T, low, high, strict=False)
        )
        return np.array([(v.min(where=ok, initial=np.inf), v.max(where=ok, initial=-np.inf)) for v, ok in near]).T

    def inside(self, box: np.ndarray) -> np.ndarray:
        """Which points lie in [[west, south], [east, north]], in metres."""
        x, y = self.xyz[:, 0], self.xyz[:, 1]
        return (x >= box[0, 0]) & (x <= box[1, 0]) & (y >= box[0, 1]) & (y <= box[1, 1])

    def select(self, rows: np.ndarray) -> "Tile":
        return replace(self, xyz=self.xyz[rows], early=self.early[rows], classes=self.classes[rows])

    def notes(self) -> list[str]:
        """What a user should know about how the tile was read."""
        notes = [str(self.units)] if self.units.assumed else []
        return notes if self.early.any() else [*notes, "returns carry no information, so shape alone decides"]


def read_header(path: str | PathLike[str]) -> tuple[laspy.LasHeader, Units]:
    """The header and its units, or an `InputError` if they already show that the file cannot be labelled."""
    with _opened(path) as reader:
        return reader.header, _accepted(reader.header, reader.header.point_count)


def read_tile(path: str | PathLike[str]) -> Tile:
    with _opened(path) as reader:
        n = reader.header.point_count
        return _tile(_chunks(reader), n, _accepted(reader.header, n))


def tile_from_las(las: laspy.LasData) -> Tile:
    return _tile([las.points], len(las.points), _accepted(las.header, len(las.points)))


def tile_from_arrays(points: ArrayLike, return_number: ArrayLike | None, number_of_returns: ArrayLike | None) -> Tile:
    try:
        xyz = np.ascontiguousarray(points, dtype=float)
    except (TypeError, ValueError):
        raise InputError("points must be a LAS or LAZ file, a LasData, or an (n, 3) array of numbers") from None
    if xyz.ndim != 2 or xyz.shape[1] != 3 or not len(xyz) or not np.isfinite(xyz).all():
        raise InputError(f"points must be one or more finite rows of x, y and z; their shape is {xyz.shape}")
    early = np.zeros(len(xyz), bool)
    if return_number is not None or number_of_returns is not None:
        if not np.shape(return_number) == np.shape(number_of_returns) == early.shape:  # type: ignore[arg-type]
            raise InputError("return_number and number_of_returns must both have one value for each point")
        early = _early(return_number, number_of_returns)
    _check_extent(xyz)
    return Tile(xyz, early, np.zeros(len(xyz), np.uint8))


def write_labelled(
    source: str | PathLike[str], target: Path, classes: np.ndarray, keep: np.ndarray | None = None
) -> None:
    """Copy `source`, or the points that `keep` marks, to LAZ with `classes`. The old ones go to an extra dimension."""
    with _opened(source) as reader:
        header = copy.deepcopy(reader.header)
        # A COPC index would point at bytes that have moved.
        header.vlrs = [record for record in header.vlrs if record.user_id != "copc"]
        evlrs = VLRList(record for record in header.evlrs or [] if record.user_id != "copc")
        header.evlrs = VLRList() if header.version.minor >= 4 else None
        if header.version.minor == 0:  # laspy cannot write 1.0, whose points 1.1 stores alike
            header.version = laspy.header.Version(1, 1)
        header.generating_software = _SOFTWARE
        taken = set(header.point_format.dimension_names)
        name = next(name for n in count(1) if (name := KEPT_CLASS + f"_{n}" * (n > 1)) not in taken)
        header.add_extra_dim(laspy.ExtraBytesParams(name, "u1", "Class before labelling"))
        read = written = 0
        with laspy.open(target, "w", header=header, do_compress=True, encoding_errors="replace") as writer:
            for chunk in _chunks(reader):
                old = np.column_stack(
                    [chunk.array.view(np.uint8).reshape(len(chunk), -1), np.asarray(chunk.classification)]
                )
                old = old if keep is None else old[keep[read : read + len(chunk)]]
                points = laspy.PackedPointRecord(old.reshape(-1).view(header.point_format.dtype()), header.point_format)
                if len(points):
                    points["classification"] = classes[written : written + len(points)]
                    writer.write_points(points)
                read, written = read + len(chunk), written + len(points)
            if evlrs:
                writer.write_evlrs(evlrs)


def is_labelled_copy(path: Path) -> bool:
    """Whether `write_labelled` wrote this file, so that writing it again loses nothing."""
    try:
        with _opened(path) as reader:
            return reader.header.generating_software == _SOFTWARE
    except InputError:
        return False


@contextmanager
def _opened(path: str | PathLike[str]) -> Iterator[laspy.LasReader]:
    """A reader. Whatever is wrong with the file comes out as one `InputError` that names it."""
    try:
        with _decoding():
            reader = laspy.open(path)
        with reader:
            laszip = reader.header.vlrs.get("LasZipVlr")
            if laszip and laszip[0].record_data[0] == 1:  # LASzip 1.x has no chunks, and lazrs panics
                reader.laz_backend = laspy.LazBackend.Laszip
            yield reader
    except InputError as error:
        raise InputError(f"{path}: {error}") from None


@contextmanager
def _decoding() -> Iterator[None]:
    try:
        yield
    except (KeyboardInterrupt, SystemExit, MemoryError):
        raise
    except BaseException as error:  # a panic in lazrs is no Exception
        if isinstance(error, OSError) and error.strerror:
            raise InputError(f"cannot be read: {error.strerror}") from None
        cause = " ".join(str(error).split())[:80]
        raise InputError(f"truncated or damaged, or not a LAS or LAZ file ({cause})") from None


def _chunks(reader: laspy.LasReader) -> Iterator[Any]:
    for start in range(0, reader.header.point_count, _CHUNK):
        with _decoding():
            chunk = reader.read_points(_CHUNK)
            if len(chunk) < min(_CHUNK, reader.header.point_count - start):
                raise EOFError("it holds fewer points than its header says")
        yield chunk


def _accepted(header: laspy.LasHeader, n: int) -> Units:
    if not n:
        raise InputError("it has no points")
    if n > MAX_POINTS:
        raise InputError(f"{n:,} points are more than the limit of {MAX_POINTS:,}; cut it into a folder of tiles")
    if not (np.isfinite([header.scales, header.offsets]).all() and header.scales.all()):
        raise InputError("its header is damaged: a scale is zero, or a scale or offset is not a number")
    return read_units(header)


def _tile(chunks: Iterable[Any], n: int, units: Units) -> Tile:
    tile = Tile(np.empty((n, 3)), np.empty(n, bool), np.empty(n, np.uint8), units)
    end = 0
    for chunk in chunks:
        rows = slice(end, end := end + len(chunk))
        for axis, name in enumerate("xyz"):
            tile.xyz[rows, axis] = np.asarray(chunk[name]) * units.to_metres[axis]
        tile.early[rows] = _early(chunk.return_number, chunk.number_of_returns)
        tile.classes[rows] = chunk.classification
        _check_extent(tile.xyz[:end])
    return tile


def _early(return_number: Any, number_of_returns: Any) -> np.ndarray:
    number = np.asarray(return_number)
    return (number > 0) & (number < np.asarray(number_of_returns))


def _check_extent(xyz: np.ndarray) -> None:
    low, high = np.quantile(xyz[:: len(xyz) // 10_000 + 1, :2], [0.01, 0.99], axis=0, method="nearest")
    if (extent := (high - low).max()) > MAX_EXTENT:
        limit = f"the limit of {MAX_EXTENT // 1000} km"
        raise InputError(f"the points span {extent / 1000:,.0f} km, more than {limit}; cut them into a folder of tiles")
