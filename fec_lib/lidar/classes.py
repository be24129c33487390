"""The LAS class codes that the study reads and writes."""

import numpy as np

OTHER, GROUND, LOW_VEGETATION, MEDIUM_VEGETATION, VEGETATION, BUILDING = 1, 2, 3, 4, 5, 6
WATER, WIRE, BRIDGE = 9, 14, 17
NOISE = (7, 18)
SCORED = {GROUND: "ground", VEGETATION: "vegetation", BUILDING: "building"}
NAMES = SCORED | {OTHER: "other"}
COLOURS = {
    OTHER: "#5b5b8f",
    GROUND: "#d9bf8c",
    LOW_VEGETATION: "#a6dba0",
    MEDIUM_VEGETATION: "#5aae61",
    VEGETATION: "#1b7837",
    BUILDING: "#e8590c",
    WIRE: "#c2255c",
}


def merged(classes: np.ndarray) -> np.ndarray:
    """The four classes of `NAMES`: the three heights of vegetation become one, and all else becomes other.

    >>> merged(np.array([0, 2, 3, 5, 6, 9])).tolist()
    [1, 2, 5, 5, 6, 1]
    """
    table = np.full(256, OTHER, np.uint8)
    table[GROUND : BUILDING + 1] = GROUND, VEGETATION, VEGETATION, VEGETATION, BUILDING
    return table[classes]
