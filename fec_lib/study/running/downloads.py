"""Downloading one file. A download that is cut carries on where it stopped, now or in a later run."""

import hashlib
import shutil
import time
from collections.abc import Sequence
from contextlib import suppress
from http import HTTPStatus
from pathlib import Path
from typing import NamedTuple

import requests
from tqdm import tqdm

from fec_lib.errors import FecError

PAUSES = (1, 2, 4)  # seconds before each new try, while the tries bring nothing new
_BLOCK_BYTES = 1 << 14  # at most this much is lost at a cut
_TIMEOUT = 30  # seconds


class Remote(NamedTuple):
    """A file, its checksum as `algorithm:digits`, and the addresses to try in turn."""

    name: str
    checksum: str
    addresses: Sequence[str]

    def matches(self, path: Path) -> bool:
        algorithm, digits = self.checksum.split(":")
        if not path.is_file():
            return False
        with path.open("rb") as file:
            return hashlib.file_digest(file, algorithm).hexdigest() == digits


def download(remote: Remote, folder: Path, unfinished: Path, advice: str) -> Path:
    """Put the file in `folder` once its checksum is right. Until then it grows in the folder `unfinished`."""
    unfinished.mkdir(parents=True, exist_ok=True)
    part, causes = unfinished / f"{remote.name}.part", []
    try:
        for address in remote.addresses:
            cause = _complete(remote, address, part)
            if not cause:
                return Path(shutil.move(part, folder / remote.name))
            causes.append(f"{address} {cause}")
    finally:
        if not _size(part):
            part.unlink(missing_ok=True)
        with suppress(OSError):
            unfinished.rmdir()
    raise FecError(f"{'; '.join(causes)}; {advice}")


def _complete(remote: Remote, address: str, part: Path) -> str:
    """Try for as long as the file gets further than it has been. Return why it failed, or "" if it is whole."""
    furthest, pauses = _size(part), iter(PAUSES)
    while True:
        resumed = _size(part) > 0
        try:
            _append(address, part, remote.name)
            if remote.matches(part):
                return ""
            part.unlink()
            cause = "sent a damaged or different file"
            if not resumed:  # Otherwise the fault may lie in the earlier part.
                return cause
        except requests.HTTPError as error:
            status = error.response.status_code
            cause = f"answered {status}"
            if status < HTTPStatus.INTERNAL_SERVER_ERROR and status != HTTPStatus.TOO_MANY_REQUESTS:
                return cause
        except requests.RequestException:
            cause = "could not be reached, or broke off (the same command carries on from there)"
        if _size(part) > furthest:
            furthest, pauses = _size(part), iter(PAUSES)
        elif (pause := next(pauses, None)) is None:
            return cause
        else:
            time.sleep(pause)


def _append(address: str, part: Path, title: str) -> None:
    start = _size(part)
    headers = {"Accept-Encoding": "identity"} | ({"Range": f"bytes={start}-"} if start else {})
    with requests.get(address, headers=headers, stream=True, timeout=_TIMEOUT) as reply:
        if start and reply.status_code == HTTPStatus.REQUESTED_RANGE_NOT_SATISFIABLE:
            return  # There is no more, so the checksum decides.
        reply.raise_for_status()
        if reply.status_code != HTTPStatus.PARTIAL_CONTENT:  # This server can only start again.
            start = 0
        rest = int(reply.headers.get("Content-Length", 0))
        progress = tqdm(
            desc=title, initial=start, total=rest and start + rest, unit="B", unit_scale=True, mininterval=1
        )
        with progress, part.open("ab" if start else "wb") as file:
            for block in reply.iter_content(_BLOCK_BYTES):
                progress.update(file.write(block))


def _size(path: Path) -> int:
    return path.stat().st_size if path.exists() else 0
