"""The alternative to HOG cells: a grid of tokens from a pretrained model, or from the user's own function."""

from __future__ import annotations  # or `help` would fail on names that are imported only for typing

import threading
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import lru_cache, partial
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from fec_lib.errors import InputError
from fec_lib.parallel import spread
from fec_lib.scenes.features.checkpoints import ALIASES, Checkpoint, find_checkpoint
from fec_lib.scenes.photos.decoding import MAX_PIXELS, Photo, read_photo
from fec_lib.scenes.recipes import SceneRecipe

if TYPE_CHECKING:
    from fec_lib.scenes.features.network import Network, Output

_INNER_WEIGHT = 3  # Beside the class token's 1. The inner layers' means differ much less between photos.
_TINY = 1e-12  # The length taken for a vector of zeros.
_HALF_RANGE = float(np.finfo(np.float16).max)
_loading = threading.Lock()


class Tokens(NamedTuple):
    """What a backbone makes of a photo. It is slow to make, so the pipeline keeps it."""

    grid: np.ndarray  # [rows, columns, width]
    overall: np.ndarray  # The global token: of length 1, or longer with `inner_layers`.
    photo: Photo


def pinned(recipe: SceneRecipe) -> SceneRecipe:
    """The recipe with the exact version of its backbone, which is downloaded if need be.

    Parameters
    ----------
    recipe : SceneRecipe

    Returns
    -------
    SceneRecipe
        With `revision` filled in, and a folder's path made absolute. HOG and functions need neither.

    Examples
    --------
    >>> pinned(SceneRecipe("plain", features="dinov2")).revision  # doctest: +SKIP
    'ed25f3a31f01632728cabb09d1542f84ab7b0056'
    """
    if recipe.features == "hog" or callable(recipe.features):
        return recipe
    checkpoint = _checkpoint(recipe.features, recipe.revision)
    return replace(recipe, features=checkpoint.name, revision=checkpoint.revision)


def photo_tokens(photo: Photo, recipe: SceneRecipe) -> Tokens:
    """Describe a photo with the recipe's `features`: a Hugging Face model, or a function.

    Parameters
    ----------
    photo : path, PIL image or array
    recipe : SceneRecipe

    Returns
    -------
    Tokens

    Examples
    --------
    >>> every_tenth_pixel = SceneRecipe("plain", features=lambda pixels: pixels[::10, ::10])
    >>> photo_tokens(np.zeros((60, 80, 3), np.uint8), every_tenth_pixel).grid.shape
    (6, 8, 3)
    """
    if callable(recipe.features):
        grid = _from_function(recipe.features, photo)
        overall = _unit(grid.mean((0, 1)))
    else:
        with _loading:
            network = _network(recipe.features, recipe.revision, recipe.tokens_across, recipe.eight_bit)
        output = network.tokens(photo)
        overall = _with_inner_layers(output) if recipe.inner_layers else _unit(output.overall)
        grid = output.grid.clip(-_HALF_RANGE, _HALF_RANGE).astype(np.float16)  # Every photo's grid stays in memory.
    if min(grid.shape[:2]) < recipe.window_cells:
        raise InputError(
            f"the features have the shape {grid.shape}, but window_cells is {recipe.window_cells}, "
            "so [rows, columns, dimensions] needs at least that many rows and columns"
        )
    return Tokens(grid, overall, photo)


def all_tokens(photos: Sequence[Photo], recipe: SceneRecipe) -> list[Tokens]:
    """`photo_tokens` for each photo, on every core. The photos are left out, as their paths must not be cached.

    Parameters
    ----------
    photos : sequence of paths, PIL images or arrays
    recipe : SceneRecipe

    Examples
    --------
    >>> recipe = SceneRecipe("plain", features=lambda pixels: pixels)
    >>> [tokens.overall.tolist() for tokens in all_tokens([np.zeros((9, 9))], recipe)]
    [[0.0, 0.0, 0.0]]
    """
    found = spread(partial(_without_photo, recipe), photos)
    widths = sorted({len(tokens.overall) for tokens in found})
    if len(widths) > 1:
        raise InputError(
            f"the features function gave {widths[0]} dimensions for one photo and {widths[-1]} for another; "
            "the last axis of its [rows, columns, dimensions] array must not vary"
        )
    return found


def _without_photo(recipe: SceneRecipe, photo: Photo) -> Tokens:
    return photo_tokens(photo, recipe)._replace(photo="")


def _with_inner_layers(output: Output) -> np.ndarray:
    """The last layer says what a photo shows. The layers before it cost nothing, and say more about its texture."""
    pieces = [_unit(output.overall), _unit(output.grid.mean((0, 1)))]
    if deeper := output.layer_means[len(output.layer_means) // 3 : -1]:
        pieces.append(_INNER_WEIGHT * _unit(np.concatenate([_unit(mean) for mean in deeper])))
    return np.concatenate(pieces)


def _unit(vector: np.ndarray) -> np.ndarray:
    return vector / max(np.linalg.norm(vector), np.float32(_TINY))


def _from_function(function: Callable, photo: Photo) -> np.ndarray:
    result = function(np.array(read_photo(photo, MAX_PIXELS)))
    if hasattr(result, "detach"):  # A torch tensor, perhaps on a GPU.
        result = result.detach().float().cpu().numpy()
    wanted = "the features function must return a [rows, columns, dimensions] array of finite numbers"
    try:
        grid = np.array(result, np.float32)
    except TypeError, ValueError:
        raise InputError(f"{wanted}, not a {type(result).__name__}") from None
    if grid.ndim != 3 or not grid.size:
        raise InputError(f"{wanted}, not {'None' if result is None else f'one of shape {grid.shape}'}")
    if not np.isfinite(grid).all():
        raise InputError(f"{wanted}, but it gave NaN or infinity")
    return grid


def _checkpoint(name: str, revision: str) -> Checkpoint:
    return find_checkpoint(name, revision, partial(_check_config, name))


def _check_config(name: str, folder: Path) -> None:
    if name not in ALIASES:  # These are known, and a cached run need not spend seconds on importing transformers.
        from fec_lib.scenes.features.network import vision_config

        vision_config(folder, name)


@lru_cache(2)  # Each holds a model's weights.
def _network(name: str, revision: str, tokens_across: int, eight_bit: bool) -> Network:
    checkpoint = _checkpoint(name, revision)  # First, since it explains a missing extra.
    from fec_lib.scenes.features.network import Network

    return Network(checkpoint, tokens_across, eight_bit)
