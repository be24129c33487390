"""What each 8 x 8 px cell of a photo holds: HOG, and optionally texture and colour (section 3.1).

Cells are computed once for each patch size, and every patch is read from them.
"""

from collections.abc import Callable

import cv2
import numpy as np

from fec_lib.scenes.features.gradients import (
    DIRECTIONS,
    ORIENTATIONS,
    gradient_histograms,
    normalised_by_blocks,
    normalised_by_roots,
    spread_over_cells,
)
from fec_lib.scenes.features.texture import pattern_histograms
from fec_lib.scenes.photos.decoding import MAX_ASPECT, Photo, read_photo
from fec_lib.scenes.recipes import SceneRecipe

CELL = 8  # Pixels.

_PATTERN_WEIGHT, _CONTRAST_WEIGHT = 0.75, 0.25  # Beside HOG's 1. They decide which axes whitening keeps.
_HALVE_FROM = 2.5  # Times the wanted size. Halving first is quicker, but the last step must still shrink.
_SHARPNESS = 0.4  # The blur, in pixels, that every level ends with.
_LEAST_BLUR, _SKIPPED_BLUR = 0.04, 0.25  # Pixels. OpenCV takes no blur of 0, and one this slight changes nothing.
_GREY = 0.03  # Of full chroma. Beyond it chroma is stretched as a square root, since most of a scene is near grey.

_brightness = np.arange(256) / 255
_chroma = (np.arange(256) - 128) / 128
_stretched = _chroma / np.sqrt(np.abs(_chroma) + _GREY)
_COLOUR_OF = np.dstack([_brightness, _stretched, _stretched]).astype(np.float32)  # By the byte of Y, Cr and Cb.


def open_photo(photo: Photo, recipe: SceneRecipe) -> np.ndarray:
    """uint8 RGB, decoded no larger than the recipe's smallest patches need.

    Parameters
    ----------
    photo : path, PIL image or array
    recipe : SceneRecipe

    Examples
    --------
    >>> open_photo(np.zeros((1200, 1600), np.uint8), SceneRecipe("plain")).shape
    (600, 800, 3)
    """
    return np.asarray(read_photo(photo, max(recipe.short_side, CELL * max(recipe.cells_across()))))


def rescaled(pixels: np.ndarray, short_side: int, unit: int = 1) -> np.ndarray:
    """The pixels at another size, equally sharp whatever size they came in.

    Parameters
    ----------
    pixels : uint8 ndarray of shape (height, width) or (height, width, 3)
    short_side : int
        In units.
    unit : int
        Pixels. The long side also gets a whole number of units.

    Examples
    --------
    >>> rescaled(np.zeros((300, 430), np.uint8), 5, unit=8).shape
    (40, 56)
    """
    size = _size(pixels, short_side, unit)
    return _resized(_halved(pixels, size), size)


def cell_maps(
    pixels: np.ndarray, recipe: SceneRecipe, turned: Callable[[np.ndarray], np.ndarray] = np.asarray
) -> list[np.ndarray]:
    """The photo's cells for each patch size, from the smallest patch (the most cells) up.

    Parameters
    ----------
    pixels : uint8 ndarray of shape (height, width, 3)
    recipe : SceneRecipe
    turned : callable, optional
        Turns the photo. It gets the grey pixels and a small copy in colour, which is quicker than turning all.

    Returns
    -------
    list of float32 ndarray of shape (rows, columns, channels)
        The channels are HOG's, then texture's and colour's if the recipe has them.

    Examples
    --------
    >>> [cells.shape for cells in cell_maps(np.zeros((300, 300, 3), np.uint8), SceneRecipe("plain"))]
    [(22, 22, 31), (15, 15, 31), (10, 10, 31), (7, 7, 31)]
    """
    normalised = normalised_by_roots if recipe.normalisation == "roots" else normalised_by_blocks
    gray = whole = turned(cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY))
    if recipe.colour:
        colour = cv2.cvtColor(turned(rescaled(pixels, max(recipe.cells_across()), 2)), cv2.COLOR_RGB2YCrCb)
    maps = []
    for across in recipe.cells_across():
        size = _size(whole, across, CELL)
        gray = _halved(gray, size)  # Sizes only shrink, so the next one starts from here.
        level = _resized(gray, size)
        histograms = spread_over_cells(gradient_histograms(level, CELL // 2))
        channels = [normalised(histograms)]
        if recipe.texture:
            patterns = spread_over_cells(pattern_histograms(level))
            contrast = histograms @ np.ones((DIRECTIONS, 1), np.float32)
            channels += [np.sqrt(patterns) * _PATTERN_WEIGHT, np.log1p(contrast) * _CONTRAST_WEIGHT]
        if recipe.colour:
            means = cv2.resize(colour, _width_and_height(histograms), interpolation=cv2.INTER_AREA)
            channels.append(cv2.LUT(means, _COLOUR_OF))
        maps.append(np.concatenate(channels, axis=2))
    return maps


def mirrored_channels(channels: int, recipe: SceneRecipe) -> np.ndarray:
    """The order of channels that turns a cell into its mirror image. Only HOG's have a left and a right.

    Parameters
    ----------
    channels : int
        How many a cell has.
    recipe : SceneRecipe

    Examples
    --------
    >>> mirrored_channels(31, SceneRecipe("plain"))[:4].tolist()  # Brighter to the right becomes brighter to the left.
    [9, 8, 7, 6]
    """
    half_turn = DIRECTIONS // 2
    directions = (half_turn - np.arange(DIRECTIONS)) % DIRECTIONS
    orientations = DIRECTIONS + directions[:ORIENTATIONS] % ORIENTATIONS
    hog = [*directions, *orientations]
    if recipe.normalisation == "blocks":
        hog += [len(hog) + block for block in (1, 0, 3, 2)]
    return np.r_[hog, len(hog) : channels]


def _width_and_height(pixels: np.ndarray) -> tuple[int, int]:
    return pixels.shape[1], pixels.shape[0]


def _size(pixels: np.ndarray, short_side: int, unit: int) -> list[int]:
    sides = _width_and_height(pixels)
    units = (round(short_side * side / min(sides)) for side in sides)
    return [unit * min(count, MAX_ASPECT * short_side) for count in units]


def _shrinkage(pixels: np.ndarray, size: list[int]) -> list[float]:
    return [old / new for old, new in zip(_width_and_height(pixels), size)]


def _halved(pixels: np.ndarray, size: list[int]) -> np.ndarray:
    while min(_shrinkage(pixels, size)) >= _HALVE_FROM:
        pixels = cv2.pyrDown(pixels)
    return pixels


def _resized(pixels: np.ndarray, size: list[int]) -> np.ndarray:
    """Blur first, as interpolation alone would alias. Blurs add as squares, and the pixels bring one of their own."""
    blurs = [max(_SHARPNESS * max(factor**2 - 1, 0) ** 0.5, _LEAST_BLUR) for factor in _shrinkage(pixels, size)]
    if max(blurs) > _SKIPPED_BLUR:
        pixels = cv2.GaussianBlur(pixels, (0, 0), sigmaX=blurs[0], sigmaY=blurs[1])
    return cv2.resize(pixels, size, interpolation=cv2.INTER_LINEAR_EXACT)
