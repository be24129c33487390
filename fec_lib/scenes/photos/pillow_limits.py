"""Pillow's limits, widened only while one of our photos is being decoded.

Pillow keeps them in module variables and has no option for a single call. Photos are decoded on several threads,
so the first to come widens the limits and the last to leave puts them back.
"""

import threading
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from PIL import Image, PngImagePlugin

MAX_PIXELS = 300_000_000  # Pillow's own limit would refuse the photos of a 200-megapixel phone.

_WIDER = (
    (Image, "MAX_IMAGE_PIXELS", MAX_PIXELS // 2),  # Pillow refuses twice this number, from the header alone.
    (PngImagePlugin, "MAX_TEXT_CHUNK", PngImagePlugin.MAX_TEXT_MEMORY),  # Editors leave megabytes of history in one.
)
_lock = threading.Lock()
_undo = ExitStack()
_users = 0


@contextmanager
def wider_limits() -> Iterator[None]:
    """Accept large photos and large metadata, and keep quiet about damaged tags.

    Examples
    --------
    >>> before = Image.MAX_IMAGE_PIXELS
    >>> with wider_limits():
    ...     Image.MAX_IMAGE_PIXELS
    150000000
    >>> Image.MAX_IMAGE_PIXELS == before
    True
    """
    global _users
    with _lock:
        if not _users:
            _widen()
        _users += 1
    try:
        yield
    finally:
        with _lock:
            _users -= 1
            if not _users:
                _undo.close()


def _widen() -> None:
    _undo.enter_context(warnings.catch_warnings())
    warnings.filterwarnings("ignore", module=r"PIL\.")
    for module, name, value in _WIDER:
        _undo.callback(setattr, module, name, getattr(module, name))
        setattr(module, name, value)
