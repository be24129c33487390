"""How a step of either study is run: timed, and remembered if the caller brings a cache."""

import time
from collections.abc import Callable
from typing import Protocol


class Memo(Protocol):
    def __call__[T](self, step: str, key: object, compute: Callable[[], T]) -> tuple[T, float]:
        """Return the step's result and the seconds that computing it took, now or in an earlier run.

        `step` is a name such as "scenes.parts". `key` holds everything that the result depends on.
        """


def uncached[T](step: str, key: object, compute: Callable[[], T]) -> tuple[T, float]:
    """The `Memo` that remembers nothing."""
    start = time.perf_counter()
    return compute(), time.perf_counter() - start
