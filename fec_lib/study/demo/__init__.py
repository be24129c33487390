"""The embedded synthetic data, generated once into the cache folder."""

import os
from collections.abc import Callable
from contextlib import suppress
from importlib import import_module
from itertools import islice
from pathlib import Path

from fec_lib.files import scratch
from fec_lib.scenes.photos.folders import dataset_files, is_table
from fec_lib.study.cache import cache_folder, digest

# Every demo file says what it is near its start: in a JPEG's comment, or as a LAS header's system identifier.
PHOTO_MARK = b"fec-study synthetic scene"
_TILE_MARK, _SYSTEM_IDENTIFIER = b"synthetic\0", 26
_FILES_SAMPLED = 1000


def demo_scenes() -> Path:
    """The folder of synthetic scenes."""
    folder = _generated("scenes", lambda module, draft: module.write_demo_scenes(draft / "synthetic_scenes"))
    return folder / "synthetic_scenes"


def demo_towns() -> list[Path]:
    """The tiles of the synthetic towns."""
    return sorted(_generated("towns", lambda module, draft: module.write_demo_towns(draft)).glob("*.la[sz]"))


def is_synthetic(path: str | Path) -> bool:
    """Whether `path` is or holds demo data, under whatever name. A notebook's empty `data` stands for the demo."""
    if path == "":
        return True
    path = Path(path)
    if is_table(path) and path.is_file():
        return any(map(_is_marked, islice(dataset_files(path), _FILES_SAMPLED)))
    visited = islice(os.walk(path, followlinks=True), _FILES_SAMPLED)
    few_of_each_folder = (Path(top, name) for top, _, names in visited for name in sorted(names)[:5])
    return any(map(_is_marked, [path, *few_of_each_folder]))


def _is_marked(path: Path) -> bool:
    with suppress(OSError):
        if path.is_file():
            with path.open("rb") as file:
                start = file.read(256)
            return start.startswith(_TILE_MARK, _SYSTEM_IDENTIFIER) if start[:4] == b"LASF" else PHOTO_MARK in start
    return False


def _generated(generator: str, write: Callable[..., object]) -> Path:
    folder = cache_folder() / "demo" / digest([Path(__file__).with_name(f"{generator}.py")]) / f"synthetic_{generator}"
    if not folder.exists():
        with scratch(folder.parent) as draft:
            write(import_module(f"{__name__}.{generator}"), draft)
            try:
                draft.rename(folder)
            except OSError:
                if not folder.exists():  # Otherwise another run has just written the same files.
                    raise
    return folder
