"""A split given by `TrainImages.txt` and `TestImages.txt`, as MIT Indoor 67 gives its own."""

import posixpath
import re
from collections import defaultdict
from pathlib import Path

from fec_lib.errors import InputError
from fec_lib.scenes.photos.layout import Entry, Layout, Notice, plain, read_text, stem
from fec_lib.scenes.photos.listing import is_hidden, printable

LIST_NAMES = ("trainimages.txt", "testimages.txt")


def apply_lists(layout: Layout, root: Path, train_list: Path | None, test_list: Path | None) -> None:
    """Split the layout's files as the lists say. With one list, the unlisted files form the other side.

    Parameters
    ----------
    layout : Layout
        With every file in `train`. It is changed in place.
    root : Path
        The folder of classes, from which the lists name their files.
    train_list, test_list : Path or None

    Examples
    --------
    >>> apply_lists(layout, Path("Images"), None, Path("TestImages.txt"))  # doctest: +SKIP
    """
    train = _listed(train_list, root, layout) if train_list else []
    test = _listed(test_list, root, layout) if test_list else []
    rest = sorted(set(layout.train) - {*train, *test})
    layout.train, layout.test = train or rest, test or rest
    if not (train and test):
        side, file = ("testing", "TestImages.txt") if train else ("training", "TrainImages.txt")
        layout.warnings.append(f"There is no {file}, so the unlisted files are used for {side}.")
    elif rest:
        layout.warnings.append(f"Files in neither list are not used: {len(rest)}, such as {layout.name(rest[0].path)}.")


def _listed(file: Path, root: Path, layout: Layout) -> list[Entry]:
    prefix = f"{root.as_posix()}/"
    names = {entry: entry.path.as_posix().removeprefix(prefix) for entry in layout.train}
    by_stem = defaultdict(list)
    for entry, name in names.items():
        by_stem[stem(name)].append(entry)

    found = set()
    for line in _lines(file):
        if stem(line) not in by_stem:
            line = re.sub("^(.*/)?images/", "", line, flags=re.IGNORECASE)
        # The exact spelling only matters where two files differ in nothing but case or extension.
        matches = by_stem.get(stem(line), [])
        for spelling in (plain, printable):
            if len(matches) > 1:
                matches = [entry for entry in matches if spelling(names[entry]) == spelling(line)]
        found.update(matches)
        if not matches and not any(map(is_hidden, line.split("/"))):
            layout.skipped.append(Notice(line, f"listed in {file.name} but not found"))
    if not found:
        raise InputError(f"{file}: names no file in {root}; each line should read <class>/<file name>")
    return sorted(found)


def _lines(file: Path) -> list[str]:
    lines = (line.strip().strip('"').replace("\\", "/") for line in read_text(file).splitlines())
    return [posixpath.normpath(line) for line in lines if line]
