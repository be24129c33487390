"""Which files are tiles."""

import os
from collections.abc import Sequence
from pathlib import Path

from fec_lib.errors import InputError
from fec_lib.files import LEDGER

_NAMED = 5  # tiles that a message names; it counts the rest


def tiles_in(folder: Path) -> list[Path]:
    """The LAS and LAZ files directly inside `folder`."""
    return sorted(path for path in folder.glob("[!.]*") if _is_tile(path.name) and not path.is_dir())


def find_tiles(paths: Sequence[Path]) -> list[Path]:
    """The files given, and the tiles directly inside the folders given, each once.

    >>> [tile.name for tile in find_tiles([Path("a.laz"), Path("b.las"), Path("./a.laz")])]
    ['a.laz', 'b.las']
    """
    found: dict[Path, Path] = {}
    for path in map(Path, paths):
        files = tiles_in(path) if path.is_dir() else [path]
        if not files:
            raise InputError(f"{path} holds no .las or .laz file{_hint(path)}")
        for file in files:
            found.setdefault(file.resolve(), file)
    return list(found.values())


def left_out(paths: Sequence[Path]) -> str:
    """A sentence that names the tiles which `find_tiles` passes over in sub-folders; empty if there are none."""
    below = [tile for path in map(Path, paths) if path.is_dir() for tile in tiles_below(path)]
    used = {tile.resolve() for tile in find_tiles(paths)} if below else set()
    below = [tile for tile in below if tile.resolve() not in used]
    return f"left out, as sub-folders are not searched: {first_few(below)}" if below else ""


def first_few(tiles: Sequence[object]) -> str:
    """The first few `tiles` by name.

    >>> first_few(range(7))
    '0, 1, 2, 3, 4 and 2 more'
    """
    rest = len(tiles) - _NAMED
    return ", ".join(map(str, tiles[:_NAMED])) + f" and {rest} more" * (rest > 0)


def _is_tile(name: str) -> bool:
    return name.lower().endswith((".las", ".laz")) and not name.startswith(".")


def tiles_below(folder: Path) -> list[Path]:
    """Those in sub-folders at any depth, apart from hidden folders and the study's own results."""
    found: list[Path] = []
    for place, folders, files in os.walk(folder):
        is_top = Path(place) == folder
        is_ours = LEDGER in files and not is_top
        folders[:] = [] if is_ours else sorted(name for name in folders if not name.startswith("."))
        if not is_top and not is_ours:
            found += [Path(place, name) for name in sorted(files) if _is_tile(name)]
    return found


def _hint(folder: Path) -> str:
    if below := tiles_below(folder):
        return f"; sub-folders are not searched, so name them to use {first_few(below)}"
    if any(path.suffix.lower() in (".txt", ".xyz", ".csv", ".asc", ".pts") for path in folder.iterdir()):
        return "; convert text files of points with `pdal translate` or LAStools' txt2las"
    return ""
