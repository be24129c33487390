"""Telling the sides of a split, such as `seg_train/` and `seg_test/`, from classes, such as `train_station/`."""

import re
from pathlib import Path
from typing import NamedTuple

from fec_lib.errors import InputError
from fec_lib.scenes.photos.layout import LAYOUTS, SIDES, plain
from fec_lib.scenes.photos.listing import subfolders

_ENDING = "[ _-]?(set|data|images)?"
_NEVER_A_CLASS = re.compile(f"(test(ing)?|val(idation)?){_ENDING}", re.IGNORECASE)  # Unlike "valid" or "dev".
_EITHER = "may be a split or two classes; name the sides of a split train and test, or give a CSV of photo,label"
_CAMEL_HUMP = re.compile("(?<=[a-z])(?=[A-Z])")


class Sides(NamedTuple):
    """The class folders to train on, those to test on (perhaps none), and why each other folder is not used."""

    train: list[Path]
    test: list[Path]
    unused: dict[Path, str]


def find_sides(root: Path) -> Sides:
    """Sort a folder's subfolders into the sides of a split. Where they are no split, they are the classes.

    A name is not enough, since "train" is a class beside "bus" and "car". A side also holds class folders, perhaps
    inside wrappers such as `seg_train/seg_train/`.

    Parameters
    ----------
    root : Path

    Examples
    --------
    >>> from tempfile import TemporaryDirectory
    >>> with TemporaryDirectory() as root:
    ...     for folder in ("seg_train/seg_train/bus", "seg_train/seg_train/car", "eval/bus"):
    ...         Path(root, folder).mkdir(parents=True)
    ...     train, test, unused = find_sides(Path(root))
    >>> [folder.name for folder in train], [folder.name for folder in test]
    (['bus', 'car'], ['bus'])
    """
    folders = subfolders(root)
    if train := _training_folder(folders):
        classes = _class_folders(train)
        others = [folder for folder in folders if folder != train]
    else:
        _refuse_unnamed_split(folders)
        others = [folder for folder in folders if _NEVER_A_CLASS.fullmatch(folder.name)]
        if len(folders) - len(others) < 2:  # Such as "test" and "control".
            others = []
        classes = [folder for folder in folders if folder not in others]

    labelled = {folder: _class_folders(folder, _names(classes)) for folder in others}
    labelled = {folder: inside for folder, inside in labelled.items() if _names(inside) & _names(classes)}
    held_out = [*_named("test", list(labelled)), *_named("validation", list(labelled))][:1]
    unused = {
        folder: "" if folder in labelled else "it holds no folders of the classes"
        for folder in others
        if folder not in held_out
    }
    return Sides(classes, labelled[held_out[0]] if held_out else [], unused)


def _training_folder(folders: list[Path]) -> Path | None:
    """The training side, if the folders are a split."""
    candidates = _named("train", folders)
    if not candidates:
        return None
    train = candidates[0]
    others = [folder for folder in folders if folder != train]
    sides = [folder for folder in others if any(_named(side, [folder]) for side in SIDES)]
    held_out = [folder for folder in sides if folder not in candidates]
    all_are_sides, is_plain_train = sides == others, _is_exactly("train", train)

    if not _class_folders(train):
        if is_plain_train and all_are_sides:
            raise InputError(f"{train}: no class folders inside; {LAYOUTS}")
        return None
    has_plain_test = any(_NEVER_A_CLASS.fullmatch(folder.name) for folder in others)
    has_same_classes = any(_share_classes(train, folder) for folder in held_out)
    if not (all_are_sides or has_same_classes or (is_plain_train and has_plain_test)):
        if is_plain_train and len(others) == 1 and len(_class_folders(train)) > 1:
            raise InputError(f"{train} and {others[0].name} {_EITHER}")
        return None
    if len(candidates) > 1 and not is_plain_train:
        if not held_out:  # Such as "train_station" and "train_interior".
            return None
        raise InputError(f"{train} and {candidates[1].name} both look like the training photos; name one of them train")
    return train


def _refuse_unnamed_split(folders: list[Path]) -> None:
    """A test side beside a folder with the same classes, whose name does not say that it is for training."""
    for test in (*_named("test", folders), *_named("validation", folders)):
        alike = [folder for folder in folders if folder != test and _share_classes(test, folder)]
        if alike and (_NEVER_A_CLASS.fullmatch(test.name) or len(folders) == 2):
            raise InputError(f"{test} and {alike[0].name} {_EITHER}")


def _share_classes(one: Path, other: Path) -> bool:
    classes = _names(_class_folders(one))
    return bool(classes & _names(_class_folders(other, classes)))


def _named(side: str, folders: list[Path]) -> list[Path]:
    """The folders with a word for that side in their names, those with no other word first."""
    word = re.compile(f"(?<![a-z])({SIDES[side]}){_ENDING}(?![a-z])", re.IGNORECASE)
    found = [folder for folder in folders if word.search(_CAMEL_HUMP.sub(" ", folder.name))]
    return sorted(found, key=lambda folder: not _is_exactly(side, folder))


def _is_exactly(side: str, folder: Path) -> bool:
    return bool(re.fullmatch(f"({SIDES[side]}){_ENDING}", folder.name, re.IGNORECASE))


def _class_folders(side: Path, known: frozenset[str] = frozenset()) -> list[Path]:
    """The side's subfolders, below any wrappers: lone folders that hold folders, and are no `known` class."""
    inside, seen = subfolders(side), set()
    while len(inside) == 1 and not _names(inside) & known and inside[0].resolve() not in seen:
        seen.add(inside[0].resolve())
        if not (deeper := subfolders(inside[0])):
            break
        inside = deeper
    return inside


def _names(folders: list[Path]) -> frozenset[str]:
    return frozenset(plain(folder.name) for folder in folders)
