"""Blocked matrix products in 16-bit integers: where nearly all of the method's arithmetic happens.

A row is scaled to a length of about 2^15, which keeps four digits of any dot product and lets no sum overflow 32
bits. Processors multiply such pairs twice as fast as floats, integer sums are the same on every machine, and each
block is reduced while it is still in the processor's cache. BLAS has no integer product, hence the kernel.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numba
import numpy as np
from llvmlite import binding, ir
from numba.core import cgutils
from numba.extending import intrinsic

from fec_lib.compiled import compiled_fast

FULL_LENGTH = 32_000
_TILE_COLUMNS = 32
_TILE_ROWS = 8 if binding.get_host_cpu_features().get("avx512bw") else 2  # as many as the registers hold
_BLOCK_ROWS = 48
_LOCATE, _COUNT, _MAX = range(3)

_intrinsic: Any = intrinsic


@dataclass(frozen=True)
class Rows:
    """A matrix held as `values * steps[:, None]`. Its width is padded with a zero to an even number."""

    values: np.ndarray  # int16 [n, width]
    steps: np.ndarray  # float32 [n]

    @classmethod
    def of(cls, matrix: np.ndarray, unit: bool = False) -> "Rows":
        """The rows of a float matrix, scaled to unit length if asked."""
        values = np.zeros((len(matrix), matrix.shape[1] + matrix.shape[1] % 2), np.int16)
        lengths = _quantise(np.ascontiguousarray(matrix, np.float32), values)
        return cls(values, (np.ones_like(lengths) if unit else lengths) / np.float32(FULL_LENGTH))

    @classmethod
    def joined(cls, pieces: Sequence["Rows"]) -> "Rows":
        return cls(np.concatenate([rows.values for rows in pieces]), np.concatenate([rows.steps for rows in pieces]))

    def __len__(self) -> int:
        return len(self.steps)

    def __getitem__(self, index: Any) -> "Rows":
        return Rows(self.values[index], self.steps[index])

    def floats(self) -> np.ndarray:
        return self.values * self.steps[..., None]

    def squared_lengths(self) -> np.ndarray:
        return _squared_lengths(self.values) * self.steps**2


class Columns(NamedTuple):
    """The right-hand side of a product, in the order in which the kernel reads it."""

    tiles: np.ndarray  # int16 [tile, pair of dimensions, 32 columns x 2]
    steps: np.ndarray  # float32 [columns]

    @classmethod
    def of(cls, vectors: np.ndarray | Rows) -> "Columns":
        """One column for each row of `vectors`."""
        rows = vectors if isinstance(vectors, Rows) else Rows.of(vectors)
        pairs = rows.values.shape[1] // 2
        padded = np.zeros((-(-len(rows) // _TILE_COLUMNS) * _TILE_COLUMNS, pairs), np.int32)
        padded[: len(rows)] = np.ascontiguousarray(rows.values).view(np.int32)
        tiles = padded.reshape(len(padded) // _TILE_COLUMNS, _TILE_COLUMNS, pairs).transpose(0, 2, 1)
        return cls(np.ascontiguousarray(tiles).view(np.int16), rows.steps)


def products(rows: Rows, columns: Columns, n_even: int | None = None) -> np.ndarray:
    """float32 [rows, columns] of dot products.

    With `n_even`, a row's mirror image is the row with every later dimension negated, and the better of the two
    products is returned: the even part's plus the size of the odd part's.

    >>> products(Rows.of(np.array([[3.0, 4.0]])), Columns.of(np.eye(2))).round(3)
    array([[3., 4.]], dtype=float32)
    """
    out = np.empty((len(rows), len(columns.steps)), np.float32)
    _products(*_operands(rows, columns, n_even), out)
    return out


def best_per_group(
    rows: Rows, group: np.ndarray, columns: Columns, offsets: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The largest `product + offsets[row]` in each group of rows, and the row that gave it: both [groups, columns].

    `group` numbers each row's group from 0.
    """
    return _reduced(_LOCATE, rows, group, group.max() + 1, columns, offsets)


def count_per_group(
    rows: Rows, group: np.ndarray, n_groups: int, columns: Columns, offsets: np.ndarray, floors: np.ndarray
) -> np.ndarray:
    """[groups, columns]: for how many of a group's rows `product + offsets[row]` reaches the column's floor."""
    return _reduced(_COUNT, rows, group, n_groups, columns, offsets, floors)[1]


def max_per_group(rows: Rows, group: np.ndarray, n_groups: int, columns: Columns, n_even: int | None) -> np.ndarray:
    """[groups, columns]: each group's largest product, or the lowest float for an empty group."""
    return _reduced(_MAX, rows, group, n_groups, columns, n_even=n_even)[0]


def _reduced(
    job: int, rows: Rows, group: np.ndarray, n_groups: int, columns: Columns,
    offsets: np.ndarray | float = 0, floors: np.ndarray | float = 0, n_even: int | None = None,
) -> tuple[np.ndarray, np.ndarray]:  # fmt: skip
    shape = (n_groups, len(columns.steps))
    out = np.full(shape, np.finfo(np.float32).min), np.zeros(shape, np.int32)
    per_row = np.full(len(rows), group, np.intp), np.full(len(rows), offsets, np.float32)
    _reduce(*_operands(rows, columns, n_even), job, *per_row, np.full(shape[1], floors, np.float32), *out)
    return out


def _operands(rows: Rows, columns: Columns, n_even: int | None) -> tuple[Any, ...]:
    pairs = columns.tiles.shape[1]
    if rows.values.shape[1] != 2 * pairs or not 0 <= (n_even or 0) <= 2 * pairs:  # the kernel checks no bounds
        raise ValueError(f"rows of width {rows.values.shape[1]} do not fit columns of width {2 * pairs}")
    arrays = (np.require(array, requirements=["C", "A", "W"]) for array in (rows.values, rows.steps, *columns))
    return (*arrays, pairs if n_even is None else n_even // 2)


@_intrinsic
def _tile(typing: Any, values: Any, row: Any, tile: Any, first: Any, last: Any, out: Any) -> Any:
    """out[r, c] = values[row + r] . tile's column c, over the pairs of dimensions from `first` to `last`.

    Written as LLVM vectors, which become multiply-and-add-pairs instructions with the sums held in registers.
    """

    def generate(context: Any, builder: ir.IRBuilder, signature: Any, args: Any) -> None:
        values, tile, out = (context.make_array(signature.args[i])(context, builder, args[i]) for i in (0, 2, 5))
        int16, int32, index = ir.IntType(16), ir.IntType(32), args[1].type
        sums, pairs, wide = (ir.VectorType(t, n * _TILE_COLUMNS) for t, n in ((int32, 1), (int16, 2), (int32, 2)))

        def address(array: Any, offset: Any, kind: Any) -> Any:
            return builder.bitcast(builder.gep(array.data, [offset]), kind.as_pointer())

        def pick(vector: Any, lanes: Any) -> Any:
            return builder.shuffle_vector(vector, vector, sums([int32(lane) for lane in lanes]))

        height, width = cgutils.unpack_tuple(builder, values.shape)
        starts = []
        for r in range(_TILE_ROWS):  # rows past the end repeat the first, and are ignored
            wanted = builder.add(args[1], index(r))
            starts.append(builder.mul(builder.select(builder.icmp_signed("<", wanted, height), wanted, args[1]), width))
        totals = [cgutils.alloca_once_value(builder, sums(None)) for _ in starts]
        with cgutils.for_range(builder, args[4], start=args[3]) as loop:
            right = address(tile, builder.mul(loop.index, index(2 * _TILE_COLUMNS)), pairs)
            right = builder.sext(builder.load(right, align=2), wide)
            for start, total in zip(starts, totals):
                pair = address(values, builder.add(start, builder.mul(loop.index, index(2))), int32)
                left = pick(builder.insert_element(sums(None), builder.load(pair, align=2), int32(0)), [0] * sums.count)
                terms = builder.mul(builder.sext(builder.bitcast(left, pairs), wide), right)
                paired = builder.add(pick(terms, range(0, wide.count, 2)), pick(terms, range(1, wide.count, 2)))
                builder.store(builder.add(builder.load(total), paired), total)
        for r, total in enumerate(totals):
            builder.store(builder.load(total), address(out, index(r * _TILE_COLUMNS), sums), align=4)

    return numba.void(values, numba.intp, tile, numba.intp, numba.intp, out), generate


@compiled_fast
def _products(
    values: np.ndarray, steps: np.ndarray, tiles: np.ndarray, scales: np.ndarray, split: int, out: np.ndarray
) -> None:
    even = np.empty((_TILE_ROWS, _TILE_COLUMNS), np.int32)
    odd = np.empty((_TILE_ROWS, _TILE_COLUMNS), np.int32)
    for block in range(0, len(values), _BLOCK_ROWS):
        for t in range(len(tiles)):
            tile, left = tiles[t], np.uintp(t * _TILE_COLUMNS)
            count = np.uintp(min(_TILE_COLUMNS, len(scales) - t * _TILE_COLUMNS))
            for row in range(block, min(block + _BLOCK_ROWS, len(values)), _TILE_ROWS):
                _tile(values, row, tile, 0, split, even)
                _tile(values, row, tile, split, len(tile), odd)
                for r in range(min(_TILE_ROWS, len(values) - row)):
                    step = steps[row + r]
                    for c in range(count):
                        total = np.float32(even[r, c]) + abs(np.float32(odd[r, c]))
                        out[row + r, left + c] = total * step * scales[left + c]


@compiled_fast
def _reduce(
    values: np.ndarray, steps: np.ndarray, tiles: np.ndarray, scales: np.ndarray, split: int, job: int,
    group: np.ndarray, offsets: np.ndarray, floors: np.ndarray, best: np.ndarray, tally: np.ndarray,
) -> None:  # fmt: skip
    block = np.empty((_BLOCK_ROWS, len(scales)), np.float32)
    for start in range(0, len(values), _BLOCK_ROWS):
        _products(values[start : start + _BLOCK_ROWS], steps[start:], tiles, scales, split, block)
        for row in range(start, min(start + _BLOCK_ROWS, len(values))):
            found, offset = block[row - start], offsets[row]
            top, noted = best[group[row]], tally[group[row]]
            if job == _LOCATE:
                for c in range(len(scales)):
                    value, old, before = found[c] + offset, top[c], noted[c]
                    noted[c] = np.int32(row) if value > old else before
                    top[c] = max(old, value)
            elif job == _COUNT:
                for c in range(len(scales)):
                    noted[c] += np.int32(found[c] + offset >= floors[c])
            else:
                for c in range(len(scales)):
                    top[c] = max(top[c], found[c])


@compiled_fast
def _quantise(matrix: np.ndarray, values: np.ndarray) -> np.ndarray:
    lengths = np.empty(len(matrix), np.float32)
    for i in range(len(matrix)):
        total = 0.0
        for j in range(matrix.shape[1]):
            total += np.float64(matrix[i, j]) ** 2
        lengths[i] = np.sqrt(total)
        scale = np.float32(FULL_LENGTH / max(np.sqrt(total), 1e-30))
        for j in range(matrix.shape[1]):
            values[i, j] = np.int32(np.rint(matrix[i, j] * scale))
    return lengths


@compiled_fast
def _squared_lengths(values: np.ndarray) -> np.ndarray:
    out = np.zeros(len(values), np.float32)
    for i in range(len(values)):
        total = 0
        for j in range(values.shape[1]):
            total += values[i, j] * values[i, j]
        out[i] = total
    return out
