"""`make api`: write api.md from the docstrings of the public names and from the recipes."""

import inspect
import re
from collections.abc import Mapping
from dataclasses import fields
from pathlib import Path
from typing import Any

from numpydoc.docscrape import NumpyDocString

import fec_lib
from fec_lib.lidar.recipes import RECIPES as LIDAR_RECIPES
from fec_lib.recipe import Recipe
from fec_lib.scenes.dataset import load_dataset
from fec_lib.scenes.recipes import RECIPES as SCENE_RECIPES

_NAMES = [
    *("PartsClassifier", "ExemplarClustering", "label_points", "describe_points", "BoostClustering"),
    *("FecError", "InputError"),
]
_OPENING = """# Settings and API

`make api` writes this page from the source. [Commands](commands.md#notebook-parameters) lists the notebooks' other
parameters, and [Parts](parts.md#the-model-file) describes the model file.

A *recipe* is a named set of settings. Change any setting with `-p NAME VALUE`, or with a line in a notebook's
parameters cell. It then overrides both recipes, and reports show them as modified.
"""


def api_page() -> str:
    sections = [
        _OPENING,
        _settings("Scene settings", SCENE_RECIPES),
        _settings("LiDAR settings", LIDAR_RECIPES),
        *(_entry(f"## `fec_lib.{name}`", name, getattr(fec_lib, name)) for name in _NAMES),
        _entry("## `fec_lib.scenes.dataset.load_dataset`", "load_dataset", load_dataset),
    ]
    return re.sub(r"\n{3,}", "\n\n", "\n\n".join(sections)).strip() + "\n"


def parsed(thing: Any) -> NumpyDocString:
    return NumpyDocString(inspect.getdoc(thing) or "")


def own_methods(thing: Any) -> dict[str, Any]:
    """The public methods that a class of ours defines, and not those that it has from scikit-learn."""
    names = [name for name in vars(thing) if not name.startswith("_")] if inspect.isclass(thing) else []
    members = {name: inspect.unwrap(getattr(thing, name)) for name in names}
    return {name: one for name, one in members.items() if inspect.isroutine(one) and "fec_lib" in one.__module__}


def _settings(title: str, recipes: Mapping[str, Recipe]) -> str:
    lines = [f"## {title}\n", "| Setting | `paper` | `improved` | Meaning |", "|---|---|---|---|"]
    for spec in fields(recipes["paper"]):
        if spec.metadata:
            paper, improved = (getattr(recipes[name], spec.name) for name in ("paper", "improved"))
            lines.append(f"| `{spec.name}` | {paper} | {improved} | {spec.metadata['about']} |")
    return "\n".join(lines)


def _entry(heading: str, name: str, thing: Any) -> str:
    doc = parsed(thing)
    parts = [heading, _call(name, thing), "\n".join(doc["Summary"]), "\n".join(doc["Extended Summary"])]
    for section in ("Parameters", "Attributes", "Returns", "Raises"):
        if doc[section]:
            parts.append("\n".join([f"| {section} | Type | Meaning |", "|---|---|---|", *map(_row, doc[section])]))
    parts.append("\n".join(doc["Notes"]))
    if doc["Examples"]:
        parts.append("\n".join(["```pycon", *doc["Examples"], "```"]))
    parts += [_entry(f"### `{name}.{method}`", method, one) for method, one in own_methods(thing).items()]
    return "\n\n".join(parts)


def _call(name: str, thing: Any) -> str:
    """The signature without its annotations, which the table gives in words."""
    if inspect.isclass(thing) and issubclass(thing, Exception):
        return ""
    parameters = [one for one in inspect.signature(thing).parameters.values() if one.name not in ("self", "cls")]
    signature = str(inspect.Signature([one.replace(annotation=one.empty) for one in parameters]))
    return f"`{name}{re.sub(r'<function (.+?) at 0x[0-9a-fA-F]+>', lambda found: found[1], signature)}`"


def _row(entry: Any) -> str:
    cells = [f"`{entry.name}`" if entry.name else "", entry.type, " ".join(entry.desc)]
    return "| " + " | ".join(cell.replace("|", r"\|") for cell in cells) + " |"


if __name__ == "__main__":
    Path(__file__).with_name("api.md").write_text(api_page(), "utf-8")
