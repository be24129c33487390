"""The sliding window: every square of cells in a photo, as a unit vector in which mirroring only flips signs.

A window's *even* half is its sum with its mirror image, and its *odd* half is the difference. This is a rotation,
so distances are those between the plain HOG vectors.
"""

import math
from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np

from fec_lib.compiled import compiled_fast
from fec_lib.scenes.features.backbone import Tokens, photo_tokens
from fec_lib.scenes.features.hog import cell_maps, mirrored_channels, open_photo
from fec_lib.scenes.features.integer_product import FULL_LENGTH, Packed
from fec_lib.scenes.features.straightening import Turn
from fec_lib.scenes.photos.decoding import Photo
from fec_lib.scenes.recipes import SceneRecipe

Source = Photo | Tokens

_ROUNDING = 1e-6  # Of the photo's side, so that a window centred on the middle line always goes to the same quarter.


def source_of(photo: Source, recipe: SceneRecipe) -> Source:
    """What windows are cut from: the photo itself for HOG, and otherwise the backbone's tokens.

    Parameters
    ----------
    photo : path, PIL image, array or Tokens
    recipe : SceneRecipe

    Examples
    --------
    >>> source_of("photo.jpg", SceneRecipe("plain"))
    'photo.jpg'
    """
    if recipe.features == "hog" or isinstance(photo, Tokens):
        return photo
    return photo_tokens(photo, recipe)


@dataclass(frozen=True)
class WindowGrid:
    """Where the windows lie on a photo's cell maps.

    Attributes
    ----------
    first_cells : ndarray of shape (windows,)
        The index of each window's top left cell, counting through all the maps.
    strides : ndarray of shape (windows,)
        The cells in a row of the window's map.
    boxes : ndarray of shape (windows, 4)
        Left, top, right and bottom, as fractions of the photo.
    quadrants : ndarray of shape (windows,)
        The quarter of the maps that holds each window's centre, from 0 to 3 in reading order.
    """

    first_cells: np.ndarray
    strides: np.ndarray
    boxes: np.ndarray
    quadrants: np.ndarray


class Windows:
    """All the windows of one photo. Their features are cut from the cells on request.

    Parameters
    ----------
    source : path, PIL image, array or Tokens
    recipe : SceneRecipe

    Attributes
    ----------
    maps : list of ndarray of shape (rows, columns, channels)
        The cells for each patch size. A backbone has one size, and its tokens are the cells.
    grid : WindowGrid

    Examples
    --------
    >>> one_size = SceneRecipe("plain", short_side=64, smallest_patch=32, patch_sizes=1, window_cells=2)
    >>> windows = Windows(np.zeros((64, 64)), one_size)
    >>> len(windows), windows.grid.boxes[1].tolist()
    (9, [0.25, 0.0, 0.75, 0.5])
    """

    def __init__(self, source: Source, recipe: SceneRecipe) -> None:
        self.source, self.recipe = source_of(source, recipe), recipe
        turn = None
        if isinstance(self.source, Tokens):
            self.maps = [self.source.grid]
        else:
            self._pixels = open_photo(self.source, recipe)
            turn = Turn.levelling(self._pixels) if recipe.straighten == "always" else None
            self.maps = cell_maps(self._pixels, recipe, turn.of if turn else np.asarray)
        self.grid = _window_grid(tuple(cells.shape[:2] for cells in self.maps), recipe.window_cells)
        if turn:
            self.grid = replace(self.grid, boxes=turn.back(self.grid.boxes))

    def __len__(self) -> int:
        return len(self.grid.boxes)

    @property
    def pixels(self) -> np.ndarray:
        """The photo, as `open_photo` gives it."""
        return open_photo(self.source.photo, self.recipe) if isinstance(self.source, Tokens) else self._pixels

    def halves(self, chosen: np.ndarray | slice = slice(None)) -> list[Packed]:
        """The even and odd halves of the chosen windows. Tokens have no mirror image: one mean for each window."""
        side, channels = self.recipe.window_cells, self.maps[0].shape[2]
        first_cells, strides = self.grid.first_cells[chosen], self.grid.strides[chosen]
        cells = np.concatenate([cells.reshape(-1, channels) for cells in self.maps], dtype=np.float32)
        if isinstance(self.source, Tokens):
            return [Packed.of(_means(cells, first_cells, strides, side))]

        # No window is longer than `side` times the longest cell, so this step lets every one fit its integers.
        longest_cell = np.sqrt(np.einsum("ij,ij->i", cells, cells).max())
        step = longest_cell * np.float32(side / FULL_LENGTH)
        cells /= step
        mirrored = cells.take(mirrored_channels(channels, self.recipe), axis=1)
        width = side * math.ceil(side / 2) * channels
        halves = np.zeros((2, len(first_cells), width + width % 2), np.int16)
        _fold(cells, mirrored, first_cells, strides, side, halves)
        return [Packed(half, np.full(len(half), step)) for half in halves]


@lru_cache(256)
def _window_grid(shapes: tuple[tuple[int, int], ...], side: int) -> WindowGrid:
    first_cells, strides, boxes, start = [], [], [], 0
    for rows, columns in shapes:
        y, x = np.indices((rows - side + 1, columns - side + 1)).reshape(2, -1)
        first_cells.append(start + y * columns + x)
        strides.append(np.full(len(y), columns))
        boxes.append(np.stack([x, y, x + side, y + side], axis=1) / [columns, rows, columns, rows])
        start += rows * columns
    every_box = np.concatenate(boxes, dtype=np.float32)
    twice_the_centres = every_box[:, :2] + every_box[:, 2:]
    is_right, is_lower = (twice_the_centres > 1 - _ROUNDING).T
    return WindowGrid(np.concatenate(first_cells), np.concatenate(strides), every_box, 2 * is_lower + is_right)


@compiled_fast
def _means(cells: np.ndarray, first_cells: np.ndarray, strides: np.ndarray, side: int) -> np.ndarray:
    sums = np.zeros((len(first_cells), cells.shape[1]), np.float32)
    for w in range(len(first_cells)):
        for y in range(side):
            for x in range(side):
                cell = first_cells[w] + y * strides[w] + x
                for c in range(cells.shape[1]):
                    sums[w, c] += cells[cell, c]
    return sums / np.float32(side * side)


@compiled_fast
def _fold(
    cells: np.ndarray, mirrored: np.ndarray, first_cells: np.ndarray, strides: np.ndarray, side: int, out: np.ndarray
) -> None:
    """Add and subtract each cell of a window's left half and the mirror image of the cell opposite."""
    channels = cells.shape[1]
    for w in range(len(first_cells)):
        even, odd, at = out[0, w], out[1, w], np.uintp(0)
        for y in range(side):
            row = first_cells[w] + y * strides[w]
            for x in range((side + 1) // 2):
                left, right = row + x, row + side - 1 - x
                weight = np.float32(0.5 if left == right else 0.5**0.5)  # A middle cell meets itself.
                for c in range(np.uintp(channels)):
                    even[at + c] = np.int32(np.rint(weight * (cells[left, c] + mirrored[right, c])))
                    odd[at + c] = np.int32(np.rint(weight * (cells[left, c] - mirrored[right, c])))
                at += np.uintp(channels)
