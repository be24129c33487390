"""The embedded synthetic data, generated once into the cache folder."""

import tempfile
from collections.abc import Callable
from importlib import import_module
from pathlib import Path

from fec_lib.study.cache import LIBRARY, cache_folder, digest


def demo_scenes() -> Path:
    """The folder of synthetic scenes."""
    folder = _generated("scenes", lambda module, draft: module.write_demo_scenes(draft / "synthetic_scenes"))
    return folder / "synthetic_scenes"


def demo_towns() -> list[Path]:
    """The tiles of the synthetic towns."""
    return sorted(_generated("towns", lambda module, draft: module.write_demo_towns(draft)).glob("*.la[sz]"))


def is_synthetic(path: str | Path) -> bool:
    """Whether `path` is demo data, or a copy of it. A notebook's empty `data` stands for the demo."""
    return path == "" or Path(path).resolve().name.startswith(("synthetic_scenes", "synthetic_town"))


def _generated(generator: str, write: Callable[..., object]) -> Path:
    folder = cache_folder() / "demo" / digest([LIBRARY / "study" / "demo" / f"{generator}.py"])
    if not folder.exists():
        cache_folder().mkdir(mode=0o700, parents=True, exist_ok=True)
        folder.parent.mkdir(exist_ok=True)
        with tempfile.TemporaryDirectory(dir=folder.parent) as draft:
            write(import_module(f"fec_lib.study.demo.{generator}"), Path(draft))
            try:
                Path(draft).rename(folder)
            except OSError:
                if not folder.exists():  # Otherwise another run has just written the same files.
                    raise
    return folder
