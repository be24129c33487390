"""What a folder or a table says about its photos: their classes, their split, and what is left out."""

import codecs
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from fec_lib.errors import InputError
from fec_lib.scenes.photos.listing import PHOTO_SUFFIX, printable

LAYOUTS = "expected DIR/<class>/*, DIR/{train,test}/<class>/*, DIR/Images/<class>/* or a CSV of photo,label"

# The words by which people name each side of a split, as regular expressions.
SIDES = {
    "train": "train(ing)?",
    "test": "test(ing)?",
    "validation": "val(id|idation)?|eval(uation)?|dev|h[eo]ld[ _-]?out",
    "unlabelled": "pred(ict|ictions?)?|unlabell?ed|inference",
}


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
    """The files of a data set, none of them decoded yet.

    Attributes
    ----------
    folder : Path
        From where files are named.
    train, test : list of Entry
        `test` is None where the data set brings no split; `train` then holds every file.
    labels : dict
        Each class's first spelling, by its `plain` one.
    skipped : list of Notice
    warnings : list of str

    Examples
    --------
    >>> Layout(Path("photos")).name(Path("photos/pier/1.jpg"))
    'pier/1.jpg'
    """

    folder: Path
    train: list[Entry] = field(default_factory=list)
    test: list[Entry] | None = None
    labels: dict[str, str] = field(default_factory=dict)
    skipped: list[Notice] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)

    def name(self, path: Path) -> str:
        """The path as a report shows it."""
        shown = path.relative_to(self.folder) if path.is_relative_to(self.folder) else path
        return printable(shown.as_posix())

    def label(self, spelling: str) -> str:
        """The class that is meant: spellings that differ only in case are one class."""
        return self.labels.setdefault(plain(spelling), printable(spelling))

    def pool(self) -> None:
        """Forget the split."""
        self.train, self.test = sorted({*self.train, *(self.test or [])}), None


def plain(name: str) -> str:
    """A name without case, for comparing.

    Parameters
    ----------
    name : str

    Examples
    --------
    >>> plain("Dining Room")
    'dining room'
    """
    return printable(name).casefold()


def stem(name: str) -> str:
    """A name without case or a photo's extension.

    Parameters
    ----------
    name : str

    Examples
    --------
    >>> stem("Pier/IMG_1.JPG")
    'pier/img_1'
    """
    return PHOTO_SUFFIX.sub("", plain(name))


def read_text(file: Path) -> str:
    """A list or table in any of the encodings that Notepad and Excel offer.

    Parameters
    ----------
    file : Path

    Examples
    --------
    >>> "def read_text" in read_text(Path(__file__))
    True
    """
    try:
        raw = file.read_bytes()
    except OSError as error:
        raise InputError(f"{file}: {error.strerror}") from error
    is_utf16 = raw.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    try:
        return raw.decode("utf-16" if is_utf16 else "utf-8-sig")
    except UnicodeDecodeError:
        return raw.decode("cp1252", errors="replace")  # Their "ANSI".
