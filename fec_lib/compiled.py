"""How a loop becomes machine code: numba, with one set of options for the whole library."""

from collections.abc import Callable
from typing import Any

import numba


def compiled(function: Callable[..., Any], fastmath: bool = False) -> Any:
    """Compile `function` on first use, and keep the code on disk if anywhere can be written.

    It runs without Python's lock, so `spread` can use threads. Dividing by zero gives infinity, as in NumPy.
    """
    options: dict[str, Any] = {"nogil": True, "error_model": "numpy", "fastmath": fastmath}
    try:
        return numba.njit(function, cache=True, **options)
    except RuntimeError:  # A read-only install with a read-only home.
        return numba.njit(function, **options)


def compiled_fast(function: Callable[..., Any]) -> Any:
    """The same, but sums may be reordered. The function must never meet NaN or infinity."""
    return compiled(function, fastmath=True)
