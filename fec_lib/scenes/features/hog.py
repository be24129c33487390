"""What each 8 x 8 px cell of a photo holds: HOG, and optionally texture and colour (section 3.1).

Cells are computed once for each patch size, and every patch is read from them.
"""

import cv2
import numpy as np

from fec_lib.compiled import compiled_fast
from fec_lib.scenes.photos.decoding import MAX_ASPECT, Photo, read_photo
from fec_lib.scenes.recipes import SceneRecipe

CELL = 8
DIRECTIONS = 18
_LEAST = 1e-3  # not 0, so that a blank patch has a direction
_PATTERNS = 10
_PATTERN_WEIGHT, _CONTRAST_WEIGHT = 0.75, 0.25  # beside HOG's 1; they decide which axes whitening keeps
_NOISE = 2  # grey levels within which two pixels count as equal
# A ring of eight neighbours that changes at most twice is named by its length, 0 to 8; any other ring is 9.
_PATTERN_OF = np.array(
    [ring.bit_count() if (ring ^ (ring << 1 & 255 | ring >> 7)).bit_count() <= 2 else 9 for ring in range(256)],
    np.uint8,
)
_chroma = (np.arange(256) - 128) / 128
# Brightness, and chroma stretched near grey, where most of a scene's colours lie.
_COLOUR_OF = np.stack([np.arange(256) / 255, *2 * [_chroma / np.sqrt(np.abs(_chroma) + 0.03)]], 1).astype(np.float32)

cv2.setNumThreads(0)  # photos are spread over the cores already


def open_photo(photo: Photo, recipe: SceneRecipe) -> np.ndarray:
    """uint8 RGB, decoded no larger than the recipe's smallest patches need."""
    return np.asarray(read_photo(photo, max(recipe.short_side, CELL * max(recipe.cells_across()))))


def rescaled(pixels: np.ndarray, short_side: int, unit: int = 1) -> np.ndarray:
    """`pixels` with a short side of that many units, and a whole number of them along the long side."""
    shape = pixels.shape[1::-1]
    size = [unit * min(round(short_side * side / min(shape)), MAX_ASPECT * short_side) for side in shape]
    # Blur to the same sharpness whatever the size that the photo came in, as interpolation alone would alias.
    while min(pixels.shape[1] / size[0], pixels.shape[0] / size[1]) >= 2.5:
        pixels = cv2.pyrDown(pixels)
    sigmas = [0.4 * max((old / new) ** 2 - 1, 0.01) ** 0.5 for old, new in zip(pixels.shape[1::-1], size)]
    if max(sigmas) > 0.25:
        pixels = cv2.GaussianBlur(pixels, (0, 0), sigmaX=sigmas[0], sigmaY=sigmas[1])
    return cv2.resize(pixels, size, interpolation=cv2.INTER_LINEAR_EXACT)


def cell_maps(pixels: np.ndarray, recipe: SceneRecipe) -> list[np.ndarray]:
    """float32 [rows, columns, channels] for each patch size, from the smallest patch (the most cells) up."""
    gray, maps = cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY), []
    if recipe.colour:
        colour = cv2.cvtColor(rescaled(pixels, max(recipe.cells_across()), 2), cv2.COLOR_RGB2YCrCb)
    for across in recipe.cells_across():
        level = rescaled(gray, across, CELL)
        histograms = _spread_over_cells(gradient_histograms(level, CELL // 2))
        channels = [_by_roots(histograms) if recipe.normalisation == "roots" else _by_blocks(histograms)]
        if recipe.texture:
            channels.append(np.sqrt(_spread_over_cells(pattern_histograms(level, CELL // 2))) * _PATTERN_WEIGHT)
            channels.append(np.log1p(histograms @ np.ones((DIRECTIONS, 1), np.float32)) * _CONTRAST_WEIGHT)
        if recipe.colour:
            means = cv2.resize(colour, histograms.shape[1::-1], interpolation=cv2.INTER_AREA)
            channels.append(cv2.LUT(means, _COLOUR_OF[None]))
        maps.append(np.concatenate(channels, axis=2))
    return maps


def mirrored_channels(channels: int, recipe: SceneRecipe) -> np.ndarray:
    """The order of channels that turns a cell into its mirror image. Only HOG's have a left and a right."""
    blocks = [28, 27, 30, 29] if recipe.normalisation == "blocks" else []
    hog = [*(9 - np.arange(DIRECTIONS)) % DIRECTIONS, *DIRECTIONS + (9 - np.arange(9)) % 9, *blocks]
    return np.r_[hog, len(hog) : channels]


@compiled_fast
def gradient_histograms(gray: np.ndarray, size: int) -> np.ndarray:
    """Mean gradient magnitude in each square of `size` px, shared between the nearest two of 18 directions."""
    height, width = gray.shape
    out = np.zeros((height // size, width // size, DIRECTIONS + 2), np.float32)
    magnitude, direction = np.zeros(width, np.float32), np.zeros(width, np.float32)
    for y in range(1, height - 1):
        above, here, below = gray[y - 1], gray[y], gray[y + 1]
        for x in range(width - 2):
            dx, dy = np.float32(here[x + 2]) - np.float32(here[x]), np.float32(below[x + 1]) - np.float32(above[x + 1])
            # The arctangent as a polynomial, good to 0.3 degrees, so that the loop vectorises.
            t = min(abs(dx), abs(dy)) / max(abs(dx), abs(dy), np.float32(1))
            turn = t * (np.float32(2.25) + np.float32(0.782) * (np.float32(1) - t))
            turn = np.float32(4.5) - turn if abs(dy) > abs(dx) else turn
            turn = np.float32(9) - turn if dx < 0 else turn
            direction[x + 1] = np.float32(18) - turn if dy < 0 else turn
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
def pattern_histograms(gray: np.ndarray, size: int) -> np.ndarray:
    """Local ternary patterns (Tan and Triggs 2010): the shares of ten shapes of brighter ring, then of darker."""
    height, width = gray.shape
    out = np.zeros((height // size, width // size, 2 * _PATTERNS), np.float32)
    brighter, darker = np.zeros(width, np.uint8), np.zeros(width, np.uint8)
    for y in range(1, height - 1):
        above, here, below = gray[y - 1], gray[y], gray[y + 1]
        for x in range(width - 2):
            ring = (above[x], above[x + 1], above[x + 2], here[x + 2], below[x + 2], below[x + 1], below[x], here[x])
            high, low, ups, downs = np.int16(here[x + 1] + _NOISE), np.int16(here[x + 1] - _NOISE), 0, 0
            for bit in range(8):
                ups |= int(np.int16(ring[bit]) > high) << bit
                downs |= int(np.int16(ring[bit]) < low) << bit
            brighter[x + 1], darker[x + 1] = ups, downs
        for column in range(width // size):
            bins = out[y // size, column]
            for x in range(np.uintp(max(column * size, 1)), np.uintp(min(column * size + size, width - 1))):
                bins[_PATTERN_OF[brighter[x]]] += np.float32(1)
                bins[np.uint8(_PATTERNS) + _PATTERN_OF[darker[x]]] += np.float32(1)
    return out / np.float32(size * size)


@compiled_fast
def _spread_over_cells(halves: np.ndarray) -> np.ndarray:
    """Cells from half cells, each weighing its 4 x 4 neighbourhood 1, 3, 3, 1: HOG's bilinear vote."""
    height, width, channels = halves.shape
    flat = halves.reshape(height, width * channels)
    out = np.empty((height // 2, width // 2, channels), np.float32)
    line = np.empty(width * channels, np.float32)
    for y in range(0, height, 2):
        first, second, third, fourth = flat[max(y - 1, 0)], flat[y], flat[y + 1], flat[min(y + 2, height - 1)]
        for i in range(len(line)):
            line[i] = (first[i] + np.float32(3) * (second[i] + third[i]) + fourth[i]) / np.float32(64)
        rows = line.reshape(width, channels)
        for x in range(0, width, 2):
            left, right = max(x - 1, 0), min(x + 2, width - 1)
            for c in range(channels):
                out[y // 2, x // 2, c] = rows[left, c] + np.float32(3) * (rows[x, c] + rows[x + 1, c]) + rows[right, c]
    return out


@compiled_fast
def _by_blocks(histograms: np.ndarray) -> np.ndarray:
    """Felzenszwalb et al.'s 31 values: 18 directions, 9 orientations, and the energy in four blocks of 2 x 2 cells."""
    height, width, _ = histograms.shape
    energy = np.zeros((height, width), np.float32)
    for y in range(height):
        for x in range(width):
            for b in range(9):
                energy[y, x] += (histograms[y, x, b] + histograms[y, x, b + 9]) ** 2
    out = np.full((height, width, 31), _LEAST, np.float32)
    half, ceiling = np.float32(0.5), np.float32(0.2)
    for y in range(height):
        for x in range(width):
            cell, bins = out[y, x], histograms[y, x]
            for block in range(4):
                v, u = min(max(y + block // 2 * 2 - 1, 0), height - 1), min(max(x + block % 2 * 2 - 1, 0), width - 1)
                scale = np.float32(1 / np.sqrt(energy[y, x] + energy[v, x] + energy[y, u] + energy[v, u] + 16))
                total = np.float32(0)
                for b in range(DIRECTIONS):
                    clipped = min(bins[b] * scale, ceiling)
                    cell[b] += half * clipped
                    total += clipped
                for b in range(9):
                    cell[DIRECTIONS + b] += half * min((bins[b] + bins[b + 9]) * scale, ceiling)
                cell[27 + block] += total / np.float32(DIRECTIONS**0.5)
    return out


@compiled_fast
def _by_roots(histograms: np.ndarray) -> np.ndarray:
    """18 directions and 9 orientations, as square roots of their shares of the gradient in and around the cell."""
    height, width, _ = histograms.shape
    totals = np.zeros((height, width), np.float32)
    for y in range(height):
        for x in range(width):
            for b in range(DIRECTIONS):
                totals[y, x] += histograms[y, x, b]
    out = np.empty((height, width, 27), np.float32)
    for y in range(height):
        for x in range(width):
            around = np.float32(0)
            for v in range(y - 1, y + 2):
                for u in range(x - 1, x + 2):
                    around += totals[min(max(v, 0), height - 1), min(max(u, 0), width - 1)]
            cell, bins, scale = out[y, x], histograms[y, x], np.float32(1 / (around / 9 + totals[y, x] + 2))
            for b in range(DIRECTIONS):
                cell[b] = np.sqrt(bins[b] * scale) + np.float32(_LEAST)
            for b in range(9):
                cell[DIRECTIONS + b] = np.sqrt((bins[b] + bins[b + 9]) * scale)
    return out
