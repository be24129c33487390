"""The one way in which work is spread: over threads, or over whatever backend joblib has been given."""

from collections.abc import Callable, Iterable
from typing import TypeVar

from joblib import Parallel, delayed
from threadpoolctl import threadpool_limits

Item = TypeVar("Item")
Result = TypeVar("Result")


def spread(function: Callable[[Item], Result], items: Iterable[Item]) -> list[Result]:
    """`[function(item) for item in items]` on every core. `function` must be pure and picklable."""
    with threadpool_limits(1):
        return Parallel(n_jobs=-1, prefer="threads")(delayed(function)(item) for item in items)
