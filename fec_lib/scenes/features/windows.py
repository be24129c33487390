"""The sliding window: every square of cells in a photo, as a unit vector in which mirroring only flips signs.

A window's *even* half is its sum with its mirror image, and its *odd* half is the difference. This is a rotation,
so distances are those between the plain HOG vectors.
"""

from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from fec_lib.compiled import compiled_fast
from fec_lib.scenes.features.hog import cell_maps, mirrored_channels, open_photo
from fec_lib.scenes.features.integer_product import FULL_LENGTH, Rows
from fec_lib.scenes.photos.decoding import Photo
from fec_lib.scenes.recipes import SceneRecipe


class Tokens(NamedTuple):
    """What the backbone makes of a photo. It is slow to make, so the pipeline keeps it."""

    grid: np.ndarray  # [rows, columns, width]
    overall: np.ndarray  # the global token
    photo: Photo


Source = Photo | Tokens


def pinned(recipe: SceneRecipe) -> SceneRecipe:
    """The recipe with its backbone's revision filled in."""
    return recipe


def source_of(photo: Source, recipe: SceneRecipe) -> Source:
    if recipe.features == "hog" or isinstance(photo, Tokens):
        return photo
    from fec_lib.scenes.features.backbone import photo_tokens

    return Tokens(*photo_tokens(photo, recipe.tokens_across), photo)


def with_photo(source: Source, photo: Photo) -> Source:
    return source._replace(photo=photo) if isinstance(source, Tokens) else photo


@dataclass(frozen=True)
class WindowGrid:
    """Where the windows lie on a set of cell maps."""

    first_cells: np.ndarray  # index of the top left cell, counting through all the maps
    strides: np.ndarray  # cells in a row of the window's map
    boxes: np.ndarray  # [n, 4] left, top, right, bottom, as fractions of the photo

    @cached_property
    def quadrants(self) -> np.ndarray:
        """0 to 3 in reading order, by the window's centre."""
        right, lower = (self.boxes[:, :2] + self.boxes[:, 2:] > 1 - 1e-6).T
        return 2 * lower + right


@lru_cache(256)
def _window_grid(shapes: tuple[tuple[int, int], ...], side: int) -> WindowGrid:
    first_cells, strides, boxes, start = [], [], [], 0
    for rows, columns in shapes:
        y, x = np.indices((rows - side + 1, columns - side + 1)).reshape(2, -1)
        first_cells.append(start + y * columns + x)
        strides.append(np.full(len(y), columns))
        boxes.append(np.stack([x, y, x + side, y + side], axis=1) / [columns, rows, columns, rows])
        start += rows * columns
    return WindowGrid(np.concatenate(first_cells), np.concatenate(strides), np.concatenate(boxes, dtype=np.float32))


class Windows:
    """All the windows of one photo. Their features are cut from the cells on request."""

    def __init__(self, source: Source, recipe: SceneRecipe) -> None:
        self.source, self.recipe = source_of(source, recipe), recipe
        if isinstance(self.source, Tokens):
            self.maps = [self.source.grid]
        else:
            self._pixels = open_photo(self.source, recipe)
            self.maps = cell_maps(self._pixels, recipe)
        self.grid = _window_grid(tuple(cells.shape[:2] for cells in self.maps), recipe.window_cells)

    def __len__(self) -> int:
        return len(self.grid.boxes)

    @property
    def pixels(self) -> np.ndarray:
        return open_photo(self.source.photo, self.recipe) if isinstance(self.source, Tokens) else self._pixels

    def halves(self, chosen: np.ndarray | slice = slice(None)) -> list[Rows]:
        """The even and odd halves of the chosen windows. Tokens have no mirror image: one mean for each window."""
        side, channels = self.recipe.window_cells, self.maps[0].shape[2]
        if isinstance(self.source, Tokens):
            means = self.source.grid.astype(np.float32) / side**2
            for axis in (0, 1):
                means = np.add.reduce(np.moveaxis(sliding_window_view(means, side, axis), -1, 0))
            return [Rows.of(means.reshape(-1, channels)[chosen])]
        cells = np.concatenate([cells.reshape(-1, channels) for cells in self.maps])
        step = np.sqrt(np.einsum("ij,ij->i", cells, cells).max()) * np.float32(side / FULL_LENGTH)
        cells /= step
        first_cells, width = self.grid.first_cells[chosen], side * -(-side // 2) * channels
        out = np.zeros((2, len(first_cells), width + width % 2), np.int16)
        mirrored = cells.take(mirrored_channels(channels, self.recipe), 1)
        _fold(cells, mirrored, first_cells, self.grid.strides[chosen], side, out)
        return [Rows(half, np.full(len(half), step)) for half in out]


@compiled_fast
def _fold(
    cells: np.ndarray, mirrored: np.ndarray, first_cells: np.ndarray, strides: np.ndarray, side: int, out: np.ndarray
) -> None:
    channels = cells.shape[1]
    for w in range(len(first_cells)):
        even, odd, at = out[0, w], out[1, w], np.uintp(0)
        for y in range(side):
            row = first_cells[w] + y * strides[w]
            for x in range((side + 1) // 2):
                left, right = row + x, row + side - 1 - x
                weight = np.float32(0.5 if left == right else 0.5**0.5)
                for c in range(np.uintp(channels)):
                    even[at + c] = np.int32(np.rint(weight * (cells[left, c] + mirrored[right, c])))
                    odd[at + c] = np.int32(np.rint(weight * (cells[left, c] - mirrored[right, c])))
                at += np.uintp(channels)
