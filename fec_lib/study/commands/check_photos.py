"""`fec-study check` for photos."""

import os
from collections import Counter

from fec_lib.study.checks.photos import harmless, load

_SPLITS = {"listed": "as the data set gives it", "random": "a random fifth of each class is held out"}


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
    dataset = load(path, {})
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
        print(harmless(line))
