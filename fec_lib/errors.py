"""The errors that the library raises on purpose."""


class FecError(Exception):
    """Base class. The message is one line that names the cause and, where it can, the remedy.

    Examples
    --------
    >>> isinstance(InputError("no such folder"), FecError)
    True
    """

    def _render_traceback_(self) -> list[str]:
        """IPython's hook: a notebook shows the sentence, and no traceback."""
        return [f"{type(self).__name__}: {self}"]


class InputError(FecError, ValueError):
    """A file, folder or parameter cannot be used.

    Examples
    --------
    >>> from fec_lib import label_points
    >>> label_points([[0, 0, 0]], recipe="best")
    Traceback (most recent call last):
    fec_lib.errors.InputError: recipe must be one of paper, improved, not 'best'
    """
