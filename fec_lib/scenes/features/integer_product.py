"""Blocked matrix products in 16-bit integers: where nearly all of the method's arithmetic happens.

A row is scaled to a length of about 2^15, which keeps four digits of any dot product and lets no sum overflow 32
bits. Processors multiply such pairs twice as fast as floats, integer sums are the same on every machine, and each
block is reduced while it is still in the processor's cache. BLAS has no integer product, hence the compiled loop.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numba
import numpy as np
from llvmlite import binding, ir
from numba.core import cgutils
from numba.extending import intrinsic

from fec_lib.compiled import compiled_fast

FULL_LENGTH = 32_000  # of a row in integers: just under 2^15, so that no sum of products passes 2^31
_TILE_COLUMNS = 32  # two AVX-512 registers of sums, or four of AVX2
_TILE_ROWS = 8 if binding.get_host_cpu_features().get("avx512bw") else 2  # as many as the registers hold
_BLOCK_ROWS = 48  # so that a block of products is still in the cache when it is reduced
_LOCATE, _COUNT, _MAX = range(3)

_intrinsic: Any = intrinsic


def product(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    """`left @ right.T`, exact to about four digits.

    Parameters
    ----------
    left, right : ndarray of shape (n, width) and (m, width)

    Returns
    -------
    float32 ndarray of shape (n, m)

    Examples
    --------
    >>> product(np.array([[3.0, 4.0]]), np.eye(2)).round(3)
    array([[3., 4.]], dtype=float32)
    """
    return Packed.of(left).dot(right)


def multiplier(right: np.ndarray) -> Callable[[np.ndarray], np.ndarray]:
    """The function `left -> left @ right.T`, for a matrix that is used many times and so is packed only once.

    Parameters
    ----------
    right : ndarray of shape (m, width)

    Examples
    --------
    >>> multiplier(2 * np.eye(2))(np.array([[3.0, 4.0]])).round(2)
    array([[6., 8.]], dtype=float32)
    """
    packed = Packed.of(right)
    return lambda left: Packed.of(left).dot(packed)


@dataclass(frozen=True)
class Packed:
    """A matrix in half the memory of float32, held as `values * steps[:, None]`. Make one with `Packed.of`.

    Its products take other vectors, as rows of floats or packed, and return floats.

    Parameters
    ----------
    values : int16 ndarray of shape (n, width)
        The width is padded with a zero to an even number.
    steps : float32 ndarray of shape (n,)
        What one unit of each row is worth.

    Examples
    --------
    >>> Packed.of(np.array([[3.0, 4.0]]), unit=True).floats().round(3)
    array([[0.6, 0.8]], dtype=float32)
    """

    values: np.ndarray
    steps: np.ndarray

    @classmethod
    def of(cls, matrix: np.ndarray, unit: bool = False) -> Packed:
        """The rows of a float matrix, scaled to unit length if asked."""
        values = np.zeros((len(matrix), matrix.shape[1] + matrix.shape[1] % 2), np.int16)
        lengths = _quantise(np.ascontiguousarray(matrix, np.float32), values)
        return cls(values, (np.ones_like(lengths) if unit else lengths) / np.float32(FULL_LENGTH))

    @classmethod
    def joined(cls, pieces: Sequence[Packed]) -> Packed:
        """The rows of all the pieces, one piece after another."""
        return cls(np.concatenate([rows.values for rows in pieces]), np.concatenate([rows.steps for rows in pieces]))

    @classmethod
    def side_by_side(cls, pieces: Sequence[Packed]) -> Packed:
        """Pieces that share their steps, joined row by row and scaled to unit length."""
        values = np.hstack([piece.values for piece in pieces])
        return cls(values, _squared_lengths(values).clip(1) ** -0.5)

    def __len__(self) -> int:
        return len(self.steps)

    def __getitem__(self, index: Any) -> Packed:
        return Packed(self.values[index], self.steps[index])

    @property
    def width(self) -> int:
        """The number of dimensions, padding included."""
        return self.values.shape[-1]

    def floats(self) -> np.ndarray:
        """The plain float32 matrix."""
        return self.values * self.steps[..., None]

    def squared_lengths(self) -> np.ndarray:
        """Each row's dot product with itself."""
        return _squared_lengths(self.values) * self.steps**2

    def means(self, members: np.ndarray) -> np.ndarray:
        """float32 [sets, width]: the mean of each set of rows. `members` is [sets, size], and -1 pads it."""
        return _means(self.values, self.steps, np.ascontiguousarray(members, np.intp))

    def dot_members(self, members: np.ndarray, vectors: np.ndarray) -> np.ndarray:
        """[sets, size]: the product of each set's rows with that set's own vector."""
        members, vectors = np.ascontiguousarray(members, np.intp), np.ascontiguousarray(vectors, np.float32)
        return _dot_members(self.values, self.steps, members, vectors)

    def centred(self) -> Packed:
        """Each row less its own mean. One step is left over, so that a constant row still has a direction."""
        shifts = np.rint(self.values.mean(1, dtype=np.float32)).astype(np.int16) - 1
        return Packed(self.values - shifts[:, None], self.steps)

    def dot(self, others: Vectors, n_even: int | None = None) -> np.ndarray:
        """float32 [rows, others] of dot products.

        With `n_even`, a row's mirror image is the row with every later dimension negated, and the better of the two
        products is returned: the even part's plus the size of the odd part's.
        """
        out = np.empty((len(self), len(others)), np.float32)
        _products(*self._operands(others, n_even), out)
        return out

    def dot_from(self, left: np.ndarray) -> np.ndarray:
        """float32 [left, rows]: the transpose of `dot`, laid out for searching along the rows."""
        return Packed.of(left).dot(self)

    def best_per_group(self, others: Vectors, group: np.ndarray, offsets: np.ndarray) -> tuple[np.ndarray, ...]:
        """The largest `product + offsets[row]` in each group of rows, and the row that gave it: both [groups, others].

        `group` numbers each row's group from 0.
        """
        return self._reduced(_LOCATE, others, group, group.max() + 1, offsets)

    def count_per_group(
        self, others: Vectors, group: np.ndarray | int, n_groups: int, offsets: np.ndarray, floors: np.ndarray
    ) -> np.ndarray:
        """[groups, others]: for how many of a group's rows `product + offsets[row]` reaches the other's floor."""
        return self._reduced(_COUNT, others, group, n_groups, offsets, floors)[1]

    def max_per_group(self, others: Vectors, group: np.ndarray, n_groups: int, n_even: int | None) -> np.ndarray:
        """[groups, others]: each group's largest product, or the lowest float for an empty group."""
        return self._reduced(_MAX, others, group, n_groups, n_even=n_even)[0]

    def _reduced(
        self,
        job: int,
        others: Vectors,
        group: np.ndarray | int,
        n_groups: int,
        offsets: np.ndarray | float = 0,
        floors: np.ndarray | float = 0,
        n_even: int | None = None,
    ) -> tuple[np.ndarray, np.ndarray]:
        best = np.full((n_groups, len(others)), np.finfo(np.float32).min)
        tally = np.zeros(best.shape, np.int32)
        group, offsets = np.full(len(self), group, np.intp), np.full(len(self), offsets, np.float32)
        floors = np.full(len(others), floors, np.float32)
        _reduce(*self._operands(others, n_even), job, group, offsets, floors, best, tally)
        return best, tally

    def _operands(self, others: Vectors, n_even: int | None) -> tuple[Any, ...]:
        others = others if isinstance(others, Packed) else Packed.of(others)
        n_even = self.width if n_even is None else n_even
        if self.width != others.width or not 0 <= n_even <= self.width:  # the compiled loop checks no bounds
            raise ValueError(f"rows of width {self.width} do not fit others of width {others.width}")
        arrays = self.values, self.steps, others._tiles, others.steps
        return (*(np.require(array, requirements=["C", "A", "W"]) for array in arrays), n_even // 2)

    @cached_property
    def _tiles(self) -> np.ndarray:
        """int16 [tile, pair of dimensions, 32 rows x 2]: the order in which the loop reads a right-hand side."""
        n_tiles, n_pairs = math.ceil(len(self) / _TILE_COLUMNS), self.width // 2
        pairs = np.zeros((n_tiles * _TILE_COLUMNS, n_pairs), np.int32)  # two int16 move as one int32
        pairs[: len(self)] = np.ascontiguousarray(self.values).view(np.int32)
        tiles = pairs.reshape(n_tiles, _TILE_COLUMNS, n_pairs).transpose(0, 2, 1)
        return np.ascontiguousarray(tiles).view(np.int16)


Vectors = np.ndarray | Packed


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


@compiled_fast
def _means(values: np.ndarray, steps: np.ndarray, members: np.ndarray) -> np.ndarray:
    out = np.zeros((len(members), values.shape[1]), np.float32)
    for i in range(len(members)):
        present = members[i][members[i] >= 0]
        for member in present:
            mean, row, weight = out[i], values[member], steps[member] / np.float32(len(present))
            for j in range(len(row)):
                mean[j] += weight * np.float32(row[j])
    return out


@compiled_fast
def _dot_members(values: np.ndarray, steps: np.ndarray, members: np.ndarray, vectors: np.ndarray) -> np.ndarray:
    out = np.empty(members.shape, np.float32)
    for i in range(len(members)):
        for rank, member in enumerate(members[i]):
            vector, row, total = vectors[i], values[member], np.float32(0)
            for j in range(len(row)):
                total += vector[j] * np.float32(row[j])
            out[i, rank] = total * steps[member]
    return out
