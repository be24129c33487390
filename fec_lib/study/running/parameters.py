"""The one way in which a notebook takes its parameters.

The parameters cell starts with `begin_parameters(globals())`, and the next cell calls `take_parameters`, itself or
through its study. Whatever was assigned in between, by that cell or by papermill, is a parameter. Nothing else is,
so a deleted line is forgotten, and a scratch variable is never taken for a setting.
"""

import inspect
import linecache
import re
import sys
from collections.abc import Iterable, Mapping, MutableMapping
from dataclasses import dataclass, field
from numbers import Number
from pathlib import Path, PurePath
from typing import Any

from fec_lib.errors import InputError
from fec_lib.recipe import refuse_unknown

Namespace = MutableMapping[str, Any]

_STATE = "_fec_parameters"
_PLAIN_VALUES = (str, Number, tuple, PurePath, type(None))


@dataclass
class _State:
    before: dict[str, Any] | None = None  # the variables as the parameters cell found them, until they are taken
    names: list[str] = field(default_factory=list)  # the parameters, when they were last taken


def begin_parameters(namespace: Namespace) -> None:
    """Mark the start of a notebook's parameters.

    Parameters
    ----------
    namespace : dict
        The notebook's `globals()`.
    """
    _refuse_assignments_above(namespace)
    state = namespace.setdefault(_STATE, _State())
    for name in state.names:
        namespace.pop(name, None)
    state.before = (state.before or {}) | _variables(namespace)
    # Plain values step aside for a moment. Otherwise `colour = True` could not be told from an older `colour = True`.
    for name, value in state.before.items():
        if isinstance(value, _PLAIN_VALUES):
            namespace.pop(name, None)


def take_parameters(namespace: Namespace, defaults: Mapping[str, Any], settings: Iterable[str] = ()) -> dict[str, Any]:
    """Check the names that were assigned since `begin_parameters`, and fill in the rest.

    Parameters
    ----------
    namespace : dict
        The notebook's `globals()`. Each name in `defaults` is left there with its value.
    defaults : dict
        The notebook's parameters, each with the value that it has when its line is deleted.
    settings : iterable of str
        Further names that may be given, such as a recipe's settings.

    Returns
    -------
    dict
        Every name in `defaults`, and the settings that were given. Where text is expected, a list becomes its
        items with commas between.

    Examples
    --------
    >>> notebook = {"colour": "red"}
    >>> begin_parameters(notebook)
    >>> notebook["recipes"] = ["paper", "improved"]
    >>> take_parameters(notebook, {"recipes": "paper", "seed": 0}, settings=["colour"])
    {'recipes': 'paper,improved', 'seed': 0}
    """
    known = [*defaults, *settings]
    state = namespace.setdefault(_STATE, _State(names=known))
    if state.before is not None:
        before, state.before = state.before, None
        assigned = {name: value for name, value in _variables(namespace).items() if _was_assigned(name, value, before)}
        state.names = [name for name, value in assigned.items() if name in known or not _is_imported(value)]
        for name, value in before.items():
            namespace.setdefault(name, value)
    given = {name: namespace[name] for name in state.names if name in namespace}
    refuse_unknown(given, known, "parameter")
    values = {**defaults, **{name: value for name, value in given.items() if value is not None}}
    for name, default in defaults.items():
        if isinstance(default, str):
            values[name] = _as_text(values[name])
        namespace[name] = values[name]
    return values


def project_folder() -> Path:
    """The folder that holds the notebooks' folder if the kernel runs inside that, otherwise the working folder."""
    here = Path.cwd()
    for folder in (here, here.parent):
        if folder.name in ("notebooks", "benchmarks") or (folder / "0_start_here.ipynb").exists():
            return folder.parent
    return here


def project_path(text: str | Path) -> Path:
    """A path as a user types it in a notebook: relative to the project, with `~` for the home folder."""
    return project_folder() / Path(text).expanduser()


def _variables(namespace: Namespace) -> dict[str, Any]:
    return {name: value for name, value in namespace.items() if not name.startswith("_")}


def _was_assigned(name: str, value: Any, before: Mapping[str, Any]) -> bool:
    return isinstance(value, _PLAIN_VALUES) or name not in before or before[name] is not value


def _is_imported(value: Any) -> bool:
    return inspect.ismodule(value) or callable(value)


def _as_text(value: Any) -> str:
    """papermill reads `2024` as a number, and `-y` gives lists."""
    return ",".join(map(str, value)) if isinstance(value, list | tuple) else str(value)


def _refuse_assignments_above(namespace: Namespace) -> None:
    """A line above `begin_parameters` would be ignored without a word."""
    caller = sys._getframe(2)
    if caller.f_globals is namespace:
        above = linecache.getlines(caller.f_code.co_filename)[: caller.f_lineno - 1]
        for line in above:
            if re.match(r"\w+\s*[:=]", line):
                raise InputError(f"move `{line.strip()}` below begin_parameters, where the parameters start")
