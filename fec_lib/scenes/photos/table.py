"""A data set given as a CSV of `photo,label`, with an optional `split` column, as a spreadsheet saves it."""

import csv
import io
import os
import re
import unicodedata
from pathlib import Path
from typing import NamedTuple

from fec_lib.errors import InputError
from fec_lib.scenes.photos.layout import SIDES, Entry, Layout, Notice, plain, read_text, stem
from fec_lib.scenes.photos.listing import PHOTO_SUFFIX, printable

TABLE_SUFFIXES = (".csv", ".tsv")

_DELIMITERS = ",;\t|"  # Excel writes semicolons where the comma is the decimal sign.
_HEADINGS = {  # Ours first, then what other tools call the same column.
    "photo": ("photo", "path", "filepath", "file_path", "file", "filename", "file_name", "image", "image_path"),
    "label": ("label", "class", "category"),
    "split": ("split", "set", "subset"),
}


class _Row(NamedTuple):
    line: int
    photo: str
    label: str
    split: str


def read_table(file: Path) -> Layout:
    """List the photos that a table names. Their paths start from the table's folder.

    Parameters
    ----------
    file : Path
        Columns are found by their headings, in any order. Title lines, empty rows and other columns are ignored.

    Returns
    -------
    Layout

    Raises
    ------
    InputError
        If a photo is missing or has two labels, or a split is not understood.

    Examples
    --------
    >>> read_table(Path("labels.csv")).train[0].label  # doctest: +SKIP
    'beach'
    """
    layout = Layout(file.parent)
    rows = _rows(file)
    sides = [_side(row, file) for row in rows]
    if "train" not in sides:  # People often mark only the test photos.
        sides = [side or "train" for side in sides]
    paths = [_path(row.photo, file.parent) for row in rows]
    _refuse_missing([row for row, path in zip(rows, paths) if row.label and path is None], file)

    entries: dict[str, set[Entry]] = {side: set() for side in SIDES}
    first: dict[Path, _Row] = {}
    for row, side, path in zip(rows, sides, paths):
        if path is None or not row.label or not side:
            layout.skipped.append(Notice(row.photo, f"line {row.line} gives no {'split' if row.label else 'label'}"))
            continue
        earlier = first.setdefault(path, row)
        if plain(earlier.label) != plain(row.label):
            both = f"{earlier.label!r} on line {earlier.line} and {row.label!r} on line {row.line}"
            raise InputError(f"{file}: {row.photo!r} has two labels, {both}")
        label = layout.label(row.label)
        entries[side].add(Entry((plain(label), stem(path.name)), path, label))

    for spelling in sorted({printable(row.label) for row in first.values()} - set(layout.labels.values())):
        layout.warnings.append(f"The label {spelling} is counted as the class {layout.label(spelling)}.")
    layout.train = sorted(entries.pop("train"))
    layout.test = sorted(entries.pop("test") or entries.pop("validation")) or None
    layout.warnings += [f"The {side} rows are not used: {len(rest)}." for side, rest in entries.items() if rest]
    return layout


def _rows(file: Path) -> list[_Row]:
    """The rows below the headings, with whichever delimiter makes headings appear."""
    text = read_text(file).replace("\0", "").rstrip("\x1a")  # Exports pad with the one, and end with the other.
    for delimiter in _DELIMITERS:
        records = _records(text, delimiter, file)
        for start, (_, cells) in enumerate(records):
            if columns := _columns(cells):
                below = [record for record in records[start + 1 :] if record[1] != cells]  # Joined files repeat them.
                return [_row(*record, columns, len(cells), file) for record in below]
    for delimiter in _DELIMITERS:
        records = _records(text, delimiter, file)
        if records and len(records[0][1]) in (2, 3) and PHOTO_SUFFIX.search(records[0][1][0]):  # No headings.
            return [_row(*record, [0, 1, 2], len(records[0][1]), file) for record in records]
    raise InputError(f"{file}: no line has the headings photo and label; expected a CSV of photo,label[,split]")


def _records(text: str, delimiter: str, file: Path) -> list[tuple[int, list[str]]]:
    """Each row that is not empty, with its line number."""
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=True)
    try:
        records = [(reader.line_num, [cell.strip() for cell in cells]) for cells in reader]
    except csv.Error as error:
        raise InputError(f"{file}, line {reader.line_num}: not a CSV ({error})") from error
    return [(line, cells) for line, cells in records if any(cells)]


def _columns(cells: list[str]) -> list[int | None] | None:
    """Where the photo, label and split stand, if these cells are the headings."""
    headings = [cell.casefold().replace(" ", "_") for cell in cells]
    photo, label, split = (
        next((headings.index(name) for name in names if name in headings), None) for names in _HEADINGS.values()
    )
    return None if photo is None or label is None else [photo, label, split]


def _row(line: int, cells: list[str], columns: list[int | None], width: int, file: Path) -> _Row:
    if any(cells[width:]):
        raise InputError(f"{file}, line {line}: more cells than headings; put quotes around a name that holds a comma")
    photo, label, split = ("" if column is None or column >= len(cells) else cells[column] for column in columns)
    return _Row(line, photo, " ".join(label.split()), split)  # A no-break space makes no other class.


def _side(row: _Row, file: Path) -> str:
    """One of `SIDES`, or "" where the row names none."""
    for side, words in SIDES.items():
        if re.fullmatch(words, row.split, re.IGNORECASE):
            return side
    if row.split:
        raise InputError(f"{file}, line {row.line}: the split must be train, test or val, not {row.split!r}")
    return ""


def _path(name: str, folder: Path) -> Path | None:
    """The file that is meant, though the table was written on another system, or None."""
    with_slashes = name.replace("\\", "/")
    for spelling in (name, *(unicodedata.normalize(form, with_slashes) for form in ("NFC", "NFD"))):
        path = folder / os.path.expanduser(spelling)  # noqa: PTH111 (Path's own fails on a name such as ~draft.jpg)
        if path.is_file():
            return path
    return None


def _refuse_missing(missing: list[_Row], file: Path) -> None:
    if missing:
        row = missing[0]
        cause = f"no such photo {row.photo!r} (paths start from the CSV's folder)" if row.photo else "no photo is named"
        others = f"; {len(missing)} rows lack their photo" if len(missing) > 1 else ""
        raise InputError(f"{file}, line {row.line}: {cause}{others}")
