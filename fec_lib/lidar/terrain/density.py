"""How far apart the pulses are, place by place, and the size of cell that suits them."""

import numpy as np
from numpy import ndarray

from fec_lib.lidar.terrain.cells import numbered_cells

DISTRICT = 32.0  # metres; the side of a square that has one spacing, and one size of cell
_PLOT = 8.0  # metres; pulses are counted in squares of this side, so that lakes and edges dilute nothing
_WIDEST_SPACING = 20.0  # metres; a lone point has no spacing
_SPACING_PER_CELL = 1.3  # at this ratio about half of the cells hold a pulse
_SUITABLE = (0.3, 1.7)  # spacings, in cells, that a size of cell can still work with
_COVERED = 0.7  # of a district; with less under its pulses, it only seems sparse, at a shore or the edge of the data
_FEWEST_PULSES = 5  # in a district; fewer give no spacing
_FEWEST_DISTRICTS = 4  # fewer than this are a pond or a dark roof, not another flight


def cell_size(spacing: float) -> float:
    """The smallest of 1, 2, 4... m at which about half of the cells hold a pulse.

    Parameters
    ----------
    spacing : float
        Metres between pulses.

    Examples
    --------
    >>> cell_size(0.2), cell_size(2.0)
    (1.0, 2.0)
    """
    return float(2 ** max(0, np.ceil(np.log2(spacing / _SPACING_PER_CELL))))


def district_spacings(places: ndarray, pulses: ndarray) -> tuple[ndarray, ndarray]:
    """Metres between pulses in each district, and the district of each place. `pulses` counts those at a place."""
    plot, _ = numbered_cells(places, _PLOT)
    district, _ = numbered_cells(places, DISTRICT)
    others_in_plot = np.bincount(plot, pulses)[plot] - 1
    company = np.bincount(district, pulses * others_in_plot) / np.maximum(np.bincount(district, pulses), 1)
    return _PLOT / np.sqrt(np.maximum(company, (_PLOT / _WIDEST_SPACING) ** 2)), district


def district_sizes(spacings: ndarray, occupied: ndarray) -> ndarray:
    """The size of cell for each district, given how many of its square metres are `occupied` by a point.

    Districts share one size as far as they can, as each size is a pass of its own.
    """
    usual = cell_size(np.quantile(spacings, 0.5, weights=occupied, method="inverted_cdf"))
    sizes = np.full(len(spacings), usual)
    too_dense, too_sparse = spacings < _SUITABLE[0] * usual, spacings > _SUITABLE[1] * usual
    if too_dense.any():
        sizes[too_dense] = cell_size(np.median(spacings[too_dense]))
    scanned = too_sparse & (occupied * spacings**2 > _COVERED * DISTRICT**2) & (occupied >= _FEWEST_PULSES)
    if scanned.sum() >= _FEWEST_DISTRICTS:
        sizes[too_sparse] = cell_size(np.median(spacings[scanned]))
    return sizes
