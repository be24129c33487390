"""Heat maps: what the parts add to a class's score, laid on the windows where they fire."""

import cv2
import numpy as np

_CELLS = 64  # along each side of a map, whatever the photo's shape; finer than the smallest step of a window
_BLUR = 1.5  # cells, to soften the windows' corners
_NEARLY_AS_GOOD = 0.2  # a window shares in a part if it is this near the best, on the scale from average to best


def heat_map(cosines: np.ndarray, boxes: np.ndarray, evidence: np.ndarray) -> np.ndarray:
    """A square map of the photo, whose mean is the sum of the evidence.

    A part's evidence is shared between its best window and those that are nearly as good, since hiding only the
    best would change little. Each window spreads its share evenly over its area.

    Parameters
    ----------
    cosines : ndarray of shape (windows, parts)
    boxes : ndarray of shape (windows, 4)
        Left, top, right and bottom, as fractions of the photo.
    evidence : ndarray of shape (parts,)

    Examples
    --------
    >>> halves = np.array([[0, 0, 0.5, 1], [0.5, 0, 1, 1]])
    >>> heat = heat_map(np.array([[0.9], [0.1]]), halves, np.array([3.0]))
    >>> heat[0, [0, -1]].round(3).tolist()
    [6.0, 0.0]
    """
    best = cosines.max(0)
    margin = np.maximum(_NEARLY_AS_GOOD * (best - cosines.mean(0)), 1e-6)
    shares = (cosines - best + margin).clip(0)
    per_window = shares @ (evidence / shares.sum(0))

    # A box is a range of rows times a range of columns, so all of them are painted by one product.
    left, top, right, bottom = boxes.T
    rows, columns = _spread(top, bottom), _spread(left, right)
    heat = (rows.T * per_window) @ columns
    return cv2.GaussianBlur(heat.astype(np.float32), (0, 0), _BLUR, borderType=cv2.BORDER_REFLECT)


def stretched(heat: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    """A map at a photo's width and height."""
    return cv2.resize(heat, size, interpolation=cv2.INTER_LINEAR)


def _spread(starts: np.ndarray, ends: np.ndarray) -> np.ndarray:
    """[ranges, cells]: how much of each cell a range covers, scaled so that each row has a mean of 1."""
    edges = np.linspace(0, 1, _CELLS + 1, dtype=np.float32)
    covered = np.diff(edges.clip(starts[:, None], ends[:, None]))
    return covered / covered.mean(1, keepdims=True)
