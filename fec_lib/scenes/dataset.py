"""A folder of photos as a data set: classes, a split that survives messy copying, and what was left out."""

import hashlib
import os
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import numpy as np

from fec_lib.errors import InputError
from fec_lib.recipe import checked
from fec_lib.scenes.photos.duplicates import Finding, inspect_files
from fec_lib.scenes.photos.folders import LAYOUTS, Entry, Layout, Notice, printable, read_layout
from fec_lib.steps import Memo, uncached

Split = Literal["listed", "random"]

FOLDS = 5
FEWEST_TRAINING_PHOTOS = 2
FEW_TRAINING_PHOTOS = 10


@dataclass(frozen=True, eq=False)
class Dataset:
    """Photos that are known to decode, class by class. A fingerprint covers the bytes, labels and order of its side."""

    name: str
    split: Split
    classes: list[str]
    train: list[Path]
    train_labels: np.ndarray
    train_fingerprint: str
    test: list[Path]
    test_labels: np.ndarray
    test_fingerprint: str
    skipped: list[Notice]
    duplicates: list[Notice]
    warnings: list[str]


def load_dataset(
    folder: str | os.PathLike,
    split: Split = "listed",
    fold: int = 0,
    seed: int = 0,
    photos_per_class: int | None = None,
    memo: Memo = uncached,
) -> Dataset:
    """Read a scene folder in any of the three layouts.

    "listed" takes the folder's own split if it has one. Otherwise a random fifth of each class is held out; the
    paper's protocol is "random" with `photos_per_class=100`. Folds 1 to 4 split the same photos again, with test
    photos that no earlier fold tested, while there are such.
    """
    checked("split", split, Split)
    fold, seed = checked("fold", fold, int, 0, FOLDS - 1), checked("seed", seed, int, 0)
    if photos_per_class is not None:
        photos_per_class = checked("photos_per_class", photos_per_class, int, FEWEST_TRAINING_PHOTOS + 1)
    root = Path(os.path.abspath(folder))  # noqa: PTH100 (a link keeps its own name)
    layout = read_layout(root, use_split=split == "listed")
    entries = sorted({*layout.train, *(layout.test or [])})
    findings = inspect_files([entry.path for entry in entries], memo)
    skipped = layout.skipped + [Notice(layout.name(path), f.fault) for path, f in findings.items() if f.fault]

    # Content decides between files whose names differ only in case or extension.
    def order(entry: Entry) -> tuple:
        return entry.key, findings[entry.path].pixel_digest

    def shuffled_by_class(side: Iterable[Entry]) -> dict[str, list[Entry]]:
        classes = defaultdict(list)
        for entry in sorted(side, key=lambda entry: _digest((seed, entry.key)) + order(entry)[1]):
            if not findings[entry.path].fault:
                classes[entry.label].append(entry)
        return classes

    in_both = set(layout.train) & set(layout.test or [])
    given_train, given_test = shuffled_by_class(layout.train), shuffled_by_class(set(layout.test or []) - in_both)
    train, test, classes, warnings = [], [], [], list(layout.warnings)
    for _, label in sorted(layout.labels.items()):
        held_out = None if layout.test is None else given_test[label]
        fit, held_out = _split_class(given_train[label], held_out, fold, photos_per_class)
        if len(fit) < FEWEST_TRAINING_PHOTOS:
            warnings.append(f"The class {label} is left out: too few training photos ({len(fit)}).")
            continue
        if len(fit) < FEW_TRAINING_PHOTOS:
            warnings.append(f"The class {label} has only {len(fit)} training photos.")
        classes.append(label)
        train += sorted(fit, key=order)
        test += sorted(held_out, key=order)

    test, duplicates = _without_leaks(train, test, findings, layout)
    duplicates += [Notice(layout.name(entry.path), "in both lists; used once") for entry in sorted(in_both)]
    if len(classes) < 2:
        hint = f"{len(skipped)} skipped, such as {skipped[0].file} ({skipped[0].reason}); " if skipped else ""
        need = f"fewer than two classes with at least {FEWEST_TRAINING_PHOTOS} readable training photos"
        raise InputError(f"{folder}: {need} (found {len(classes)}); {hint}{LAYOUTS}")
    if not test:
        raise InputError(f"{folder}: no test photo is left that is readable, of a trained class and not a copy")
    tested = {entry.label for entry in test}
    warnings += [f"The class {label} has no test photos and is not scored." for label in classes if label not in tested]

    def side(chosen: list[Entry]) -> tuple[list[Path], np.ndarray, str]:
        fingerprint = _digest([(entry.label, findings[entry.path].digest) for entry in chosen])
        return [entry.path for entry in chosen], np.array([entry.label for entry in chosen]), fingerprint

    name = printable(layout.folder.name)
    used: Split = "random" if layout.test is None else "listed"
    return Dataset(name, used, classes, *side(train), *side(test), skipped, duplicates, warnings)


def _split_class(
    train: list[Entry], test: list[Entry] | None, fold: int, limit: int | None
) -> tuple[list[Entry], list[Entry]]:
    """One class's training and test photos, from lists that are already shuffled."""
    if test is None:
        photos = train[:limit]
        n_test = max(1, len(photos) // FOLDS)
    else:
        if limit and test and len(train) + len(test) > limit:
            share = round(limit * len(test) / (len(train) + len(test)))
            test = test[: min(max(1, share), limit - FEWEST_TRAINING_PHOTOS)]
        photos, n_test = (test + train)[:limit], len(test)
    start = fold * n_test % max(1, len(photos))
    photos = photos[start:] + photos[:start]
    return photos[n_test:], photos[:n_test]


def _without_leaks(
    train: list[Entry], test: list[Entry], findings: dict[Path, Finding], layout: Layout
) -> tuple[list[Entry], list[Notice]]:
    """The test photos that copy no training photo, and a notice for every copy on either side."""
    first: dict[int, int] = {}
    photos, kept, notices = train + test, [], []
    for i, entry in enumerate(photos):
        original = first.setdefault(findings[entry.path].picture, i)
        leaks = original < len(train) <= i
        if original != i:
            outcome = "left out of the test score" if leaks else "both are used"
            notices.append(Notice(layout.name(entry.path), f"copy of {layout.name(photos[original].path)}; {outcome}"))
        if i >= len(train) and not leaks:
            kept.append(entry)
    return kept, notices


def _digest(value: object) -> str:
    return hashlib.sha256(ascii(value).encode()).hexdigest()
