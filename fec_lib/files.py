"""The one safe way to write: nobody meets half a file, and no file of the user's is ever replaced.

A file is drafted in a hidden scratch folder, and then renamed. A ledger in each output folder lists what the study
wrote there, with a checksum. Only those files, unchanged, are replaced or deleted.
"""

import hashlib
import json
import os
import shutil
import sys
import uuid
from collections.abc import Callable, Container, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path
from typing import Any

import xxhash
from filelock import FileLock

from fec_lib.errors import InputError

LEDGER = ".fec-study.json"
_SCRATCH = ".fec-scratch-"

FOREIGN = "was not written by fec-study"
EDITED = "was edited after fec-study wrote it"
OTHER_SOURCE = "was made from another input"


@contextmanager
def scratch(parent: Path) -> Iterator[Path]:
    """Yield an empty hidden folder in `parent`, and first clear those that killed runs left there.

    A run holds a lock for as long as it needs its folder, and the system lets go of it when the run dies.
    """
    parent.mkdir(parents=True, exist_ok=True)
    for left in parent.glob(f"{_SCRATCH}*.lock"):
        with suppress(OSError), FileLock(left, blocking=False):
            _remove_scratch(left)
    lock = parent / f"{_SCRATCH}{uuid.uuid4().hex[:12]}.lock"
    try:
        with FileLock(lock):
            lock.with_suffix("").mkdir(mode=0o700)
            yield lock.with_suffix("")
    finally:
        _remove_scratch(lock)


def _remove_scratch(lock: Path) -> None:
    shutil.rmtree(lock.with_suffix(""), ignore_errors=True)
    with suppress(OSError):
        lock.unlink()


@contextmanager
def atomic(path: Path) -> Iterator[Path]:
    """Yield a draft of the same name, which replaces `path` if the block ends without an error."""
    with scratch(path.parent) as folder:
        yield folder / path.name
        (folder / path.name).replace(path)


def write_text(path: Path, text: str) -> None:
    with atomic(path) as draft:
        draft.write_bytes(as_bytes(text))


def write_json(path: Path, value: object) -> None:
    write_text(path, json.dumps(value, indent=1, default=str) + "\n")


def read_json(path: Path) -> Any:
    return json.loads(path.read_bytes())


def as_bytes(text: str) -> bytes:
    """UTF-8. A file's name need not be valid text, so what is not gets escaped."""
    return text.encode(errors="backslashreplace")


def numbered(name: str, separator: str = "_") -> Iterator[str]:
    """`name`, then `name_2`, `name_3` and so on."""
    yield name
    yield from (f"{name}{separator}{number}" for number in count(2))


def distinct_names(names: Iterable[str], reserved: Container[str] = (), separator: str = "_") -> list[str]:
    """Number each name that is taken in any letter case, or is `reserved` in lower case.

    >>> distinct_names(["a", "A", "a_2"])
    ['a', 'A_3', 'a_2']
    """
    names = list(names)
    given = {name.casefold() for name in names}
    taken: dict[str, str] = {}
    for name in names:
        for candidate in numbered(name, separator):
            folded = candidate.casefold()
            belongs_to_another = candidate != name and folded in given
            if not (folded in taken or folded in reserved or belongs_to_another):
                taken[folded] = candidate
                break
    return list(taken.values())


def checksum(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, xxhash.xxh3_128).hexdigest()  # type: ignore[arg-type]


class OutputFolder:
    """A folder that may also hold the user's own files. Several processes can write to it at once.

    A *place* is a file's path under the folder, with forward slashes. A *source* is the input that a file is made
    from. Whatever is in the way of a new file, unless it is an unchanged result from the same source, is renamed.
    """

    def __init__(self, path: Path) -> None:
        self.path = path.absolute()

    def prepare(self) -> None:
        """Find out before the work whether the folder can be written."""
        for above in (self.path, *self.path.parents):
            if above.is_file():
                raise InputError(f"{above} is a file, not a folder; choose another place for the output")
        with scratch(self.path):
            pass

    def obstacles(self, sources: Mapping[str, Path | None]) -> dict[str, str]:
        """The places whose present files must not be replaced, each with FOREIGN, EDITED or OTHER_SOURCE."""
        ledger = self._ledger()
        found = {place: self._obstacle(place, source, ledger) for place, source in sources.items()}
        return {place: reason for place, reason in found.items() if reason}

    def holds_another_source(self, source: Path | None) -> bool:
        """Whether any file here was made from some other input."""
        marks = (mark for place, marks in self._ledger().items() if (self.path / place).exists() for mark in marks)
        return any(mark.partition(":")[2] != _source_mark(source) for mark in marks)

    @contextmanager
    def write(self, place: str, source: Path | None = None) -> Iterator[Path]:
        """Yield a draft of the same name, which goes to `place` if the block ends without an error."""
        with scratch(self.path) as folder:
            draft = folder / Path(place).name
            yield draft
            with self.lock():
                self.move_in({place: draft}, source)

    def replace(
        self,
        files: Mapping[str, bytes],
        source: Path | None = None,
        is_outdated: Callable[[str], bool] = lambda place: False,
    ) -> None:
        """`move_in` for files that are in memory. A full disk leaves the earlier files whole."""
        with scratch(self.path) as folder:
            drafts = {place: folder / str(number) for number, place in enumerate(files)}
            for place, draft in drafts.items():
                draft.write_bytes(files[place])
            with self.lock():
                self.move_in(drafts, source, is_outdated)

    def move_in(
        self,
        drafts: Mapping[str, Path],
        source: Path | Mapping[str, Path] | None = None,
        is_outdated: Callable[[str], bool] = lambda place: False,
    ) -> None:
        """Rename drafts to their places in order, and delete our outdated files. The caller holds `lock()`.

        `source` is that of all the drafts, or else gives each place its own.
        """

        def source_of(place: str) -> Path | None:
            return source.get(place) if isinstance(source, Mapping) else source

        ledger = self._ledger()
        new = {place: [_mark(draft, source_of(place))] for place, draft in drafts.items()}
        for place in drafts:
            path = self.path / place
            path.parent.mkdir(parents=True, exist_ok=True)
            reason = self._obstacle(place, source_of(place), ledger)
            if reason and not (path.is_file() and [_mark(path, source_of(place))] == new[place]):
                _move_aside(path, reason)
        # Both versions count as ours while the files change over, in case the run is killed meanwhile.
        ledger |= {place: ledger.get(place, []) + new[place] for place in new}
        write_json(self.path / LEDGER, ledger)
        for place, draft in drafts.items():
            draft.replace(self.path / place)
        for place in [place for place in ledger if is_outdated(place) and place not in drafts]:
            if not self._obstacle(place, source_of(place), ledger):
                (self.path / place).unlink(missing_ok=True)
                with suppress(OSError):
                    (self.path / place).parent.rmdir()
            del ledger[place]
        write_json(self.path / LEDGER, ledger | new)

    def adopt(self, places: Iterable[str]) -> None:
        """Count files as ours, as they are now. Only for files of which another copy is known to be safe."""
        with self.lock():
            marks = {place: [_mark(self.path / place, None)] for place in places}
            write_json(self.path / LEDGER, self._ledger() | marks)

    def lock(self) -> FileLock:
        """Held while files change over. A thread that holds it may take it again."""
        return FileLock(self.path / ".fec-study.lock", is_singleton=True)

    def _ledger(self) -> dict[str, list[str]]:
        try:
            return read_json(self.path / LEDGER)
        except FileNotFoundError, NotADirectoryError, ValueError:  # Without a ledger, every file is the user's.
            return {}

    def _obstacle(self, place: str, source: Path | None, ledger: Mapping[str, list[str]]) -> str:
        path = self.path / place
        if not os.path.lexists(path):
            return ""
        if place not in ledger or not path.is_file():
            return FOREIGN
        mark = _mark(path, source)
        if mark in ledger[place]:
            return ""
        unchanged = any(known.partition(":")[0] == mark.partition(":")[0] for known in ledger[place])
        return OTHER_SOURCE if unchanged else EDITED


def _mark(path: Path, source: Path | None) -> str:
    return f"{checksum(path)}:{_source_mark(source)}".rstrip(":")


def _source_mark(source: Path | None) -> str:
    """A hash, so that a folder that is handed over does not give away the user's paths."""
    return xxhash.xxh3_64_hexdigest(os.fsencode(source.resolve())) if source else ""


def _move_aside(path: Path, reason: str) -> None:
    names = (path.with_name(f"{path.stem}.kept-{number}{path.suffix}") for number in count(1))
    kept = path.rename(next(name for name in names if not os.path.lexists(name)))
    print(f"{path} {reason}: it is kept as {kept.name}", file=sys.stderr)
