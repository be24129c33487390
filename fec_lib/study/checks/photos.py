"""The checks before a study of photos."""

import os
from collections.abc import Mapping
from typing import Any

from fec_lib.scenes.dataset import Dataset, load_dataset
from fec_lib.scenes.features.backbone import pinned
from fec_lib.scenes.recipes import SceneRecipe
from fec_lib.study.cache import Cache

_SPLIT_PARAMETERS = ("split", "fold", "seed", "photos_per_class")
_MOST_WARNINGS = 5  # Lines before a run. `check` and the first notebook give all of them.


def validate(path: str | os.PathLike, parameters: Mapping[str, Any]) -> list[str]:
    """Raise the `InputError` that a notebook would meet on this data set with these parameters.

    Parameters
    ----------
    path : path
        A folder of photos, or a CSV.
    parameters : mapping
        The notebooks' parameters, by name.

    Returns
    -------
    list of str
        The data set's `remarks`.

    Examples
    --------
    >>> validate("photos", {"split": "random"})  # doctest: +SKIP
    ['Skipped files: 1, namely pier/empty.jpg (empty file).']
    """
    dataset = load(path, parameters)
    if chosen := {name: parameters[name] for name in ("features", "revision") if parameters.get(name) is not None}:
        pinned(SceneRecipe("chosen", **chosen))
    return remarks(dataset)


def remarks(dataset: Dataset) -> list[str]:
    """The warnings, skipped files and duplicates in a few printable lines. A clean data set has none.

    Parameters
    ----------
    dataset : Dataset

    Examples
    --------
    >>> remarks(load_dataset("photos"))  # doctest: +SKIP
    ['The class pier has only 4 training photos.']
    """
    lines = dataset.warnings[:_MOST_WARNINGS]
    if len(dataset.warnings) > _MOST_WARNINGS:
        lines.append(f"Further warnings: {len(dataset.warnings) - _MOST_WARNINGS}. `fec-study check` lists them.")
    for kind, notices in (("Skipped files", dataset.skipped), ("Duplicates", dataset.duplicates)):
        if notices:
            file, reason = notices[0]
            lines.append(f"{kind}: {len(notices)}, {'such as' if len(notices) > 1 else 'namely'} {file} ({reason}).")
    return [harmless(line) for line in lines]


def harmless(line: str) -> str:
    """A name may hold control characters, which a terminal would obey."""
    return "".join(letter if letter.isprintable() else ascii(letter)[1:-1] for letter in line)


def load(path: str | os.PathLike, parameters: Mapping[str, Any]) -> Dataset:
    chosen = {name: parameters[name] for name in _SPLIT_PARAMETERS if parameters.get(name) is not None}
    return load_dataset(path, memo=Cache(), **chosen)
