"""What the recipes of both studies share: frozen settings that are checked whenever they are set."""

import difflib
import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, fields, replace
from numbers import Integral, Real
from typing import Any, Literal, Self, get_args, get_origin

from fec_lib.errors import InputError


def setting(default: Any, about: str, low: float = -math.inf, high: float = math.inf) -> Any:
    """Declare one setting of a recipe: its value in `paper`, what it does, and a number's inclusive range."""
    return field(default=default, metadata={"about": about, "low": low, "high": high})


@dataclass(frozen=True)
class Recipe:
    """Subclasses declare each setting with `setting`, as a bool, int, float, str, `str | Callable` or `Literal`."""

    name: str

    def __post_init__(self) -> None:
        for spec in fields(self):
            if spec.metadata:
                value = checked(
                    spec.name, getattr(self, spec.name), spec.type, spec.metadata["low"], spec.metadata["high"]
                )
                object.__setattr__(self, spec.name, value)

    @classmethod
    def setting_names(cls) -> list[str]:
        return [spec.name for spec in fields(cls) if spec.metadata]

    def settings(self, *names: str) -> dict[str, Any]:
        """The named settings, or all of them."""
        return {name: getattr(self, name) for name in names or self.setting_names()}

    def override(self, **changes: Any) -> Self:
        """A copy with some settings changed; `None` keeps the recipe's value."""
        refuse_unknown(changes, self.setting_names(), "setting")
        return replace(self, **{name: value for name, value in changes.items() if value is not None})

    def differences(self, other: Self) -> dict[str, Any]:
        """This recipe's values wherever `other` has another."""
        return {name: value for name, value in self.settings().items() if value != getattr(other, name)}


def look_up[AnyRecipe: Recipe](recipes: Mapping[str, AnyRecipe], name: object, /, **changes: Any) -> AnyRecipe:
    """The recipe of that name with some settings changed; `None` keeps the recipe's value."""
    if not isinstance(name, str) or name not in recipes:
        raise InputError(f"recipe must be one of {', '.join(recipes)}, not {name!r}")
    return recipes[name].override(**changes)


def look_up_all[AnyRecipe: Recipe](
    recipes: Mapping[str, AnyRecipe], names: str, /, **changes: Any
) -> dict[str, AnyRecipe]:
    """The same for a list such as "paper,improved". They come in the order of `recipes`."""
    chosen = {name.strip(): look_up(recipes, name.strip(), **changes) for name in names.split(",")}
    return {name: chosen[name] for name in recipes if name in chosen}


def refuse_unknown(names: Iterable[str], known: Iterable[str], noun: str) -> None:
    """Raise an error for the first name that is not known, and suggest the nearest that is."""
    known = sorted(set(known))
    for name in names:
        if name not in known:
            nearest = [other for other in known if other.lower() == str(name).lower()]
            nearest += difflib.get_close_matches(str(name), known, n=1)
            advice = f"did you mean {nearest[0]!r}?" if nearest else f"choose from {', '.join(known)}"
            raise InputError(f"unknown {noun} {name!r}; {advice}")


def checked(name: str, value: Any, kind: Any, low: float = -math.inf, high: float = math.inf) -> Any:
    """`value` as a plain bool, int, float, str or choice, or an error that says what `name` accepts."""
    if get_origin(kind) is Literal:
        if value not in get_args(kind):
            raise InputError(f"{name} must be one of {', '.join(map(str, get_args(kind)))}, not {value!r}")
        return value
    if kind is str or str in get_args(kind):
        if not (isinstance(value, str) or (kind is not str and callable(value))):
            raise InputError(f"{name} must be a name, not {value!r}")
        return value
    if kind is bool:
        # papermill passes `false` on as a string, which Python would take for true.
        if str(value).lower() not in ("true", "false"):
            raise InputError(f"{name} must be true or false, not {value!r}")
        return str(value).lower() == "true"
    wanted, noun = (Integral, "a whole number") if kind is int else (Real, "a number")
    if isinstance(value, bool) or not isinstance(value, wanted) or not math.isfinite(float(value)):
        raise InputError(f"{name} must be {noun}, not {value!r}")
    if not low <= float(value) <= high:
        span = f"at least {low:g}" if high == math.inf else f"from {low:g} to {high:g}"
        raise InputError(f"{name} must be {span}, not {value!r}")
    return kind(value)
