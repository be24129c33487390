"""A folder or table of photos as a data set: classes, a split that survives messy copying, and what was left out."""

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
from fec_lib.scenes.photos.folders import is_table, read_layout
from fec_lib.scenes.photos.layout import LAYOUTS, Entry, Layout, Notice
from fec_lib.scenes.photos.listing import printable
from fec_lib.steps import Memo, uncached

Split = Literal["listed", "random"]

FOLDS = 5  # A fifth is held out, as in the paper's 80 and 20 photos.
FEWEST_TRAINING_PHOTOS = 2  # A part must recur in a second photo. A smaller class is left out.
FEW_TRAINING_PHOTOS = 10  # A smaller class gets a warning: a cluster wants about this many photos.


@dataclass(frozen=True, eq=False)
class Dataset:
    """Photos that are known to decode, class by class. `load_dataset` makes one.

    Attributes
    ----------
    name : str
        Of the folder, or of the CSV without its extension.
    split : {"listed", "random"}
        Whether the data set's own split was used, or one was drawn.
    classes : list of str
    train, test : list of Path
    train_labels, test_labels : ndarray of str
    train_fingerprint, test_fingerprint : str
        Each covers the bytes, labels and order of its side.
    skipped, duplicates : list of (file, reason)
    warnings : list of str

    Examples
    --------
    >>> photos = load_dataset("photos")  # doctest: +SKIP
    >>> PartsClassifier().fit(photos.train, photos.train_labels)  # doctest: +SKIP
    """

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
    """Read a folder of photos, or a CSV that names them, and split it into training and test photos.

    Parameters
    ----------
    folder : path
        `DIR/<class>/*`, `DIR/{train,test}/<class>/*`, `DIR/Images/<class>/*` with optional lists, or a CSV of
        `photo,label` with an optional `split` column.
    split : {"listed", "random"}
        "listed" takes the data set's own split if it has one. Otherwise a random fifth of each class is held out.
    fold : int
        1 to 4 split the same photos again, with test photos that no earlier fold tested, while there are such.
    seed : int
        Fixes every random choice.
    photos_per_class : int, optional
        At most this many, training and test together. The paper's protocol is 100, with `split="random"`.
    memo : Memo, optional
        A cache, which saves decoding every photo again while no file has been touched.

    Returns
    -------
    Dataset
        Without unreadable files, and without test photos that are copies of training photos. It names both.

    Examples
    --------
    >>> from tempfile import TemporaryDirectory
    >>> from PIL import Image
    >>> with TemporaryDirectory() as folder:
    ...     for i, label in enumerate(["beach", "pier"] * 5):
    ...         Path(folder, label).mkdir(exist_ok=True)
    ...         Image.new("L", (32, 32), 25 * i).save(Path(folder, label, f"{i}.png"))
    ...     photos = load_dataset(folder)
    >>> photos.classes, len(photos.train), len(photos.test)
    (['beach', 'pier'], 8, 2)
    """
    checked("split", split, Split)
    fold = checked("fold", fold, int, 0, FOLDS - 1)
    seed = checked("seed", seed, int, 0)
    if photos_per_class is not None:
        photos_per_class = checked("photos_per_class", photos_per_class, int, FEWEST_TRAINING_PHOTOS + 1)
    root = Path(os.path.abspath(os.path.expanduser(folder)))  # noqa: PTH100, PTH111 (a link keeps its own name)
    layout = read_layout(root, use_split=split == "listed")
    entries = sorted({*layout.train, *(layout.test or [])})
    findings = inspect_files([entry.path for entry in entries], memo)
    skipped = layout.skipped + [Notice(layout.name(path), f.fault) for path, f in findings.items() if f.fault]

    train, test, warnings = _split(layout, findings, fold, seed, photos_per_class)
    classes = list(dict.fromkeys(entry.label for entry in train))
    test, duplicates = _without_leaks(train, test, findings, layout)
    in_both = set(layout.train) & set(layout.test or [])
    duplicates += [Notice(layout.name(entry.path), "in both lists; used once") for entry in sorted(in_both)]
    if len(classes) < 2:
        hint = f"{len(skipped)} skipped, such as {skipped[0].file} ({skipped[0].reason}); " if skipped else ""
        need = f"fewer than two classes with at least {FEWEST_TRAINING_PHOTOS} readable training photos"
        raise InputError(f"{folder}: {need} (found {len(classes)}); {hint}{LAYOUTS}")
    if not test:
        raise InputError(f"{folder}: no test photo is left that is readable, of a trained class and not a copy")
    tested = {entry.label for entry in test}
    warnings += [f"The class {label} has no test photos and is not scored." for label in classes if label not in tested]

    name = printable(root.stem if is_table(root) else root.name)
    used: Split = "random" if layout.test is None else "listed"
    sides = *_side(train, findings), *_side(test, findings)
    return Dataset(name, used, classes, *sides, skipped, duplicates, layout.warnings + warnings)


def _split(
    layout: Layout, findings: dict[Path, Finding], fold: int, seed: int, limit: int | None
) -> tuple[list[Entry], list[Entry], list[str]]:
    """The readable training and test photos, class by class, and warnings about small classes."""

    # Content decides between files whose names differ only in case or extension.
    def by_name(entry: Entry) -> tuple:
        return entry.key, findings[entry.path].pixel_digest

    def at_random(entry: Entry) -> tuple:
        return _digest((seed, entry.key)), findings[entry.path].pixel_digest

    def shuffled_by_class(side: Iterable[Entry]) -> dict[str, list[Entry]]:
        classes = defaultdict(list)
        for entry in sorted(side, key=at_random):
            if not findings[entry.path].fault:
                classes[entry.label].append(entry)
        return classes

    given_train = shuffled_by_class(layout.train)
    given_test = shuffled_by_class(sorted(set(layout.test or []) - set(layout.train)))
    train, test, warnings = [], [], []
    for _, label in sorted(layout.labels.items()):
        held_out = None if layout.test is None else given_test[label]
        fit, held_out = _split_class(given_train[label], held_out, fold, limit)
        if len(fit) < FEWEST_TRAINING_PHOTOS:
            warnings.append(f"The class {label} is left out: too few training photos ({len(fit)}).")
            continue
        if len(fit) < FEW_TRAINING_PHOTOS:
            warnings.append(f"The class {label} has only {len(fit)} training photos.")
        train += sorted(fit, key=by_name)
        test += sorted(held_out, key=by_name)
    return train, test, warnings


def _side(entries: list[Entry], findings: dict[Path, Finding]) -> tuple[list[Path], np.ndarray, str]:
    """Paths, labels and fingerprint."""
    fingerprint = _digest([(entry.label, findings[entry.path].digest) for entry in entries])
    return [entry.path for entry in entries], np.array([entry.label for entry in entries]), fingerprint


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
