"""Whole commands timed in fresh processes, with their peak memory, and the inputs that the benchmark builds."""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import psutil

from fec_lib.errors import FecError
from fec_lib.scenes.dataset import Dataset

FEC_STUDY = ("-m", "fec_lib.study.commands.cli")
# What a user would write. Like the peers, it takes a folder with MIT Indoor 67's layout and prints its accuracy.
FIT_AND_PREDICT = """
import sys
from pathlib import Path
import numpy as np
from fec_lib import PartsClassifier

root = Path(sys.argv[1])
train, test = ((root / f"{side}Images.txt").read_text().splitlines() for side in ("Train", "Test"))
labels, truth = (np.array([line.split("/")[0] for line in lines]) for lines in (train, test))
classifier = PartsClassifier(features=sys.argv[2]).fit([root / "Images" / line for line in train], labels)
answers = classifier.predict([root / "Images" / line for line in test])
print(100 * np.mean([np.mean(answers[truth == label] == label) for label in set(truth)]), "%")
"""


class Timing(NamedTuple):
    seconds: float
    gigabytes: float  # the peak resident memory of the process and its children together
    printed: str

    @property
    def accuracy(self) -> float:
        """The number before the last per cent sign."""
        return float(self.printed.rpartition("%")[0].split()[-1])


def run_python(*arguments: object, cache: Path | None = None) -> Timing:
    """Run this interpreter with these arguments. `cache` replaces the user's cache folder."""
    environment = os.environ | ({"XDG_CACHE_HOME": str(cache)} if cache else {})
    with tempfile.TemporaryFile("w+") as printed, tempfile.TemporaryFile("w+") as errors:
        start, peak = time.perf_counter(), 0
        process = subprocess.Popen(
            [sys.executable, *map(str, arguments)], stdout=printed, stderr=errors, env=environment
        )
        watched = psutil.Process(process.pid)
        while process.poll() is None:
            with suppress(psutil.Error, subprocess.TimeoutExpired):
                peak = max(peak, sum(one.memory_info().rss for one in (watched, *watched.children(recursive=True))))
                process.wait(min(0.1, (time.perf_counter() - start) / 20))
        seconds = time.perf_counter() - start
        printed.seek(0)
        errors.seek(0)
        if process.returncode:
            raise FecError(f"a timed command failed: {errors.read().strip().splitlines()[-1:]}")
        return Timing(seconds, peak / 1e9, printed.read())


def link_photos(folder: Path, sides: Mapping[str, Sequence[tuple[Path, str]]]) -> Path:
    """A data set in MIT Indoor 67's layout, of links. `sides` gives "Train" and "Test" their photos and classes."""
    for side, photos in sides.items():
        lines = [f"{label}/{side}_{number:06}{photo.suffix}" for number, (photo, label) in enumerate(photos)]
        for line, (photo, _) in zip(lines, photos):
            (folder / "Images" / line).parent.mkdir(parents=True, exist_ok=True)
            (folder / "Images" / line).symlink_to(photo.resolve())
        (folder / f"{side}Images.txt").write_text("\n".join(lines))
    return folder


def as_one(datasets: Sequence[Dataset]) -> dict[str, list[tuple[Path, str]]]:
    """The `sides` of one or more data sets together, with each class prefixed by its set."""
    return {
        "Train": [(p, f"{data.name}_{label}") for data in datasets for p, label in zip(data.train, data.train_labels)],
        "Test": [(p, f"{data.name}_{label}") for data in datasets for p, label in zip(data.test, data.test_labels)],
    }
