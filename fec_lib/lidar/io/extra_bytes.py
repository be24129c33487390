"""The descriptors of the attributes that follow a point's standard ones (LAS 1.4 R15, section 4.3)."""

from collections.abc import Iterable

import numpy as np

from fec_lib.files import numbered
from fec_lib.lidar.io.sections import EXTRA_BYTES, LasRecord, as_utf8

_TEXT = 32  # bytes in a name or a description
DESCRIPTOR = np.dtype(
    [
        ("reserved", "V2"),
        ("type", "u1"),
        ("options", "u1"),
        ("name", f"S{_TEXT}"),
        ("unused", "V4"),
        ("no_data", "<u8", 3),
        ("min", "<u8", 3),
        ("max", "<u8", 3),
        ("scale", "<f8", 3),
        ("offset", "<f8", 3),
        ("description", f"S{_TEXT}"),
    ]
)
# Types 1 to 10. Types 11 to 30 are pairs and triples of them. Type 0 is plain bytes, as many as `options` says.
_TYPES = ["u1", "i1", "u2", "i2", "u4", "i4", "u8", "i8", "f4", "f8"]
_HAS_NO_DATA, _HAS_MIN, _HAS_MAX, _HAS_SCALE, _HAS_OFFSET = 1, 2, 4, 8, 16
_LONGEST_RUN = 7  # plain bytes under one descriptor; laspy takes a count of 8 for the flag of a scale


def descriptor(name: str, dtype: str, description: str, scale: float | None = None) -> np.ndarray:
    """The descriptor of a new attribute, whose range will be declared.

    >>> size_of(descriptor("height", "f4", "Above the ground"))
    4
    """
    new = np.zeros((), DESCRIPTOR)
    new["name"], new["description"], new["type"] = name.encode(), description.encode(), _TYPES.index(dtype) + 1
    new["options"] = _HAS_MIN | _HAS_MAX | (_HAS_SCALE if scale else 0)
    new["scale"][0] = scale or 0
    return new


def size_of(attribute: np.ndarray) -> int:
    """The bytes that an attribute takes in each point."""
    return _dtype(attribute).itemsize if attribute["type"] else int(attribute["options"])


def described(records: Iterable[LasRecord], n_bytes: int) -> list[np.ndarray]:
    """Descriptors for all `n_bytes` extra bytes of a point: those in `records`, then plain bytes for the rest."""
    data = b"".join(
        record.data[: len(record.data) // DESCRIPTOR.itemsize * DESCRIPTOR.itemsize]
        for record in records
        if record.kind == EXTRA_BYTES
    )
    attributes: list[np.ndarray] = []
    for row in np.frombuffer(data, DESCRIPTOR):
        attribute = np.array(row).copy()
        if attribute["type"] > 3 * len(_TYPES) or size_of(attribute) > n_bytes:
            break  # it describes bytes that the points do not have
        n_bytes -= size_of(attribute)
        attributes += [attribute] if attribute["type"] else _plain_bytes(attribute, size_of(attribute))
    rest = np.zeros((), DESCRIPTOR)
    rest["name"], rest["description"] = b"ExtraBytes", b"Undocumented in the input"
    return attributes + _plain_bytes(rest, n_bytes)


def with_distinct_names(attributes: list[np.ndarray], n_old: int, standard: Iterable[str]) -> np.ndarray:
    """One table of `attributes`, in which a name that is taken is numbered. The first `n_old` are the input's."""
    table = np.array(attributes, DESCRIPTOR)
    taken = set(standard)
    for place, attribute in enumerate(table):
        if place == n_old:  # some programs ignore letter case, so ours must differ by more
            taken |= {name.casefold() for name in taken}
        name = as_utf8(attribute["name"], _TEXT).decode()
        if name in taken:
            name = as_utf8(attribute["name"], _TEXT - 4).decode()
        is_ours = place >= n_old
        name = next(new for new in numbered(name) if new not in taken and not (is_ours and new.casefold() in taken))
        taken.add(name)
        attribute["name"], attribute["description"] = name.encode(), as_utf8(attribute["description"], _TEXT)
    return table


class Ranges:
    """The true least and greatest values of the attributes that declare a range, gathered chunk by chunk."""

    def __init__(self, table: np.ndarray) -> None:
        self._table = table
        self._seen: dict[tuple[int, int], list[np.generic]] = {}

    def add(self, extra_bytes: np.ndarray) -> None:
        """Take in the extra bytes of some points, (n, bytes)."""
        end = 0
        for place, attribute in enumerate(self._table):
            start, end = end, end + size_of(attribute)
            if not (attribute["type"] and attribute["options"] & (_HAS_MIN | _HAS_MAX)):
                continue
            base = _dtype(attribute).base
            for element, values in enumerate(extra_bytes[:, start:end].view(base).T):
                if attribute["options"] & _HAS_NO_DATA:
                    values = values[values != attribute["no_data"].view(_widest(base))[element]]
                if base.kind == "f":
                    values = values[~np.isnan(values)]
                if len(values):
                    self._seen.setdefault((place, element), []).extend([values.min(), values.max()])

    def declared(self) -> np.ndarray:
        """The table with these ranges. An attribute without any value declares none."""
        table = self._table.copy()
        for place, attribute in enumerate(table):
            if not attribute["type"]:
                continue
            dtype = _dtype(attribute)
            for element in range(dtype.shape[0]):
                if seen := self._seen.get((place, element)):
                    attribute["min"].view(_widest(dtype.base))[element] = min(seen)  # type: ignore[type-var]
                    attribute["max"].view(_widest(dtype.base))[element] = max(seen)  # type: ignore[type-var]
                else:
                    attribute["options"] &= 0xFF - _HAS_MIN - _HAS_MAX
        return table


def _dtype(attribute: np.ndarray) -> np.dtype:
    more_elements, base = divmod(int(attribute["type"]) - 1, len(_TYPES))
    return np.dtype((f"<{_TYPES[base]}", (more_elements + 1,)))


def _widest(dtype: np.dtype) -> str:
    """A descriptor holds every value in 8 bytes."""
    return f"<{dtype.kind}8"


def _plain_bytes(like: np.ndarray, n_bytes: int) -> list[np.ndarray]:
    longest = _LONGEST_RUN if n_bytes & (_HAS_SCALE | _HAS_OFFSET) or n_bytes > 0xFF else max(n_bytes, 1)
    runs = []
    for start in range(0, n_bytes, longest):
        runs.append(like.copy())
        runs[-1]["options"] = min(longest, n_bytes - start)
    return runs
