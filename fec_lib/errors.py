"""The errors that the library raises on purpose."""


class FecError(Exception):
    """Base class. The message is one line that names the cause and, where it can, the remedy."""


class InputError(FecError, ValueError):
    """A file, folder or parameter cannot be used."""
