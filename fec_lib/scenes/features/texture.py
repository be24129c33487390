"""Local ternary patterns (Tan and Triggs 2010): how each pixel differs from the ring of its eight neighbours."""

import numpy as np

from fec_lib.compiled import compiled_fast

SQUARE = 4  # Pixels along the side of the squares in which patterns are counted: half a HOG cell.
PATTERNS = 10

_NOISE = 2  # Grey levels within which two pixels count as equal.
_COUNTER_BITS = 6  # Enough for a square's 16 pixels, and ten counters fit one 64-bit integer.
_COUNTER_MASK = 2**_COUNTER_BITS - 1


def _pattern(ring: int) -> int:
    """A ring of eight bits that changes at most twice is named by its number of ones, 0 to 8. Any other is 9."""
    turned = (ring << 1) % 256 + (ring >> 7)
    changes = (ring ^ turned).bit_count()
    return ring.bit_count() if changes <= 2 else PATTERNS - 1


# Adding a ring's entry to an integer adds 1 to its pattern's counter. That is much faster than an array of counters.
_TALLY = np.array([1 << (_COUNTER_BITS * _pattern(ring)) for ring in range(256)], np.int64)


@compiled_fast
def pattern_histograms(gray: np.ndarray) -> np.ndarray:
    """The shares of the ten patterns of brighter neighbours in each square, then those of darker neighbours.

    Parameters
    ----------
    gray : uint8 ndarray of shape (height, width)
        Both are multiples of `SQUARE`. The outermost pixels have no ring, and are not counted.

    Returns
    -------
    float32 ndarray of shape (height / 4, width / 4, 20)

    Examples
    --------
    >>> flat = np.zeros((12, 12), np.uint8)
    >>> pattern_histograms(flat)[1, 1, :3].tolist()  # No pixel has a brighter neighbour.
    [1.0, 0.0, 0.0]
    """
    brighter, darker = _rings(gray)
    tallies = np.dstack((_tallies(brighter), _tallies(darker)))
    shares = np.empty((tallies.size, PATTERNS), np.float32)
    for i, counters in enumerate(tallies.ravel()):
        for pattern in range(PATTERNS):
            count = np.int32((counters >> (_COUNTER_BITS * pattern)) & _COUNTER_MASK)
            shares[i, pattern] = np.float32(count) / np.float32(SQUARE * SQUARE)
    return shares.reshape(tallies.shape[0], tallies.shape[1], 2 * PATTERNS)


@compiled_fast
def _rings(gray: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each inner pixel, a byte with a bit for each neighbour that is brighter, and one for those that are darker.

    The photo is read as one long line, in which a neighbour is a fixed step away. The processor then compares
    dozens of pixels at once.
    """
    width, pixels = gray.shape[1], gray.ravel()
    brighter, darker = np.zeros_like(pixels), np.zeros_like(pixels)
    first, last = width + 1, len(pixels) - width - 1
    centres, ups, downs = pixels[first:last], brighter[first:last], darker[first:last]
    clockwise = (-width - 1, -width, -width + 1, 1, width + 1, width, width - 1, -1)
    for place, step in enumerate(clockwise):
        neighbours, bit = pixels[first + step : last + step], np.uint8(1 << place)
        for i in range(len(centres)):
            difference = np.int16(np.int16(neighbours[i]) - np.int16(centres[i]))
            ups[i] |= bit if difference > np.int16(_NOISE) else np.uint8(0)
            downs[i] |= bit if difference < np.int16(-_NOISE) else np.uint8(0)
    return brighter.reshape(gray.shape), darker.reshape(gray.shape)


@compiled_fast
def _tallies(rings: np.ndarray) -> np.ndarray:
    """The counters of each square."""
    height, width = rings.shape
    tallies = np.empty((height // SQUARE, width // SQUARE), np.int64)
    for row in range(height // SQUARE):
        for column in range(width // SQUARE):
            total = 0
            for y in range(SQUARE):
                for x in range(SQUARE):
                    total += _TALLY[rings[np.uintp(SQUARE * row + y), np.uintp(SQUARE * column + x)]]
            tallies[row, column] = total
    # Take the outermost pixels out again, which is quicker than testing each pixel above.
    for y in range(height):
        is_outer_row = y == 0 or y == height - 1
        for x in range(0, width, 1 if is_outer_row else width - 1):
            tallies[y // SQUARE, x // SQUARE] -= _TALLY[rings[y, x]]
    return tallies
