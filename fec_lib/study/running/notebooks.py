"""Where the notebooks are, and the parameters that they declare."""

import ast
import math
import shutil
from contextlib import suppress
from pathlib import Path
from typing import Any, Literal, NamedTuple, get_args

from fec_lib.errors import InputError
from fec_lib.files import read_json
from fec_lib.recipe import checked
from fec_lib.study.cache import LIBRARY

# The wheel carries the notebooks inside the package; a checkout has them beside it.
NOTEBOOKS = LIBRARY / "notebooks" if (LIBRARY / "notebooks").is_dir() else LIBRARY.parent / "notebooks"
_KINDS = {"bool": bool, "int": int, "float": float, "str": str}


class Parameter(NamedTuple):
    kind: Any  # bool, int, float, str or a Literal
    default: Any = None

    def parse(self, name: str, text: str) -> Any:
        """The value that `text` on the command line stands for."""
        if text == "None" and self.default is None:
            return None
        if self.kind is str or str in get_args(self.kind):
            return text
        value: Any = text
        with suppress(ValueError):
            value = float(text)
            value = int(text) if math.isfinite(value) else text
        return checked(name, value, self.kind)


def is_own(notebook: Path) -> bool:
    """Whether this is one of the study's notebooks, and not a user's copy."""
    return notebook.is_relative_to(NOTEBOOKS)


def declared_parameters(notebook: Path) -> dict[str, Parameter]:
    """The assignments in the cell tagged `parameters`, typed by their annotations or else by their defaults."""
    try:
        cells = [cell for cell in read_json(notebook)["cells"] if "parameters" in cell["metadata"].get("tags", [])]
        lines = [line for cell in cells for line in ast.parse("".join(cell["source"])).body]
        return dict(_declared(line) for line in lines if isinstance(line, ast.Assign | ast.AnnAssign))
    except (ValueError, KeyError, SyntaxError) as error:
        raise InputError(f"{notebook}: not a notebook whose parameters are plain values ({error})") from None


def _declared(line: Any) -> tuple[str, Parameter]:
    default = ast.literal_eval(line.value)
    if isinstance(line, ast.Assign):
        return ast.unparse(line.targets[0]), Parameter(_KINDS.get(type(default).__name__, str), default)
    nodes = list(ast.walk(line.annotation))
    choices = tuple(node.value for node in nodes if isinstance(node, ast.Constant) and node.value is not None)
    kinds = [_KINDS[node.id] for node in nodes if isinstance(node, ast.Name) and node.id in _KINDS]
    return ast.unparse(line.target), Parameter(Literal[choices] if choices else [*kinds, str][0], default)


def copy_notebooks(folder: Path) -> None:
    """Copy every notebook into `folder`, unless that would overwrite an edited one."""
    originals = [*NOTEBOOKS.glob("*.ipynb"), *NOTEBOOKS.glob("[!.]*/*.ipynb")]
    copies = {folder / original.relative_to(NOTEBOOKS): original for original in originals}
    for copy, original in copies.items():
        if copy.exists() and copy.read_bytes() != original.read_bytes():
            raise InputError(f"{copy} exists and differs from the original; choose another folder")
    for copy, original in copies.items():
        if not copy.exists():
            copy.parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(original, copy)
