"""Telling when GDAL has failed to write. It has error types of its own, and says nothing of some failures."""

import errno
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from fec_lib.errors import FecError

_PROBE = 1 << 20  # bytes; a disk that takes these was not full a moment ago


@contextmanager
def writing_to(path: Path) -> Iterator[None]:
    """Around GDAL's writing of `path`: a full disk raises the system's `OSError`, and any other failure one line."""
    try:
        yield
    except Exception as error:
        if not type(error).__module__.startswith(("rasterio", "pyogrio")):
            raise
        if "OutOfMemory" in type(error).__name__:
            raise MemoryError from None
        cause = " ".join(str(error.__cause__ or error).split())
        if os.strerror(errno.ENOSPC) in cause or "disk is full" in cause:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC)) from None
        _probe(path)
        raise FecError(f"{path.name} could not be written, perhaps because the disk is full ({cause})") from None
    _probe(path)


def require_room(folder: Path, n_bytes: int) -> None:
    """Raise the error of a full disk before GDAL meets it, as its TIFF library would print many lines of its own."""
    if shutil.disk_usage(folder).free < n_bytes + _PROBE:
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))


def _probe(path: Path) -> None:
    probe = path.with_suffix(".probe")
    try:
        probe.write_bytes(bytes(_PROBE))
    finally:
        probe.unlink(missing_ok=True)
