"""From a staircase of pixel edges to an outline of straight walls, square to each other where they nearly are."""

from collections import deque
from dataclasses import dataclass
from functools import partial
from math import cos, hypot, pi, radians, remainder, sin

import numpy as np
import shapely

_AGREEING = radians(6)  # walls this close to parallel or square vote for one main direction
_CANDIDATES = 16  # of the longest walls may set the main direction
_SQUARE = radians(35)  # no wall is turned further; one near 45 degrees could go either way
_PARALLEL = 1e-6  # radians of rounding
_LONG = 12.0  # tolerances; a longer wall's own direction can be trusted
_SHORT_SLACK = 2.0  # tolerances by which a short wall's ends may move, against one for a long wall's
_LEAST_STEP = 1.2  # tolerances; a smaller step in a wall is smoothed away
_CORNER_CUT = 6.0  # tolerances; a shorter wall that stays slanting is a corner that the pixels cut off
_LEAST_OVERLAP = 0.8  # intersection over union with the staircase; under it, straightening has gone wrong


@dataclass
class _Wall:
    """A line through (x, y), at `angle` radians."""

    x: float
    y: float
    angle: float
    length: float
    end: tuple[float, float]  # of the stretch of staircase that it stands for
    is_square: bool = False


def regularised(staircase: shapely.Polygon, tolerance: float) -> shapely.Polygon:
    """The outline with straight walls. Courtyards stay, and so do walls that really slant or curve.

    Parameters
    ----------
    staircase : Polygon
    tolerance : float
        Smaller bumps are noise, in the polygon's unit.

    Examples
    --------
    >>> dented = shapely.box(0, 0, 10, 6) - shapely.box(0, 0, 0.5, 0.5) - shapely.box(4, 5.75, 5, 6)
    >>> outline = regularised(dented, tolerance=0.6)
    >>> len(outline.exterior.coords) - 1, round(outline.area)
    (4, 59)
    """
    staircase = staircase.normalize()  # so that the result does not depend on where the ring starts
    origin = np.array(staircase.bounds[:2])
    rings = [_stretches(ring, origin, tolerance) for ring in (staircase.exterior, *staircase.interiors)]
    main = _main_direction(rings[0])
    rectangle = _rectangle(staircase, main)
    if not staircase.interiors and shapely.hausdorff_distance(staircase, rectangle) < _SHORT_SLACK * tolerance:
        return rectangle
    _square_up(rings, main, tolerance)
    corners = [_corners(_tidied(stretches, tolerance), tolerance) for stretches in rings]
    if len(corners[0]) >= 3:
        outline = shapely.Polygon(corners[0] + origin, [ring + origin for ring in corners[1:] if len(ring) >= 3])
        if not outline.is_valid:  # walls may cross at a narrow neck
            parts = shapely.get_parts(shapely.make_valid(outline, method="structure", keep_collapsed=False))
            outline = max(parts, key=shapely.area, default=shapely.Polygon())
        common = outline.intersection(staircase).area
        if common >= _LEAST_OVERLAP * (outline.area + staircase.area - common):
            return outline
    return staircase.simplify(tolerance)


def _rectangle(staircase: shapely.Polygon, direction: float) -> shapely.Polygon:
    """The box around `staircase` along `direction`, with all sides moved in until it has the same area."""
    axes = np.array([[cos(direction), sin(direction)], [-sin(direction), cos(direction)]])
    turned = shapely.get_coordinates(staircase) @ axes.T
    low, high = turned.min(axis=0), turned.max(axis=0)
    length, width = high - low
    inset = (length + width - np.sqrt((length - width) ** 2 + 4 * staircase.area)) / 4
    (left, bottom), (right, top) = low + inset, high - inset
    return shapely.Polygon(np.array([(left, bottom), (right, bottom), (right, top), (left, top)]) @ axes)


def _stretches(ring: shapely.LinearRing, origin: np.ndarray, tolerance: float) -> list[_Wall]:
    """Cut a ring where Douglas and Peucker would, and fit a line to each stretch by least squares."""
    points = shapely.get_coordinates(ring)[:-1] - origin
    farthest = np.square(points - points.mean(axis=0)).sum(axis=1).argmax()  # surely a corner
    points = np.concatenate([points[farthest:], points[: farthest + 1]])
    numbered = shapely.linestrings(np.column_stack([points, np.arange(len(points))]))
    cuts = shapely.get_coordinates(shapely.simplify(numbered, tolerance, preserve_topology=False), include_z=True)[
        :, 2
    ].astype(int)

    (dx, dy), (x, y) = np.diff(points, axis=0).T, (points[1:] + points[:-1]).T / 2
    moments = np.hypot(dx, dy) * [np.ones_like(x), x, y, x * x + dx * dx / 12, x * y, y * y + dy * dy / 12]
    sums = np.add.reduceat(moments, cuts[:-1], axis=1)
    x, y, xx, xy, yy = sums[1:] / sums[0]
    angle = np.arctan2(2 * (xy - x * y), (xx - x * x) - (yy - y * y)) / 2
    length = np.hypot(*np.diff(points[cuts], axis=0).T)
    rows = zip(x.tolist(), y.tolist(), angle.tolist(), length.tolist(), points[cuts[1:]].tolist(), strict=True)
    return [_Wall(x, y, angle, length, end) for x, y, angle, length, end in rows if length]


def _main_direction(walls: list[_Wall]) -> float:
    """Four times an angle is the same for all walls of a rectangle. Long walls know their direction best."""
    votes = np.array([wall.length**2 * np.exp(4j * wall.angle) for wall in walls])
    if not len(votes):
        return 0.0
    candidates = votes[np.argsort(-np.abs(votes))[:_CANDIDATES]]
    agreeing = np.abs(np.angle(candidates[:, None] * votes.conj())) < 4 * _AGREEING
    sums = (agreeing * votes).sum(axis=1)
    return float(np.angle(sums[np.abs(sums).argmax()])) / 4


def _square_up(rings: list[list[_Wall]], main: float, tolerance: float) -> None:
    """Turn long walls onto the building's main direction, and short ones onto that of the nearest long wall."""
    walls = [wall for ring in rings for wall in ring]
    long_walls = [wall for wall in walls if wall.length >= _LONG * tolerance]
    for wall in long_walls:
        _turn(wall, main, tolerance)
    for wall in walls:
        if wall.length < _LONG * tolerance:
            nearest = min(long_walls, key=partial(_distance, wall), default=None)
            _turn(wall, nearest.angle if nearest else main, _SHORT_SLACK * tolerance)


def _distance(wall: _Wall, other: _Wall) -> float:
    """Roughly, from the middle of `wall` to the nearer end of `other`."""
    return hypot(wall.x - other.x, wall.y - other.y) - other.length / 2


def _turn(wall: _Wall, direction: float, slack: float) -> None:
    """Make `wall` parallel or square to `direction`, if that moves its ends by less than `slack`."""
    turn = remainder(direction - wall.angle, pi / 2)
    if abs(turn) < _SQUARE and wall.length / 2 * abs(sin(turn)) < slack:
        wall.angle, wall.is_square = wall.angle + turn, True


def _tidied(stretches: list[_Wall], tolerance: float) -> list[_Wall]:
    """Drop the corners that the pixels cut off, and join walls that are in line, across a small step if need be."""
    walls: list[_Wall] = []
    for wall in stretches:
        if wall.is_square or wall.length >= _CORNER_CUT * tolerance:
            walls.append(wall)
        elif walls:
            walls[-1].end = (wall.x, wall.y)
    ring, unchanged = deque(walls), 0
    while unchanged < len(ring) > 4:  # go round until a whole turn changes nothing
        first, second, third = ring[0], ring[1], ring[2]
        if _in_line(first, second, tolerance):
            joined, partner = 2, second
        elif second.length < _CORNER_CUT * tolerance and _in_line(first, third, _LEAST_STEP * tolerance):
            joined, partner = 3, third
        else:
            ring.rotate(-1)
            unchanged += 1
            continue
        for _ in range(joined):
            ring.popleft()
        ring.appendleft(_merged(first, partner))
        unchanged = 0
    return list(ring)


def _in_line(a: _Wall, b: _Wall, tolerance: float) -> bool:
    apart = abs((b.y - a.y) * cos(a.angle) - (b.x - a.x) * sin(a.angle))
    return abs(sin(a.angle - b.angle)) < _PARALLEL and apart < tolerance


def _merged(a: _Wall, b: _Wall) -> _Wall:
    share = b.length / (a.length + b.length)
    return _Wall(a.x + share * (b.x - a.x), a.y + share * (b.y - a.y), a.angle, a.length + b.length, b.end, True)


def _corners(walls: list[_Wall], tolerance: float) -> np.ndarray:
    """Where each wall meets the next. Walls that meet far from the staircase, or never, are joined by a step."""
    corners = []
    for a, b in zip(walls, walls[1:] + walls[:1], strict=True):
        crossing = sin(b.angle - a.angle)
        if abs(crossing) > _PARALLEL:
            corner = _along(a, ((b.x - a.x) * sin(b.angle) - (b.y - a.y) * cos(b.angle)) / crossing)
            if hypot(corner[0] - a.end[0], corner[1] - a.end[1]) < _CORNER_CUT * tolerance:
                corners.append(corner)
                continue
        for wall in (a, b):
            corners.append(_along(wall, (a.end[0] - wall.x) * cos(wall.angle) + (a.end[1] - wall.y) * sin(wall.angle)))
    return np.array(corners).reshape(-1, 2)


def _along(wall: _Wall, distance: float) -> tuple[float, float]:
    return wall.x + distance * cos(wall.angle), wall.y + distance * sin(wall.angle)
