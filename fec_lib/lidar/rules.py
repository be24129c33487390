"""The physical rules of the improved recipe: what a cube's measures say about it in any survey.

Each sign adds to the odds of a class, in natural logarithms. The rules never look at intensity or colour, whose
meaning differs from sensor to sensor. Where they are certain, they name the clusters; the vote decides the rest.
"""

import numpy as np

from fec_lib.lidar.classes import BUILDING, OTHER, VEGETATION
from fec_lib.lidar.features.geometry import NAMES

CLASSES = np.array([OTHER, VEGETATION, BUILDING], np.uint8)

# Building, against all else. Under a roof and among roofs, flat, opaque, and high enough to stand in.
BUILDING_SIGNS = {
    "start": -7.5,
    "roof cover": 3.5,
    "roof share": 3.0,
    "headroom": 3.2,
    "height": 1.0,
    "segment size": 4.5,
    "early returns": -3.0,
    "open ground": -0.5,
    "sparseness": 2.2,  # fewer roofs are found in sparse data, so the lack of one says less
}
# Cars, fences and garden walls, against vegetation. Flat or upright, opaque, and low.
OTHER_SIGNS = {
    "start": -3.5,
    "segment size": 4.0,
    "smoothness": 3.0,
    "upright": 5.0,
    "outline": 4.0,
    "split pulses": -4.0,
    "headroom": -6.0,
    "open ground": 1.5,
}
_GRASS = 0.1  # on the height's scale, 0.4 m; below it a lawn is as flat as a bonnet
_FOR_GRASS = -4.0


def chances(measures: np.ndarray, lean: float = 0) -> np.ndarray:
    """How likely each cube is to be each of `CLASSES`, by the rules alone.

    Parameters
    ----------
    measures : (n, len(NAMES)) ndarray
        From `fec_lib.lidar.features.geometry.describe`.
    lean : float
        Added to the odds of building.

    Returns
    -------
    (n, 3) ndarray
        Each row adds up to 1.

    Examples
    --------
    >>> roof = {"headroom": 1, "roof cover": 1, "roof share": 1, "segment size": 1}
    >>> crown = {"headroom": 1, "early returns": 0.6}
    >>> car = {"height": 0.25, "smoothness": 0.7, "segment size": 0.8, "open ground": 0.6}
    >>> measures = np.array([[thing.get(name, 0) for name in NAMES] for thing in (roof, crown, car)])
    >>> CLASSES[chances(measures).argmax(axis=1)].tolist()
    [6, 5, 1]
    """
    measures = measures.astype(np.float32)
    grass = measures[:, NAMES.index("height")] < _GRASS
    building = _chance(_odds(measures, BUILDING_SIGNS) + np.float32(lean))
    other = _chance(_odds(measures, OTHER_SIGNS) + np.float32(_FOR_GRASS) * grass)
    return np.column_stack([(1 - building) * other, (1 - building) * (1 - other), building])


def _odds(measures: np.ndarray, signs: dict[str, float]) -> np.ndarray:
    return signs["start"] + measures @ np.array([signs.get(name, 0) for name in NAMES], np.float32)


def _chance(odds: np.ndarray) -> np.ndarray:
    return 1 / (1 + np.exp(-odds))
