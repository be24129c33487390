"""Published accuracies in per cent, and ours beside them in the form of the FEC paper's Table 1."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from fec_lib.scenes.dataset import Dataset, load_dataset
from fec_lib.scenes.evaluation import Result, evaluate
from fec_lib.scenes.recipes import SceneRecipe
from fec_lib.steps import Memo

_PAPER = "Lin, Jia and Chan 2015"
_SURVEY = "Razavian et al. 2014, Table 2"
_AID = "Xia et al., the AID benchmark"
_OURS = "this run"

# The method, its published accuracy if we have a source for it, that source, and our name for the method.
MIT67: list[tuple[str, float | None, str, str]] = [
    ("ROI", 26.1, _SURVEY, ""),
    ("MM-scene", None, "", ""),
    ("DPM", 30.4, _SURVEY, ""),
    ("CENTRIST", None, "", ""),
    ("Object Bank", 37.6, _SURVEY, ""),
    ("RBoW", 37.9, _SURVEY, ""),
    ("Patches", None, "", ""),
    ("Hybrid-Parts", None, "", ""),
    ("LPR", None, "", ""),
    ("Exemplar SVM + BoP", 46.1, _SURVEY, "exemplar_svm"),
    ("IVC", 46.4, _SURVEY, ""),
    ("FEC + BoP", None, "", "paper"),
    ("FEC + BoP + LLC", 49.55, _PAPER, "paper+llc"),
    ("FEC + BoP + IFV", 53.81, _PAPER, "paper+ifv"),
    ("D-Parts", 51.4, _SURVEY, ""),
    ("IFV", 60.8, _SURVEY, "ifv"),
    ("Doersch et al.", 64.0, _SURVEY, ""),
    ("CNN features, with augmented training photos", 69.0, _SURVEY, ""),
    ("Our improved recipe", None, "", "improved"),
]

# The method, its published accuracy, the protocol and the source.
UC_MERCED = [
    ("SIFT bag of words", 75.5, "80% to train, 10 random splits", _AID),
    ("SIFT Fisher vectors", 83.0, "80% to train, 10 random splits", _AID),
    ("Fisher vectors with hierarchical coding", 91.5, "not stated in the abstract", "Wu et al. 2016"),
    ("Best of CaffeNet, VGG-16 and GoogLeNet features", 95.2, "80% to train", _AID),
    ("ResNet-152, fine-tuned", 98.8, "60% to train, their test list", "Dimitrovski et al. 2023"),
]
_PHOTOS_AT_60_PER_CENT = 60  # of UC Merced's 100 in each class


def mit67_table(results: Mapping[str, Result]) -> pd.DataFrame:
    """The paper's Table 1.

    Parameters
    ----------
    results : dict
        Ours on MIT Indoor 67 by method. Empty if that is not the data set.

    Examples
    --------
    >>> mit67_table({}).iloc[-1].tolist()
    ['Our improved recipe', 'not available', '', 'not run']
    """
    rows = []
    for method, figure, source, name in MIT67:
        ours = _with_interval(results[name]) if name in results else "not run"
        rows.append((method, f"{figure:g}" if figure else "not available", source, ours if name else ""))
    return pd.DataFrame(rows, columns=["method", "published", "source", _OURS])


def is_uc_merced(name: str) -> bool:
    """Whether a data set's name is that of UC Merced Land Use.

    Parameters
    ----------
    name : str

    Examples
    --------
    >>> is_uc_merced("UCMerced_LandUse"), is_uc_merced("uc_merced"), is_uc_merced("sun16")
    (True, True, False)
    """
    return re.sub(r"[\W_]", "", name.lower()) in ("ucmerced", "ucmercedlanduse")


def uc_merced_table(folder: Path, recipes: Sequence[SceneRecipe], repeats: int, seed: int, memo: Memo) -> pd.DataFrame:
    """The published figures for UC Merced, and the recipes' under the same protocols.

    Parameters
    ----------
    folder : Path
        UC Merced. If it lists a test set, the recipes are also scored on that, with 60% of the photos to train.
    recipes : sequence of SceneRecipe
    repeats : int
        Random splits with 80% of each class to train. The published protocol has ten.
    seed, memo
        As for `Trial`.

    Examples
    --------
    >>> uc_merced_table(Path("data/uc_merced"), [RECIPES["improved"]], 10, 0, Cache())  # doctest: +SKIP
    """
    rows = [(method, f"{figure:.1f}", protocol, source) for method, figure, protocol, source in UC_MERCED]
    random_splits = [load_dataset(folder, "random", seed=seed + k, memo=memo) for k in range(repeats)]
    listed = load_dataset(folder, seed=seed, memo=memo)
    for recipe in recipes:
        method = f"FEC + BoP, {recipe.title}"
        accuracies = [evaluate(data, recipe, seed, memo).accuracy()[0] for data in random_splits]
        if repeats > 1:
            figure = f"{np.mean(accuracies):.1f} ± {np.std(accuracies, ddof=1):.1f}"
            rows.append((method, figure, f"80% to train, {repeats} random splits", _OURS))
        elif repeats:
            rows.append((method, f"{accuracies[0]:.1f}", "80% to train, 1 random split", _OURS))
        if listed.split == "listed":
            result = evaluate(_fewer_to_train(listed, _PHOTOS_AT_60_PER_CENT, seed), recipe, seed, memo)
            rows.append((method, _with_interval(result), "60% to train, the folder's test list", _OURS))
    return pd.DataFrame(rows, columns=["method", "accuracy", "protocol", "source"])


def _with_interval(result: Result) -> str:
    return "{:.1f} ({:.1f} to {:.1f})".format(*result.accuracy())


def _fewer_to_train(data: Dataset, per_class: int, seed: int) -> Dataset:
    shuffled = pd.Series(data.train_labels).sample(frac=1, random_state=seed)
    kept = np.sort(shuffled.groupby(shuffled).head(per_class).index)
    return replace(
        data,
        train=[data.train[i] for i in kept],
        train_labels=data.train_labels[kept],
        train_fingerprint=f"{data.train_fingerprint}, {per_class} of each class by seed {seed}",
    )
