"""Which files a data set holds, in which classes, and on which side of its own split. Nothing is decoded."""

from pathlib import Path

from fec_lib.errors import InputError
from fec_lib.scenes.photos.layout import LAYOUTS, Entry, Layout, Notice, plain, stem
from fec_lib.scenes.photos.listing import PHOTO_SUFFIX, files_below, printable, subfolders, visible
from fec_lib.scenes.photos.lists import LIST_NAMES, apply_lists
from fec_lib.scenes.photos.sides import find_sides
from fec_lib.scenes.photos.table import TABLE_SUFFIXES, read_table


def read_layout(path: Path, use_split: bool) -> Layout:
    """List the files of a data set.

    Parameters
    ----------
    path : Path
        A folder in one of the `LAYOUTS`, or a CSV.
    use_split : bool
        Without it, the data set's own training and test photos are pooled.

    Returns
    -------
    Layout

    Examples
    --------
    >>> read_layout(Path("photos"), use_split=True).labels  # doctest: +SKIP
    {'beach': 'Beach', 'pier': 'Pier'}
    """
    if is_table(path):
        layout = read_table(path)
    elif path.is_dir():
        layout = _read_folder(path, use_split)
    else:
        raise InputError(f"{path}: {'not a folder' if path.exists() else 'no such folder'}; {LAYOUTS}")
    if not use_split:
        layout.pool()
    return layout


def is_table(path: Path) -> bool:
    """Whether the data set at `path` is a CSV.

    Examples
    --------
    >>> is_table(Path("Labels.CSV"))
    True
    """
    return path.suffix.lower() in TABLE_SUFFIXES and not path.is_dir()


def dataset_files(path: Path) -> list[Path]:
    """Every file that a data set depends on.

    Parameters
    ----------
    path : Path
        A folder, or a CSV.

    Returns
    -------
    list of Path
        All that is visible below a folder, or a CSV and the photos that it uses.

    Examples
    --------
    >>> Path(__file__) in dataset_files(Path(__file__).parent)
    True
    """
    if not is_table(path):
        return files_below(path)
    return [path, *(entry.path for entry in read_layout(path, use_split=False).train)]


def _read_folder(folder: Path, use_lists: bool) -> Layout:
    layout = Layout(folder)
    top = {plain(path.name): path for path in visible(folder)}
    root = top["images"] if "images" in top and subfolders(top["images"]) else folder
    sides = find_sides(root)
    beside_root = [] if root == folder else [path for path in subfolders(folder) if path != root]
    for path, reason in (dict.fromkeys(beside_root, "") | sides.unused).items():
        layout.warnings.append(f"The folder {layout.name(path)} is not used{reason and ': '}{reason}.")

    fences = {path.resolve() for path in (*sides.train, *sides.test, *sides.unused)}
    layout.train = _entries(sides.train, fences, layout)
    layout.test = _entries(sides.test, fences, layout) if sides.test else None
    lists = [top.get(name) for name in LIST_NAMES]
    if use_lists and any(lists) and layout.test is None and all(path.parent == root for path in sides.train):
        apply_lists(layout, root, *lists)
    if not layout.train:
        _note_loose_photos(root, layout)
    return layout


def _entries(class_folders: list[Path], fences: set[Path], layout: Layout) -> list[Entry]:
    """The files of one side. A link in a class is not followed into the `fences`, which hold other classes."""
    if class_folders:
        _note_loose_photos(class_folders[0].parent, layout)
    entries = []
    for folder in class_folders:
        label = layout.label(folder.name)
        if label != printable(folder.name):
            layout.warnings.append(f"The folder {layout.name(folder)} is counted as the class {label}.")
        prefix = f"{folder.as_posix()}/"
        files = {path.as_posix().removeprefix(prefix): path for path in files_below(folder, fences)}
        if LIST_NAMES[0] in map(plain, files):
            raise InputError(f"{folder.parent} holds data sets, not classes; give one of them, such as {folder}")
        if any("/" in name for name in files):
            layout.warnings.append(f"The subfolders of {layout.name(folder)} are counted as the class {label}.")
        entries += [Entry((plain(label), stem(name)), path, label) for name, path in files.items()]
    return sorted(entries)


def _note_loose_photos(folder: Path, layout: Layout) -> None:
    for path in visible(folder):
        if PHOTO_SUFFIX.search(path.name) and not path.is_dir():
            layout.skipped.append(Notice(layout.name(path), "not in a class folder"))
