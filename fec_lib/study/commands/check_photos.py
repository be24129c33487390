"""What the command line does with a data set of photos before, or instead of, running notebooks."""

import os
from collections import Counter
from collections.abc import Mapping
from typing import Any

from fec_lib.scenes.dataset import Dataset, load_dataset
from fec_lib.scenes.features.backbone import pinned
from fec_lib.scenes.recipes import SceneRecipe
from fec_lib.study.cache import Cache

_SPLIT_PARAMETERS = ("split", "fold", "seed", "photos_per_class")
_SPLITS = {"listed": "as the data set gives it", "random": "a random fifth of each class is held out"}
_MOST_WARNINGS = 5  # Lines before a run. `check` and the first notebook give all of them.


def check(path: str | os.PathLike) -> None:
    """Print what a run would use and skip.

    Parameters
    ----------
    path : path
        A folder of photos, or a CSV.

    Examples
    --------
    >>> check("photos")  # doctest: +SKIP
    photos: 2 classes, 160 training and 40 test photos
    ...
    """
    dataset = _load(path, {})
    train, test = Counter(dataset.train_labels), Counter(dataset.test_labels)
    lines = [
        f"{dataset.name}: {len(dataset.classes)} classes, {train.total()} training and {test.total()} test photos",
        f"Split: {_SPLITS[dataset.split]}",
        "  train   test  class",
        *(f"{train[label]:7}{test[label]:7}  {label}" for label in dataset.classes),
        f"Skipped files: {len(dataset.skipped)}",
        *(f"  {file}: {reason}" for file, reason in dataset.skipped),
        f"Duplicates: {len(dataset.duplicates)}",
        *(f"  {file}: {reason}" for file, reason in dataset.duplicates),
        *(f"Warning: {warning}" for warning in dataset.warnings),
    ]
    for line in lines:
        print(_harmless(line))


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
    dataset = _load(path, parameters)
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
    return [_harmless(line) for line in lines]


def _harmless(line: str) -> str:
    """A name may hold control characters, which a terminal would obey."""
    return "".join(letter if letter.isprintable() else ascii(letter)[1:-1] for letter in line)


def _load(path: str | os.PathLike, parameters: Mapping[str, Any]) -> Dataset:
    chosen = {name: parameters[name] for name in _SPLIT_PARAMETERS if parameters.get(name) is not None}
    return load_dataset(path, memo=Cache(), **chosen)
