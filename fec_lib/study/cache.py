"""The disk cache: a `Memo` that outlives the process, and that several runs can share.

An entry is one joblib file, named by its key and its checksum. The entries that were used longest ago make room.
"""

import os
import shutil
import sys
import tempfile
import uuid
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import cache
from importlib import metadata
from pathlib import Path
from typing import Any

import joblib
import xxhash

from fec_lib.errors import InputError
from fec_lib.files import checksum, scratch
from fec_lib.steps import uncached

LIBRARY = Path(__file__).resolve().parents[1]
_LIMIT_GB = 4.0  # room for the steps of a study of 69 classes
_STUDIES = ("scenes", "lidar")
_SHOWS_RESULTS = ("scenes/plots", "lidar/plots", "study/report", "study/running")  # folders that compute none
_PACKAGES = (
    *("numpy", "scipy", "numba", "scikit-learn", "scikit-image", "pandas", "matplotlib", "seaborn", "pillow"),
    *("pillow-heif", "opencv-python-headless", "torch", "transformers"),
    *("laspy", "lazrs", "pyproj", "rasterio", "shapely", "geopandas"),
)


def cache_folder() -> Path:
    """The user's cache or, if that cannot be written, a private one that lasts as long as this process."""
    folder = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache").absolute() / "fec-study"
    with suppress(OSError):
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    return folder if os.access(folder, os.W_OK) else Path(_temporary_cache().name, folder.name)


@cache
def _temporary_cache() -> tempfile.TemporaryDirectory:
    return tempfile.TemporaryDirectory(prefix="fec-study-")


def cache_limit() -> int:
    """The most bytes that results may take: 4 GB, or `$FEC_STUDY_CACHE_GB`."""
    text = os.environ.get("FEC_STUDY_CACHE_GB") or _LIMIT_GB
    try:
        return int(float(text) * 1e9)
    except ValueError, OverflowError:
        raise InputError(f"FEC_STUDY_CACHE_GB must be a number of gigabytes, not {text!r}") from None


@cache
def versions() -> dict[str, str]:
    """The versions of Python and of the installed packages that results depend on."""
    found = {"python": sys.version.split()[0]}
    for name in ("fec-study", *_PACKAGES):
        with suppress(metadata.PackageNotFoundError):
            found[name] = metadata.version(name)
    return found


def digest(files: Iterable[Path]) -> str:
    """A hash of the files' names and contents."""
    return xxhash.xxh3_128_hexdigest(b"\0".join(os.fsencode(file.name + checksum(file)) for file in sorted(files)))


def source_digest(study: str) -> str:
    """A hash of the library, less the folders that a step of `study` cannot depend on. A new file always counts."""
    left_out = [*_SHOWS_RESULTS, *(other for other in _STUDIES if other != study)] if study in _STUDIES else []
    files = []
    for top, folders, names in os.walk(LIBRARY):
        places = {name: Path(top, name).relative_to(LIBRARY).as_posix() for name in folders}
        folders[:] = [name for name in folders if name != "__pycache__" and places[name] not in left_out]
        files += [Path(top, name) for name in names]
    return digest(files)


_SOURCE_AT_IMPORT = {study: source_digest(study) for study in (*_STUDIES, "")}
_THIS_PROCESS = uuid.uuid4().hex


class Cache:
    """A `Memo` on disk.

    Attributes
    ----------
    stages : dict
        Each step that was asked for, with its seconds and whether it was found.

    Examples
    --------
    >>> memo = Cache()
    >>> total, seconds = memo("scenes.example", {"up_to": 100}, lambda: sum(range(100)))
    >>> memo("scenes.example", {"up_to": 100}, lambda: None) == (4950, seconds)
    True
    """

    def __init__(self) -> None:
        self.folder = cache_folder()
        self.stages: dict[str, dict[str, Any]] = {}
        self._sources = cache(_source_key)

    def __call__[T](self, step: str, key: object, compute: Callable[[], T]) -> tuple[T, float]:
        """Return the result of `compute`, now or from an earlier run, and the seconds that it took.

        Parameters
        ----------
        step : str
            A name such as "scenes.parts". The word before the dot says whose source code the result depends on.
        key : object
            Everything else that the result depends on.
        compute : callable
            Takes no argument.
        """
        name = joblib.hash((key, self._sources(step.partition(".")[0]), versions()), "sha1", coerce_mmap=True)
        entry = self.folder / "steps" / step / name
        found = _load(entry)
        result, seconds = found or uncached(step, key, compute)
        if not found:
            with suppress(OSError):  # The disk is full, or the cache was cleared meanwhile: only time is lost.
                self._store(entry, (result, seconds))
        self.stages.setdefault(step + name, {"step": step, "seconds": seconds, "cached": bool(found)})
        return result, seconds

    def _store(self, entry: Path, value: object) -> None:
        with scratch(self.folder) as drafts:
            draft = drafts / entry.name
            joblib.dump(value, draft)
            room = cache_limit() - draft.stat().st_size
            _shrink(self.folder, room if room >= 0 else cache_limit())
            if room >= 0:
                entry.parent.mkdir(parents=True, exist_ok=True)
                draft.replace(entry.with_suffix(f".{checksum(draft)}"))


def _source_key(study: str) -> str:
    # After an edit under a live kernel nobody knows which code is running, so its results are kept to itself.
    now = source_digest(study)
    return now if now == _SOURCE_AT_IMPORT.get(study, _SOURCE_AT_IMPORT[""]) else now + _THIS_PROCESS


def _load(entry: Path) -> Any:
    """What was stored, or None if it is missing or damaged."""
    for file in entry.parent.glob(f"{entry.name}.*"):
        with suppress(FileNotFoundError):
            if file.suffix == f".{checksum(file)}":
                os.utime(file)
                return joblib.load(file)
            file.unlink()
    return None


def _shrink(folder: Path, most_bytes: int) -> None:
    entries = {}
    for file in folder.glob("steps/*/*"):
        with suppress(FileNotFoundError):  # Another run is making room too.
            entries[file] = file.stat()
    excess = sum(status.st_size for status in entries.values()) - most_bytes
    for file in sorted(entries, key=lambda file: entries[file].st_mtime_ns):
        if excess <= 0:
            break
        file.unlink(missing_ok=True)
        excess -= entries[file].st_size


def cache_size() -> int:
    """Bytes in the cache."""
    return sum(file.stat().st_size for file in cache_folder().rglob("*") if file.is_file())


def clear_cache() -> None:
    for entry in cache_folder().glob("*"):
        if entry.is_dir():
            shutil.rmtree(entry)
        else:
            entry.unlink()
