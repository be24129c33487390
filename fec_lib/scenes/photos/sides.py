"""Telling the sides of a split, such as `seg_train/` and `seg_test/`, from classes, such as `train_station/`."""

import re
from pathlib import Path
from typing import NamedTuple

from fec_lib.errors import InputError
from fec_lib.scenes.photos.layout import LAYOUTS, SIDES, plain
from fec_lib.scenes.photos.listing import subfolders

_ENDING = "[ _-]?(set|data|images)?"
_NEVER_A_CLASS = re.compile(f"(test(ing)?|val(idation)?){_ENDING}", re.IGNORECASE)  # Unlike "valid" or "dev".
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
    >>> [folder.name for folder in find_sides(Path(__file__).parents[1]).train if folder.name == "photos"]
    ['photos']
    """
    folders = subfolders(root)
    if train := _training_folder(folders):
        classes = _class_folders(train)
        others = [folder for folder in folders if folder != train]
    else:
        others = [folder for folder in folders if _NEVER_A_CLASS.fullmatch(folder.name)]
        others = others if len(folders) - len(others) >= 2 else []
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
    candidates = _named("train", folders)
    if not candidates:
        return None
    train = candidates[0]
    classes = _names(_class_folders(train))
    others = [folder for folder in folders if folder != train]
    alike = [folder for folder in others if classes & _names(_class_folders(folder, classes))]
    sides = [folder for folder in others if any(_named(side, [folder]) for side in SIDES)]
    held_out = [folder for folder in sides if folder not in candidates]
    is_plainly_named = _is_exactly("train", train) and any(_NEVER_A_CLASS.fullmatch(side.name) for side in sides)

    if not classes:
        if _is_exactly("train", train) and sides == others:
            raise InputError(f"{train}: no class folders inside; {LAYOUTS}")
        return None
    if not (sides == others or is_plainly_named or set(alike) & set(held_out)):
        if _is_exactly("train", train) and len(others) == 1 and alike:
            raise InputError(
                f"{train} and {alike[0].name} hold the same folders, so they may be a split or two classes; "
                "name them train and test, or give a CSV of photo,label"
            )
        return None
    if not _is_exactly("train", train) and len(candidates) > 1:
        if not held_out:
            return None
        raise InputError(f"{train} and {candidates[1].name} both look like the training photos; name one of them train")
    return train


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
