"""Histograms of oriented gradients, and the two ways to normalise them. Numba compiles every function here."""

import numpy as np

from fec_lib.compiled import compiled_fast

DIRECTIONS = 18  # Of 20 degrees each.
ORIENTATIONS = DIRECTIONS // 2  # Opposite directions together: an edge, whichever of its sides is brighter.
BLOCKS = 4  # Of 2 x 2 cells, that a cell belongs to.

_QUARTER_TURN = DIRECTIONS / 4
_ARCTANGENT_BULGE = 0.782  # In directions. With it, a parabola is within 0.3 degrees of the arctangent.
_LEAST = 1e-3  # Added to a cell's values, so that a blank patch has a direction.
_BLOCK_CEILING = 0.2  # Dalal and Triggs's clip, so that one strong edge does not rule a block.
_BLOCK_FLOOR = 16  # Squared grey levels, added to a block's energy so that noise in a flat one is not blown up.
_ROOT_FLOOR = 2  # Grey levels, added to a cell's gradient for the same reason.


@compiled_fast
def gradient_histograms(gray: np.ndarray, size: int) -> np.ndarray:
    """The mean gradient magnitude in each square, shared between the nearest two of 18 directions.

    Parameters
    ----------
    gray : uint8 ndarray of shape (height, width)
    size : int
        A square's side in pixels, which divides the height and the width.

    Returns
    -------
    float32 ndarray of shape (height / size, width / size, 18)
        Direction 0 is brighter to the right, and they follow clockwise.

    Examples
    --------
    >>> ramp = np.tile(np.arange(12, dtype=np.uint8), (12, 1))
    >>> gradient_histograms(ramp, 4)[1, 1, :3].tolist()
    [2.0, 0.0, 0.0]
    """
    height, width = gray.shape
    out = np.zeros((height // size, width // size, DIRECTIONS + 2), np.float32)  # With room for votes past the last.
    magnitude, direction = np.zeros(width, np.float32), np.zeros(width, np.float32)
    for y in range(1, height - 1):
        above, here, below = gray[y - 1], gray[y], gray[y + 1]
        for x in range(width - 2):
            dx = np.float32(here[x + 2]) - np.float32(here[x])
            dy = np.float32(below[x + 1]) - np.float32(above[x + 1])
            direction[x + 1] = _direction(dx, dy)
            magnitude[x + 1] = np.sqrt(dx * dx + dy * dy) / np.float32(size * size)
        for column in range(width // size):
            bins = out[y // size, column]
            for x in range(np.uintp(column * size), np.uintp(column * size + size)):
                low = np.uint32(direction[x])
                share = (direction[x] - np.float32(low)) * magnitude[x]
                bins[low] += magnitude[x] - share
                bins[low + np.uint32(1)] += share
    out[:, :, 0] += out[:, :, DIRECTIONS]
    return out[:, :, :DIRECTIONS].copy()


@compiled_fast
def _direction(dx: np.float32, dy: np.float32) -> np.float32:
    """`arctan2(dy, dx)` from 0 to 18, as a polynomial, so that the processor can do many at once."""
    slope = min(abs(dx), abs(dy)) / max(abs(dx), abs(dy), np.float32(1))
    turn = slope * (np.float32(_QUARTER_TURN / 2) + np.float32(_ARCTANGENT_BULGE) * (np.float32(1) - slope))
    turn = np.float32(_QUARTER_TURN) - turn if abs(dy) > abs(dx) else turn
    turn = np.float32(2 * _QUARTER_TURN) - turn if dx < 0 else turn
    return np.float32(4 * _QUARTER_TURN) - turn if dy < 0 else turn


@compiled_fast
def spread_over_cells(halves: np.ndarray) -> np.ndarray:
    """Cells from half cells, each weighing its 4 x 4 neighbourhood 1, 3, 3, 1: HOG's bilinear vote.

    Parameters
    ----------
    halves : float32 ndarray of shape (2 rows, 2 columns, channels)

    Examples
    --------
    >>> spread_over_cells(np.ones((2, 4, 1), np.float32)).tolist()
    [[[1.0], [1.0]]]
    """
    height, width, channels = halves.shape
    flat = halves.reshape(height, width * channels)
    out = np.empty((height // 2, width // 2, channels), np.float32)
    line = np.empty(width * channels, np.float32)
    for y in range(0, height, 2):
        first, second, third, fourth = flat[max(y - 1, 0)], flat[y], flat[y + 1], flat[min(y + 2, height - 1)]
        for i in range(len(line)):
            line[i] = (first[i] + np.float32(3) * (second[i] + third[i]) + fourth[i]) / np.float32(8 * 8)
        rows = line.reshape(width, channels)
        for x in range(0, width, 2):
            left, right = max(x - 1, 0), min(x + 2, width - 1)
            for c in range(channels):
                out[y // 2, x // 2, c] = rows[left, c] + np.float32(3) * (rows[x, c] + rows[x + 1, c]) + rows[right, c]
    return out


@compiled_fast
def normalised_by_blocks(histograms: np.ndarray) -> np.ndarray:
    """Felzenszwalb et al.'s 31 values: 18 directions, 9 orientations, and the gradient in each of four blocks.

    A cell is divided by the energy of each block of 2 x 2 cells that it belongs to, and clipped. The four results
    are then summed in both ways: over the blocks, and over the directions.

    Parameters
    ----------
    histograms : float32 ndarray of shape (rows, columns, 18)

    Examples
    --------
    >>> normalised_by_blocks(np.ones((2, 3, 18), np.float32)).shape
    (2, 3, 31)
    """
    height, width, _ = histograms.shape
    energy = np.zeros((height, width), np.float32)
    for y in range(height):
        for x in range(width):
            for b in range(ORIENTATIONS):
                energy[y, x] += (histograms[y, x, b] + histograms[y, x, b + ORIENTATIONS]) ** 2

    out = np.full((height, width, DIRECTIONS + ORIENTATIONS + BLOCKS), _LEAST, np.float32)
    ceiling = np.float32(_BLOCK_CEILING)
    # Each sum is divided by the root of its number of terms.
    per_block, per_direction = np.float32(BLOCKS**-0.5), np.float32(DIRECTIONS**-0.5)
    for y in range(height):
        for x in range(width):
            cell, bins = out[y, x], histograms[y, x]
            for block in range(BLOCKS):
                other_y = max(y - 1, 0) if block < 2 else min(y + 1, height - 1)
                other_x = max(x - 1, 0) if block % 2 == 0 else min(x + 1, width - 1)
                block_energy = energy[y, x] + energy[other_y, x] + energy[y, other_x] + energy[other_y, other_x]
                scale = np.float32(1 / np.sqrt(block_energy + _BLOCK_FLOOR))
                total = np.float32(0)
                for b in range(DIRECTIONS):
                    clipped = min(bins[b] * scale, ceiling)
                    cell[b] += per_block * clipped
                    total += clipped
                for b in range(ORIENTATIONS):
                    cell[DIRECTIONS + b] += per_block * min((bins[b] + bins[b + ORIENTATIONS]) * scale, ceiling)
                cell[DIRECTIONS + ORIENTATIONS + block] += per_direction * total
    return out


@compiled_fast
def normalised_by_roots(histograms: np.ndarray) -> np.ndarray:
    """18 directions and 9 orientations, as square roots of their shares of the gradient in and around the cell.

    Parameters
    ----------
    histograms : float32 ndarray of shape (rows, columns, 18)

    Examples
    --------
    >>> normalised_by_roots(np.ones((2, 3, 18), np.float32)).shape
    (2, 3, 27)
    """
    height, width, _ = histograms.shape
    totals = np.zeros((height, width), np.float32)
    for y in range(height):
        for x in range(width):
            for b in range(DIRECTIONS):
                totals[y, x] += histograms[y, x, b]

    out = np.empty((height, width, DIRECTIONS + ORIENTATIONS), np.float32)
    for y in range(height):
        for x in range(width):
            around = np.float32(0)
            for v in range(y - 1, y + 2):
                for u in range(x - 1, x + 2):
                    around += totals[min(max(v, 0), height - 1), min(max(u, 0), width - 1)]
            scale = np.float32(1 / (around / (3 * 3) + totals[y, x] + _ROOT_FLOOR))
            cell, bins = out[y, x], histograms[y, x]
            for b in range(DIRECTIONS):
                cell[b] = np.sqrt(bins[b] * scale) + np.float32(_LEAST)
            for b in range(ORIENTATIONS):
                cell[DIRECTIONS + b] = np.sqrt((bins[b] + bins[b + ORIENTATIONS]) * scale)
    return out
