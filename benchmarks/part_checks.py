"""Checks of what the parts promise: that heat maps are faithful, probabilities calibrated, and new classes noticed.

Run `python -m benchmarks.part_checks DATA`, where DATA holds `scenes/sun16` and `scenes/places40`.
"""

import sys
from collections.abc import Sequence
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.metrics import roc_auc_score

from fec_lib import PartsClassifier
from fec_lib.parallel import spread
from fec_lib.scenes.calibration import calibration_error
from fec_lib.scenes.crops import opened
from fec_lib.scenes.dataset import Dataset, load_dataset
from fec_lib.scenes.photos.decoding import Photo

HIDDEN = 0.2  # the share of a photo that is painted over
_MOST_OCCLUDED = 160  # photos; enough to fix the ratio to about a tenth
_UNKNOWN_EVERY = 3  # every third class is left out of training
_NAMES = {"hog": "HOG", "dinov2": "DINOv2"}


def part_checks(data: Path) -> pd.DataFrame:
    """A row for each check under `improved`, with the columns check, data set, features, value and aim.

    A data set that `data/scenes` lacks is skipped, and so is DINOv2 without torch.
    """
    rows = []
    for name in ("sun16", "places40"):
        if not (folder := data / "scenes" / name).is_dir():
            continue
        dataset = load_dataset(folder)
        for features in ["hog", "dinov2"] if name == "sun16" and find_spec("torch") else ["hog"]:
            found = measure(dataset, features, calibration_only=name != "sun16")
            rows += [(check, name, _NAMES[features], value, aim) for check, (value, aim) in found.items()]
    return pd.DataFrame(rows, columns=["check", "data set", "features", "value", "aim"])


def measure(dataset: Dataset, features: str, calibration_only: bool = False) -> dict[str, tuple[float, str]]:
    """Each check's value and aim on one data set's test photos."""
    model = PartsClassifier(features=features).fit(dataset.train, dataset.train_labels)
    truth = np.searchsorted(model.classes_, dataset.test_labels)
    found = {"Calibration error, points": (calibration_error(model.predict_proba(dataset.test), truth), "at most 5")}
    if calibration_only:
        return found
    step = -(-len(dataset.test) // _MOST_OCCLUDED)
    hottest, other = occlusion(model, dataset.test[::step], dataset.test_labels[::step])
    return found | {
        "Fall in score with the hottest fifth hidden": (hottest, "twice the next row"),
        "Fall in score with another fifth hidden": (other, ""),
        "AUROC for unknown classes": (unknown_class_auroc(dataset, features), "" if features == "hog" else "0.85"),
    }


def occlusion(
    model: PartsClassifier, photos: Sequence[Photo], labels: Sequence[str] | np.ndarray
) -> tuple[float, float]:
    """The mean fall in the true class's score when the heat map's hottest fifth is hidden, and when another is.

    The other fifth has the same shape, moved by half the photo each way, so that it adds as many false edges.
    """

    def falls(job: tuple[Photo, str]) -> np.ndarray:
        pixels, label = np.asarray(opened(job[0])), job[1]
        heat = model.heatmap(pixels, label)
        hottest = heat > np.quantile(heat, 1 - HIDDEN)
        moved = np.roll(hottest, np.array(heat.shape) // 2, axis=(0, 1))
        paint = pixels.mean((0, 1)).astype(np.uint8)
        versions = [pixels, *(np.where(mask[..., None], paint, pixels) for mask in (hottest, moved))]
        scores = model.model_.scores(versions)[:, model.model_.index_of(label)]
        return scores[0] - scores[1:]

    hottest, other = np.mean(spread(falls, zip(photos, labels)), axis=0)
    return float(hottest), float(other)


def unknown_class_auroc(dataset: Dataset, features: str) -> float:
    """How well `score_samples` tells photos of known classes from those of a third that training left out."""
    unknown = dataset.classes[_UNKNOWN_EVERY - 1 :: _UNKNOWN_EVERY]
    is_taught = ~np.isin(dataset.train_labels, unknown)
    photos = [photo for photo, taught in zip(dataset.train, is_taught) if taught]
    model = PartsClassifier(features=features).fit(photos, dataset.train_labels[is_taught])
    return float(roc_auc_score(~np.isin(dataset.test_labels, unknown), model.score_samples(dataset.test)))


if __name__ == "__main__":
    print(part_checks(Path(sys.argv[1])).round(3).to_string(index=False))
