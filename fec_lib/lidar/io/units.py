"""What a LAS header says about its CRS and units. laspy's `parse_crs` overlooks the GeoTIFF keys for units."""

import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import lru_cache

import laspy
import numpy as np
from pyproj import CRS, Transformer
from pyproj.crs import CompoundCRS
from pyproj.database import get_units_map
from pyproj.exceptions import CRSError, ProjError

from fec_lib.errors import InputError

# A projection's scale is the true length of a metre on its map.
_TRUE_ENOUGH = 0.02  # national grids stay well within this of 1, and are taken as they are
_SAME_SCALE = 0.01  # scales this close count as one: those of two tiles, or of x and y
_FAR_FROM_HOME = 10.0  # degrees outside its area of use, a CRS is a wrong label on local coordinates

# GeoTIFF key numbers
_MODEL, _GEOGRAPHIC, _PROJECTED, _XY_UNIT, _VERTICAL, _Z_UNIT = 1024, 2048, 3072, 3076, 4096, 4099
_WKT_RECORD = 2112
_LENGTH_IN_WKT = re.compile(r'UNIT\s*\[\s*"[^"]*(?:met|f[oe]+t|ft)[^"]*"\s*,\s*(\d*\.?\d+)', re.IGNORECASE)
_DOWN_IN_WKT = re.compile(r'AXIS\s*\[\s*"[^"]*"\s*,\s*down', re.IGNORECASE)
_REPROJECT = "reproject it to a CRS in metres or feet, such as its UTM zone"


@dataclass(frozen=True)
class Units:
    """How a file's coordinates become true metres, and where on Earth they are.

    Attributes
    ----------
    xy, z : float
        Metres in the declared unit of the plan and of the heights.
    crs, vertical : CRS or None
        The horizontal and the vertical CRS, where known.
    assumed : bool
        Nothing was declared, so metres are a guess.
    depth : bool
        The file's z grows downwards.
    scale : (float, float)
        The true length of a map metre along x and y, where a projection such as Web Mercator stretches them.

    Examples
    --------
    >>> Units(xy=0.3048, z=1.0, depth=True).to_metres.tolist()
    [0.3048, 0.3048, -1.0]
    """

    xy: float = 1.0
    z: float = 1.0
    crs: CRS | None = None
    assumed: bool = True
    vertical: CRS | None = None
    depth: bool = False
    scale: tuple[float, float] = (1.0, 1.0)

    @property
    def to_metres(self) -> np.ndarray:
        """The factors from the file's x, y and z to true metres, with z up."""
        return np.array([self.xy * self.scale[0], self.xy * self.scale[1], -self.z if self.depth else self.z])

    @property
    def is_stretched(self) -> bool:
        """Whether lengths on the map are far from those on the ground."""
        return self.scale != (1.0, 1.0)

    @property
    def full_crs(self) -> CRS | None:
        """The horizontal and the vertical CRS as one."""
        if self.crs is None or self.vertical is None:
            return self.crs
        return CompoundCRS(f"{self.crs.name} + {self.vertical.name}", [self.crs, self.vertical])

    def same_frame(self, other: Units) -> bool:
        """Whether equal coordinates mean the same place in both. Heights may be in different units."""
        return bool(
            np.isclose(self.xy, other.xy, rtol=1e-9)
            and _same_crs(self.crs, other.crs)
            and (self.vertical is None or other.vertical is None or self.vertical.datum == other.vertical.datum)
        )

    def __str__(self) -> str:
        if self.assumed:
            return "no units declared, so metres were assumed"
        stretch = f" that are {np.mean(self.scale):.3g} times as long on the ground" * self.is_stretched
        return f"x and y in {unit_name(self.xy)}{stretch}, {'depths' if self.depth else 'z'} in {unit_name(self.z)}"


def unit_name(metres: float) -> str:
    """The name of the unit that is so many `metres` long.

    >>> unit_name(1200 / 3937)
    'US survey feet'
    """
    known = {1.0: "metres", 0.3048: "feet", 0.3048006: "US survey feet"}
    return known.get(round(metres, 7), f"units of {metres:g} m")


def read_units(header: laspy.LasHeader, crs: str | None = "") -> Units:
    """The units that a header declares, or an `InputError` if they are not those of a map.

    Parameters
    ----------
    header : laspy.LasHeader
        If it has both WKT and GeoTIFF keys, its WKT bit says which count. The others only fill in for them.
    crs : str
        The CRS to take where the header has none.

    Examples
    --------
    >>> print(read_units(laspy.LasHeader(), "EPSG:2263"))
    x and y in US survey feet, z in US survey feet
    """
    records = [*header.vlrs, *(header.evlrs or [])]
    keys = tuple((key.id, key.value_offset) for record in records for key in getattr(record, "geo_keys", []))
    texts = [record.record_data_bytes() for record in records if record.record_id == _WKT_RECORD]
    wkt = max((text.decode(errors="replace").strip("\0 ") for text in texts), key=len, default="")
    units = _declared(keys, wkt, bool(header.global_encoding.wkt))
    if crs and units.crs is None:
        given = given_units(crs)
        if units.assumed:
            return given
        return replace(units, crs=given.crs and _in_unit(given.crs, units.xy))
    if units.assumed and _look_like_degrees(header):
        raise InputError(f"it has no CRS, and its coordinates look like degrees; {_REPROJECT}")
    return units


@lru_cache
def given_units(crs: str) -> Units:
    """The units of a CRS that a user names, or an `InputError`.

    >>> print(given_units("EPSG:26918+6360"))
    x and y in metres, z in US survey feet
    """
    named = _crs(crs)
    if named is None or not named.is_projected:
        raise InputError(f"crs must name a projected CRS in metres or feet, as in EPSG:2263, not {crs!r}")
    return _declared((), named.to_wkt(), True)


def with_true_scale(units: Units, x: float, y: float) -> Units:
    """`units` with the scale of their projection at the file's coordinates (`x`, `y`), if it is far from 1.

    >>> with_true_scale(given_units("EPSG:3857"), 0, 8_400_000).scale
    (0.501, 0.501)
    """
    if units.crs is None or not units.crs.is_projected:
        return units
    try:
        longitude, latitude = _to_degrees(units.crs, [x, x + 1, x], [y, y, y + 1])
    except ProjError:
        return units
    steps = units.crs.get_geod().inv(longitude[[0, 0]], latitude[[0, 0]], longitude[1:], latitude[1:])[2]  # type: ignore[union-attr]
    scale = np.asarray(steps) / units.xy
    if not (np.abs(scale - 1) > _TRUE_ENOUGH).any() or not (scale > 0).all():
        return units
    if _far_from_home(units.crs, longitude[0], latitude[0]):
        return units
    if np.ptp(scale) < _SAME_SCALE * scale.mean():
        scale[:] = scale.mean()
    return replace(units, scale=(float(f"{scale[0]:.3g}"), float(f"{scale[1]:.3g}")))


def with_shared_scales[Key](units: Mapping[Key, Units]) -> dict[Key, Units]:
    """Give tiles of nearly the same scale exactly the same, so that their metres line up.

    >>> tiles = {name: Units(scale=(scale, scale)) for name, scale in zip("abcd", (0.500, 0.501, 0.502, 0.8))}
    >>> [shared.scale[0] for shared in with_shared_scales(tiles).values()]
    [0.501, 0.501, 0.501, 0.8]
    """
    runs: list[list[tuple[float, float]]] = []
    for scale in sorted({tile.scale for tile in units.values() if tile.is_stretched}):
        if not runs or not np.allclose(scale, runs[-1][-1], rtol=_SAME_SCALE):
            runs.append([])
        runs[-1].append(scale)
    shared = {scale: run[len(run) // 2] for run in runs for scale in run}
    return {key: replace(tile, scale=shared.get(tile.scale, tile.scale)) for key, tile in units.items()}


@lru_cache  # the tiles of a survey repeat one declaration, which takes PROJ milliseconds to read
def _declared(keys: tuple[tuple[int, int], ...], wkt: str, wkt_bit: bool) -> Units:
    sources = [lambda: _from_wkt(wkt), lambda: _from_keys(dict(keys))]
    first, second = sources if wkt_bit else reversed(sources)
    ruling = first()
    if ruling.xy is None:
        ruling = replace(second(), z=ruling.z, vertical=ruling.vertical, depth=ruling.depth) if ruling.z else second()
    elif ruling.crs is None or ruling.z is None:
        with suppress(InputError):
            ruling = _filled_in(ruling, second())
    if ruling.xy is None:
        return Units(ruling.z or 1.0, ruling.z or 1.0, assumed=ruling.z is None, depth=ruling.depth)
    z = ruling.z or ruling.xy
    crs, vertical = ruling.crs and _in_unit(ruling.crs, ruling.xy), ruling.vertical and _in_unit(ruling.vertical, z)
    return Units(ruling.xy, z, crs, False, vertical, ruling.depth)


@dataclass(frozen=True)
class _Declaration:
    """What the WKT or the keys say. None is what they leave open."""

    xy: float | None
    z: float | None
    crs: CRS | None
    vertical: CRS | None
    depth: bool


def _filled_in(ruling: _Declaration, other: _Declaration) -> _Declaration:
    """Take what `ruling` leaves open from `other`, unless the two contradict each other."""
    if other.xy is None or not np.isclose(ruling.xy or 0, other.xy):
        return ruling
    if ruling.crs and other.crs and not _same_crs(ruling.crs, other.crs):
        return ruling
    return replace(other if ruling.z is None else ruling, xy=ruling.xy, crs=ruling.crs or other.crs)


def _from_wkt(wkt: str) -> _Declaration:
    depth = bool(_DOWN_IN_WKT.search(wkt))
    written = _crs(wkt)
    if written is None:  # A WKT that PROJ rejects often still names its units. WKT 2 has other lengths before them.
        sizes = [float(size) for size in _LENGTH_IN_WKT.findall(wkt.split("CS[Cartesian", 1)[-1])]
        return _Declaration(sizes[0] if sizes else None, sizes[-1] if len(sizes) > 1 else None, None, None, depth)
    if written.is_geographic or written.is_geocentric:
        raise _not_a_map()
    parts = [_unbound(part) for part in _unbound(written).sub_crs_list or [written]]
    plan = next((part for part in parts if not part.is_vertical), None)
    vertical = next((part for part in parts if part.is_vertical), None)
    if plan is not None and len(plan.axis_info) == 3:  # heights above the ellipsoid
        return _Declaration(_axis_unit(plan), plan.axis_info[2].unit_conversion_factor, plan.to_2d(), None, depth)
    return _Declaration(_axis_unit(plan), _axis_unit(vertical), plan, vertical, depth)


def _from_keys(keys: dict[int, int]) -> _Declaration:
    """A key for a unit overrules the unit of a CRS that the keys name."""
    plan, vertical = _crs(keys.get(_PROJECTED)), _crs(keys.get(_VERTICAL))
    only_geographic = _GEOGRAPHIC in keys and not keys.keys() & {_MODEL, _PROJECTED, _XY_UNIT}
    if (plan.is_geographic or plan.is_geocentric) if plan else (keys.get(_MODEL) in (2, 3) or only_geographic):
        raise _not_a_map()
    if plan and plan.is_compound:
        plan, vertical = plan.sub_crs_list[0], vertical or plan.sub_crs_list[1]
    plan = plan if plan and not plan.is_vertical else None
    vertical = vertical if vertical and vertical.is_vertical and not vertical.is_compound else None
    xy, z = _unit(keys.get(_XY_UNIT)) or _axis_unit(plan), _unit(keys.get(_Z_UNIT)) or _axis_unit(vertical)
    return _Declaration(xy, z, plan, vertical, vertical is not None and vertical.axis_info[0].direction == "down")


def _not_a_map() -> InputError:
    return InputError(f"its coordinates are degrees or earth-centred, not a map's; {_REPROJECT}")


def _look_like_degrees(header: laspy.LasHeader) -> bool:
    low, high = np.asarray(header.mins)[:2], np.asarray(header.maxs)[:2]
    within_globe = (np.abs([low, high]) <= (360, 90)).all()
    return bool(within_globe and 0 < (high - low).max() < 1 and header.scales[0] < 1e-5)


def _crs(source: str | int | None) -> CRS | None:
    with suppress(CRSError):
        return CRS.from_user_input(source) if source else None
    return None


def _unbound(crs: CRS) -> CRS:
    return crs.source_crs if crs.is_bound and crs.source_crs else crs


def _same_crs(a: CRS | None, b: CRS | None) -> bool:
    """Programs spell one CRS in many ways, so its code counts too."""
    if a is None or b is None or a is b:
        return a is b
    return a.equals(b, ignore_axis_order=True) or (_code(a) is not None and _code(a) == _code(b))


@lru_cache
def _code(crs: CRS) -> int | None:
    return crs.to_epsg()


def _unit(code: int | None) -> float | None:
    units = get_units_map("EPSG", "linear").values() if code else []
    return next((unit.conv_factor for unit in units if unit.code == str(code)), None)


def _axis_unit(crs: CRS | None) -> float | None:
    return crs.axis_info[0].unit_conversion_factor if crs else None


def _in_unit(crs: CRS, metres: float) -> CRS:
    """`crs` with its axes in the unit that the coordinates really have."""
    if np.isclose(crs.axis_info[0].unit_conversion_factor, metres, rtol=1e-9):
        return crs
    description = crs.to_json_dict()
    description.pop("id", None)
    for axis in description["coordinate_system"]["axis"]:
        axis["unit"] = {"type": "LinearUnit", "name": unit_name(metres), "conversion_factor": metres}
    return CRS.from_json_dict(description)


def _to_degrees(crs: CRS, x: list[float], y: list[float]) -> np.ndarray:
    transformer, radians_per_unit = _unprojection(crs)
    return np.degrees(np.array(transformer.transform(x, y, errcheck=True)) * radians_per_unit)


@lru_cache
def _unprojection(crs: CRS) -> tuple[Transformer, float]:
    globe = crs.geodetic_crs or crs
    return Transformer.from_crs(crs, globe, always_xy=True), globe.axis_info[0].unit_conversion_factor


def _far_from_home(crs: CRS, longitude: float, latitude: float) -> bool:
    registered = _crs(_code(crs))
    home = crs.area_of_use or (registered and registered.area_of_use)
    if not home:
        return False
    east = home.east + 360 * (home.east < home.west)
    off_middle = abs((longitude - (home.west + east) / 2 + 180) % 360 - 180)
    return max(off_middle - (east - home.west) / 2, home.south - latitude, latitude - home.north) > _FAR_FROM_HOME
