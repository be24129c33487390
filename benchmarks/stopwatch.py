"""Whole commands timed in fresh processes, with their peak memory."""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import psutil

from fec_lib.errors import FecError


class Timing(NamedTuple):
    seconds: float
    gigabytes: float  # the peak resident memory of the process and its children together
    printed: str

    @property
    def accuracy(self) -> float:
        """The number before the last per cent sign."""
        return float(self.printed.rpartition("%")[0].split()[-1])


def run_python(*arguments: object, environment: Mapping[str, str] | None = None) -> Timing:
    """Run this interpreter with these arguments, and with these environment variables added."""
    environment = {**os.environ, **(environment or {})}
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


def run_command(*arguments: object, cache: Path | None = None) -> Timing:
    """Run `fec-study`. `cache` replaces the user's cache folder."""
    environment = {"XDG_CACHE_HOME": str(cache)} if cache else {}
    return run_python("-m", "fec_lib.study.commands.cli", *arguments, environment=environment)
