"""The disk cache: a `Memo` that outlives the process, and that several runs can share.

An entry is one file: a checksum, the pickled result, and then its arrays, which are mapped and not copied.
"""

import mmap
import os
import pickle
import shutil
import sys
import uuid
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import cache
from importlib import metadata
from pathlib import Path
from typing import Any, BinaryIO, TypeVar

import joblib
import xxhash

from fec_lib.files import atomic
from fec_lib.steps import uncached

T = TypeVar("T")

LIBRARY = Path(__file__).resolve().parents[1]
_ALGORITHMS = {study: (f"{study}/**/*.py", "study/experiments/*.py") for study in ("scenes", "lidar")}
_PACKAGES = (
    *("numpy", "scipy", "numba", "scikit-learn", "scikit-image", "pandas", "matplotlib", "pillow", "pillow-heif"),
    *("opencv-python-headless", "torch", "transformers", "laspy", "lazrs", "pyproj", "rasterio"),
)
_CHECKSUM_BYTES = 16
_ALIGNMENT = 64
_MAP_FROM_BYTES = 8 << 20  # Each mapping holds a file descriptor, so small entries are read.


def cache_folder() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache").absolute() / "fec-study"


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
    return xxhash.xxh3_128_hexdigest(b"\0".join(file.name.encode() + file.read_bytes() for file in sorted(files)))


def source_digest(study: str) -> str:
    """A hash of one study's algorithms without their plots or, for any other name, of the whole library."""
    if study not in _ALGORITHMS:
        return digest([*LIBRARY.rglob("*.py"), *LIBRARY.glob("study/report/templates/*")])
    files = (file for pattern in ("*.py", *_ALGORITHMS[study]) for file in LIBRARY.glob(pattern))
    return digest(f for f in files if not any(part.startswith("plots") for part in f.relative_to(LIBRARY).parts))


_SOURCE_AT_IMPORT = {study: source_digest(study) for study in (*_ALGORITHMS, "")}
_THIS_PROCESS = uuid.uuid4().hex


def _source_key(study: str) -> str:
    # After an edit under a live kernel nobody knows which code is running, so its results are kept to itself.
    now = source_digest(study)
    return now if now == _SOURCE_AT_IMPORT.get(study, _SOURCE_AT_IMPORT[""]) else now + _THIS_PROCESS


class Cache:
    """A `Memo` on disk. `stages` lists each step asked for, with its seconds and whether it was found."""

    def __init__(self) -> None:
        self.folder = cache_folder()
        self.stages: dict[str, dict[str, Any]] = {}

    def __call__(self, step: str, key: object, compute: Callable[[], T]) -> tuple[T, float]:
        name = joblib.hash((key, _source_key(step.partition(".")[0]), versions()), "sha1", coerce_mmap=True)
        path = self.folder / "steps" / step / name
        found = _load(path)
        result, seconds = found or uncached(step, key, compute)
        if not found:
            self.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            with suppress(FileNotFoundError):  # The cache was cleared meanwhile.
                _store(path, (result, seconds))
        self.stages.setdefault(step + name, {"step": step, "seconds": seconds, "cached": bool(found)})
        return result, seconds


def _store(path: Path, value: object) -> None:
    buffers: list[pickle.PickleBuffer] = []
    body = pickle.dumps(value, protocol=5, buffer_callback=buffers.append)
    head = pickle.dumps((body, [buffer.raw().nbytes for buffer in buffers]))
    with atomic(path) as draft, draft.open("w+b") as file:
        file.write(bytes(_CHECKSUM_BYTES) + head)
        for buffer in buffers:
            file.write(bytes(-file.tell() % _ALIGNMENT))
            file.write(buffer.raw())
        checksum = _checksum(file)
        file.seek(0)
        file.write(checksum)


def _load(path: Path) -> Any:
    """What `_store` wrote, or None if the entry is missing or damaged."""
    with suppress(FileNotFoundError), path.open("rb") as file:
        if file.read(_CHECKSUM_BYTES) != _checksum(file):
            return None
        large = file.tell() >= _MAP_FROM_BYTES
        file.seek(0)
        data = memoryview(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_COPY) if large else bytearray(file.read()))
        file.seek(_CHECKSUM_BYTES)
        body, sizes = pickle.load(file)
        buffers, end = [], file.tell()
        for size in sizes:
            end += -end % _ALIGNMENT + size
            buffers.append(data[end - size : end])
        return pickle.loads(body, buffers=buffers)
    return None


def _checksum(file: BinaryIO) -> bytes:
    file.seek(_CHECKSUM_BYTES)
    checksum = xxhash.xxh3_128()
    while block := file.read(1 << 20):
        checksum.update(block)
    return checksum.digest()


def cache_size() -> int:
    """Bytes in the cache."""
    return sum(file.stat().st_size for file in cache_folder().rglob("*") if file.is_file())


def clear_cache() -> None:
    for entry in cache_folder().glob("*"):
        shutil.rmtree(entry) if entry.is_dir() else entry.unlink()
