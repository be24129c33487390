"""The files below a folder, whatever clutter and links it holds."""

import os
import re
import unicodedata
from collections import deque
from collections.abc import Collection
from pathlib import Path

from fec_lib.errors import InputError

PHOTO_SUFFIX = re.compile(r"\.(jpe?g|jfif|png|gif|bmp|p[gp]m|webp|tiff?|avif|hei[cf]|jp2)$", re.IGNORECASE)
_SYSTEM_NAMES = {"thumbs.db", "ehthumbs.db", "desktop.ini", "icon\r", "__macosx", "@eadir", "$recycle.bin"}


def files_below(folder: Path, elsewhere: Collection[Path] = ()) -> list[Path]:
    """Every file in a folder and its subfolders, but for hidden and system files.

    Links are followed, but no folder is read twice, and a link that leads back up is left alone.

    Parameters
    ----------
    folder : Path
        Where to start.
    elsewhere : collection of Path
        Resolved folders whose files belong to something else, such as another class. Links into them, or to a
        folder that holds them, are left alone too.

    Returns
    -------
    list of Path
        Sorted, and spelled from `folder`.

    Examples
    --------
    >>> Path(__file__) in files_below(Path(__file__).parent)
    True
    """
    start = folder.resolve()
    fences = set(elsewhere) - {start}
    above = {parent for path in (start, *fences) for parent in path.parents}
    files, seen, waiting = [], set(), deque([folder])
    while waiting:
        current = waiting.popleft()
        real = current.resolve()
        is_fenced = not real.is_relative_to(start) and not fences.isdisjoint([real, *real.parents])
        if real in seen or (current != folder and real in above) or is_fenced:
            continue
        seen.add(real)
        for path in visible(current):
            if not path.is_dir():
                files.append(path)
            elif path.is_symlink():
                waiting.append(path)  # Last, so that a file is known by its real name where it has one.
            else:
                waiting.appendleft(path)
    return sorted(files)


def photos_below(folder: Path) -> list[Path]:
    """Those of `files_below` whose names end as a photo's does.

    Parameters
    ----------
    folder : Path
        Where to start.

    Examples
    --------
    >>> photos_below(Path(__file__).parent)
    []
    """
    return [path for path in files_below(folder) if PHOTO_SUFFIX.search(path.name)]


def visible(folder: Path) -> list[Path]:
    """The folder's own files and subfolders, sorted, but for hidden and system ones.

    Parameters
    ----------
    folder : Path

    Examples
    --------
    >>> Path(__file__) in visible(Path(__file__).parent)
    True
    """
    try:
        return sorted(path for path in folder.iterdir() if not is_hidden(path.name))
    except OSError as error:
        raise InputError(f"{folder}: {error.strerror}") from error


def subfolders(folder: Path) -> list[Path]:
    """The visible subfolders, but for links that lead back to the folder or above it.

    Parameters
    ----------
    folder : Path

    Examples
    --------
    >>> Path(__file__).parent in subfolders(Path(__file__).parents[1])
    True
    """
    if not folder.is_dir():
        return []
    real = folder.resolve()
    return [path for path in visible(folder) if path.is_dir() and not real.is_relative_to(path.resolve())]


def is_hidden(name: str) -> bool:
    """Whether a file of this name is clutter that a system or an editor leaves.

    Parameters
    ----------
    name : str

    Examples
    --------
    >>> is_hidden("._pier.jpg"), is_hidden("Thumbs.db"), is_hidden("pier.jpg")
    (True, True, False)
    """
    return name.startswith(".") or name.casefold() in _SYSTEM_NAMES


def printable(name: str) -> str:
    """A file name with accents composed, and bytes that are not UTF-8 spelled out.

    Parameters
    ----------
    name : str

    Examples
    --------
    >>> printable("cafe\N{COMBINING ACUTE ACCENT}") == "café"
    True
    """
    return unicodedata.normalize("NFC", os.fsencode(name).decode(errors="backslashreplace"))
