"""The labelled copies of tiles, which `label` and `map` both write."""

import re
import shutil
import sys
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from typing import Any

from fec_lib.errors import InputError
from fec_lib.files import FOREIGN, OutputFolder, distinct_names, scratch
from fec_lib.lidar.io.folders import find_tiles, first_few, left_out
from fec_lib.lidar.io.labelled import is_labelled_copy, write_labelled
from fec_lib.lidar.io.reader import decoding_once
from fec_lib.lidar.io.units import given_units
from fec_lib.lidar.labelling import Labels
from fec_lib.lidar.recipes import RECIPES
from fec_lib.lidar.survey import Outcome, label_tiles
from fec_lib.study.checks.tiles import class_shares

Also = Callable[[Path, Labels, list[Any]], None]

_WAVEFORMS = ".wdp"  # the suffix of the file, named like its tile, that holds external waveforms


def kept_classes(keep: object) -> tuple[int, ...]:
    """The classes in the value of `--keep`.

    >>> kept_classes("2, 9,17")
    (2, 9, 17)
    """
    words = str(keep).strip("()[]").replace(",", " ").split()
    if not all(word.isdecimal() and int(word) < 256 for word in words):
        raise InputError(f"keep must be LAS classes from 0 to 255, as in 2,9,17, not {keep!r}")
    return tuple(sorted(set(map(int, words))))


class LabelledCopies:
    """The labelled copies of some tiles. Whatever can be refused before the work is refused here.

    Parameters
    ----------
    paths : sequence of Path
        Tiles, or folders of them.
    out : Path
        The output folder. A copy replaces only an unchanged earlier copy of the same tile.
    below : str
        The sub-folder for the copies, with a closing slash.
    crs : str
        The CRS of files that declare none.
    keep : str
        Input classes to leave as they are, as in "2,9,17".
    examples : Path, optional
        Polygons with a `class` field, which teach the naming.

    Attributes
    ----------
    places : dict
        Each tile, with its copy's place under `out`.
    left_out : str
        Names the tiles in sub-folders, if there are any.
    """

    def __init__(
        self,
        paths: Sequence[Path],
        out: Path,
        below: str = "",
        *,
        crs: str = "",
        keep: object = "",
        examples: Path | None = None,
    ) -> None:
        self.out, self.crs, self.keep, self.examples = out, crs, kept_classes(keep), examples
        if crs:
            given_units(crs)
        tiles, self.left_out = find_tiles(paths), left_out(paths)
        # A copy has no COPC index, and PDAL would expect one under such a name.
        stems = {tile: re.sub(r"(\.copc)+$", "", tile.stem, flags=re.IGNORECASE) for tile in tiles}
        by_claim = sorted(tiles, key=lambda tile: stems[tile] != tile.stem)  # a tile's own name comes first
        names = dict(zip(by_claim, distinct_names(stems[tile] for tile in by_claim), strict=True))
        self.places = {tile: f"{below}{names[tile]}.laz" for tile in tiles}
        self._folder = OutputFolder(out)
        self._refuse_obstacles()

    def make(self, also: Also | None = None) -> Iterator[Outcome]:
        """Label and write the tiles, and yield each one's outcome once its copy is in place.

        `also(tile, labels, chunks)` gets each tile's decoded points where it is labelled, and must be picklable.
        """
        self._folder.prepare()
        given = {tile.absolute(): tile for tile in self.places}  # a cluster's workers have their own working folders
        with scratch(self._folder.path) as drafting, scratch(self._folder.path) as waiting, decoding_once():
            drafts = {tile: drafting / f"{number}.laz" for number, tile in enumerate(given)}
            write = partial(_write, drafts, self.crs, also)
            examples = self.examples and self.examples.absolute()
            outcomes = label_tiles(
                list(given), write, waiting, RECIPES["improved"], crs=self.crs, keep=self.keep, examples=examples
            )
            as_given = cache(lambda group: tuple(given[tile] for tile in group))
            for batch in _by_the_second(outcomes):
                self._move_in({given[done.path]: drafts[done.path] for done in batch if not done.error})
                for outcome in batch:
                    tile = given[outcome.path]
                    error = outcome.error.replace(str(outcome.path), str(tile), 1)
                    yield replace(outcome, path=tile, error=error, group=as_given(outcome.group))

    def announced(self, outcomes: Iterable[Outcome]) -> Iterator[Outcome]:
        """Pass `outcomes` on, and print a line for each: a failure, or the copy with its shares of the classes."""
        if self.left_out:
            print(f"fec-study: {self.left_out}", file=sys.stderr)
        groups = {}
        for outcome in outcomes:
            if outcome.counts is None:
                print(f"fec-study: {outcome.error}", file=sys.stderr)
            else:
                said = "; ".join([class_shares(outcome.counts), *outcome.notes])
                print(f"{outcome.path} -> {self.out / self.places[outcome.path]}: {said}", flush=True)
                groups[outcome.group[0]] = outcome.group
            yield outcome
        if len(self.places) > 1:
            for sentence in grouping(list(groups.values())):
                print(sentence)

    def _refuse_obstacles(self) -> None:
        inputs = {_identity(tile) for tile in self.places if tile.exists()}
        for target in (self.out / place for place in self.places.values()):
            if target.exists() and _identity(target) in inputs:
                raise InputError(f"{target} is an input, and would be overwritten; choose another --out")
        obstacles = self._folder.obstacles({place: tile for tile, place in self.places.items()})
        for place, reason in obstacles.items():
            # Nothing shows whether a copy without a ledger was edited, so it will be kept under another name.
            if not (reason == FOREIGN and is_labelled_copy(self.out / place)):
                raise InputError(f"{self.out / place} {reason}; move it or choose another --out")

    def _move_in(self, copies: dict[Path, Path]) -> None:
        drafts, sources = {}, {}
        for tile, copy in copies.items():
            for draft in filter(Path.exists, [copy, copy.with_suffix(_WAVEFORMS)]):
                place = self.places[tile].removesuffix(".laz") + draft.suffix
                drafts[place], sources[place] = draft, tile
        if drafts:
            with self._folder.lock():
                self._folder.move_in(drafts, sources)


def grouping(groups: Sequence[Sequence[Path]]) -> list[str]:
    """Sentences that say which tiles were labelled together, and which alone.

    >>> grouping([[Path("a.laz"), Path("b.laz")], [Path("c.laz")]])
    ['labelled together, as neighbours: a.laz, b.laz', 'labelled alone: c.laz']
    """
    one_folder = len({tile.parent for group in groups for tile in group}) == 1
    named = [[tile.name if one_folder else str(tile) for tile in group] for group in groups]
    sentences = [f"labelled together, as neighbours: {', '.join(group)}" for group in named if len(group) > 1]
    alone = [group[0] for group in named if len(group) == 1]
    return sentences + [f"labelled alone: {first_few(alone)}"] * bool(alone)


def _by_the_second(outcomes: Iterable[Outcome]) -> Iterator[list[Outcome]]:
    """Each move rewrites the folder's ledger, so tiles that finish in quick succession move in together."""
    batch, last = [], time.monotonic()
    for outcome in outcomes:
        batch.append(outcome)
        if time.monotonic() > last + 1:
            yield batch
            batch, last = [], time.monotonic()
    yield batch


def _write(drafts: dict[Path, Path], crs: str, also: Also | None, tile: Path, labels: Labels) -> None:
    chunks: list[Any] = []
    measures = {"height": labels.height, "confidence": labels.confidence}
    write_labelled(tile, drafts[tile], labels.classes, **measures, crs=crs, on_chunk=chunks.append if also else None)
    with suppress(FileNotFoundError):
        shutil.copyfile(tile.with_suffix(_WAVEFORMS), drafts[tile].with_suffix(_WAVEFORMS))
    if also:
        also(tile, labels, chunks)


def _identity(path: Path) -> tuple[int, int]:
    status = path.stat()
    return status.st_dev, status.st_ino
