"""Which files are tiles."""

from collections.abc import Sequence
from pathlib import Path

from fec_lib.errors import InputError


def tiles_in(folder: Path) -> list[Path]:
    """The LAS and LAZ files directly inside `folder`."""
    return sorted(
        path for path in folder.glob("[!.]*") if path.suffix.lower() in (".las", ".laz") and not path.is_dir()
    )


def find_tiles(paths: Sequence[Path]) -> list[Path]:
    """The files given, and the tiles directly inside the folders given, each once."""
    found: dict[Path, Path] = {}
    for path in map(Path, paths):
        files = tiles_in(path) if path.is_dir() else [path]
        if not files:
            raise InputError(f"{path} holds no .las or .laz file")
        for file in files:
            found.setdefault(file.resolve(), file)
    return list(found.values())
