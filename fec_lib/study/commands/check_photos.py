"""What the command line does with a scene folder before, or instead of, running notebooks."""

import os
from collections import Counter
from collections.abc import Mapping
from typing import Any

from fec_lib.scenes.dataset import Dataset, load_dataset
from fec_lib.study.cache import Cache

_SPLIT_PARAMETERS = ("split", "fold", "seed", "photos_per_class")
_SPLITS = {"listed": "as the folder gives it", "random": "a random fifth of each class is held out"}


def check(path: str | os.PathLike) -> None:
    """Print what a run would use and skip."""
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
        # A name may hold control characters, which a terminal would obey.
        print("".join(letter if letter.isprintable() else ascii(letter)[1:-1] for letter in line))


def validate(path: str | os.PathLike, parameters: Mapping[str, Any]) -> None:
    """Raise the `InputError` that a notebook would meet on this folder with these parameters."""
    _load(path, parameters)
    if parameters.get("features") == "dinov2":
        from fec_lib.scenes.features.backbone import weights_folder

        weights_folder()


def _load(path: str | os.PathLike, parameters: Mapping[str, Any]) -> Dataset:
    chosen = {name: parameters[name] for name in _SPLIT_PARAMETERS if parameters.get(name) is not None}
    return load_dataset(path, memo=Cache(), **chosen)
