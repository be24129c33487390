"""Split lists of a data set in the MIT Indoor 67 layout."""

from pathlib import Path

import numpy as np


def split(root, name):
    lines = (Path(root) / f"{name}Images.txt").read_text().split("\n")
    lines = [line for line in lines if line]
    return [Path(root) / "Images" / line for line in lines], np.array([line.split("/")[0] for line in lines])


def mean_class_accuracy(truth, predicted):
    return 100 * np.mean([np.mean(predicted[truth == c] == c) for c in np.unique(truth)])
