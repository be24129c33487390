"""Where a pretrained model's files are: in a folder, or on the Hugging Face Hub. Only JSON and safetensors are read."""

import hashlib
import json
import os
from collections.abc import Callable
from functools import lru_cache, partial
from importlib.util import find_spec
from pathlib import Path
from typing import Any, NamedTuple

from fec_lib.errors import InputError

ALIASES = {"dinov2": "facebook/dinov2-small"}
CONFIG, PREPROCESSOR = "config.json", "preprocessor_config.json"

_WEIGHTS, _INDEX = "model.safetensors", "model.safetensors.index.json"  # Large models come in several files.
_FEATURES = "features must be hog, dinov2, a Hugging Face model such as microsoft/resnet-50, its folder, or a function"


class Checkpoint(NamedTuple):
    """One exact version of a model. `name` and `revision` find the same files again."""

    name: str
    revision: str  # The Hub's commit, or the SHA-256 of a folder's files.
    folder: Path


def find_checkpoint(name: str, revision: str = "", check_config: Callable[[Path], Any] = bool) -> Checkpoint:
    """Find a model's files, and download them if need be. A model that is in the Hub's cache needs no connection.

    Parameters
    ----------
    name : str
        One of `ALIASES`, a folder that `save_pretrained` wrote, or a name on the Hub.
    revision : str, optional
        A commit, branch or tag on the Hub, or the digest that the folder must still have.
    check_config : callable, optional
        Given the folder of `config.json` before any weights are downloaded, so that it can refuse them.

    Returns
    -------
    Checkpoint

    Examples
    --------
    >>> find_checkpoint("dinov2").revision  # doctest: +SKIP
    'ed25f3a31f01632728cabb09d1542f84ab7b0056'
    """
    folder = Path(os.path.expanduser(name))  # noqa: PTH111 (Path's own fails on an unknown user)
    is_folder = name not in ALIASES and bool(name) and folder.is_dir()
    is_hub_name = name in ALIASES or (name.count("/") == 1 and name[0].isalnum() and not folder.is_file())
    if not (is_folder or is_hub_name):
        raise InputError(f"{_FEATURES}, not {name!r}")
    if not all(map(find_spec, ("torch", "transformers"))):
        raise InputError(f"features {name!r} need the deep extra: in the checkout, run pip install '.[deep]'")
    return _in_folder(folder.resolve(), revision, check_config) if is_folder else _on_hub(name, revision, check_config)


def read_json(file: Path) -> dict[str, Any]:
    """One of a model's JSON files, or nothing if there is none.

    Parameters
    ----------
    file : Path

    Examples
    --------
    >>> read_json(Path("absent.json"))
    {}
    """
    try:
        return dict(json.loads(file.read_bytes())) if file.is_file() else {}
    except (OSError, ValueError, TypeError) as error:
        raise InputError(f"{file}: cannot be read as JSON ({error})") from error


def _in_folder(folder: Path, revision: str, check_config: Callable[[Path], Any]) -> Checkpoint:
    def present(name: str) -> Path | None:
        return folder / name if (folder / name).is_file() else None

    if not (config := present(CONFIG)):
        raise InputError(f"{folder}: no {CONFIG} inside; expected a folder that save_pretrained wrote")
    check_config(folder)
    files = [config, *_weights(str(folder), present), *filter(None, [present(PREPROCESSOR)])]
    digest = _digest(tuple((file, file.stat().st_mtime_ns, file.stat().st_ctime_ns) for file in files))
    if revision not in ("", digest):
        raise InputError(f"{folder}: its files are not those of revision {revision[:12]}; restore them, or train again")
    return Checkpoint(str(folder), digest, folder)


@lru_cache(8)
def _digest(stamped_files: tuple[tuple[Path, int, int], ...]) -> str:
    """Of the files' bytes. Their times only tell the cache when to read them again."""
    digest = hashlib.sha256()
    for path, *_ in stamped_files:
        with path.open("rb") as file:
            digest.update(hashlib.file_digest(file, "sha256").digest())
    return digest.hexdigest()


def _on_hub(name: str, revision: str, check_config: Callable[[Path], Any]) -> Checkpoint:
    repository = ALIASES.get(name, name)
    if not (config := _fetched(repository, revision or "main", CONFIG)):
        raise InputError(f"{repository} has no {CONFIG}, so it is no model of the transformers library")
    commit = config.parent.name
    fetch = partial(_fetched, repository, commit)
    check_config(config.parent)
    _weights(repository, fetch)
    if name not in ALIASES:  # DINOv2's says nothing but the defaults.
        fetch(PREPROCESSOR)
    return Checkpoint(name, commit, config.parent)


def _fetched(repository: str, revision: str, name: str) -> Path | None:
    """The file in the Hub's cache, or None if the model has no such file."""
    from huggingface_hub import hf_hub_download, try_to_load_from_cache
    from huggingface_hub.errors import EntryNotFoundError, LocalEntryNotFoundError

    try:
        cached = try_to_load_from_cache(repository, name, revision=revision)
        if cached is None:
            return Path(hf_hub_download(repository, name, revision=revision))
        return Path(cached) if isinstance(cached, str) else None
    except Exception as error:  # The Hub's errors and its HTTP client's share no base.
        if isinstance(error, EntryNotFoundError) and not isinstance(error, LocalEntryNotFoundError):
            return None
        command = f"hf download {repository}" + ("" if revision == "main" else f" --revision {revision}")
        raise InputError(
            f"the weights of {repository} could not be downloaded, and there is no such folder: check the name, "
            f"run `{command}` once with a connection, or set HF_HOME to a folder that has them"
        ) from error


def _weights(model: str, find: Callable[[str], Path | None]) -> list[Path]:
    if whole := find(_WEIGHTS):
        return [whole]
    index = find(_INDEX)
    names = sorted(set(read_json(index).get("weight_map", {}).values())) if index else []
    if not names or not all(name.endswith(".safetensors") for name in names):
        raise InputError(f"{model} has no {_WEIGHTS}; weights in other formats can run code, so they are never loaded")
    shards = [shard for name in names if (shard := find(name))]
    if len(shards) < len(names):
        raise InputError(f"{model} lacks some of the files that its {_INDEX} names")
    return shards
