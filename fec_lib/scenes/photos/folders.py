"""Which files a scene folder holds, in which classes, and on which side of its own split. Nothing is decoded."""

import codecs
import os
import posixpath
import re
import unicodedata
from collections import defaultdict
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from fec_lib.errors import InputError

LAYOUTS = "expected DIR/<class>/*, DIR/{train,test}/<class>/* or DIR/Images/<class>/*"

_SYSTEM_NAMES = {"thumbs.db", "ehthumbs.db", "desktop.ini", "icon\r", "__macosx", "@eadir", "$recycle.bin"}
_PHOTO_SUFFIX = re.compile(r"\.(jpe?g|jfif|png|gif|bmp|p[gp]m|webp|tiff?|avif|hei[cf]|jp2)$", re.IGNORECASE)
_SIDES = {"train": "train(ing)?", "test": "test(ing)?", "validation": "val(id|idation)?"}


class Entry(NamedTuple):
    """One file. `key` is its class and name without case or extension, so that a messy copy sorts the same."""

    key: tuple[str, str]
    path: Path
    label: str


class Notice(NamedTuple):
    """What a report should say about one file, named from the data set's folder."""

    file: str
    reason: str


@dataclass
class Layout:
    """`test` is None where the folder brings no split; `train` then holds every file."""

    folder: Path
    train: list[Entry] = field(default_factory=list)
    test: list[Entry] | None = None
    labels: dict[str, str] = field(default_factory=dict)
    skipped: list[Notice] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)

    def name(self, path: Path) -> str:
        return printable(path.relative_to(self.folder).as_posix())


def read_layout(folder: Path, use_split: bool) -> Layout:
    """List the folder's files. Without `use_split`, its own lists or train and test folders are pooled."""
    if not folder.is_dir():
        raise InputError(f"{folder}: {'not a folder' if folder.exists() else 'no such folder'}; {LAYOUTS}")
    layout = Layout(folder)
    top = {_plain(path.name): path for path in _visible(folder)}
    root = top["images"] if "images" in top and _subfolders(top["images"]) else folder
    if sides := _side_folders(root):
        held_out = sides.get("test") or sides.get("validation")
        layout.train = _entries(sides["train"], layout)
        layout.test = _entries(held_out, layout) if held_out else None
        unused = [path for path in _subfolders(root) if path not in (sides["train"], held_out)]
        layout.warnings += [f"The folder {layout.name(path)} is not used." for path in unused]
        if not use_split:
            layout.train, layout.test = sorted(layout.train + (layout.test or [])), None
    else:
        layout.train = _entries(root, layout)
        lists = top.get("trainimages.txt"), top.get("testimages.txt")
        if use_split and any(lists):
            _apply_lists(layout, root, *lists)
    return layout


def printable(name: str) -> str:
    """A file name with accents composed, and bytes that are not UTF-8 spelled out."""
    return unicodedata.normalize("NFC", os.fsencode(name).decode(errors="backslashreplace"))


def _plain(name: str) -> str:
    return printable(name).casefold()


def _is_hidden(name: str) -> bool:
    return name.startswith(".") or name.casefold() in _SYSTEM_NAMES


def _visible(folder: Path) -> list[Path]:
    try:
        return sorted(path for path in folder.iterdir() if not _is_hidden(path.name))
    except OSError as error:
        raise InputError(f"{folder}: {error.strerror}") from error


def _subfolders(folder: Path) -> list[Path]:
    return [path for path in _visible(folder) if path.is_dir()] if folder.is_dir() else []


def _side_folders(root: Path) -> dict[str, Path]:
    folders = _subfolders(root)
    sides = {
        side: path
        for path in folders
        for side, pattern in _SIDES.items()
        if re.fullmatch(f"{pattern}[ _-]?(set|data|images)?", path.name, re.IGNORECASE)
    }
    # Beside "bus" and "car", "train" is a class.
    if "train" not in sides or (len(sides) == 1 and len(folders) > 1):
        return {}
    for path in sides.values():
        if not _subfolders(path):
            raise InputError(f"{path}: no class folders inside; {LAYOUTS}")
    return sides


def _entries(root: Path, layout: Layout) -> list[Entry]:
    entries = []
    for child in _visible(root):
        if child.is_dir():
            group = _plain(child.name)
            label = layout.labels.setdefault(group, printable(child.name))
            if label != printable(child.name):
                layout.warnings.append(f"The folder {layout.name(child)} is counted as the class {label}.")
            files = _files(child)
            if "trainimages.txt" in map(_plain, files):
                raise InputError(f"{root} holds data sets, not classes; give one of them, such as {child}")
            if any("/" in name for name in files):
                layout.warnings.append(f"The subfolders of {layout.name(child)} are counted as the class {label}.")
            entries += [Entry((group, _stem(name)), path, label) for name, path in files.items()]
        elif _PHOTO_SUFFIX.search(child.name):
            layout.skipped.append(Notice(layout.name(child), "not in a class folder"))
    return sorted(entries)


def _files(folder: Path, above: tuple[Path, ...] = ()) -> dict[str, Path]:
    """Every file below the folder, by relative name. A link back to a folder `above` is not followed."""
    files, above = {}, (*above, folder.resolve())
    for path in _visible(folder):
        if not path.is_dir():
            files[path.name] = path
        elif path.resolve() not in above:
            files |= {f"{path.name}/{name}": file for name, file in _files(path, above).items()}
    return files


def _stem(name: str) -> str:
    return _PHOTO_SUFFIX.sub("", _plain(name))


def _apply_lists(layout: Layout, root: Path, train_list: Path | None, test_list: Path | None) -> None:
    everything = layout.train
    names = {entry: entry.path.as_posix().removeprefix(f"{root.as_posix()}/") for entry in everything}
    by_stem = defaultdict(list)
    for entry, name in names.items():
        by_stem[_stem(name)].append(entry)

    def listed(file: Path) -> list[Entry]:
        found = set()
        for line in _lines(file):
            if _stem(line) not in by_stem:
                line = re.sub("^(.*/)?images/", "", line, flags=re.IGNORECASE)
            # The exact spelling only matters where two files differ in nothing but case or extension.
            matches = by_stem.get(_stem(line), [])
            for spelling in (_plain, printable):
                if len(matches) > 1:
                    matches = [entry for entry in matches if spelling(names[entry]) == spelling(line)]
            found.update(matches)
            if not matches and not any(map(_is_hidden, line.split("/"))):
                layout.skipped.append(Notice(line, f"listed in {file.name} but not found"))
        if not found:
            raise InputError(f"{file}: names no file in {root}; each line should read <class>/<file name>")
        return sorted(found)

    train, test = (listed(file) if file else [] for file in (train_list, test_list))
    rest = sorted(set(everything) - {*train, *test})
    layout.train, layout.test = train or rest, test or rest
    if not (train and test):
        side, file = ("testing", "TestImages.txt") if train else ("training", "TrainImages.txt")
        layout.warnings.append(f"There is no {file}, so the unlisted files are used for {side}.")
    elif rest:
        layout.warnings.append(f"Files in neither list are not used: {len(rest)}, such as {layout.name(rest[0].path)}.")


def _lines(file: Path) -> list[str]:
    try:
        raw = file.read_bytes()
    except OSError as error:
        raise InputError(f"{file}: {error.strerror}") from error
    try:
        text = raw.decode("utf-16" if raw.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)) else "utf-8-sig")
    except UnicodeDecodeError:
        text = raw.decode("cp1252", errors="replace")  # Notepad's "ANSI"
    lines = (line.strip().strip('"').replace("\\", "/") for line in text.splitlines())
    return [posixpath.normpath(line) for line in lines if line]
